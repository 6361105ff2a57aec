"""Which mirrors and turns leave an image's class as it is. Without evidence, none does."""

import re
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
import torch

from selecttta import Engine, Head, Settings
from selecttta.familiarity import MANY_CLASSES, agreement
from selecttta_vision.models.adapter import Frame, ImageAdapter
from selecttta_vision.rescue.planes import Pixels, resized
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
_CUE_WEIGHTS = (0.87, 0.42, 0.31, 0.5)  # of symmetry, brightness, green and blue, by logistic regression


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


def log_odds(photo: Pixels, turns: Sequence[ImageView]) -> list[float]:
    """For each turn, how much likelier it is to be upright than the colour photo is, by their looks alone."""
    small = torch.from_numpy(resized(photo, (32, 32)))
    own, *others = (_uprightness(each.numpy()) for each in (small, *(turn.alter(small) for turn in turns)))
    return [other - own for other in others]


def _uprightness(photo: Pixels) -> float:
    """Scenes are more alike left and right than above and below, and lighter and less red at the top."""
    down, across = (float(np.abs(photo - np.flip(photo, axis)).mean()) + 1e-9 for axis in (-2, -1))
    brightness = photo.mean(0)
    planes, height = np.stack([brightness, *(photo[1:] - brightness)]), np.linspace(1, -1, len(brightness))
    slopes = (planes.mean(2) * height).mean(1) / (planes.std((1, 2)) + 1e-3)
    return float((np.tanh([2 * np.log(down / across), *3 * slopes]) * _CUE_WEIGHTS).sum())


def _words(labels: Sequence[str] | None) -> list[str]:
    return [name for label in labels or () if not _PLACEHOLDER.fullmatch(name := str(label).lower())]
