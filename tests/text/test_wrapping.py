"""The wrapper against the plain model, for every kind of model and call."""

import itertools
import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from datasets import Dataset
from transformers import pipeline
from transformers.pipelines.pt_utils import KeyDataset, KeyPairDataset

import selecttta
from selecttta_text.models.huggingface import PADDING_SAFE

TEXTS = ["a gorgeuos film", "It's not bad, I suppose, for $5.99.", "dull", "neither here nor there, really"]
ODD = ["", "   ", "fine", "😀😀", "这部电影很好看"]
PAIRS = [{"text": TEXTS[0], "text_pair": TEXTS[1]}, {"text": TEXTS[3], "text_pair": TEXTS[2]}]
INPUTS = {
    "string": lambda: TEXTS[1],
    "list": lambda: TEXTS + ODD,
    "generator": lambda: (text for text in TEXTS),
    "dataset": lambda: KeyDataset(Dataset.from_dict({"text": TEXTS}), "text"),
    "pair dataset": lambda: KeyPairDataset(Dataset.from_list(PAIRS), "text", "text_pair"),
    "pair": lambda: PAIRS[0],
    "pairs and texts": lambda: [*PAIRS, TEXTS[0], {"text": "good", "text_pair": ""}],
    "nested pair": lambda: [[TEXTS[:2]]],
}
CALLS = [
    {},
    {"top_k": None},
    {"top_k": 1},
    {"top_k": 2, "function_to_apply": "none"},
    {"function_to_apply": "sigmoid"},
    {"function_to_apply": "softmax", "batch_size": 2},
    {"truncation": True, "max_length": 7},
    {"max_length": 7},
    {"padding": True, "max_length": 7},
    {"padding": "max_length", "max_length": 40},
    {"padding": "max_length", "max_length": 40, "padding_side": "left"},
]
HEADS = {
    "softmax": {},
    "multi-label": {"problem_type": "multi_label_classification"},
    "one label": {"num_labels": 1},
    "regression": {"num_labels": 1, "problem_type": "regression"},
    "built with arguments": {"arguments": {"top_k": None, "truncation": True, "max_length": 9}},
}


def assert_same(ours, plain, tolerance=1e-5):
    if isinstance(plain, dict):
        assert ours == {"label": plain["label"], "score": pytest.approx(plain["score"], abs=tolerance)}
        return
    assert isinstance(ours, list) == isinstance(plain, list)
    for one, other in zip(ours, plain, strict=True):
        assert_same(one, other, tolerance)


@pytest.mark.parametrize("form", INPUTS)
@pytest.mark.parametrize("head", HEADS)
def test_no_views_equals_the_pipeline(tiny_pipeline, head, form):
    plain = tiny_pipeline(**HEADS[head])
    wrapped = selecttta.wrap(plain, n_views=0)
    for call in CALLS:
        assert_same(wrapped(INPUTS[form](), **call), plain(INPUTS[form](), **call))


def test_no_views_equals_the_real_pipeline(sentiment):
    wrapped = selecttta.wrap(sentiment, n_views=0)
    assert_same(wrapped(TEXTS + ODD, top_k=None), sentiment(TEXTS + ODD, top_k=None))
    raw = {"top_k": None, "function_to_apply": "none"}
    assert_same(wrapped(TEXTS, **raw), sentiment(TEXTS, **raw), 1e-4)
    assert_same(wrapped("good", text_pair="bad"), sentiment("good", text_pair="bad"))
    assert (wrapped.model, wrapped.tokenizer) == (sentiment.model, sentiment.tokenizer)
    assert_same(wrapped.predict(TEXTS), sentiment.predict(TEXTS))


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_odd_texts_behave_as_in_the_pipeline(sentiment, preset):
    texts = [text for text in ODD if preset == "paper" or "😀" not in text]  # The default reads emoji.
    assert_same(selecttta.wrap(sentiment, preset=preset)(texts), sentiment(texts))


@pytest.mark.parametrize("head", HEADS)
def test_calls_return_the_mix_that_explain_shows(tiny_pipeline, head):
    wrapped = selecttta.wrap(tiny_pipeline(**HEADS[head]), preset="paper")
    [prediction], [scores] = wrapped.explain([TEXTS[3]]), wrapped([TEXTS[3]], top_k=None)
    expected = dict(zip(prediction.labels, prediction.probabilities, strict=True))
    assert {each["label"]: each["score"] for each in scores} == pytest.approx(expected, abs=1e-5)
    assert np.abs(prediction.probabilities - prediction.original_probabilities).max() > 1e-4


