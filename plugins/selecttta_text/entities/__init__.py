"""Token-classification pipelines: each view is registered to the characters of the original."""
