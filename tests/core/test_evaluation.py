import csv
import json

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.metrics import accuracy_score, f1_score, jaccard_score, log_loss

import selecttta
from selecttta.cli import main
from selecttta.evaluation.learned import fit_weights
from selecttta.evaluation.paired import compare
from selecttta_text.models.estimator import EstimatorAdapter

ATTACK = "<img src=x onerror='document.title=1'> the plot is terrrible"


@pytest.fixture(scope="module")
def typos(reviews):
    """Every other review has its one telling word misspelt."""
    texts, labels = reviews
    return [
        text[:-3] + text[-2] + text[-3] + text[-1] if at % 2 else text for at, text in enumerate(texts)
    ], labels


def as_file(path, texts, labels):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *zip(texts, labels, strict=True)])
    return path


def test_figures_equal_those_from_the_plain_model_and_the_wrapper(estimator, typos):
    texts, labels = typos
    report = selecttta.evaluate(
        texts, targets=labels, model=estimator, threshold=0.7, methods=["mean", "paper"]
    )
    models = {
        "single": estimator,
        "selecttta": selecttta.wrap(estimator),
        "mean": selecttta.wrap(estimator, aggregate="mean", adaptive=False),
        "paper": selecttta.wrap(estimator, preset="paper"),
    }
    was_right, was_over = estimator.predict(texts) == labels, estimator.predict_proba(texts).max(1) >= 0.7
    for name, model in models.items():
        answers, scores = model.predict(texts), model.predict_proba(texts)
        right, over = answers == labels, scores.max(1) >= 0.7
        expected = {
            "accuracy": accuracy_score(labels, answers),
            "macro_f1": f1_score(labels, answers, average="macro"),
            "log_loss": log_loss(labels, scores),
            "fixed": sum(right & ~was_right),
            "broken": sum(was_right & ~right),
            "crossed_up": sum(over & ~was_over),
            "crossed_down": sum(was_over & ~over),
        }
        assert {key: report[name][key] for key in expected} == pytest.approx(expected)
    assert report.verdict.startswith("TTA helps")


def test_calibration_error_and_the_other_verdicts():
    def model(texts):
        return [[0.25, 0.75] if text.islower() else [0.95, 0.05] for text in texts]

    given = {"model": model, "task": "text-classification", "targets": [1, 1, 1, 0] * 5}
    texts = [f"text {number}" for number in range(20)]
    same = selecttta.evaluate(texts, **given)
    assert same.verdict.startswith("No measurable difference")
    assert same["single"]["calibration_error"] == pytest.approx(0)
    worse = selecttta.evaluate(texts, views=[str.upper], **given)
    assert worse["selecttta"]["calibration_error"] == pytest.approx(0.6 - 0.25)
    assert worse.verdict.startswith("TTA hurts")


def test_paired_tests_match_scipy():
    one_pass, values = np.zeros(50), np.zeros(50)
    one_pass[:2], values[2:11] = 1, 1
    [change] = compare(values, one_pass)
    assert (change.mean, change.rose, change.fell) == (pytest.approx(7 / 50), 9, 2)
    assert change.p_value == pytest.approx(stats.binomtest(2, 11).pvalue)
    assert change.low < change.mean < change.high
    before, after = np.random.default_rng(0).random((2, 12))
    [change], reference = compare(after, before), stats.ttest_rel(after, before)
    assert change[1:4] == pytest.approx((*reference.confidence_interval(), reference.pvalue))


def test_labels_match_by_name_or_index_and_a_mismatch_lists_both(estimator, reviews):
    texts, labels = reviews
    for targets in (
        [f" {label.upper()}" for label in labels],
        [str(int(each == "positive")) for each in labels],
    ):
        assert (
            selecttta.evaluate(texts, targets=targets, model=estimator, methods=())["single"]["accuracy"] == 1
        )
    with pytest.raises(selecttta.InputError, match="'neg', 'pos'.*'negative', 'positive'"):
        selecttta.evaluate(texts, targets=[label[:3] for label in labels], model=estimator)


def test_rows_without_text_or_label_are_counted(tmp_path, estimator):
    report = selecttta.evaluate(
        as_file(tmp_path / "a.csv", ["fine", "", "dull"], [1, 0, ""]), model=estimator
    )
    assert report.examples == 1
    assert "missing text" in report.notes[0]
    assert "missing label" in report.notes[1]


