"""The views named "rescue": those that an image calls for, and those that are safe for a sound one."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from selecttta import Copy, Reading, Repair, Repairs, Settings
from selecttta.familiarity import Familiarity
from selecttta_vision.models.adapter import Accompanied, Frame, ImageAdapter
from selecttta_vision.rescue import direction
from selecttta_vision.rescue.frames import holding, margin_of, view_of
from selecttta_vision.rescue.knowledge import FLIPS, MIRROR, TURNS, ZOOMS, Knowledge
from selecttta_vision.rescue.photo import Photo
from selecttta_vision.rescue.planes import Pixels, sheet_of
from selecttta_vision.rescue.remedies import Remedy
from selecttta_vision.rescue.span import Span, on_host
from selecttta_vision.rescue.survey import FAMILIAR, STRANGE, Impression, Survey, Usual
from selecttta_vision.rescue.tones import MIDDLE_GREY, sampled
from selecttta_vision.views import ImageView

_PHOTO_DEVIATION = 0.22
_SURVEYED_PIXELS, _FEWEST_TILES, _MOST_TILES = 2**18, 4, 32
_SMALLEST_PHOTO = 64
_SURE_MARGIN = 0.9


def rescue(adapter: ImageAdapter) -> list[Repair]:
    adapter.knowledge = adapter.knowledge or Knowledge(adapter)
    return [MaskRescue() if adapter.dense else ClassRescue()]


class _Treatment(NamedTuple):
    """For every tile of one image."""

    remedy: Remedy
    span: Span
    damage: float
    whole: Copy | None
    """The mended image as the survey ran it, unless it is cut."""


class _Rescue(Repair):
    name = "rescue"
    makes_distinct_copies = True
    findings: Mapping[str, str] = {
        **{fault: f"were {fault}" for fault in ("dark", "washed out", "flat", "framed")},
        "colour cast": "had a colour cast",
        "may be turned": "may have been turned",
        "long photo": "were long photos",
    }

    def surveyed(
        self, adapter: ImageAdapter, parts: Sequence[Frame], readings: Sequence[Reading], least: float
    ) -> tuple[_Treatment | None, int]:
        """The treatment of the image that these are parts of, if it needs one, and the passes spent."""
        knowledge: Knowledge = adapter.knowledge
        if (first := knowledge.impression(adapter, parts, readings)).strangeness < least:
            return None, 0
        values = [on_host(part.pixels) for part in parts]
        if (
            not math.isfinite(first.strangeness)
            or not np.isfinite(sample := np.ascontiguousarray(sampled(sheet_of(values)))).all()
        ):
            return None, 0
        usual = knowledge.usual(adapter, parts[0], readings[0])
        span, trials = Span.guess(sample, usual and usual.mean), []

        def impression(copies: Sequence[Pixels]) -> Impression:
            frames = [holding(part, pixels, span) for part, pixels in zip(parts, copies, strict=True)]
            trials.append(len(frames))
            answers = adapter.run(frames)
            whole = Copy("", frames[0], reading=answers[0]) if len(frames) == 1 else None
            return knowledge.impression(adapter, frames, answers)._replace(whole=whole)

        if usual is None:
            usual = Usual(np.full_like(span.black, MIDDLE_GREY), _PHOTO_DEVIATION)
        else:
            usual = Usual(span.to_unit(usual.mean), usual.deviation / float((span.white - span.black).mean()))
        # Only a reference tells a dark image from one of a class that is dark, such as night.
        may_change_tones = adapter.dense or knowledge.is_from_reference
        survey = Survey(values, span.to_unit, usual if may_change_tones else None, impression, first)
        remedy, whole = survey.run(), survey.best.whole
        spent = sum(trials[1:] if whole else trials)  # The pass of `whole` counts as its view's.
        return _Treatment(remedy, span, survey.damage, whole) if remedy.name else None, spent

    def treated(
        self,
        adapter: ImageAdapter,
        item: Frame,
        treatment: _Treatment | None,
        views: Sequence[ImageView],
        trials: int,
    ) -> Repairs:
        """The mended copy with its views, or for a sound image the views alone."""
        if treatment is None:
            return Repairs(if_sound=views, trials=trials, judge=Familiarity())
        remedy, span, damage, whole = treatment
        if whole:
            mended = whole._replace(name=remedy.name)
        else:
            mended = Copy(remedy.name, holding(item, remedy.apply(span.to_unit(on_host(item.pixels))), span))
        return Repairs(
            [mended, *(view_of(adapter, mended, view) for view in views)],
            damage,
            trials=trials,
            judge=Familiarity(),
        )


class MaskRescue(_Rescue):
    most_views = 1 + len(FLIPS)

    def examine(self, item: Frame, reading: Reading, adapter: Any, settings: Settings) -> Repairs:
        knowledge: Knowledge = adapter.knowledge
        views = [view for view in FLIPS if knowledge.survival.get(view.name, 1) > 0.75]
        # The first flip brings two thirds of what all can. A pipeline's maps of many classes fill memory.
        if (settings.adaptive and settings.n_views is None) or adapter.task == "image-segmentation":
            views = views[:1]
        shared, trials = item.tile.shared if item.tile else {}, 0
        # A map of plain values, such as a depth or a picture, may rightly depend on the light.
        if self not in shared and knowledge.can_tell(reading) and not adapter.head(reading).is_values:
            parts = _sample_of_tiles(adapter, item)
            readings = adapter.run(parts) if parts else [reading]
            shared[self], trials = self.surveyed(adapter, parts or [item], readings, FAMILIAR)
            trials += len(parts)
            shared[Span] = shared[self] and shared[self].span
        return self.treated(adapter, item, shared.get(self), views, trials)


class ClassRescue(_Rescue):
    most_views = 12

    def examine_batch(self, items: Sequence[Frame], readings: Sequence[Reading], *how: Any) -> list[Repairs]:
        adapter, settings = how
        photos = [
            Photo(adapter, item, reading, settings)
            if _is_photo(item) and direction.knows_things(adapter.head(reading), adapter.labels)
            else None
            for item, reading in zip(items, readings, strict=True)
        ]
        firsts = {photo: photo.first.item for photo in photos if photo and photo.first}
        tried = dict(zip(firsts, adapter.run_views(list(firsts.values())) if firsts else (), strict=True))
        return [
            photo.repairs(tried.get(photo)) if photo else self.examine(item, reading, adapter, settings)
            for photo, item, reading in zip(photos, items, readings, strict=True)
        ]

    def examine(self, item: Frame, reading: Reading, adapter: Any, settings: Settings) -> Repairs:
        """Before a model of a few classes."""
        knowledge, size = adapter.knowledge, item.pixels.shape[1:]
        if adapter.head(reading).is_values:
            return Repairs()
        turns = TURNS if size[-2] == size[-1] else TURNS[2:]
        presumed = [*ZOOMS, MIRROR] if adapter.mirror_pairs else ZOOMS
        views = [
            view
            for view in (MIRROR, *turns, *(ZOOMS if _is_photo(item) else ()))
            if knowledge.survival.get(view.name, view in presumed) > 0.98
        ]
        # To batch norms, an image of a rare class looks as strange as a damaged one. The model is sure of it.
        if knowledge.is_from_reference or (
            knowledge.can_tell(reading) and margin_of(adapter, reading) < _SURE_MARGIN
        ):
            treatment, trials = self.surveyed(adapter, [item], [reading], STRANGE)
            return self.treated(adapter, item, treatment, views, trials)
        return self.treated(adapter, item, None, views, 0)


def _is_photo(item: Frame) -> bool:
    channels, *size = item.pixels.shape
    return channels == 3 and len(size) == 2 and min(size) >= _SMALLEST_PHOTO


def _sample_of_tiles(adapter: ImageAdapter, item: Frame) -> list[Frame]:
    """From all over the image, since a tile alone may be rightly dark or flat. None of an uncut one."""
    if item.tile is None or len(tiles := list(itertools.product(*item.tile.layout))) == 1:
        return []
    count = min(max(_SURVEYED_PIXELS // item.pixels[0].numel(), _FEWEST_TILES), _MOST_TILES)
    return [
        adapter.read(Accompanied(item.tile._replace(spans=spans), item.beside))
        for spans in direction.spread_over(tiles, count)
    ]
