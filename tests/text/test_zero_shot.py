"""Zero-shot pipelines: drop-in calls, views of the text, other wordings, and the commands."""

import json
import pickle

import numpy as np
import pytest
from transformers import pipeline
from transformers.pipelines.pt_utils import KeyDataset

import selecttta
from selecttta.cli import main
from selecttta_text import Wordings

LABELS = ["sport", "politcs", "food and drink", "music", "art"]
TEXTS = ["the team won the final", "a vote on the budget", "word after word " * 300]
ARCHITECTURES = {
    "bert": {"id2label": dict(enumerate(["entailment", "neutral", "contradiction"]))},
    "bart": {
        "id2label": dict(enumerate(["contradiction", "neutral", "entailment"])),
        **{"eos_token_id": 102, "init_std": 0.3, "decoder_layers": 1, "decoder_attention_heads": 2},
        **{"encoder_ffn_dim": 32, "decoder_ffn_dim": 32},
    },
}


@pytest.fixture(scope="module", params=ARCHITECTURES)
def plain(request, tiny_model, sentiment):
    changes = ARCHITECTURES[request.param]
    model = tiny_model(
        request.param, **changes, label2id={name: at for at, name in changes["id2label"].items()}
    )
    return pipeline("zero-shot-classification", model=model, tokenizer=sentiment.tokenizer)


@pytest.fixture
def asked(plain):
    """The text and hypothesis of each pair that the model gets."""
    pairs = []

    def note(model, arguments, inputs):
        for row in plain.tokenizer.batch_decode(inputs["input_ids"]):
            pairs.append(tuple(part.strip() for part in row.removeprefix("[CLS]").split("[SEP]")[:2]))

    with plain.model.register_forward_pre_hook(note, with_kwargs=True):
        yield pairs


def assert_same(ours, theirs):
    assert type(ours) is type(theirs)
    for one, other in zip(
        *(each if isinstance(each, list) else [each] for each in (ours, theirs)), strict=True
    ):
        assert one == {**other, "scores": pytest.approx(other["scores"], abs=1e-4)}


def scores(result):
    return dict(zip(result["labels"], result["scores"], strict=True))


@pytest.mark.parametrize("multi_label", [False, True])
def test_without_views_every_call_equals_the_pipeline(plain, multi_label):
    ours = selecttta.wrap(plain, n_views=0)
    calls = [
        ((TEXTS[0], LABELS), {}),
        ((TEXTS,), {"candidate_labels": LABELS[:2], "batch_size": 3}),
        ((TEXTS[:1], "sport, art"), {}),
        ((), {"sequences": "a [SEP] b", "candidate_labels": ["sport"]}),
        ((TEXTS[1], [1, 2]), {"hypothesis_template": "It has {} stars."}),
    ]
    for arguments, keywords in calls:
        keywords = {**keywords, "multi_label": multi_label}
        assert_same(ours(*arguments, **keywords), plain(*arguments, **keywords))
    for stream in (lambda: (text for text in TEXTS[:2]), lambda: KeyDataset([{"t": TEXTS[0]}], "t")):
        lazy = ours(stream(), LABELS, multi_label=multi_label)
        assert not isinstance(lazy, list)
        assert_same(list(lazy), list(plain(stream(), LABELS, multi_label=multi_label)))


def test_a_call_overrides_what_was_given_before_and_leaves_it(plain):
    given = {"candidate_labels": LABELS, "multi_label": True, "hypothesis_template": "About {}."}
    built = pipeline("zero-shot-classification", model=plain.model, tokenizer=plain.tokenizer, **given)
    for ours in (selecttta.wrap(built), selecttta.wrap(plain, **given)):
        assert_same(
            ours(TEXTS[0], ["a", "b"], multi_label=False), built(TEXTS[0], ["a", "b"], multi_label=False)
        )
        assert_same(ours(TEXTS[0]), built(TEXTS[0]))


def test_the_adapter_keeps_the_protocol_and_pickles(plain):
    ours = selecttta.wrap(plain, candidate_labels=LABELS, views=["readable", "wordings"])
    selecttta.check_adapter(ours.engine.adapter, TEXTS[:2])
    assert_same(pickle.loads(pickle.dumps(ours))(TEXTS[0]), ours(TEXTS[0]))


@pytest.mark.parametrize("views", ["readable", "policy6", str.title])
def test_views_change_the_text_and_never_the_labels(plain, asked, views):
    text = "the goverment is definately wrong abuot this"
    ours = selecttta.wrap(plain, views=views, adaptive=False)
    assert ours(text, LABELS)["sequence"] == text
    assert ours.explain(text, LABELS)[0].passes > 1
    assert {hypothesis for _, hypothesis in asked} == {f"this example is {label}." for label in LABELS}


def test_a_repaired_text_gets_the_answer_of_the_sound_one(plain, asked):
    ours = selecttta.wrap(plain, alpha=0)("the goverment is definately wrong", LABELS)
    assert len(asked) == 2 * len(LABELS)
    assert scores(ours) == pytest.approx(
        scores(plain("the government is definitely wrong", LABELS)), abs=1e-4
    )