def test_other_heads():
    given = {"task": "text-classification", "labels": ["a", "b"]}
    scores = {"model": lambda texts: [[0.9, 0.8]] * len(texts), "outputs": "multilabel-probabilities"}
    assert (
        selecttta.evaluate(["x", "y"], targets=["A,b", ["a"]], **given, **scores)["single"]["accuracy"] == 0.5
    )
    for flags in ([[1.0, 1.0], [0.0, 1.0]], ["1, 1", "0, 1"], [[True, True], [False, True]], ["a|b", ""]):
        assert selecttta.evaluate(["x", "y"], targets=flags, **given, **scores)["single"]["accuracy"] == 0.5
    values = {"model": lambda texts: [2.0] * len(texts), "outputs": "values", "task": "text-classification"}
    assert selecttta.evaluate(["x", "y", "z"], targets=["1", 5, np.nan], **values)["single"]["mae"] == 2


def test_masks_are_scored_and_swept_as_the_wrapper_answers():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model, images, masks = (
            torch.nn.Conv2d(1, 3, 3, padding=1),
            torch.randn(3, 1, 20, 24),
            torch.randint(3, (3, 20, 24)),
        )
    given = {"task": "segmentation", "views": "flip_shift", "adaptive": False}
    claimed = selecttta.wrap(model, **given)(images).argmax(1).flatten()
    study = {"data": list(images), "targets": list(masks), "model": model, **given}
    for report in (selecttta.evaluate(**study), selecttta.ablate(**study)):
        figures = report["selecttta"]
        assert [figures[f"dice_{at}"] for at in range(3)] == pytest.approx(
            f1_score(masks.flatten(), claimed, average=None)
        )
        assert [figures[f"iou_{at}"] for at in range(3)] == pytest.approx(
            jaccard_score(masks.flatten(), claimed, average=None)
        )


def test_the_command_writes_json_csv_and_a_page_that_runs_no_users_text(tmp_path, typos, capsys, request):
    data = as_file(
        tmp_path / "a.csv",
        [*typos[0], ATTACK, "an exellent <script>document.title=1</script> flim"],
        [*typos[1], "negative", "positive"],
    )
    files = [
        f"--{flag}={tmp_path / name}"
        for flag, name in [("json", "r.json"), ("csv", "r.csv"), ("report", "r.html")]
    ]
    assert main(["evaluate", str(data), *files]) == 0
    figures = json.loads((tmp_path / "r.json").read_text())
    assert figures["selecttta"]["accuracy"] > figures["single"]["accuracy"] > 0.5
    assert capsys.readouterr().out.strip().endswith(figures["verdict"])
    with (tmp_path / "r.csv").open() as file:
        assert float(next(csv.DictReader(file))["accuracy"]) == figures["single"]["accuracy"]
    page = request.getfixturevalue("browser").new_page()
    requests = []
    page.on("request", lambda sent: requests.append(sent.url.split(":")[0]))
    page.goto((tmp_path / "r.html").as_uri())
    assert page.title() == "Does TTA help?"
    assert "<script>document.title=1</script>" in page.inner_text("body")
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 4
    assert set(requests) <= {"file", "data"}


