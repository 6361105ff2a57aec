"""What the text and vision plugins share of Hugging Face's transformers."""


def is_pipeline(class_name: str, model: object, keywords: object = None) -> bool:
    """Asks by the class's name, so that a library is imported only for those who use it."""
    return any(kind.__name__ == class_name for kind in type(model).__mro__)
