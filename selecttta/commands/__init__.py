"""The commands that every modality shares."""
