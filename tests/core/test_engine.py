"""The one path, on a model that reads its answer from the text."""

import itertools
import json

import numpy as np
import pytest
import torch

import selecttta
from selecttta.forward import run_packed
from selecttta.settings import save_config


class Reader:
    """The probability of the second class is the text's last number."""

    def __init__(self):
        self.seen = []

    def __call__(self, texts):
        self.seen += texts
        return [[1 - float(text.split()[-1]), float(text.split()[-1])] for text in texts]


class Jitter(selecttta.View):
    name, random = "jitter", True

    def __init__(self, low, high):
        self.low, self.high = low, high

    def apply(self, item, rng):
        return f"{item} {rng.uniform(self.low, self.high)}"


def wrap(model=None, **options):
    return selecttta.wrap(model or Reader(), **{"task": "text-classification", **options})


def test_only_doubtful_inputs_get_views():
    sure, doubtful = wrap(views=[Jitter(0, 1)], n_views=16).explain(["0.99", "0.5"])
    assert (sure.n_views, sure.agreement, sure.changed, sure.passes) == (0, None, False, 1)
    assert doubtful.n_views >= 4


def test_views_stop_early_when_they_agree_and_equal_a_shorter_exhaustive_run():
    [settled] = wrap(views=[Jitter(0.9, 1)], n_views=16).explain(["0.6"])
    [open_to_the_end] = wrap(views=[Jitter(0.39, 0.41)], n_views=16).explain(["0.6"])
    assert (settled.n_views, open_to_the_end.n_views) == (4, 16)
    [shorter] = wrap(views=[Jitter(0.9, 1)], n_views=4, adaptive=False).explain(["0.6"])
    assert settled.views == shorter.views
    assert settled.probabilities.tolist() == shorter.probabilities.tolist()


def test_identical_views_run_once_and_keep_their_votes():
    model = Reader()
    views = [lambda text: "0.9", lambda text: "0.9", lambda text: "0.1", str]
    first, second = wrap(model, views=views, aggregate="mean", adaptive=False).explain(["0.4", "0.4"])
    assert model.seen == ["0.4", "0.9", "0.1"]
    assert first.probabilities[1] == pytest.approx((0.4 + 0.9 + 0.9 + 0.1 + 0.4) / 5)
    assert (first.n_views, first.passes, first.agreement, first.changed) == (4, 3, 0.5, True)
    assert second.views == first.views


def test_repairs_ignore_the_gate_silence_random_edits_and_lower_the_weight():
    class Mend(selecttta.Repair):
        def propose(self, item):
            return selecttta.Repairs([("mended", "0.0")], 0.8) if "broken" in item else selecttta.Repairs()

    damaged, sound = wrap(views=[Mend(), Jitter(0.9, 1)]).explain(["broken 1.0", "0.6"])
    assert [view.name for view in damaged.views] == ["mended"]
    assert damaged.probabilities[1] == pytest.approx(0.5 * (1 - 0.8))
    assert {view.name for view in sound.views} == {"jitter"}


def test_a_stream_is_read_only_as_far_as_needed():
    model = Reader()
    outcomes = wrap(model, n_views=0).outcomes(f"{number} 0.5" for number in itertools.count())
    assert len(list(itertools.islice(outcomes, 3000))) == 3000
    assert len(model.seen) < 3600


def test_an_aggregate_function_gets_the_original_and_the_views():
    wrapped = wrap(views=[lambda text: "0.9"], aggregate=lambda probabilities: probabilities[1])
    assert wrapped(["0.5"]) == pytest.approx(np.array([[0.1, 0.9]]))


