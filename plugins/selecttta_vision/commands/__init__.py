"""The `segment` command."""
