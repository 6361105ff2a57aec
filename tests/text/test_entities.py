"""Token-classification pipelines: drop-in calls, registration, repairs, files and commands."""

import json
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import ByteLevelBPETokenizer
from transformers import AutoConfig, AutoModelForTokenClassification, PreTrainedTokenizerFast, pipeline
from transformers.pipelines.pt_utils import KeyDataset

import selecttta
from selecttta.cli import main
from selecttta_text.entities.annotations import runs_of
from selecttta_text.entities.files import read_passages
from selecttta_text.entities.registration import NOWHERE, places_in
from selecttta_text.plugin import DEFAULT_ENTITY_MODEL

pytestmark = pytest.mark.filterwarnings("ignore:Tokenizer does not support real words")

TEXTS = ["Angela Merkel flew to São Paulo 🙂, and back.", "zoë's café", "", "word after word " * 12]
WORDS = [["Angela", "Merkel", "flew", "to", "New York"], ["U.S.", "Zürich"]]
NEWS = [
    ("Angela Merkel met the board of Siemens in Paris .", "B-PER I-PER O O O O B-ORG O B-LOC O"),
    ("The plane from Brazil landed in New York on time .", "O O O B-LOC O O B-LOC I-LOC O O O"),
    ("Shares of Microsoft fell after the report .", "O O B-ORG O O O O O"),
    ("Peter Wrzesniewski said that he would stay .", "B-PER I-PER O O O O O O"),
    ("They drove from Leicestershire to London .", "O O O B-LOC O B-LOC O"),
    ("Nothing happened that day .", "O O O O O"),
]


@pytest.fixture(scope="module")
def ner():
    return pipeline("token-classification", model=DEFAULT_ENTITY_MODEL, aggregation_strategy="first")


@pytest.fixture(scope="module")
def wrapped(ner):
    return selecttta.wrap(ner)


@pytest.fixture(scope="module", params=["word pieces", "bytes"])
def tiny(request, ner):
    """Random weights, so that every token has a label of its own, and chunks of 24 tokens."""
    pieces = pickle.loads(pickle.dumps(ner.tokenizer.backend_tokenizer))
    if request.param == "bytes":
        trained = ByteLevelBPETokenizer(add_prefix_space=True, trim_offsets=True)
        trained.train_from_iterator([text for text, _ in NEWS], 400, 1, False, ["[PAD]"])
        pieces = trained._tokenizer
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=pieces, pad_token="[PAD]", model_max_length=24)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    labels = {"id2label": ner.model.config.id2label, "initializer_range": 0.5}
    config = AutoConfig.for_model("bert", vocab_size=len(tokenizer), **sizes, **labels)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = AutoModelForTokenClassification.from_config(config).eval()
    return pipeline("token-classification", model=model, tokenizer=tokenizer)


def runnable(tiny):
    """A tokenizer without special tokens makes nothing of an empty text, and the plain model fails too."""
    return [text for text in TEXTS if tiny.tokenizer(text)["input_ids"]]


