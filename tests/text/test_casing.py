"""Restoring case from a cased tokenizer's vocabulary, for classifiers."""

import pytest
from transformers import AutoTokenizer

import selecttta
from selecttta_text.plugin import DEFAULT_ENTITY_MODEL


@pytest.fixture(scope="module")
def cased(tiny_model):
    return selecttta.wrap(tiny_model(), tokenizer=AutoTokenizer.from_pretrained(DEFAULT_ENTITY_MODEL))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("we flew from paris to new york. i liked it", "We flew from Paris to New York. I liked it"),
        ("NATO AND THE FBI DON'T TRUST MCDONALD'S PLAN", "NATO and the FBI don't trust McDonald's plan"),
        ("Shares Of Microsoft Fall After The BBC Report", "Shares of Microsoft fall after the BBC report"),
        ("Ask sarah about it", "Ask Sarah about it"),
        ("the u.s. wants peace with j. smith of japan", "The U.S. wants peace with J. Smith of Japan"),
        (
            "A sound line stays.\nTHE NEXT ONE IS FROM SPAIN",
            "A sound line stays.\nThe next one is from Spain",
        ),
        ("the train to france is definately slow", "The train to France is definitely slow"),
    ],
)
def test_the_default_restores_case_for_a_cased_classifier(cased, text, expected):
    assert cased.explain(text)[0].views[0].content == expected


@pytest.mark.parametrize(
    "text",
    [
        "Angela Merkel met the board of Siemens in Paris.",
        "Queens Park Rangers 1 Manchester United 2",
        "i think that the film was far too long",
        "NASA",
        "import london; london.run(paris=2)",
    ],
)
def test_text_that_has_lost_nothing_takes_one_pass(cased, text):
    assert cased.explain(text)[0].passes == 1


def test_links_handles_and_special_tokens_keep_their_case(cased):
    only_case = selecttta.wrap(cased.model, tokenizer=cased.tokenizer, views="case")
    [prediction] = only_case.explain("SEE HTTP://X.COM/PARIS [SEP] AND @LONDON IN SPAIN")
    assert prediction.views[0].content == "See HTTP://X.COM/PARIS [SEP] and @LONDON in Spain"


def test_an_uncased_model_gets_no_such_view(sentiment):
    assert selecttta.wrap(sentiment, views="case").explain("WE FLEW TO PARIS")[0].passes == 1
