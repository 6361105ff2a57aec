"""Selective test-time augmentation for image models. The views are in `selecttta_vision.views`."""
