"""Zero-shot classification pipelines: views change the text or the wording, and never the labels."""
