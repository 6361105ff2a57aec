"""Images, folders and true masks on disk."""
