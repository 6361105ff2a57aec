"""What the text and vision plugins share of Hugging Face's transformers."""
