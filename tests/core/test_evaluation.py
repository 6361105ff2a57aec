import csv
import json
import zlib

import numpy as np
import pytest
import torch
from sklearn.metrics import accuracy_score, f1_score, jaccard_score, log_loss

import selecttta
from selecttta.cli import main
from selecttta.evaluation.learned import fit_weights
from selecttta_text.models.estimator import EstimatorAdapter

ATTACK = "<img src=x onerror='document.title=1'> the plot is terrrible"
FEW = {"candidates": ["repair"]}


def coin(texts):
    """Any edit draws the answer afresh."""
    heads = [zlib.crc32(text.encode()) / 2**32 for text in texts]
    return [[1 - each, each] for each in heads]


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


def named_by_text(labels):
    """A model that answers each text, a number, with the class of that index."""
    rows = np.eye(len(labels))
    model = {"model": lambda texts: rows[list(map(int, texts))], "outputs": "probabilities"}
    return {**model, "task": "text-classification", "labels": labels, "n_views": 0}


def test_classes_that_differ_only_in_case_stay_apart():
    given = named_by_text(["A", "a", "b"])
    assert selecttta.evaluate(["0", "1", "2"], targets=["A", "a", "B"], **given)["single"]["accuracy"] == 1
    assert selecttta.evaluate(["0", "1"], targets=["a", "A"], **given)["single"]["accuracy"] == 0
    with pytest.raises(selecttta.InputError, match="'AB'"):
        selecttta.evaluate(["0"], targets=["AB"], **named_by_text(["Ab", "aB"]))


def test_numbers_are_read_as_the_numbers_in_names_unless_they_can_only_be_indices():
    given = named_by_text(["1 star", "2 stars", "3 stars"])
    report = selecttta.evaluate(["0", "1"], targets=[1, 2.0], **given)
    assert report["single"]["accuracy"] == 1
    assert "1 is '1 star', 2 is '2 stars'" in report.notes[0]
    # The one 0 tells that these are indices, whether or not the sample holds it.
    indices = [0, *[1, 2] * 10]
    report = selecttta.evaluate(list(map(str, indices)), targets=indices, sample=3, **given)
    assert 1 not in [row["record"] for row in report["rows"]]
    assert report["single"]["accuracy"] == 1


def test_the_report_says_what_was_found_and_shows_the_copy_behind_each_change(estimator, typos, tmp_path):
    texts, labels = [*typos[0], "", "the film is charming"], [*typos[1], "negative", "positive"]
    data = as_file(tmp_path / "a.csv", texts, labels)
    data.chmod(0o600)
    report = selecttta.evaluate(data, model=estimator, json=tmp_path / "a.json", methods=())
    stored = json.loads((tmp_path / "a.json").read_text())
    assert stored == report.as_dict()
    assert (tmp_path / "a.json").stat().st_mode & 0o077 == 0
    assert "the film" not in json.dumps(stored)

    del texts[-2], labels[-2]
    answers = selecttta.wrap(estimator).explain(texts)
    assert [row["record"] for row in stored["rows"]] == [*range(1, 61), 62]
    for row, answer, label in zip(stored["rows"], answers, labels, strict=True):
        assert (row["single"]["answer"], row["selecttta"]["answer"]) == (answer.original_label, answer.label)
        assert (row["truth"], row["passes"], bool(row["copy"])) == (label, answer.passes, answer.changed)
    assert len(report.changed) == sum(answer.changed for answer in answers) > 5
    for each in report.changed:
        answer = answers[texts.index(each.input)]
        assert (each.lead.text, answer.label) in [(view.content, view.label) for view in answer.views]

    misspelt = [row for row in stored["rows"] if "spelling" in row["found"]]
    fixed = sum(row["effect"] == "fixed" for row in misspelt)
    assert f"{len(misspelt) / 61:.0%} of your inputs had misspellings: {fixed} fixed, 0 broken" in str(report)
    by_class = f1_score(labels, [answer.label for answer in answers], average=None)
    assert [each["selecttta"]["f1"] for each in stored["classes"]] == pytest.approx(by_class)
    assert sum(each["fixed"] for each in stored["classes"]) == stored["selecttta"]["fixed"]

    assert (stored["model"]["task"], stored["data"]["source"]) == ("text-classification", str(data))
    assert (stored["settings"]["views"], stored["versions"]["numpy"]) == (["readable"], np.__version__)
    digests = [
        selecttta.evaluate(texts, targets=each, model=estimator, n_views=0)["data"]["sha256"]
        for each in (labels, labels[::-1])
    ]
    assert stored["data"]["sha256"] == digests[0] != digests[1]


def test_each_fault_is_counted_with_what_its_repair_fixed_and_broke():
    texts = ["a film 😍", "a plot 😍", "a cast <b>list</b> 😍", *["a story"] * 22]

    def model(batch):
        return [[0.6, 0.4] if text in texts[:3] else [0.01, 0.99] for text in batch]

    report = selecttta.evaluate(texts, targets=[1, 1, 0, *[1] * 22], model=model, task="text-classification")
    assert report.findings == [
        "12% of your inputs had emoji: 2 fixed, 1 broken",
        "4% of your inputs had HTML: 0 fixed, 1 broken",
    ]


