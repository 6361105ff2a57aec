"""The commands, and the settings file that they share."""
