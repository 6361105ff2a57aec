"""Text models that are neither pipelines nor estimators."""

import pytest
import torch
from torch import nn

import selecttta


class Keywords:
    """Has a rule of its own, and names of its own for its answers."""

    def predict_proba(self, texts):
        return [[0.1, 0.9] if "wonderful" in text.split() else [0.45, 0.55] for text in texts]

    def predict(self, texts):
        return ["praise" if row[1] > 0.8 else "other" for row in self.predict_proba(texts)]


class Counting(nn.Module):
    def __init__(self, ending):
        super().__init__()
        self.ending, self.dropout = ending, nn.Dropout()

    def forward(self, texts):
        return self.ending(self.dropout(torch.tensor([[len(text) / 4, 1.0] for text in texts])))


def test_an_object_answers_in_its_own_words_for_the_view_that_won():
    class Sure(Keywords):
        def predict_proba(self, texts):
            return [[0.1, 0.9] if "wonderful" in text.split() else [0.6, 0.4] for text in texts]

    wrapped = selecttta.wrap(Sure(), task="text-classification")
    assert wrapped.predict(["a wonderfull film", "a film"]) == ["praise", "other"]
    assert selecttta.wrap(Keywords(), task="text-classification").predict(["a film"]) == ["other"]


def test_a_cross_encoder_ranks_by_the_repaired_query():
    from sentence_transformers import CrossEncoder

    model = CrossEncoder("cross-encoder/ms-marco-MiniLM-L6-v2")
    answer = "Many people live in Berlin, whose population is 3.7 million."
    mistyped, sound = (
        model.predict((query, answer)) for query in ("popluation of Berlin", "population of Berlin")
    )
    [ranked] = selecttta.wrap(model).rank("popluation of Berlin", [answer])
    assert abs(ranked["score"] - sound) < abs(mistyped - sound) / 2


@pytest.mark.parametrize("ending", [nn.Softmax(1), torch.sigmoid])
def test_a_module_that_ends_in_probabilities_gets_no_second_function(ending):
    model = Counting(ending).eval()
    wrapped = selecttta.wrap(
        model, task="text-classification", views=[str.strip], aggregate="mean", adaptive=False
    )
    [prediction] = wrapped.explain(["ab      "])
    assert prediction.probabilities == pytest.approx(model(["ab      ", "ab"]).mean(0).tolist())


def test_a_bound_method_runs_in_eval_mode():
    model = Counting(nn.Softmax(1))
    answers = selecttta.wrap(model.forward, task="text-classification", n_views=0)(["a", "abc", "abcdefg"])
    assert model.training
    torch.testing.assert_close(answers, model.eval()(["a", "abc", "abcdefg"]))


def test_a_function_may_reuse_its_output():
    buffer = torch.zeros(256, 2, dtype=torch.float64)

    def recycling(texts):
        return buffer[: len(texts)].copy_(
            torch.tensor([[len(text) / 10, 1 - len(text) / 10] for text in texts])
        )

    options = {"views": [str.strip], "aggregate": "mean", "adaptive": False}
    assert selecttta.wrap(recycling, task="text-classification", **options)(["ab    "])[
        0, 0
    ] == pytest.approx(0.4)


def test_a_tokenized_batch_is_refused_by_name(sentiment):
    wrapped = selecttta.wrap(sentiment.model, tokenizer=sentiment.tokenizer)
    batch = sentiment.tokenizer(["a film"], return_tensors="pt")
    for call in (lambda: wrapped(batch), lambda: wrapped(**batch), lambda: wrapped(batch["input_ids"])):
        with pytest.raises(selecttta.InputError, match="tokenized"):
            call()
