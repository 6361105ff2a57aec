"""Installs the project as a stranger would, in a new environment that borrows only the dependencies."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import lasio
import numpy as np
import pytest
from PIL import Image

from selecttta_welllog.synthetic import Stroke, generate_log

ROOT = Path(__file__).parents[1]
OFFLINE = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation"]


def run(*words, cwd):
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "GIT_"))
    }
    return subprocess.check_output(words, cwd=cwd, env=environment, text=True)


def as_wheel(source):
    run(sys.executable, "-m", "pip", "wheel", *OFFLINE, ".", cwd=source)
    return next(source.glob("*.whl"))


def as_git_url(source):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for command in ("init", "add --all", "commit --message=test"):
        run(*git, *command.split(), cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("packed", [as_wheel, as_git_url])
def test_classify_and_digitize_run_from_an_install(tmp_path, packed):
    source, home = tmp_path / "source", tmp_path / "environment"
    unwanted = shutil.ignore_patterns(".*", "out", "build", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT, source, ignore=unwanted)
    shutil.copy(ROOT / ".gitignore", source)
    packages = (source / "selecttta", *(source / "plugins").glob("selecttta_*"))
    files = [file.relative_to(package.parent) for package in packages for file in package.rglob("*.*")]

    venv.create(home, symlinks=True)
    [site] = home.glob("lib/python*/site-packages")
    # A folder named here is importable, but its own .pth files, which lead to the checkout, are not read.
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    run(home / "bin/python", "-m", "pip", "install", *OFFLINE, "--ignore-installed", packed(source), cwd=home)
    shutil.rmtree(source)
    assert [file for file in files if not (site / file).exists()] == []
    assert not (site / "plugins").exists()

    (tmp_path / "in.txt").write_text("a gorgeuos film\n")
    record = json.loads(run(home / "bin/selecttta", "classify", "in.txt", cwd=tmp_path))
    assert (record["prediction"], record["prediction_changed"]) == ("POSITIVE", True)

    shape = 0.5 + 0.2 * np.sin(np.arange(300) / 25)
    log = generate_log(10**6 + 5, strokes=[Stroke(shape)], width=420, wear=0.0)
    Image.fromarray(log.image).save(tmp_path / "scan.png")
    track, ties = f"{log.left[0]:.0f}:{log.left[0] + log.width:.0f}", "--depth 0=0 --depth 299=299"
    line = f"digitize scan.png --track {track} {ties} --depth-unit ft --step 1 --curve A::0:1 --out log.las"
    run(home / "bin/selecttta", *line.split(), cwd=tmp_path)
    assert np.abs(lasio.read(tmp_path / "log.las")["A"] - shape).mean() < 0.01