def test_sound_text_takes_one_pass(plain, asked):
    selecttta.wrap(plain)(TEXTS[:2], LABELS)
    assert len(asked) == 2 * len(LABELS)


def test_a_reference_protects_its_words(plain):
    ours = selecttta.wrap(plain, candidate_labels=LABELS, reference=["definately a word of ours"])
    assert not ours.explain("it is definately wrong")[0].views
    assert ours.engine.identity() != selecttta.wrap(plain, candidate_labels=LABELS).engine.identity()


def test_wordings_ask_only_about_the_contenders(plain, asked):
    first, other = (scores(plain(TEXTS[0], LABELS, hypothesis_template=each)) for each in ("{}", "So, {}!"))
    contenders = [label for label, score in first.items() if score >= max(first.values()) / 4][:3]
    asked.clear()
    ours = selecttta.wrap(plain, views=Wordings(["So, {}!"]), alpha=0)(
        TEXTS[0], LABELS, hypothesis_template="{}"
    )
    assert {hypothesis for _, hypothesis in asked[len(LABELS) :]} == {f"so, {label}!" for label in contenders}
    held, total = (sum(each[label] for label in contenders) for each in (first, other))
    expected = first | {label: held * other[label] / total for label in contenders}
    assert scores(ours) == pytest.approx(expected, abs=1e-4)


def test_wordings_of_independent_labels(plain):
    first, other = (
        scores(plain(TEXTS[0], LABELS, hypothesis_template=each, multi_label=True))
        for each in ("{}", "So, {}!")
    )
    ours = selecttta.wrap(
        plain, views=Wordings(["So, {}!"]), alpha=0, hypothesis_template="{}", multi_label=True
    )
    expected = {label: other[label] if 0.2 <= score <= 0.8 else score for label, score in first.items()}
    assert scores(ours(TEXTS[0], LABELS)) == pytest.approx(expected, abs=1e-4)


def test_wordings_leave_a_sure_answer_and_the_users_own_template_alone(plain):
    assert selecttta.wrap(plain, views="wordings").explain(TEXTS[0], LABELS)[0].views
    assert not selecttta.wrap(plain, views="wordings", gate=0).explain(TEXTS[0], LABELS)[0].views
    ours = selecttta.wrap(plain, views="wordings", adaptive=False)
    assert not ours.explain(TEXTS[0], LABELS, hypothesis_template="This is not {}.")[0].views


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        (("a text",), {}, "name the classes with candidate_labels"),
        (("a text", []), {}, "name the classes with candidate_labels"),
        (("a text", "a", "b"), {}, "give the labels once"),
        (("", LABELS), {}, "not an empty one"),
        (({"text": "a", "text_pair": "b"}, LABELS), {}, "not a pair"),
        (("a text", LABELS), {"hypothesis_template": "No place."}, "needs one {} for the label"),
        (("a text", LABELS), {"hypothesis_template": "{label}"}, "needs one {} for the label"),
    ],
)
def test_bad_input_is_named(plain, arguments, keywords, message):
    with pytest.raises(selecttta.SelectTTAError, match=message):
        selecttta.wrap(plain)(*arguments, **keywords)


def test_the_commands(plain, tmp_path, capsys):
    plain.save_pretrained(folder := tmp_path / "model")
    texts = [f"the {thing} was late" for thing in ("team", "vote", "meal", "song", "painting", "train")]
    truths = [each["labels"][0] for each in plain(texts, LABELS)]
    (data := tmp_path / "data.csv").write_text("text,label\n" + "".join(map("{},{}\n".format, texts, truths)))
    flags = ["--model", str(folder), "--candidate-labels", ",".join(LABELS)]

    assert main(["classify", str(data), *flags]) == 0
    assert [json.loads(line)["prediction"] for line in capsys.readouterr().out.splitlines()] == truths
    assert main(["explain", texts[0], "--model", str(folder), "--labels", "a,b", "--views", "wordings"]) == 0
    assert "This text is about" in capsys.readouterr().out

    options = {"model": plain, "candidate_labels": LABELS}
    assert selecttta.evaluate(data, **options)["single"]["accuracy"] == 1
    assert selecttta.ablate(data, views="wordings", **options)["single"]["accuracy"] == 1
    selecttta.tune(data, out=tmp_path / "tta.json", candidates=["wordings"], **options)
    assert [
        each["prediction"] for each in selecttta.classify(data, model=folder, config=tmp_path / "tta.json")
    ] == truths


def test_the_predictor(plain):
    batch = selecttta.Predictor(plain, candidate_labels=LABELS, multi_label=True)({"text": np.array(TEXTS)})
    expected = scores(plain(TEXTS[0], LABELS, multi_label=True))
    assert json.loads(batch["prediction"][0]) == pytest.approx(expected, abs=1e-4)
    assert list(batch["prediction_note"]) == ["", "", "truncated to 512 tokens"]