def test_a_view_gets_the_credit_only_for_the_changes_that_it_made():
    def model(texts):
        return [[0.01, 0.99] if text.isupper() else [0.55, 0.45] for text in texts]

    given = {"model": model, "task": "text-classification", "views": [str.title, str.upper], "n_views": 2}
    report = selecttta.evaluate(["a film", "a plot"], targets=[1, 0], aggregate="mean", **given)
    assert [(kind.name, kind.fixed, kind.broken) for kind in report.kinds] == [
        ("title", 0, 0),
        ("upper", 1, 1),
    ]
    assert report["settings"]["views"] == ["title", "upper"]
    ablated = selecttta.ablate(["a film"], targets=[1], roles="gold", aggregates=[], **given)
    losses = {row["name"]: row["log_loss"] for row in ablated["kind of view"]}
    [answer] = selecttta.wrap(**given | {"views": str.upper, "n_views": 1}, preset="paper").explain(
        ["a film"]
    )
    assert losses["only upper"] == losses["without title"] == pytest.approx(-np.log(answer.probabilities[1]))


def test_over_several_seeds_fixed_less_broken_is_the_change(reviews):
    given = {"model": coin, "task": "text-classification", "views": "swap", "n_views": 2, "aggregates": []}
    report = selecttta.ablate(reviews[0], targets=[1] * 60, seeds=[0, 1, 2], roles="gold", **given)
    assert len(set(report["selecttta"]["change_by_seed"])) > 1
    for figures in map(report.figures, report.results):
        assert figures["change"] == pytest.approx((figures["fixed"] - figures["broken"]) / 60)


def test_ablate_starts_from_the_default_and_varies_its_kinds(estimator, typos):
    texts, labels = [*typos[0][:20], "<b>the cast</b> is tedious"], [*typos[1][:20], "negative"]
    report = selecttta.ablate(texts, targets=labels, model=estimator, preset="default", aggregates=[])
    rows = {(each.group, each.name): each.metrics["log_loss"] for each in report.results}
    for row, settings in {
        ("", "selecttta"): {},
        ("", "stta"): {"adaptive": False},
        ("judge", "original"): {"adaptive": False},
        ("number of views", "stta, 2"): {"n_views": 2},
        ("kind of view", "only spelling"): {"views": "repair"},
        ("kind of view", "without spelling"): {"n_views": 0},
    }.items():
        assert rows[row] == pytest.approx(
            log_loss(labels, selecttta.wrap(estimator, **settings).predict_proba(texts))
        )
    with pytest.raises(selecttta.OptionError, match="familiarity"):
        selecttta.ablate(texts, targets=labels, model=estimator, judges=["wise"])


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
    assert "an excellent" in page.inner_text(".examples")
    page.set_viewport_size({"width": 1024, "height": 700})
    assert page.evaluate(
        "[...document.querySelectorAll('html, .table')].every(e => e.scrollWidth <= e.clientWidth)"
    )
    assert "_" not in "".join(page.locator("th").all_inner_texts())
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
    report = selecttta.tune(
        typos[0], targets=typos[1], model=estimator, out=config, budget=2, words={"zorb"}, **FEW
    )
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
    report = selecttta.tune(typos[0], targets=typos[1], model=estimator, out=config, budget=1, **FEW)
    assert "no TTA, as the default is over the budget" in report.verdict
    assert selecttta.wrap(estimator, config=config).settings.n_views == 0
    report = selecttta.tune(reviews[0], targets=reviews[1], model=estimator, out=config, **FEW)
    assert "keep the default" in report.verdict
    assert selecttta.wrap(estimator, config=config).settings == selecttta.wrap(estimator).settings


def test_tune_does_not_mistake_luck_for_gain_with_any_seed(reviews):
    given = {"model": coin, "task": "text-classification", "candidates": ["swap"], "budget": 17}
    targets = np.random.default_rng(0).integers(2, size=len(reviews[0]))
    for seeds in ([0, 1], [2]):
        report = selecttta.tune(reviews[0], targets=targets, seeds=seeds, seed=7, **given)
        assert "keep the default" in report.verdict
        assert (report.config["seed"], report["seeds"]) == (7, seeds)


def test_tune_recommends_random_edits_that_help_with_every_seed(reviews):
    def wants_a_short_text(texts):
        return [[0.1, 0.9] if len(text.split()) < 4 else [0.6, 0.4] for text in texts]

    given = {"model": wants_a_short_text, "task": "text-classification"}
    report = selecttta.tune(reviews[0][:20], targets=[1] * 20, candidates=["swap", "delete"], **given)
    assert report.verdict.startswith("TTA helps")
    assert report.config["views"] == ("delete",)
    assert (report["default"]["accuracy"], report["selecttta"]["accuracy"]) == (0, 1)
    assert (
        selecttta.wrap(**given, **report.config | {"seed": 9}).explain(["the film is good"])[0].label == "1"
    )


def test_tune_turns_off_a_default_that_does_harm(typos):
    def reads_typos(texts):
        return [[0.4, 0.6] if text in typos[0] else [0.99, 0.01] for text in texts]

    given = {"model": reads_typos, "task": "text-classification", "candidates": ["repair"]}
    report = selecttta.tune(typos[0][1::2], targets=[1] * 30, **given)
    assert "no TTA, as the default did harm" in report.verdict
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