ARCHITECTURES = {
    "bart": {"d_model": 32, "decoder_layers": 1, "decoder_attention_heads": 2, "eos_token_id": 102},
    "modernbert": {"eos_token_id": 102, "bos_token_id": 101, "cls_token_id": 101, "sep_token_id": 102},
    **{name: {"num_key_value_heads": 2} for name in ("llama", "mistral", "qwen2", "qwen3")},
    "deberta-v2": {"pooler_hidden_size": 32, "conv_kernel_size": 3},
    "deberta": {"pooler_hidden_size": 32},
    "convbert": {"embedding_size": 32},
    "xlnet": {"d_head": 16},
}


@pytest.mark.parametrize("model_type", sorted(PADDING_SAFE | ARCHITECTURES.keys()))
def test_batched_logits_and_features_equal_single_ones(sentiment, tiny_model, model_type):
    model = tiny_model(model_type, **ARCHITECTURES.get(model_type, {}))
    wrapped = selecttta.wrap(model, tokenizer=sentiment.tokenizer, n_views=0)
    together = list(wrapped.outcomes(TEXTS, return_token_type_ids=False))
    for text, outcome in zip(TEXTS, together, strict=True):
        tokens = sentiment.tokenizer(text, return_tensors="pt", return_token_type_ids=False)
        assert torch.allclose(outcome.output, model(**tokens).logits[0], atol=1e-4)
        # The features are what the last layer turns into these logits.
        last = [layer for layer in model.modules() if getattr(layer, "out_features", 0) == 3][-1]
        assert torch.allclose(last(outcome.reading.features), outcome.output, atol=1e-4)


def test_a_decoder_without_a_pad_token(tiny_pipeline):
    plain = tiny_pipeline("gpt2", pad_token_id=None)
    plain.model.config.pad_token_id = None
    assert_same(selecttta.wrap(plain, n_views=0)(TEXTS), plain(TEXTS))
    assert selecttta.wrap(plain, preset="paper").explain(TEXTS)[0].similarity_from == "features"
    assert plain.model.config.pad_token_id is None


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision(sentiment, tiny_model, dtype):
    full, half = (
        selecttta.wrap(model, tokenizer=sentiment.tokenizer, views="swap", aggregate="mean", adaptive=False)
        for model in (tiny_model(), tiny_model().to(dtype))
    )
    assert torch.allclose(half(TEXTS).softmax(1), full(TEXTS).softmax(1), atol=0.05)
    assert half.model.dtype == dtype


@pytest.mark.parametrize(("model_type", "positions"), [("bert", 16), ("roberta", 17)])
def test_length_limits(tiny_pipeline, model_type, positions):
    plain = tiny_pipeline(model_type, max_position_embeddings=positions)
    wrapped = selecttta.wrap(plain, views="insert", adaptive=False)
    fits = " ".join(["good"] * 14)
    assert wrapped.explain(fits)[0].n_views == 4
    with pytest.raises(selecttta.InputError, match="17 tokens.*takes 16.*truncation=True"):
        wrapped(fits + " more")
    assert len(wrapped(fits * 9, truncation=True)) == 1


def test_a_generator_streams(tiny_pipeline):
    results = selecttta.wrap(tiny_pipeline())(f"text {number}" for number in itertools.count())
    assert set(next(results)) == {"label", "score"}


def test_a_scikit_learn_pipeline(estimator, reviews):
    plain = selecttta.wrap(estimator, n_views=0)
    assert plain.predict_proba(reviews[0]) == pytest.approx(estimator.predict_proba(reviews[0]))
    damaged = ["the film is wonderfull", "the film is terrrible"]
    assert selecttta.wrap(estimator).predict(damaged).tolist() == ["positive", "negative"]
    assert len(set(estimator.predict(damaged))) == 1
    assert selecttta.wrap(estimator, preset="paper").score(*reviews) == 1


def test_a_function(estimator):
    wrapped = selecttta.wrap(estimator.predict_proba, task="text-classification", n_views=0)
    assert wrapped(TEXTS) == pytest.approx(estimator.predict_proba(TEXTS))


def test_the_model_and_the_global_generators_are_left_as_found(tiny_pipeline):
    plain = tiny_pipeline()
    expected = selecttta.wrap(plain, preset="paper")(TEXTS)
    plain.model.train().classifier.eval()
    modes = [layer.training for layer in plain.model.modules()]
    weights = pickle.dumps([weight.tolist() for weight in plain.model.classifier.parameters()])
    states = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    assert_same(selecttta.wrap(plain, preset="paper")(TEXTS), expected)
    noisy = [lambda text: f"{text} {random.random()} {np.random.rand()} {torch.rand(1)}"]
    selecttta.wrap(plain, views=noisy, adaptive=False)(TEXTS)

    assert states == (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist())
    assert modes == [layer.training for layer in plain.model.modules()]
    assert not any(layer._forward_hooks or layer._forward_pre_hooks for layer in plain.model.modules())
    copied = pickle.loads(pickle.dumps(plain.model))
    assert weights == pickle.dumps([weight.tolist() for weight in copied.classifier.parameters()])


