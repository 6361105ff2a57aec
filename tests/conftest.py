"""Real models, shared by the tests."""

import os
import shutil

import pytest
from hypothesis import HealthCheck, settings

from selecttta_text.plugin import DEFAULT_MODEL

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="module")
def browser():
    """The system's Chromium, or else the one that `make test` installs."""
    from playwright.sync_api import Error, sync_playwright

    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    with sync_playwright() as playwright:
        try:
            launched = playwright.chromium.launch(executable_path=path)
        except Error:
            if os.environ.get("CI"):
                raise
            pytest.skip("no Chromium starts here; install it to test the HTML pages")
        yield launched


@pytest.fixture(scope="session")
def sentiment():
    """The default model, in a plain pipeline."""
    from transformers import pipeline

    return pipeline("text-classification", model=DEFAULT_MODEL)


@pytest.fixture(scope="session")
def tiny_model(sentiment):
    """Builds a small classifier of any architecture, with random weights and a real vocabulary."""
    import torch
    from transformers import AutoConfig, AutoModelForSequenceClassification

    def build(model_type="bert", **changes):
        sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
        shared = {"vocab_size": len(sentiment.tokenizer), "pad_token_id": 0, "initializer_range": 0.3}
        config = AutoConfig.for_model(model_type, **{**sizes, **shared, "num_labels": 3, **changes})
        with torch.random.fork_rng():
            torch.manual_seed(0)
            return AutoModelForSequenceClassification.from_config(config).eval()

    return build


@pytest.fixture(scope="session")
def tiny_pipeline(sentiment, tiny_model):
    from transformers import pipeline

    def build(model_type="bert", arguments=None, **changes):
        model = tiny_model(model_type, **changes)
        return pipeline("text-classification", model=model, tokenizer=sentiment.tokenizer, **arguments or {})

    return build


@pytest.fixture(scope="session")
def reviews():
    """Short labelled reviews, made from a template."""
    words = {
        "positive": ["wonderful", "excellent", "beautiful", "brilliant", "charming", "delightful"],
        "negative": ["terrible", "horrible", "dreadful", "pointless", "tedious", "miserable"],
    }
    things = ["film", "story", "script", "ending", "cast"]
    pairs = [
        (f"the {thing} is {word}", label) for label in words for word in words[label] for thing in things
    ]
    return [text for text, _ in pairs], [label for _, label in pairs]


@pytest.fixture(scope="session")
def estimator(reviews):
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    return make_pipeline(CountVectorizer(), LogisticRegression(C=10)).fit(*reviews)
