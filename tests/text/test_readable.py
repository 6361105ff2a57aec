import itertools
import json
import math
import pickle
import random

import numpy as np
import pytest
import wordfreq
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from transformers import AutoTokenizer

import selecttta
from selecttta_text.views.windows import MOST_WINDOWS

FILLER = "the people in the room sat at the table and then went out . "


def views(wrapped, given, **arguments):
    return [view.content for view in wrapped.explain([given], **arguments)[0].views]


def fitted(texts, vectorizer=None):
    labels = [index % 2 for index in range(len(texts))]
    return make_pipeline(vectorizer or TfidfVectorizer(), LogisticRegression()).fit(texts, labels)


@pytest.fixture(scope="module")
def wrapped(tiny_pipeline):
    return selecttta.wrap(tiny_pipeline())


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("my exam😭😭😭", "my exam loudly crying"),
        ("well done 👏🏽 🍕", "well done applause pizza"),
        ("see you soon :) or not :-(", "see you soon happy or not sad"),
        ("I &lt;3 you &amp; <b>your</b> dog<br />", "I love you & your dog "),
        ("#WorstDayEver #sorrynotsorry #Siobhan", "Worst Day Ever sorry not sorry Siobhan"),
        ("RT @bob_1: @ann_2 look https://t.co/x1, it is terible", "look http, it is terrible"),
        ("thx, that was gr8", "thanks, that was great"),
        ("can u check ur mail", "can you check your mail"),
        ("i dont know", "i don't know"),
    ],
)
def test_what_the_model_cannot_read_is_said_in_words(wrapped, typed, said):
    assert views(wrapped, typed)[0] == said


@pytest.mark.parametrize(
    "text",
    [
        "Children aged <3 years (n = 12, r = 0.5) got 100 U of vitamin D: see item #4.",
        "Write to ann@example.com about C# at AT&T, the U.S. firm, @ 5pm.",
        "if a<b and c>d then x[:3] = y; see &notes;",
        "#include <stdio.h> int main(void) { return f(x); }",
        "Acme® and ♥ are known signs, and [SEP] is special",
        "de la vie y de la mort, n est ce pas mon ami",
        "@bob",
    ],
)
def test_sound_text_takes_one_pass(wrapped, text):
    assert views(wrapped, text) == []


def test_a_tokenizer_keeps_what_it_knows(sentiment, tiny_model):
    tokenizer = AutoTokenizer.from_pretrained(sentiment.tokenizer.name_or_path)
    tokenizer.add_tokens(["😭", "@user", "thx"])
    wrapped = selecttta.wrap(tiny_model(vocab_size=len(tokenizer)), tokenizer=tokenizer)
    assert views(wrapped, "@user thx 😭") == []
    assert views(wrapped, "@bob thx 😭 😡") == ["@user thx 😭 enraged"]


def test_a_tokenizer_of_bytes_keeps_the_emoji_that_it_has_met(tiny_model):
    tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    wrapped = selecttta.wrap(tiny_model(vocab_size=len(tokenizer)), tokenizer=tokenizer)
    assert views(wrapped, "so sad 😭 :)") == []


def test_links_and_handles_stay_where_the_reference_has_them(tiny_pipeline):
    wrapped = selecttta.wrap(tiny_pipeline(), reference=["@ann win at http://a.biz", FILLER * 99])
    assert views(wrapped, "@bob see http://b.biz") == []


def test_a_function_keeps_its_signs_and_half_the_vote():
    def by_emoji(texts):
        return [[0.9, 0.1] if "crying" in text else [0.2, 0.8] for text in texts]

    [prediction] = selecttta.wrap(by_emoji, task="text-classification").explain("@bob #fail 😭 http://a.biz")
    assert [view.content for view in prediction.views] == ["@bob #fail loudly crying 😭 http://a.biz"]
    assert prediction.probabilities == pytest.approx([0.55, 0.45])


def test_an_emoji_turns_a_real_models_answer(sentiment):
    [prediction] = selecttta.wrap(sentiment).explain("what a day 😭")
    assert (prediction.original_label, prediction.label) == ("POSITIVE", "NEGATIVE")


def test_a_config_that_names_repair_only_respells(tiny_pipeline, tmp_path):
    (tmp_path / "old.json").write_text(json.dumps({"format_version": 1, "views": ["repair"]}))
    wrapped = selecttta.wrap(tiny_pipeline(), config=tmp_path / "old.json")
    assert views(wrapped, "@bob thx, terible 😭")[0] == "@bob thx, terrible 😭"
    assert views(wrapped, FILLER * 60, truncation=True) == []


PIECES = [*"a u:)<>3#@&; 😭\u200d\n", "<b>", "&amp;", "terible", "http://a.b", "thx", "İ", "👩\u200d👧"]


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_every_copy_can_be_traced_to_the_original(wrapped, text):
    for [revision] in wrapped.engine.repairs[0].revise([text]).copies:
        bounds = [0, *(bound for edit in revision.edits for bound in edit[:2]), len(text)]
        assert (revision.original, bounds) == (text, sorted(bounds))


def test_a_vectorizers_words_are_protected_wherever_it_stands():
    texts = ["fill in the ibuyit form", "a terrible offer, thx"] * 3
    model = fitted(texts)
    nested = CalibratedClassifierCV(model, cv=2).fit(texts, [0, 1] * 3)
    for each in (model, nested, model.predict_proba):
        wrapped = selecttta.wrap(each, task="text-classification")
        assert views(wrapped, "thx, the ibuyit form is terible")[0] == "thx, the ibuyit form is terrible"
    assert views(pickle.loads(pickle.dumps(selecttta.wrap(model))), "terible")[0] == "terrible"