@pytest.mark.parametrize("views", [["policy6", "punctuation"], ["repair", "keyboard"]])
def test_order_batches_threads_and_pickling_change_nothing(tiny_pipeline, reviews, views):
    wrapped = selecttta.wrap(tiny_pipeline(), views=views, n_views=10)
    texts = [*TEXTS, "teh stoyr is brillant", *reviews[0][::6]]
    expected = wrapped.explain(texts)

    def in_a_thread(place):
        wrapped(texts[place], truncation=True, max_length=3 + place)  # must not leak into the others
        return wrapped.explain(texts[place])[0]

    with ThreadPoolExecutor(8) as pool:
        threaded = list(pool.map(in_a_thread, range(len(texts))))
    reverse, unpickled = (
        wrapped.explain(texts[::-1])[::-1],
        pickle.loads(pickle.dumps(wrapped)).explain(texts),
    )
    assert sum(prediction.n_views for prediction in expected) > 40
    for run in (threaded, reverse, unpickled, wrapped.explain(texts, batch_size=1)):
        for ours, theirs in zip(run, expected, strict=True):
            assert [view.content for view in ours.views] == [view.content for view in theirs.views]
            assert ours.probabilities == pytest.approx(theirs.probabilities, abs=1e-5)


def test_nan_from_the_model(tiny_pipeline):
    plain = tiny_pipeline()
    plain.model.classifier.bias.data[0] = torch.nan
    with pytest.raises(selecttta.ModelError, match="NaN"):
        selecttta.wrap(plain)("fine")


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ([None], "NoneType"),
        (3, "int"),
        ([["a", "b"]], "text_pair"),
        ({"txt": "a"}, "txt"),
        ("a" * 2**20, "limit"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_bad_input_is_named(tiny_pipeline, given, cause):
    with pytest.raises(selecttta.InputError, match=cause):
        selecttta.wrap(tiny_pipeline())(given)


def test_unsupported_models_are_named(sentiment, tiny_model):
    features = pipeline("feature-extraction", model=tiny_model().base_model, tokenizer=sentiment.tokenizer)
    with pytest.raises(selecttta.ModelError, match="'feature-extraction' is not supported"):
        selecttta.wrap(features)
    with pytest.raises(selecttta.OptionError, match="tokenizer="):
        selecttta.wrap(tiny_model(), task="text-classification")


def test_features_do_not_keep_the_hidden_states_alive(sentiment):
    class FirstToken(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, self.head = torch.nn.Embedding(len(sentiment.tokenizer), 8), torch.nn.Linear(8, 2)

        def forward(self, input_ids, **_):
            return self.head(self.embed(input_ids)[:, 0])

    [outcome] = selecttta.wrap(FirstToken(), tokenizer=sentiment.tokenizer, n_views=0).outcomes(TEXTS[1])
    assert outcome.reading.features.untyped_storage().nbytes() == 8 * 4


@pytest.mark.filterwarnings("ignore")
def test_a_compiled_model(sentiment, tiny_model):
    model = tiny_model(hidden_size=192, intermediate_size=192)
    plain, compiled = (
        selecttta.wrap(each, tokenizer=sentiment.tokenizer, n_views=0)
        for each in (model, torch.compile(model, backend="eager", dynamic=True))
    )
    assert torch.allclose(compiled(TEXTS), plain(TEXTS), atol=1e-4)


def test_long_texts_are_tokenized_a_few_at_a_time(tiny_pipeline, monkeypatch):
    plain, sizes = tiny_pipeline(), []
    documents = [f"{text} " * (100_000 // len(text)) for text in TEXTS]
    inputs = [*documents, PAIRS[0], *(f"so {text}" for text in documents)]
    expected = plain(inputs, truncation=True)
    wrapped, tokenize = selecttta.wrap(plain, n_views=0), type(plain.tokenizer).__call__

    def counted(tokenizer, texts, *others, **keywords):
        sizes.append(sum(map(len, texts)))
        return tokenize(tokenizer, texts, *others, **keywords)

    monkeypatch.setattr(type(plain.tokenizer), "__call__", counted)
    assert_same(wrapped(inputs, truncation=True), expected)
    assert max(sizes) < sum(map(len, documents))


def test_a_function_that_returns_no_numbers_is_named():
    with pytest.raises(selecttta.ModelError, match="row of numbers"):
        selecttta.wrap(lambda texts: [{"label": "x"}], task="text-classification")(["fine"])
