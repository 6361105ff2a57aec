"""Similarity to what the model knows, for when the original may be damaged and so is no yardstick.

A model tells what it knows in three ways: by its classes (`fit`), by the statistics that its layers keep
(`shift`), and by the user's examples of its data (`ReferenceIndex`).
"""

import math
from dataclasses import dataclass

import hnswlib
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from selecttta.method.evidence import Evidence
from selecttta.method.heads import Head
from selecttta.method.judge import Judge
from selecttta.method.roles import EF_SEARCH, Floats

MANY_CLASSES = 1000
"""From here on, `fit` alone tells a familiar input from a strange one."""
_AT_HOME = 4.1
"""The lead of a class that the model knows perfectly, in leads that chance would give."""
_SPREADS = (0.8, 1.5)
_SHARPNESS = 11
_SPARSITY_WEIGHT = 1.25
_INCUMBENCY = 1.31
_MENDED_INCUMBENCY = 1.1  # a fault may be a false alarm, and its likeliest remedy the wrong one
_SOUND_SHIFT = 0.1
_NEIGHBOURS = 2
_NO_VOTE, _FULL_VOTE = 0.75, 0.9
_SAME_DOUBT, _MUCH_MORE_DOUBT = 1.02, 1.12
_USUAL_DISAGREEMENT = 0.02
_MOST_NUMBERS, _ENOUGH_PLACES = 2**15, 2**12
_FEW_PLACES = 8


def fit(head: Head, raw: Tensor) -> Floats:
    """How far the leading class stands out from all the others: about 1 at home, and 0.25 by chance.

    `raw` is `[classes, ...]`. Unlike the confidence, this stays high when two known classes compete.
    """
    logits = raw.cpu().double() if head.is_logits else raw.cpu().double().clamp_min(1e-30).log()
    # Models differ in how widely they spread the classes that they rule out, and that is no merit.
    lead = (logits.amax(0) - logits.mean(0)) / logits.std(0, correction=0).clamp(*_SPREADS)
    by_chance = math.sqrt(2 * math.log(max(2, head.classes)))
    return np.asarray(lead / (_AT_HOME * by_chance)).clip(min=1e-6)


def shift(moments: Tensor) -> float:
    """How far a layer's activations lie from those that it was trained on: 0 at home, about 1 at the edge.

    `moments` is `[parts, 3, channels]`: each channel's mean and mean square, in units of the layer's own
    running mean and deviation, and its weight. The parts of one input are pooled.
    """
    mean, square, weight = moments.cpu().double().mean(0)
    offsets = mean.square() + (square - mean.square()).clamp_min(1e-3).log().square() / 2
    return math.log1p(float(offsets @ weight / weight.sum().clamp_min(1e-30)) / _SOUND_SHIFT)


class ReferenceIndex:
    """The vectors `[examples, d]` of sound inputs, at least two."""

    def __init__(self, vectors: NDArray[np.floating]) -> None:
        spread = vectors.std(0)
        # A coordinate that the examples happen to agree on must not outweigh all others.
        self._centre, self._unit = vectors.mean(0), spread + 0.2 * spread.mean() + 1e-6
        self._index = hnswlib.Index(space="l2", dim=vectors.shape[1])
        self._index.init_index(max_elements=len(vectors), ef_construction=EF_SEARCH)
        self._index.add_items((vectors - self._centre) / self._unit, num_threads=1)
        self._index.set_ef(EF_SEARCH)
        self._count = min(_NEIGHBOURS, len(vectors) - 1)
        # Each example finds itself first. Near twins, as in a film, must not make all else look strange.
        among_themselves = self._squared_distances(vectors, self._count + 1)[:, 1:].mean(1)
        self._usual = max(float(np.quantile(among_themselves, 0.75)), 0.2 * vectors.shape[1])

    def shift(self, vectors: NDArray[np.floating]) -> float:
        """As `shift`, by how far the parts `[parts, d]` of one input lie from their nearest examples."""
        return float(np.log1p(self._squared_distances(vectors, self._count).mean(1) / self._usual).mean())

    def _squared_distances(self, vectors: NDArray[np.floating], count: int) -> Floats:
        return np.asarray(self._index.knn_query((vectors - self._centre) / self._unit, count, 1)[1])


