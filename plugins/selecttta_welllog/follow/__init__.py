"""Follow: where a track's borders run down the scan."""
