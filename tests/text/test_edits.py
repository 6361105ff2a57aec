import os
import re
import subprocess
import sys
from collections import Counter

import nlpaug.augmenter.char as nac
import nlpaug.augmenter.word as naw
import nlpaug.flow as naf
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import selecttta
from selecttta_text import Rewrite

EDITS = ["punctuation", "substitute", "insert", "swap", "delete", "keyboard", "ocr", "spelling"]
PROTECTED = [
    "$5.99",
    "1,000",
    "https://a.io/x?q=good",
    "www.good.com",
    "[SEP]",
    "<mask>",
    "@bob",
    "#fun",
    "v2.1",
]
PLAIN = ["good", "Movie,", "don't", "(really)", "the", "well-made", "BAD!", "acting"]
SENTENCE = "I don't  think\tthat $5.99 is much , see https://a.io/x [SEP] for a good story"


@pytest.fixture(scope="module")
def views_of(tiny_pipeline):
    pipe = tiny_pipeline()

    def make(views, text, n_views=8, **options):
        wrapped = selecttta.wrap(pipe, views=views, n_views=n_views, adaptive=False, **options)
        return [view.content for view in wrapped.explain([text])[0].views]

    return make


@settings(max_examples=25)
@given(st.lists(st.sampled_from(PROTECTED + PLAIN), max_size=14), st.sampled_from([" ", "  ", "\n"]))
def test_numbers_urls_and_special_tokens_are_never_edited(views_of, words, space):
    augmenters = [naw.RandomWordAug("swap"), naw.RandomWordAug("delete"), nac.KeyboardAug()]
    for view in views_of([*EDITS, *augmenters], space.join(words), n_views=22):
        assert [word for word in view.split() if word in PROTECTED] == [w for w in words if w in PROTECTED]


@pytest.mark.parametrize(
    ("name", "gone", "new"),
    [("punctuation", 0, 1), ("substitute", 1, 1), ("insert", 0, 1), ("swap", 0, 0), ("delete", 1, 0)],
)
def test_each_operation_makes_its_one_edit_and_no_other(views_of, name, gone, new):
    before = Counter(SENTENCE.split())
    views = views_of(name, SENTENCE)
    assert len(set(views)) > 3
    for view in views:
        after = Counter(view.split())
        assert view != SENTENCE
        assert ((before - after).total(), (after - before).total()) == (gone, new)
        assert "\t" in view
        assert abs(view.count(" ") - SENTENCE.count(" ")) <= abs(new - gone)


def test_policy_6_takes_turns_and_fewer_views_are_a_prefix(tiny_pipeline, views_of):
    [prediction] = selecttta.wrap(tiny_pipeline(), preset="paper").explain(SENTENCE)
    assert [view.name for view in prediction.views] == ["substitute", "insert", "swap", "delete"] * 4
    assert views_of("policy6", SENTENCE, 5) == [view.content for view in prediction.views[:5]]
    assert views_of("policy6", SENTENCE, 5, seed=1) != views_of("policy6", SENTENCE, 5)


def test_substitutes_come_from_the_models_own_embeddings(sentiment):
    wrapped = selecttta.wrap(sentiment, views="substitute", n_views=24, adaptive=False)
    words = {word for view in wrapped.explain("Terrible movie")[0].views for word in view.content.split()}
    assert {"Horrible", "film"} <= words


def test_other_sources_of_substitutes(views_of, estimator):
    assert set(views_of("substitute", "a big dog", synonyms=lambda word: ["huge"] * (word == "big"))) == {
        "a huge dog"
    }
    [prediction] = selecttta.wrap(estimator, views="substitute", adaptive=False).explain("a charming 5")
    assert all(re.fullmatch(r"a charm\w* 5", view.content) for view in prediction.views)
    assert prediction.passes > 1


def test_missing_wordnet_is_named_and_nothing_is_downloaded(views_of, monkeypatch):
    monkeypatch.setattr("nltk.data.path", [])
    with pytest.raises(selecttta.OptionError, match="nltk.downloader wordnet"):
        views_of("substitute", SENTENCE, synonyms="wordnet")


def test_a_users_augmenter_does_not_respace_untouched_text(views_of):
    flow = naf.Sequential([nac.RandomCharAug("delete", aug_word_max=1, aug_char_max=1, min_char=5)])
    views = views_of(flow, SENTENCE)
    assert views == views_of([flow], SENTENCE)
    assert set(views) - {SENTENCE}
    assert all(
        view in [SENTENCE[:at] + SENTENCE[at + 1 :] for at in range(len(SENTENCE) + 1)] for view in views
    )


def test_a_rewriter_is_called_in_batches_with_each_text_once(estimator):
    calls = []

    def translate(texts):
        calls.append(texts)
        return [text.replace("wunderbar", "wonderful") for text in texts]

    texts = [f"wunderbar {number % 5}" for number in range(10)]
    wrapped = selecttta.wrap(estimator, views=[Rewrite(translate, batch_size=3)])
    assert all(prediction.score > 0.7 for prediction in wrapped.explain(texts))
    assert calls == [texts[:3], texts[3:5]]
    with pytest.raises(selecttta.ViewError, match="one string for each"):
        selecttta.wrap(estimator, views=[Rewrite(lambda texts: [])])(texts)


def test_views_reach_both_texts_of_a_pair(views_of):
    pair = {"text": "one", "text_pair": "two"}
    assert views_of([str.upper, "swap_pair"], pair, 2) == ["ONE || TWO", "two || one"]


def test_the_hash_seed_changes_no_view():
    script = """
import nlpaug.augmenter.word as naw, selecttta
for views in (["policy6", "spelling", "keyboard", "ocr", naw.SpellingAug()], "repair"):
    model = lambda texts: [[0.5, 0.5]] * len(texts)
    wrapped = selecttta.wrap(model, task="text-classification", views=views, adaptive=False)
    [prediction] = wrapped.explain("their stoyr is realy baf because of the acting")
    print([view.content for view in prediction.views])
"""
    runs = [
        subprocess.Popen(
            [sys.executable, "-c", script], env={**os.environ, "PYTHONHASHSEED": seed}, stdout=subprocess.PIPE
        )
        for seed in "12"
    ]
    first, second = (run.communicate()[0] for run in runs)
    assert b"story is really" in first
    assert first == second