def test_a_clone_keeps_the_reference():
    texts = ["a terrible film", "a gorgeous film"]
    wrapped = clone(selecttta.wrap(fitted(texts), reference=["so terible"])).fit(texts, [0, 1])
    assert views(wrapped, "terible and gorgeuos")[0] == "terible and gorgeous"


def test_unseen_words_become_the_vectorizers_own():
    texts = [
        "cancel my order",
        "where is the delivery of curekart",
        "curekart points, expacted soon",
        "calls",
    ]
    wrapped = selecttta.wrap(fitted(texts, TfidfVectorizer(stop_words="english")))
    assert views(wrapped, "orders delivered by curekrt")[0] == "order delivery by curekart"
    # A stop word is unseen on purpose, "pointless" is no form of "point", and a typo is no target.
    assert views(wrapped, "a pointless call") == []
    assert views(wrapped, "i expactd it")[0] == "i expected it"


def test_a_model_of_text_with_no_settled_spelling_gets_it_as_typed():
    syllables = ["bha", "kyu", "nhi", "jee", "mat", "krr", "yaa", "hoo", "sab", "dek"]
    words, rng = list(map("".join, itertools.permutations(syllables, 2))), random.Random(0)
    texts = [" ".join([*rng.sample(words, 5), "terrible love"]) for _ in range(100)]
    for vectorizer in (TfidfVectorizer(), CountVectorizer()):
        assert views(selecttta.wrap(fitted(texts, vectorizer)), "this is terible 😍") == []


def test_a_model_that_learnt_from_misspellings_or_from_letters_gets_them_as_typed():
    words = wordfreq.top_n_list("en", 2000)[1000:]
    texts = [
        f"this {word} is {word[:2] + 'q' + word[2:] if at % 4 == 0 else word}"
        for at, word in enumerate(words)
    ]
    function = selecttta.wrap(
        lambda texts: [[0.5, 0.5]] * len(texts), task="text-classification", reference=texts
    )
    letters = fitted(["a terrible film", "fine"], TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 3)))
    for wrapped in (selecttta.wrap(fitted(texts)), function, selecttta.wrap(letters)):
        assert views(wrapped, "this is terible") == []


def test_a_vectorizer_keeps_the_signs_that_it_knows():
    model = fitted(["so 😭 crying", "see http://a.biz #win"], CountVectorizer(token_pattern=r"\w+|\S"))
    assert views(selecttta.wrap(model), "😭 http://b.com #win") == []
    assert views(selecttta.wrap(model), "so 😢") == ["so crying"]


def test_the_end_of_a_long_text_counts(sentiment):
    text = "It starts well enough , with a decent first scene . " * 3 + "The rest is a dreadful mess . " * 40
    [prediction] = selecttta.wrap(sentiment).explain(text, truncation=True, max_length=35)
    assert (prediction.original_label, prediction.label) == ("POSITIVE", "NEGATIVE")


def test_windows_hold_the_whole_repaired_text(wrapped):
    text = FILLER * 60 + "a terible end"
    assert "".join(reversed(views(wrapped, text, truncation=True))) == text.replace("terible", "terrible")
    assert views(wrapped, FILLER * 30, truncation=True) == []


@pytest.mark.parametrize("text", [FILLER * 400, "中文" * 2000])
def test_windows_fit_and_are_capped(wrapped, text):
    found = views(wrapped, text + "the end", truncation=True, max_length=64)
    assert len(found) == MOST_WINDOWS
    assert found[0].endswith("the end")
    assert text.startswith(found[-1])
    assert max(len(wrapped.tokenizer(each)["input_ids"]) for each in found) <= 64


def test_the_short_text_of_a_pair_is_in_every_window(wrapped):
    long = FILLER * 12
    found = views(wrapped, {"text": "who sat ?", "text_pair": long}, truncation=True, max_length=64)
    questions, parts = zip(*(each.split(" || ") for each in found), strict=True)
    assert (set(questions), "".join(reversed(parts))) == ({"who sat ?"}, long)
    both = views(wrapped, {"text": long + "one", "text_pair": long + "two"}, truncation=True, max_length=64)
    assert [each.split()[-1] for each in both[0].split(" || ")] == ["one", "two"]


def test_an_independent_label_holds_if_it_holds_for_any_window(tiny_pipeline):
    plain = tiny_pipeline(problem_type="multi_label_classification")
    text, arguments = FILLER * 6 + "a wholly different end", {"truncation": True, "max_length": 32}
    [prediction] = selecttta.wrap(plain).explain(text, **arguments)
    parts = selecttta.wrap(plain, n_views=0).explain(
        [text, *(v.content for v in prediction.views)], **arguments
    )
    highest = np.max([each.probabilities for each in parts], axis=0)
    assert prediction.probabilities == pytest.approx(highest, abs=1e-5)


def test_ablate_sees_every_window_of_a_long_text(tiny_pipeline):
    pipe, text = tiny_pipeline(max_position_embeddings=64), "a fine and moving film. " * 120
    options = {"preset": "default", "roles": [], "aggregates": [], "judges": []}
    report = selecttta.ablate([text], model=pipe, targets=["LABEL_0"], **options)
    [answer] = selecttta.wrap(pipe).explain(text, truncation=True)
    assert answer.n_views > 8
    assert report["selecttta"]["log_loss"] == pytest.approx(-math.log(answer.probabilities[0]), abs=1e-4)
