"""How depth is foreshortened down a photo that was taken at a slant."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from selecttta_welllog.arrays import Floats
from selecttta_welllog.cut.strip import Strip
from selecttta_welllog.follow.depth_lines import line_profile
from selecttta_welllog.follow.slant import LONGEST_PHOTO

# Widenings are shares of the track's width, from the first row to the last.
_SLIGHT, _PLAIN = 0.01, 0.04
_AROUND = np.linspace(-0.1, 0.1, 401)
_PLAIN_LINE = 10
_STANDS_OUT, _BY_CHANCE = 1.3, 20


class Perspective(NamedTuple):
    """The paper comes nearer by the share `fan` with each row below `top`."""

    top: float
    fan: float = 0.0
    narrows: bool = False
    """The track's width plainly shows it."""
    guessed: bool = False
    """It rests on the width alone, which tells it only roughly."""

    def on_paper(self, rows: Floats) -> Floats:
        """Scan rows as distances down the paper."""
        return np.asarray((rows - self.top) / (1 + self.fan * (rows - self.top)))


def find_perspective(strip: Strip) -> Perspective:
    """Of the perspectives near that of the track's width, the one that spaces the depth lines most evenly."""
    height, widths = len(strip.left), strip.right - strip.left
    if height < 2:
        return Perspective(strip.top)
    growth, width = np.polyfit(np.linspace(0, 1, height), widths, 1)
    by_width = float(growth / width)
    narrows = abs(by_width) >= _PLAIN
    if abs(by_width) < (_SLIGHT if height <= LONGEST_PHOTO * width else _PLAIN):
        return Perspective(strip.top)
    evenness = _evenness(line_profile(strip), by_width + _AROUND)
    if evenness.max() > _STANDS_OUT * np.median(evenness) + _BY_CHANCE:
        return Perspective(strip.top, float(by_width + _AROUND[evenness.argmax()]) / height, narrows)
    return Perspective(strip.top, by_width / height, narrows, guessed=True)


def _evenness(profile: Floats, widenings: Floats) -> Floats:
    """The energy of the profile's autocorrelation in each perspective. No line needs to be counted."""
    lines = profile / (profile + _PLAIN_LINE)
    lines -= gaussian_filter1d(lines, 8)
    along = np.linspace(0, 1, len(lines))
    on_paper = (np.interp(along / (1 + each - each * along), along, lines) for each in widenings)
    return np.array([np.mean(np.abs(np.fft.rfft(each, 2 * len(each))) ** 4) for each in on_paper])
