"""Cut: a track taken out of the scan and straightened."""
