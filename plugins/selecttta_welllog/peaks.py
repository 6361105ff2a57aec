"""The peaks of a profile. `scipy.signal` finds them too, but takes longer to import than a log to read."""

import numpy as np
from scipy.ndimage import maximum_filter1d

from selecttta_welllog.arrays import Floats, Ints


def find_peaks(profile: Floats, prominence: float = 0, distance: int = 1) -> tuple[Ints, Floats]:
    """The peaks that rise by `prominence`, with none higher nearer than `distance`; and each one's rise."""
    changes = np.flatnonzero(np.diff(profile))
    rising = np.diff(profile)[changes] > 0
    tops = np.flatnonzero(rising[:-1] & ~rising[1:])
    peaks = (changes[tops] + 1 + changes[tops + 1]) // 2
    heights, valleys = profile[peaks], np.minimum.reduceat(profile, np.r_[0, peaks])
    rises = heights - np.maximum(_bases(heights, valleys), _bases(heights[::-1], valleys[::-1])[::-1])
    alone = np.full(len(profile), -np.inf)
    alone[peaks] = heights
    kept = (rises >= prominence) & (heights >= maximum_filter1d(alone, 2 * distance - 1)[peaks])
    return peaks[kept], rises[kept]


def _bases(heights: Floats, valleys: Floats) -> Floats:
    """For each peak, the lowest valley since the last higher peak."""
    higher: list[tuple[float, float]] = []
    bases = []
    for height, base in zip(heights.tolist(), valleys.tolist(), strict=False):
        while higher and higher[-1][0] <= height:
            base = min(base, higher.pop()[1])
        higher.append((height, base))
        bases.append(base)
    return np.array(bases)
