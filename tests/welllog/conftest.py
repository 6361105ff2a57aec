from collections.abc import Callable
from copy import deepcopy

import numpy as np
import pytest
from PIL import Image

import selecttta
from selecttta.cli import main
from selecttta_welllog.segment.segmenter import Segmenter
from selecttta_welllog.segment.unet import UNet
from selecttta_welllog.synthetic import GeneratedLog, Stroke, generate_log


class Logs:
    """Draws small logs with known curves, and digitizes them so that sample i is row i."""

    @staticmethod
    def wave(rows: int, middle: float, swing: float = 0.1, period: float = 170) -> np.ndarray:
        row = np.arange(rows)
        return middle + swing * np.sin(2 * np.pi * row / period) + 0.2 * swing * np.sin(row / period * 23)

    @staticmethod
    def draw(*strokes: Stroke, seed: int = 10**6 + 5, wear: float = 0.0, **options) -> GeneratedLog:
        return generate_log(seed, strokes=strokes, **{"width": 420, "wear": wear, **options})

    @staticmethod
    def read(log: GeneratedLog, curve="A::0:1", **keywords):
        last = len(log.left) - 1
        usual = {"track": (log.left[0], log.left[0] + log.width), "depth": {0: 0, last: last}, "step": 1}
        return selecttta.digitize(log.image, curve=curve, depth_unit="ft", **usual | keywords)

    @staticmethod
    def pick(log: GeneratedLog, name: str, stroke: int, row: int) -> str:
        return f"{name}@{row}={log.left[row] + log.width * log.strokes[stroke].shape[row]:.0f}"


@pytest.fixture(scope="session", autouse=True)
def _each_ink_is_segmented_once():
    """Many tests read the same log with the shipped U-Net, which takes most of their time."""
    segment, known = Segmenter.__call__, {}

    def remembering(self, ink, styles, progress=False):
        if not isinstance(self._model, UNet) or any(self._options.values()):
            return segment(self, ink, styles, progress)
        key = hash(ink.tobytes()), *styles, repr(self.settings), self._model.head.bias.sum().item()
        if key not in known:
            known[key] = segment(self, ink, styles, progress)
        return deepcopy(known[key])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Segmenter, "__call__", remembering)
        yield


@pytest.fixture(scope="session")
def logs() -> type[Logs]:
    return Logs


@pytest.fixture(scope="session")
def two_curves() -> GeneratedLog:
    """A solid and a dashed curve that cross, on a track from column 25 to 445."""
    return Logs.draw(Stroke(Logs.wave(500, 0.45, 0.2)), Stroke(Logs.wave(500, 0.55, 0.15, 290), dashed=True))


@pytest.fixture
def scan_file(two_curves, tmp_path, monkeypatch) -> str:
    monkeypatch.chdir(tmp_path)
    Image.fromarray(two_curves.image).save("scan.png")
    return "scan.png"


@pytest.fixture
def command(capsys) -> Callable[..., tuple[int, str]]:
    """Runs a command line, and returns its status and all that it printed."""

    def run(line: str, *more: str) -> tuple[int, str]:
        status = main([*line.split(), *more])
        return status, "".join(capsys.readouterr())

    return run