def test_ablation_cells_equal_the_wrapper(tmp_path, tiny_pipeline, reviews):
    pipe, texts = tiny_pipeline(num_labels=2), reviews[0][::2]
    targets = [at % 2 for at in range(len(texts))]
    report = selecttta.ablate(
        texts, targets=targets, model=pipe, out=tmp_path, n_views=[3, 8], seeds=[0, 1], policies=["policy1"]
    )

    def through_wrapper(**settings):
        runs = [
            selecttta.wrap(pipe, preset="paper", seed=seed, **{"n_views": 8, **settings}).explain(texts)
            for seed in (0, 1)
        ]
        scores = [np.array([each.probabilities for each in run]) for run in runs]
        accuracy = np.mean([accuracy_score(targets, each.argmax(1)) for each in scores])
        return pytest.approx((accuracy, np.mean([log_loss(targets, each) for each in scores])), abs=1e-5)

    rows = {
        (each.group, each.name): (each.metrics["accuracy"], each.metrics["log_loss"])
        for each in report.results
    }
    assert rows["", "selecttta"] == through_wrapper()
    assert rows["selection", "confidence only"] == through_wrapper(roles=["gold", "bonus"])
    assert rows["roles", "bonus+risk"] == through_wrapper(roles=["bonus", "risk"])
    assert rows["alpha", "0.25"] == through_wrapper(alpha=0.25)
    assert rows["number of views", "stta, 3"] == through_wrapper(n_views=3)
    assert rows["number of views", "smote, 3"] == through_wrapper(n_views=3, aggregate="smote")
    assert rows["policy", "policy1"] == through_wrapper(views="policy1")
    assert rows["selection", "random subset, same size"] not in (
        rows["", "selecttta"],
        rows["selection", "all views"],
    )
    assert sum(role["views"] for role in report.roles.values()) == pytest.approx(1)
    with (tmp_path / "grid.csv").open() as file:
        grid = {
            (row["alpha"], row["n_views"], row["roles"]): float(row["accuracy"])
            for row in csv.DictReader(file)
        }
    assert len(grid) == 5 * 2 * 16
    assert grid["0.25", "8", "gold+bonus+potential"] == pytest.approx(rows["alpha", "0.25"][0])


def test_the_cache_runs_each_view_once_and_notices_another_model(tmp_path, estimator, reviews, monkeypatch):
    run, seen, shift = EstimatorAdapter._read, [], []

    def watched(adapter, items, asks_predict):
        seen.extend(items)
        return [
            selecttta.Reading(each.raw.flip(0)) if shift else each
            for each in run(adapter, items, asks_predict)
        ]

    def sweep(**options):
        seen.clear()
        report = selecttta.ablate(reviews[0], targets=reviews[1], model=estimator, out=tmp_path, **options)
        return report["single"]["accuracy"], [text for text in seen if text != reviews[0][0]]

    monkeypatch.setattr(EstimatorAdapter, "_read", watched)
    _, first = sweep(n_views=[4])
    _, more = sweep(n_views=[8])
    assert first
    assert len({*first, *more}) == len(first) + len(more) > len(first)
    assert sweep(n_views=[8], alphas=[0.1]) == (1, [])
    shift.append(True)
    assert sweep(n_views=[4])[0] == 0


def test_tune_saves_what_helps_and_recommends_nothing_otherwise(tmp_path, estimator, reviews, typos):
    config = tmp_path / "tta.json"
    report = selecttta.tune(typos[0], targets=typos[1], model=estimator, out=config, budget=2, words={"zorb"})
    assert json.loads(config.read_text())["words"] == ["zorb"]
    assert report["selecttta"]["accuracy"] > report["single"]["accuracy"] + 0.1
    assert report["selecttta"]["passes"] <= 2
    assert selecttta.wrap(estimator, config=config).score(*typos) > 0.95
    assert (
        selecttta.evaluate(as_file(tmp_path / "a.csv", *typos), model=estimator, config=config)["selecttta"][
            "fixed"
        ]
        > 5
    )
    for data, budget in ((reviews, 4), (typos, 1)):
        report = selecttta.tune(data[0], targets=data[1], model=estimator, out=config, budget=budget)
        assert "no TTA" in report.verdict
        assert selecttta.wrap(estimator, config=config).settings.n_views == 0


def test_tune_does_not_mistake_luck_for_gain(tiny_pipeline, reviews):
    coin_tosses = np.random.default_rng(0).integers(2, size=len(reviews[0]))
    report = selecttta.tune(reviews[0], targets=coin_tosses, model=tiny_pipeline(num_labels=2), budget=17)
    assert report.config["n_views"] == 0


def test_partial_lr_finds_the_best_mixture():
    # The log loss of [0.9w + 0.1(1-w)] three times and its opposite once is least at w = 13/16.
    assert fit_weights(np.array([[0.9, 0.9, 0.9, 0.1], [0.1, 0.1, 0.1, 0.9]])) == pytest.approx(
        [13 / 16, 3 / 16], abs=1e-4
    )


@pytest.mark.parametrize("data", [["0.5"], "texts.csv"])
def test_a_device_for_a_loaded_model_is_not_ignored(data, estimator, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "texts.csv").write_text("text,label\n0.5,1\n")
    with pytest.raises(selecttta.OptionError, match="move yours"):
        selecttta.evaluate(data, targets=[1], model=selecttta.wrap(estimator), device="cuda")
