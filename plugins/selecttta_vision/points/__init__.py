"""Keypoints, as coordinates or heatmaps."""
