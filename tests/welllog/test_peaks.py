import numpy as np
import pytest
from scipy import signal

from selecttta_welllog.peaks import find_peaks


@pytest.mark.parametrize("length", [1, 3, 500])
def test_peaks_and_their_rises_are_those_of_scipy(length):
    profile = np.random.default_rng(0).random(length).round(1)
    expected, properties = signal.find_peaks(profile, prominence=0.25)
    peaks, rises = find_peaks(profile, prominence=0.25)
    assert peaks.tolist() == expected.tolist()
    assert rises == pytest.approx(properties["prominences"])