def test_a_prediction_prints_users_text_as_text():
    [prediction] = wrap(views=[lambda text: "<script>\x1b[2J 0.9"], labels=["no", "yes"]).explain(["<b> 0.4"])
    assert "yes 0.650 (one pass: no 0.600" in repr(prediction)
    assert "similarity from outputs" in repr(prediction)
    assert "\x1b" not in repr(prediction)
    assert "&lt;script&gt;" in prediction._repr_html_()
    assert "<b> 0.4" not in prediction._repr_html_()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"n_views": -1}, "n_views"),
        ({"n_views": 10**6}, "1024"),
        ({"n_views": 2.5}, "whole number"),
        ({"alpha": float("nan")}, "alpha"),
        ({"roles": ["silver"]}, "'silver'.*gold"),
        ({"aggregate": "median"}, "'median'.*stta"),
        ({"aggregate": "weighted"}, "needs weights"),
        ({"views": "hflip"}, "'hflip'.*policy6"),
        ({"views": [3]}, "not a view"),
        ({"preset": "best"}, "'best'.*paper"),
        ({"nviews": 3}, "'nviews'.*n_views"),
        ({"outputs": "scores"}, "'scores'.*logits"),
        ({"task": "translation"}, "'translation'"),
        ({"task": None}, "task="),
        ({"adaptive": "no"}, "True or False"),
        ({"config": "default"}, "cannot read the config"),
    ],
)
def test_a_wrong_option_is_named_in_one_line(options, cause):
    with pytest.raises(selecttta.SelectTTAError, match=cause) as caught:
        wrap(**options)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        (lambda texts: [[np.nan, 1]] * len(texts), {}, "NaN"),
        (lambda texts: [[3.0, -1.0]] * len(texts), {}, "not probabilities"),
        (lambda texts: [[0.5, 0.5]] * 7, {}, "7 outputs for 1"),
        (lambda texts: [{"label": "x"}], {}, "row of numbers"),
        (None, {"labels": ["a", "b", "c"]}, "3 classes"),
        (None, {"views": [lambda text: None]}, "a view made"),
    ],
)
def test_unusable_output_is_named(model, options, cause):
    with pytest.raises(selecttta.SelectTTAError, match=cause):
        wrap(model, **options).explain(["0.5"])


def test_keywords_override_a_config_which_overrides_the_preset(tmp_path):
    save_config(tmp_path / "tta.json", {"n_views": 3, "alpha": 0.1})
    settings = wrap(preset="paper", config=tmp_path / "tta.json", alpha=0.2).settings
    assert (settings.views, settings.n_views, settings.alpha) == (("policy6",), 3, 0.2)


def test_a_version_1_config_opens_whole(tmp_path):
    stored = {
        "views": ["repair", "swap"],
        "n_views": 2,
        "aggregate": "weighted",
        "roles": ["gold"],
        "alpha": 0.25,
    }
    stored |= {"keep_label": True, "adaptive": False, "gate": 0.5, "seed": 7, "weights": [0.5, 0.3, 0.2]}
    (tmp_path / "tta.json").write_text(json.dumps({"format_version": 1, **stored}))
    assert json.loads(json.dumps(vars(wrap(config=tmp_path / "tta.json").settings))) == stored


def test_a_config_from_a_later_release_is_refused(tmp_path):
    (tmp_path / "tta.json").write_text('{"format_version": 2}')
    with pytest.raises(selecttta.OptionError, match="format_version 2"):
        wrap(config=tmp_path / "tta.json")


def test_batches_are_packed_by_size_and_halved_when_memory_runs_out():
    sizes, batches = [1, 8, 2, 8, 1, 1, 2, 8, 8], []

    def forward(batch):
        if sizes[batch[0]] * len(batch) > 16:
            raise torch.OutOfMemoryError
        batches.append([sizes[index] for index in batch])
        return batch

    assert run_packed(forward, sizes, 32, lambda batch, index: True) == list(range(9))
    assert batches == [[8, 8], [8, 8], [2, 2, 1, 1, 1]]


def test_fewer_inputs_are_held_together_when_their_views_run_out_of_memory():
    class Greedy(Jitter):
        def apply_batch(self, items, rngs):
            if len(items) > 2 or "huge 0.5" in items:
                raise torch.OutOfMemoryError
            return super().apply_batch(items, rngs)

    texts = [f"0.{digit}" for digit in range(1, 10)]
    greedy, modest = (wrap(views=[kind(0, 1)], n_views=1) for kind in (Greedy, Jitter))
    assert greedy(texts) == pytest.approx(modest(texts))
    with pytest.raises(selecttta.ModelError, match="one input does not fit"):
        greedy(["0.5", "huge 0.5"])


@pytest.mark.parametrize("data", [["0.5"], "texts.csv"])
def test_a_device_for_a_loaded_model_is_not_ignored(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "texts.csv").write_text("text,label\n0.5,1\n")
    with pytest.raises(selecttta.OptionError, match="move yours"):
        selecttta.evaluate(data, targets=[1], model=wrap(), device="cuda")
