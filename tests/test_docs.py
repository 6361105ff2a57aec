"""Runs the manual's code and the examples.

A page's `python` and `sh` blocks run in order, in an empty folder. Other blocks need the reader's own
files or the benchmark data, so their `selecttta` commands are only parsed.
"""

import io
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from selecttta.cli import build_parser, main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# The Ray example runs in a network namespace, from test_predictor.py.
EXAMPLES = sorted(set((ROOT / "examples").glob("*.py")) - {ROOT / "examples/ray_parquet.py"})
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
CURRENT_BLOCKS = {block for page in PAGES for block in BLOCK.findall(page.read_text())}
# The released manual's code must go on working. A page that still stands whole is run with today's.
RELEASED_PAGES = [
    page
    for page in sorted((ROOT / "tests/released/manual").glob("*.md"))
    if not CURRENT_BLOCKS.issuperset(BLOCK.findall(page.read_text()))
]


def run_line(line, monkeypatch):
    """selecttta runs in this process, which has torch imported already."""
    feed, _, command = line.rpartition(" | ")
    if not command.startswith("selecttta "):
        subprocess.run(line, shell=True, check=True)
        return
    given = subprocess.run(feed or "true", shell=True, check=True, capture_output=True).stdout
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(given)))
    assert main(shlex.split(command, comments=True)[1:]) == 0, line


@pytest.mark.parametrize("page", PAGES + RELEASED_PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_code_blocks(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = type(sys)("page")  # importable, so that classes in a block pickle
    monkeypatch.setitem(sys.modules, "page", module)
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(compile(code, str(page), "exec"), vars(module))
        for line in code.replace("\\\n", " ").splitlines() if language != "python" else ():
            if language == "sh":
                run_line(line, monkeypatch)
            elif line.startswith("selecttta "):
                build_parser().parse_args(shlex.split(line, comments=True)[1:])
            elif script := re.search(r"\b(benchmarks|examples)/[\w/]+\.py", line):
                assert (ROOT / script[0]).is_file()
            elif module_name := re.search(r"-m (benchmarks[\w.]+)", line):
                assert (ROOT / module_name[1].replace(".", "/")).with_suffix(".py").is_file()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], (
                file
            )


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_examples(example, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [str(example), *[str(tmp_path)] * (example.name == "welllog_demo.py")])
    runpy.run_path(str(example), run_name="__main__")
    assert capsys.readouterr().out.strip()