@dataclass(frozen=True)
class Familiarity(Judge):
    """Weighs the original and its views alike, and lets one view outvote all others.

    The original is the incumbent, unless it is damaged: then its first copy is. A challenger must beat
    the incumbent's fit. A map has no fit, and a damaged one is sure of itself, so there a view counts as
    far as it agrees with what the incumbent is sure of, and is no less sure.
    """

    has_one_subject: bool = True
    """Whether every view shows the same part of the input, so that their features can be compared."""
    head_starts: tuple[float, ...] = ()
    """A factor on the fit of each of the first views, for what is known of it beforehand."""

    def similar_to(self, evidence: Evidence) -> str:
        if _has_fit(evidence):
            return "what the model knows"
        return "what the mended copy is sure of" if evidence.damage.all() else "what the original is sure of"

    def distance(self, evidence: Evidence) -> Floats:
        if _has_fit(evidence):
            return 1 - np.minimum(self._fits(evidence)[:, 1:], 1)
        return 1 - agreement(evidence)

    def trust(self, evidence: Evidence) -> Floats:
        return (1 - evidence.damage) * (self._standing(evidence)[:, 0] if _has_fit(evidence) else 1)

    def votes(self, evidence: Evidence) -> Floats:
        if _has_fit(evidence):
            return self._standing(evidence)[:, 1:]
        votes = _ramp(1 - evidence.distance, _NO_VOTE, _FULL_VOTE) * _poise(evidence)
        # Of two views that pass, the one that strays further has met a bias of the model's.
        is_mended = _incumbents(evidence)[:, None] > np.arange(evidence.n_views)
        closeness = ~is_mended / (evidence.distance + _USUAL_DISAGREEMENT)
        # A mended copy takes the original's place, and its own views together get as much as it has.
        scale = np.where(evidence.damage > 0, closeness.sum(1), closeness.max(1, initial=0))
        return np.where(is_mended, 1, votes * closeness / np.maximum(scale, 1e-9)[:, None])

    def _fits(self, evidence: Evidence) -> Floats:
        """`[inputs, 1 + views]`. Rectified features add to it: a familiar thing excites only a few."""
        fits = fit(evidence.head, evidence.raw.permute(1, 2, 0))
        if evidence.features is None or evidence.head.classes < MANY_CLASSES or not self.has_one_subject:
            return fits
        values = evidence.features.cpu().double().numpy()
        sparsity = (np.linalg.norm(values, axis=2) + 1e-30) / (np.abs(values).sum(2) + 1e-30)
        is_rectified = values[:, :1].min(2) >= 0
        return np.asarray(fits * (sparsity / sparsity[:, :1]) ** (_SPARSITY_WEIGHT * is_rectified))

    def _standing(self, evidence: Evidence) -> Floats:
        """`[inputs, 1 + views]`: 1 for the row that the model knows best."""
        fits, is_mended = self._fits(evidence), _incumbents(evidence)
        # A model may know the damage itself, as it knows a web page around a photo.
        fits[:, 0] = np.where(is_mended, fits[:, 1:].max(1, initial=0), np.inf).clip(max=fits[:, 0])
        fits[:, 0] *= np.where(is_mended, 1, _INCUMBENCY)
        fits[:, 1:2] *= _MENDED_INCUMBENCY ** is_mended[:, None]
        fits[:, 1 : 1 + len(self.head_starts)] *= self.head_starts[: evidence.n_views]
        # Among few classes the fit says little, and the rows are nearly averaged.
        telling = min(1.0, math.log(evidence.head.classes, MANY_CLASSES)) ** 2
        return np.asarray((fits / fits.max(1, keepdims=True)) ** (_SHARPNESS * telling))


def agreement(evidence: Evidence) -> Floats:
    """`[inputs, views]`: the share that a view keeps of what the incumbent is sure of, at the worst class."""
    head, (incumbent, views) = evidence.head, _sampled(evidence)
    if head.is_values:
        spread = (incumbent - incumbent.mean(-1, keepdim=True)).abs().mean(-1)
        kept = 1 - (views - incumbent).abs().mean(-1) / spread.clamp_min(1e-12)
    else:
        sureness, claims, rivals = (
            head.margin(incumbent).square(),
            head.decisions(incumbent),
            head.decisions(views, 1),
        )
        shared, own, theirs = ((each * sureness).sum(-1) for each in (claims & rivals, claims, rivals))
        kept = (2 * shared + _FEW_PLACES) / (own + theirs + _FEW_PLACES)
    return np.asarray(kept.amin(1).clamp_min(0).T.cpu().double().numpy())


def _poise(evidence: Evidence) -> Floats:
    """`[inputs, views]`: from 1 to 0 as a view leaves more of the map in doubt than the incumbent does."""
    head, (incumbent, views) = evidence.head, _sampled(evidence)
    if head.is_values:
        return np.ones(1)
    own, theirs = (
        (1 - head.margin(each)).sum(-1) + 1 for each in (incumbent[:, None], views.transpose(0, 1))
    )
    return _ramp((theirs / own).T.cpu().double().numpy(), _MUCH_MORE_DOUBT, _SAME_DOUBT)


def _ramp(values: Floats, nothing_at: float, all_at: float) -> Floats:
    return ((values - nothing_at) / (all_at - nothing_at)).clip(0, 1)


def _sampled(evidence: Evidence) -> tuple[Tensor, Tensor]:
    """The incumbent `[classes, inputs, places]`, and the views. It stands in where a view saw nothing."""
    head, inputs = evidence.head, evidence.original.shape[1]
    step = evidence.original[0, 0].numel() // max(_MOST_NUMBERS // head.classes, _ENOUGH_PLACES) | 1
    rows = torch.stack(
        [row.probabilities.reshape(head.classes, inputs, -1)[..., ::step] for row in evidence.rows]
    )
    is_damaged = torch.from_numpy(_incumbents(evidence) > 0).to(rows.device)[:, None]
    incumbent, views = torch.where(is_damaged, rows[min(1, evidence.n_views)], rows[0]), rows[1:]
    if evidence.seen is not None:
        views = views.where(evidence.seen[1:].reshape(len(views), 1, inputs, -1)[..., ::step], incumbent)
    return incumbent, views


def _has_fit(evidence: Evidence) -> bool:
    return evidence.original.ndim == 2 and not evidence.head.is_values


def _incumbents(evidence: Evidence) -> NDArray[np.intp]:
    return ((evidence.damage > 0) & (evidence.n_views > 0)).astype(np.intp)
