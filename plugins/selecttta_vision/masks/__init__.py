"""What is particular to masks: tiles, their gate, bands of results and Dice."""