def assert_same(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(theirs, dict):
        assert ours == {**theirs, "score": pytest.approx(theirs["score"], abs=1e-4)}
        assert type(ours["score"]) is type(theirs["score"])
    else:
        for one, other in zip(ours, theirs, strict=True):
            assert_same(one, other)


def found(entities, text):
    return [(text[each["start"] : each["end"]], each["entity_group"]) for each in entities]


@pytest.mark.parametrize("strategy", [None, "none", "simple", "first", "average", "max"])
def test_without_views_every_call_equals_the_pipeline(tiny, strategy):
    ours, texts = selecttta.wrap(tiny, n_views=0), runnable(tiny)
    calls = [
        (texts[0], {}),
        (texts, {"batch_size": 2}),
        (texts[:1], {"ignore_labels": []}),
        (texts, {"ignore_labels": ["O", "PER", "B-PER"]}),
        (WORDS[0], {"is_split_into_words": True}),
        (WORDS, {"is_split_into_words": True, "delimiter": "||"}),
        (texts[1], {"offset_mapping": [(0, 1)] * 24}),
        *[(texts, {"stride": 6}), ([texts[-1].split()], {"stride": 4, "is_split_into_words": True})]
        * (strategy != "none"),
    ]
    for inputs, keywords in calls:
        keywords = {**keywords, "aggregation_strategy": strategy}
        assert_same(ours(inputs, **keywords), tiny(inputs, **keywords))
    for stream in (lambda: (text for text in texts), lambda: KeyDataset([{"t": t} for t in texts], "t")):
        lazy = ours(stream(), aggregation_strategy=strategy)
        assert not isinstance(lazy, list)
        assert_same(list(lazy), list(tiny(stream(), aggregation_strategy=strategy)))


def test_the_arguments_that_a_pipeline_was_built_with_hold(tiny):
    built = {"aggregation_strategy": "simple", "stride": 5, "ignore_labels": ["LOC"]}
    plain = pipeline("ner", model=tiny.model, tokenizer=tiny.tokenizer, **built)
    ours = selecttta.wrap(plain, n_views=0)
    ours(WORDS, is_split_into_words=True)
    assert_same(ours(TEXTS[-1]), plain(TEXTS[-1]))
    assert ours(TEXTS[-1])[-1]["end"] > 150


def test_the_adapter_keeps_the_protocol_and_pickles(tiny):
    ours = selecttta.wrap(tiny)
    selecttta.check_adapter(ours.engine.adapter, [*runnable(tiny), *WORDS])
    assert_same(pickle.loads(pickle.dumps(ours))("we met angela"), ours("we met angela"))


def test_a_view_that_changes_nothing_changes_no_answer(tiny):
    ours = selecttta.wrap(tiny, views=[lambda text: text + " "], adaptive=False)
    text = TEXTS[0][:21]
    assert ours.explain(text)[0].passes == 2
    if tiny.tokenizer(text)["input_ids"] == tiny.tokenizer(text + " ")["input_ids"]:
        assert_same(ours(text), tiny(text))
    assert_same(
        selecttta.wrap(tiny, views=[str], adaptive=False)(TEXTS[-1], stride=6), tiny(TEXTS[-1], stride=6)
    )


PIECES = [
    *[
        "Paris",
        "new york",
        "NEW",
        "the",
        "londn",
        "recieve",
        "some thing",
        "ofthe",
        "İstanbul",
        "Straße",
        "ǅ",
    ],
    *[
        "e\u0301",
        "Zoe\u0308",
        "👩\u200d👩\u200d👧",
        "🇫🇷",
        "北京",
        "नमस्ते",
        "cafÃ©",
        "\u200b",
        "ﬁ",
        "'s",
        "[SEP]",
    ],
    *[" ", " ", " ", "  ", "\n", ".", "-", "#", "@"],
]
any_text = st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=14).map(
    lambda parts: "a " + "".join(parts)
)
ALTERATIONS = [
    str.upper,
    str.title,
    lambda text: text.replace(" ", "", 2),
    lambda text: " ".join(text),
    lambda text: "🙂 well, " + text[3:],
    lambda text: " ".join(reversed(text.split())),
    lambda text: "",
]


@pytest.fixture(scope="module")
def under_every_view(tiny):
    mixing = {"adaptive": False, "alpha": 0, "roles": selecttta.settings.ROLES}
    view_sets = (["repair"], ["policy6", "punctuation", *ALTERATIONS])
    return [selecttta.wrap(tiny, views=views, n_views=12, **mixing) for views in view_sets]


@settings(max_examples=40)
@given(text=any_text, is_split=st.booleans())
def test_every_span_is_a_slice_of_the_original(tiny, under_every_view, text, is_split):
    given, text = (text.split(), " ".join(text.split())) if is_split else (text, text)
    keywords = {"is_split_into_words": is_split, "ignore_labels": []}

    def tokens(model):
        result = model([given], **keywords)[0]
        return [(each["start"], each["end"], each["word"]) for each in result]

    for ours in under_every_view:
        assert tokens(ours) == tokens(tiny)
        [prediction] = ours.explain([given], stride=6, **keywords)
        assert np.allclose(prediction.probabilities.sum(0), 1, atol=1e-4)
        for entity in prediction.entities + prediction.original_entities:
            assert 0 <= entity["start"] < entity["end"] <= len(text)
            assert entity["word"] == text[entity["start"] : entity["end"]]


@settings(max_examples=100)
@given(text=any_text, alter=st.sampled_from(ALTERATIONS))
def test_characters_keep_their_order(text, alter):
    places = places_in(altered := alter(text), text)
    seen = places[places != NOWHERE]
    assert len(places) == len(text)
    assert (np.diff(seen) > 0).all()
    assert ((seen >= 0) & (seen < len(altered))).all()


@pytest.mark.parametrize(
    ("text", "altered", "expected"),
    [
        ("to tokyo now", "Tokyo now", "___Tokyo now"),
        ("in newyork now", "in New York now", "in NewYork now"),
        ("in lon don", "in London", "in Lon_don"),
        ("🙂 İzmir", "smiling face İZMIR", "_ İZMIR"),
        ("the cat sat", "the dog sat", "the ___ sat"),
    ],
)
def test_each_character_finds_its_place(text, altered, expected):
    assert "".join("_" if at == NOWHERE else altered[at] for at in places_in(altered, text)) == expected


