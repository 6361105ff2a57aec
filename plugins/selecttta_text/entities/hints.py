"""Which words a model suspects of being names, even where it does not say so.

In lower case it calls nearly every word plain, but is a hundred times less sure of that for a name.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from selecttta_text.entities.head import OUTSIDE
from selecttta_text.entities.passage import Passage

_PLAIN = -7.0  # log odds of an entity, for a text that has too few plain words to show their level
_NOISE, _NEUTRAL, _STRENGTH, _STRONGEST = 0.25, 0.6, 2.5, 5.0


def hints_by_character(passage: Passage, labels: Sequence[str]) -> NDArray[np.float64]:
    """Log odds of a capital, from the passage's logits. Zero where the model has said nothing."""
    hints, spans = np.zeros(len(passage.text)), passage.spans
    is_text = spans[:, 1] > spans[:, 0]
    if passage.raw is None or OUTSIDE not in labels or not is_text.any():
        return hints
    logits, is_outside = passage.raw.double().numpy()[:, is_text], np.array(labels) == OUTSIDE
    odds = np.logaddexp.reduce(logits[~is_outside]) - logits[is_outside][0]
    spans = spans[is_text]
    opens_word = np.r_[True, spans[1:, 0] != spans[:-1, 1]]
    above_plain = (odds - min(np.percentile(odds[opens_word], 25), _PLAIN)).clip(0)
    found = np.minimum(_STRENGTH * np.log((above_plain + _NOISE) / _NEUTRAL), _STRONGEST)
    for (start, end), hint in zip(spans[::-1], found[::-1], strict=True):
        hints[start:end] = hint
    return hints
