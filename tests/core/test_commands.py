import csv
import io
import json
import subprocess
import sys

import pytest

import selecttta
from selecttta.cli import main
from selecttta_text.models.huggingface import TransformerAdapter


def lines_of(text):
    return [json.loads(line) for line in text.splitlines()]


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("--help", "usage: selecttta"),
        ("classify --help", "usage: selecttta"),
        ("digitize --help", "usage: selecttta"),
        ("classify absent.txt", "no such file"),
        ("explain fine --n-views -1", "n_views must be"),
        ("explain fine --preset papers", "unknown preset"),
        ("explain fine --views repair,swop", "unknown view 'swop'"),
        ("explain fine --config absent.json", "cannot read the config"),
    ],
)
def test_help_and_refusals_import_nothing_heavy(line, said):
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "selecttta", *line.split()], capture_output=True, text=True
    )
    imported = {line.split("|")[-1].strip() for line in run.stderr.splitlines()}
    assert said in run.stdout + run.stderr
    assert "pluggy" in imported
    assert not imported & {"torch", "numpy", "transformers"}


def test_classify_keeps_every_record_in_order(tmp_path, capsys):
    rows = ["id\ttext\tscore", "007\ta gorgeuos film\t5", "2\t\t1", f"3\t{'awful ' * 600}\t1"]
    (tmp_path / "in.tsv").write_text("\n".join(rows))
    assert main(["classify", str(tmp_path / "in.tsv")]) == 0
    printed = capsys.readouterr()
    found = [(r["id"], r["score"], r["prediction"], r["prediction_note"]) for r in lines_of(printed.out)]
    assert found == [
        ("007", "5", "POSITIVE", None),
        ("2", "1", None, "missing text"),
        ("3", "1", "NEGATIVE", "truncated to 512 tokens"),
    ]
    assert "3/3" in printed.err


@pytest.fixture
def factory(tmp_path, monkeypatch, estimator):
    """The name of a `module:factory` in the working folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setitem(sys.modules, "held", type(sys)("held"))
    sys.modules["held"].model = estimator
    (tmp_path / "my_models.py").write_text("def build():\n    import held\n    return held.model\n")
    return "my_models:build"


@pytest.mark.parametrize(
    ("flags", "given"), [([], "terrible\n"), (["--format", "csv"], "id;text\n1;terrible\n")]
)
def test_standard_input(factory, monkeypatch, capsys, flags, given):
    pipe = io.BufferedReader(io.BytesIO(given.encode()))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(pipe))
    assert main(["classify", "-", "--model", factory, *flags]) == 0
    assert [record["prediction"] for record in lines_of(capsys.readouterr().out)] == ["negative"]


def test_csv_output_holds_no_formula(tmp_path, estimator):
    (tmp_path / "in.jsonl").write_text('{"text": "=1+1", "n": "-5"}\n{"text": "a,\\n\\"b\\"", "more": [1]}\n')
    selecttta.classify(tmp_path / "in.jsonl", model=estimator, out=tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        rows = [(row["text"], row["n"], row["more"]) for row in csv.DictReader(file)]
    assert rows == [("'=1+1", "-5", ""), ('a,\n"b"', "", "[1]")]
    assert {path.name for path in tmp_path.iterdir()} == {"in.jsonl", "out.csv"}


@pytest.mark.parametrize(
    ("head", "kind"),
    [
        ({"problem_type": "multi_label_classification"}, list),
        ({"problem_type": "regression", "num_labels": 1}, float),
    ],
)
def test_other_heads(tmp_path, tiny_pipeline, head, kind):
    (tmp_path / "in.txt").write_text("fine\n")
    [record] = selecttta.classify(tmp_path / "in.txt", model=tiny_pipeline(**head))
    assert isinstance(record["prediction"], kind)


@pytest.mark.parametrize(("second_run", "runs_again"), [({}, 300 - 96 + 16), ({"n_views": 3}, 300)])
def test_an_interrupted_run_resumes_and_harms_nothing(
    tmp_path, tiny_pipeline, monkeypatch, second_run, runs_again
):
    source, out, model = tmp_path / "in.txt", tmp_path / "out.jsonl", tiny_pipeline()
    source.write_text("".join(f"text {number}\n" for number in range(300)))
    out.write_text("earlier results")
    run, seen, fail_at = TransformerAdapter.run, [], ["text 100"]

    def watched(adapter, items):
        if set(fail_at) & set(items):
            raise KeyboardInterrupt
        seen.extend(items)
        return run(adapter, items)

    monkeypatch.setattr(TransformerAdapter, "run", watched)
    with pytest.raises(KeyboardInterrupt):
        selecttta.classify(source, model=model, out=out)
    assert out.read_text() == "earlier results"
    with (tmp_path / "out.jsonl.partial").open("a") as journal:
        journal.write('{"text": "half a li')
    fail_at.clear(), seen.clear()
    selecttta.classify(source, model=model, out=out, **second_run)
    assert len(seen) == runs_again
    assert [record["text"] for record in lines_of(out.read_text())] == source.read_text().splitlines()


def test_explain_shows_roles(factory, capsys):
    assert main(["explain", "the story is rather wonderful", "--model", factory, "--preset", "paper"]) == 0
    printed = capsys.readouterr().out
    assert all(word in printed for word in ("positive", "16 views", "gold", "swap"))


def test_plugins_lists_what_is_offered(capsys):
    assert main(["plugins"]) == 0
    printed = capsys.readouterr().out
    assert all(
        word in printed for word in ("selecttta_text", "policy6", "hflip", "paper", "vote", "digitize")
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["classify", "absent.txt"], "no such file"),
        (["classify", "in.txt", "--model", "./absent"], "./absent"),
        (["classify", "in.txt", "--model", "absent:build"], "No module named"),
        (["classify", "in.txt", "--model", "sentence-transformers/all-MiniLM-L6-v2"], "not a trained"),
        (["classify", "in.txt", "--n-views", "many"], "--n-views"),
        (["classify", "in.txt", "--alpha", "2"], "alpha"),
        (["classify", "in.txt", "--out", "out.xlsx"], ".xlsx"),
        (["classify", "in.txt", "--out", "absent/out.csv"], "folder does not exist"),
        (["classify", "in.jsonl", "--out", "in.jsonl"], "is the input"),
        (["classify", "in.jsonl", "--model", "my_models:build"], "already has a field 'prediction'"),
        (["evaluate", "in.jsonl"], "--label-column"),
    ],
)
def test_errors_are_one_line(factory, tmp_path, capsys, arguments, cause):
    (tmp_path / "in.txt").write_text("fine\n")
    (tmp_path / "in.jsonl").write_text('{"text": "fine", "prediction": "mine"}\n')
    assert main(arguments) == 2
    last = capsys.readouterr().err.splitlines()[-1]
    assert last.startswith("selecttta: error:")
    assert cause in last
