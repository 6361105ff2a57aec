"""Which mirrors and turns leave an image's class as it is. Without evidence, none does."""

import re
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from selecttta import Engine, Head, Settings
from selecttta.familiarity import MANY_CLASSES, agreement
from selecttta_vision.models.adapter import Frame, ImageAdapter
from selecttta_vision.rescue.planes import Pixels, middle_slice, resized
from selecttta_vision.views import ImageView

Item = TypeVar("Item")
_MANY_NAMES = 50
_DIRECTIONS = re.compile(
    r"(^|[^a-z])(left|right|up|down|upside|upright|top|bottom|north|south|east|west|degrees?|deg|arrow"
    r"|(anti|counter)?clockwise|mirror(ed)?|flip(ped)?|turn(ed)?|rotat\w+|inverted|horizontal|vertical)($|[^a-z])"
)
_PLACEHOLDER = re.compile(r"(label|class)?[ _-]?\d+|n\d{8}")
_CHANCE_MENTIONS = 0.02
_FEWEST_EXAMPLES, _MOST_EXAMPLES = 4, 48
_FEWEST_FOR_CLASSES = 12


def knows_things(head: Head, labels: Sequence[str] | None) -> bool:
    """Whether the classes are so many that the model must have learnt them from all sorts of photos."""
    return not head.is_values and (head.classes >= MANY_CLASSES or len(_words(labels)) >= _MANY_NAMES)


def labels_have_direction(labels: Sequence[str] | None) -> bool:
    """Whether they name directions or single signs. Among many things, an "upright piano" is chance."""
    names = _words(labels)
    directed = sum(len(name) == 1 or bool(_DIRECTIONS.search(name)) for name in names)
    return directed > _CHANCE_MENTIONS * len(names)


def survival(
    adapter: ImageAdapter, examples: Sequence[Frame], views: Sequence[ImageView]
) -> list[float] | None:
    """For each view, the share of the answers that it keeps. None if the examples are too few to tell."""
    if len(examples) < _FEWEST_EXAMPLES:
        return None
    engine = Engine(adapter, Settings(adaptive=False), views, [], lambda evidence, _: evidence.original)
    sureness, kept = [], []
    for outcome in engine.run(spread_over(examples, _MOST_EXAMPLES)):
        evidence, head = outcome.evidence, outcome.head
        if adapter.dense:
            kept.append(agreement(evidence)[0])
        elif head.is_values or len(examples) < _FEWEST_FOR_CLASSES:
            return None
        else:
            sureness.append(float(head.margin(evidence.original)))
            decisions = head.decisions(evidence.probabilities, 1).flatten(1)
            kept.append((decisions[1:] == decisions[0]).all(1).cpu().numpy())
    # Any view changes an answer that was in doubt.
    counted = np.greater_equal(sureness, np.quantile(sureness, 0.3)) if sureness else slice(None)
    return list(np.mean(np.array(kept, float)[counted], 0))


def spread_over(items: Sequence[Item], most: int) -> list[Item]:
    """At most so many, from all over a list that may be sorted by class."""
    return [items[at] for at in sorted(np.random.default_rng(0).permutation(len(items))[:most])]


def uprightness(pixels: Pixels) -> float:
    """From -1 to 1. Scenes and creatures are more alike left and right than above and below."""
    small = resized(middle_slice(pixels), (32, 32))
    down, across = (float(np.abs(small - np.flip(small, axis)).mean()) + 1e-9 for axis in (-2, -1))
    return float(np.tanh(2 * np.log(down / across)))


def _words(labels: Sequence[str] | None) -> list[str]:
    return [name for label in labels or () if not _PLACEHOLDER.fullmatch(name := str(label).lower())]