def test_a_view_votes_where_its_words_came_from(ner):
    def rewrite(text):
        return "Well , " + text.replace("newyork", "New York").replace("an gela", "Angela").replace("🙂", "")

    text = "🙂 an gela flew to newyork"
    ours = selecttta.wrap(ner, views=[rewrite], alpha=0, adaptive=False)
    for strategy in ("simple", "first", "average", "max"):
        assert found(ours(text, aggregation_strategy=strategy), text) == [
            ("an gela", "PER"),
            ("newyork", "LOC"),
        ]


def test_a_dropped_word_keeps_its_own_answer(ner):
    ours = selecttta.wrap(ner, views=[lambda text: text.replace("Paris ", "")], alpha=0, adaptive=False)
    assert_same(ours("In Paris it rains")[0], ner("In Paris it rains")[0])


@pytest.mark.parametrize("change", [str.lower, str.upper, str.title])
def test_lost_case_is_restored(ner, wrapped, change):
    for text, _ in NEWS:
        expected = [(change(word), kind) for word, kind in found(ner(text), text)]
        assert found(wrapped(change(text)), change(text)) == expected


def test_names_in_lower_case_are_found_in_a_text_with_capitals(wrapped):
    text = "I really want her to tell sarah about australia"
    assert found(wrapped(text), text) == [("sarah", "PER"), ("australia", "LOC")]


def test_slang_in_a_post_is_no_name(ner, wrapped):
    text = "@anna That 's wazzup . Congrats !"
    assert found(wrapped(text), text) == found(ner(text), text)


def test_well_cased_text_takes_one_pass(wrapped):
    assert [each.passes for each in wrapped.explain([text for text, _ in NEWS])] == [1] * len(NEWS)


@pytest.mark.parametrize("change", [str, str.lower, str.upper])
def test_names_are_never_respelt(wrapped, change):
    text = "Micheal Jonhson told Recieve Ltd that teh goverment would definately call Smyth in Londn ."
    names = ["micheal", "jonhson", "smyth", "londn", *["recieve"] * (change is str)]
    [prediction] = wrapped.explain(change(text))
    assert prediction.views
    for view in prediction.views:
        assert set(names) <= set(view.content.lower().split())
    if change is str:
        assert "government would definitely" in prediction.views[0].content


def test_the_users_words_are_never_respelt(ner, wrapped):
    text = "It is definately so."
    assert "definitely" in wrapped.explain(text)[0].views[0].content.lower()
    ours = selecttta.wrap(ner, reference=[["we", "definately", "do"], "A text."])
    assert not any("definitely" in view.content.lower() for view in ours.explain(text)[0].views)
    assert ours.engine.identity() != wrapped.engine.identity()


def test_damage_past_the_last_token_costs_no_pass(wrapped):
    assert wrapped.explain("It rained. " * 170 + "It was definately\nwet in paris")[0].passes == 1


def test_explain_lists_the_entities(wrapped):
    [prediction] = wrapped.explain("we met angela merkel in paris")
    assert prediction.changed
    assert prediction.label == "angela merkel [PER], paris [LOC]"
    assert "Angela Merkel in Paris" in repr(prediction)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda ner: selecttta.wrap(ner)(3), "expected a string or a list of words, got int"),
        (lambda ner: selecttta.wrap(ner)("half \ud83d"), "surrogate"),
        (lambda ner: selecttta.wrap(ner, labels=["a"]), "come from model.config"),
        (lambda ner: selecttta.wrap(ner.model, task="token-classification"), "takes a pipeline"),
        (lambda ner: selecttta.wrap(ner, views=[len], adaptive=False)("a"), "must return a string"),
        (lambda ner: selecttta.evaluate(["a b"], targets=[["O"]], model=ner), "2 words and 1 tags"),
        (lambda ner: selecttta.evaluate(["a b"], targets=[[0, 1]], model=ner), "the tags are numbers"),
        (lambda ner: selecttta.evaluate(["a b"], targets=[[[2, 9, "PER"]]], model=ner), "holds nothing"),
        (lambda ner: selecttta.evaluate(["a b"], targets=[["O", "B-drug"]], model=ner), "do not match"),
    ],
)
def test_bad_input_is_named(ner, call, message):
    with pytest.raises(selecttta.SelectTTAError, match=message):
        call(ner)


@pytest.mark.parametrize(
    "tags",
    [
        "B-PER I-PER B-PER O B-LOC",
        "I-PER I-PER B-PER O I-LOC",
        "B-PER E-PER S-PER O S-LOC",
        "B-PER L-PER U-PER O U-LOC",
    ],
)
def test_every_scheme_of_tags_is_read(tags):
    assert list(runs_of(tags.split())) == [(0, 1, "PER"), (2, 2, "PER"), (4, 4, "LOC")]


