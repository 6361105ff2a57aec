"""The one path, on a model that reads its answer from the text."""

import itertools
import json
from dataclasses import dataclass

import numpy as np
import pluggy
import pytest
import torch

import selecttta
from selecttta import registry
from selecttta.forward import run_packed
from selecttta.hooks import Hooks
from selecttta.settings import save_config


class Reader:
    """The probability of the second class is the text's last number."""

    def __init__(self):
        self.seen = []

    def __call__(self, texts):
        self.seen += texts
        return [[1 - float(text.split()[-1]), float(text.split()[-1])] for text in texts]


class Strings(selecttta.Adapter):
    task = "strings"

    def __init__(self, model, outputs="probabilities", labels=None):
        self.model, self.outputs, self.labels = model, outputs, labels

    def key(self, item):
        if not isinstance(item, str):
            raise selecttta.InputError("not a string")
        return item.encode()

    def describe(self, item):
        return item

    def run(self, items):
        return [selecttta.Reading(row) for row in torch.tensor(self.model(items), dtype=torch.float64)]


class Plugin:
    @selecttta.hookimpl
    def selecttta_tasks(self):
        return [selecttta.Task("strings", Strings)]

    @selecttta.hookimpl
    def selecttta_views(self, task):
        return {name: lambda adapter: [Jitter(0, 1)] for name in ("jitter", "shake")}

    @selecttta.hookimpl
    def selecttta_presets(self, task):
        return {"thorough": {"views": "jitter", "n_views": 16}}

    @selecttta.hookimpl
    def selecttta_aggregators(self):
        return {"surest": surest}


def surest(evidence, settings):
    return evidence.probabilities[evidence.probabilities.amax(1).argmax()]


@pytest.fixture(autouse=True)
def no_other_plugin(monkeypatch):
    manager = pluggy.PluginManager("selecttta")
    manager.add_hookspecs(Hooks)
    manager.register(Plugin())
    monkeypatch.setattr(registry, "load", lambda: (manager, []))


class Jitter(selecttta.View):
    name, random = "jitter", True

    def __init__(self, low, high):
        self.low, self.high = low, high

    def apply(self, item, rng):
        return f"{item} {rng.uniform(self.low, self.high)}"


def wrap(model=None, **options):
    return selecttta.wrap(model or Reader(), **{"task": "strings", **options})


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
    assert wrapped(["0.5"]).numpy() == pytest.approx(np.array([[0.1, 0.9]]))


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
        ({"views": "hflip"}, "'hflip'.*jitter"),
        ({"views": [3]}, "not a view"),
        ({"preset": "best"}, "'best'.*thorough"),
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
        (None, {"labels": ["a", "b", "c"]}, "3 classes"),
        (None, {"views": [lambda text: None]}, "a view made"),
    ],
)
def test_unusable_output_is_named(model, options, cause):
    with pytest.raises(selecttta.SelectTTAError, match=cause):
        wrap(model, **options).explain(["0.5"])


def test_keywords_override_a_config_which_overrides_the_preset(tmp_path):
    save_config(tmp_path / "tta.json", {"n_views": 3, "alpha": 0.1})
    settings = wrap(preset="thorough", config=tmp_path / "tta.json", alpha=0.2).settings
    assert (settings.views, settings.n_views, settings.alpha) == (("jitter",), 3, 0.2)


def test_a_version_1_config_opens_whole(tmp_path):
    stored = {
        "views": ["jitter", "shake"],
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
    assert torch.allclose(greedy(texts), modest(texts))
    with pytest.raises(selecttta.ModelError, match="one input does not fit"):
        greedy(["0.5", "huge 0.5"])


def test_damaged_inputs_mix_together_whatever_their_damage():
    class Mend(selecttta.Repair):
        def propose(self, item):
            return selecttta.Repairs([selecttta.Copy("mended", "0.0")], float(item.split()[0]))

    outcomes = list(wrap(views=[Mend()]).outcomes(["0.2 1.0", "0.5 1.0", "1 1.0"]))
    assert [float(each.probabilities[1]) for each in outcomes] == pytest.approx([0.4, 0.25, 0])
    assert all(each.shared is outcomes[0].shared for each in outcomes)


def test_a_repaired_copy_brings_its_own_way_back():
    class Swapped(selecttta.WayBack):
        def restore(self, output, original):
            return output.flip(0), None

    class Negate(selecttta.Repair):
        def propose(self, item):
            is_negated = item.startswith("not")
            return selecttta.Repairs([("plain", "0.9", Swapped()) if is_negated else ("plain", "0.9")], 1)

    assert wrap(views=[Negate()])(["not 0.5", "0.5"])[:, 1].tolist() == pytest.approx([0.1, 0.9])


def test_a_plugins_aggregator_never_sees_two_inputs():
    wrapped = wrap(views=[lambda text: "0.8"], aggregate="surest", adaptive=False)
    assert wrapped(["0.1", "0.4"])[:, 1].tolist() == pytest.approx([0.1, 0.8])


def test_an_adapter_brings_its_own_head_gate_and_judge():
    @dataclass(frozen=True)
    class Eager(selecttta.Head):
        def leader(self, probabilities, dim=0):
            return (probabilities.narrow(dim, 1, 1) > 0.1).long()

    class Everyone(selecttta.Gate):
        def admits(self, items, evidence, threshold):
            return [True] * len(items)

    class Distrustful(selecttta.Judge):
        def trust(self, evidence):
            return np.zeros_like(evidence.damage)

    wrapped = wrap(views=[lambda text: "0.2"])
    adapter = wrapped.engine.adapter
    adapter.head, adapter.gate, adapter.judge = lambda reading: Eager(2, False), Everyone(), Distrustful()
    [prediction] = wrapped.explain(["0.0"])
    assert prediction.probabilities.tolist() == pytest.approx([0.8, 0.2])
    assert (prediction.original_label, prediction.label, prediction.changed) == ("0", "1", True)
