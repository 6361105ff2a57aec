import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
USE_IT = """
import selecttta, selecttta_text, selecttta_welllog
from selecttta_welllog.weights import load_unet

load_unet("dice")
wrapped = selecttta.wrap(lambda texts: [[0.5, 0.5]] * len(texts), task="text-classification")
print(wrapped.explain("a gorgeuos film")[0])
print(selecttta.__file__, selecttta_text.__file__, selecttta_welllog.__file__)
"""


def test_the_wheel_holds_every_package_and_data_file(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "out", "build", "*.egg-info", "__pycache__")
    )
    install = [
        "install",
        "--quiet",
        "--no-index",
        "--no-deps",
        "--no-build-isolation",
        "--target",
        site,
        source,
    ]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    for package in (source / "selecttta", *(source / "plugins").glob("selecttta_*")):
        files = [file.relative_to(package.parent) for file in package.rglob("*") if file.is_file()]
        assert [file for file in files if not (site / file).exists()] == []
    assert not (site / "plugins").exists()
    environment = os.environ | {"PYTHONPATH": str(site)}
    printed = subprocess.check_output(
        [sys.executable, "-c", USE_IT], env=environment, cwd=tmp_path, text=True
    )
    assert "a gorgeous film" in printed
    assert printed.count(str(site)) == 3