@pytest.mark.parametrize(
    "content",
    [
        "Zoë\tB-PER\n#\tO\n\n1\tO\n",
        "-DOCSTART- -X- -X- O\r\n\r\nZoë NNP B-NP B-PER\r\n# # O O\r\n\r\n\r\n1 CD B-NP O",
        "\ufeff# sent_id = 1\n1\tZoë\tB-PER\t-\t-\n2\t#\tO\t-\t-\n\n# text = 1\n1\t1\tO\t-\t-\n",
    ],
)
def test_conll_layouts(tmp_path, content):
    (path := tmp_path / "a.conll").write_bytes(content.encode())
    records = read_passages(str(path), labelled=True)
    assert [(each.input, each.target) for each in records] == [(["Zoë", "#"], ["B-PER", "O"]), (["1"], ["O"])]


def test_a_word_without_a_tag_is_refused(tmp_path):
    (path := tmp_path / "a.conll").write_text("Zoë B-PER\nsings\n")
    with pytest.raises(selecttta.InputError, match="line 2 .* is not a word with a tag"):
        read_passages(str(path), labelled=True)


@pytest.fixture
def lower_news(tmp_path):
    blocks = ("".join(map("{}\t{}\n".format, text.lower().split(), tags.split())) for text, tags in NEWS)
    (path := tmp_path / "news.conll").write_text("\n".join(blocks))
    return path


def test_evaluate_gives_the_pooled_f1(ner, tmp_path):
    text = "Angela Merkel met Siemens in Paris"
    spans = [{"start": 0, "end": 13, "label": "person"}, [29.0, "34", "LOC"], [14, 17, "event"]]
    rows = [
        {"text": text, "entities": spans},
        {"tokens": ["In", "Brazil"], "ner_tags": ["O", "B-LOC"]},
        {"text": "Nothing happened.", "entities": []},
    ]
    (path := tmp_path / "data.jsonl").write_text("\n".join(map(json.dumps, rows)))
    single = selecttta.evaluate(path, model=ner, methods=[])["single"]
    # Siemens is claimed and not true, and the event is missed.
    assert [single[name] for name in ("f1", "precision", "recall")] == pytest.approx([0.75] * 3)
    assert (single["f1_LOC"], single["f1_event"]) == (1, 0)


def test_evaluate_ablate_and_tune(wrapped, lower_news, tmp_path):
    report = selecttta.evaluate(lower_news, model=wrapped, report=tmp_path / "page.html")
    single, ours = report["single"], report["selecttta"]
    assert single["f1"] < 0.7
    assert (ours["f1"], ours["change"], ours["broken"]) == pytest.approx((1, 1 - single["f1"], 0))
    assert "angela merkel [PER]" in (tmp_path / "page.html").read_text()

    sweep = {"roles": ["gold+bonus+potential+risk"], "alphas": [0.5], "aggregates": ["mean"]}
    assert selecttta.ablate(lower_news, model=wrapped, out=tmp_path, **sweep)["selecttta"]["f1"] == 1
    assert float((tmp_path / "grid.csv").read_text().splitlines()[1].split(",")[4]) == pytest.approx(
        ours["change"]
    )

    selecttta.tune(lower_news, model=wrapped, out=tmp_path / "tta.json", candidates=["case"])
    tuned = selecttta.wrap(wrapped.pipeline, config=tmp_path / "tta.json")
    assert [each["word"] for each in tuned("they flew to paris")] == ["paris"]


def test_the_commands_know_the_task_by_the_model(tiny, tmp_path, capsys):
    tiny.save_pretrained(folder := tmp_path / "model")
    (path := tmp_path / "texts.txt").write_text(TEXTS[-1])
    assert main(["classify", str(path), "--model", str(folder)]) == 0
    # A long text is read to its end.
    assert json.loads(capsys.readouterr().out)["prediction"][-1]["end"] > 150
    assert main(["explain", "we met angela", "--model", str(folder)]) == 0
    assert "one pass" in capsys.readouterr().out


def test_classify_and_the_predictor(ner, lower_news):
    [first, *_] = selecttta.classify(lower_news, model=ner)
    assert [each["word"] for each in first["prediction"]] == ["angela merkel", "siemens", "paris"]
    batch = selecttta.Predictor(ner)({"text": ["we flew to paris", None, np.array(["in", "brazil"])]})
    assert [[each["word"] for each in json.loads(cell or "[]")] for cell in batch["prediction"]] == [
        ["paris"],
        [],
        ["brazil"],
    ]
