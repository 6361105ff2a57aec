"""The views named "rescue": those that an image calls for, and those that are safe for a sound one."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from selecttta import Copy, Head, Reading, Repair, Repairs, Settings
from selecttta.familiarity import MANY_CLASSES, Familiarity, fit
from selecttta_vision.models.adapter import Accompanied, Frame, ImageAdapter
from selecttta_vision.rescue import direction
from selecttta_vision.rescue.borders import square_at
from selecttta_vision.rescue.knowledge import FLIPS, MIRROR, TURNS, ZOOMS, Knowledge
from selecttta_vision.rescue.planes import Pixels, resized, sheet_of
from selecttta_vision.rescue.remedies import Remedy, mended_photos
from selecttta_vision.rescue.span import Span, as_photo, on_host
from selecttta_vision.rescue.survey import FAMILIAR, STRANGE, Impression, Survey, Usual
from selecttta_vision.rescue.tones import MIDDLE_GREY, sampled
from selecttta_vision.views import Compose, ImageView, Resize

_PHOTO_DEVIATION = 0.22
_SURVEYED_PIXELS, _FEWEST_TILES, _MOST_TILES = 2**18, 4, 32
_SMALLEST_PHOTO = 64
_WORKING_SIDE = 512
_DAMAGE_OF_PHOTOS = 0.25
_FAULTS_MATTER_BELOW = 1.25
"""Times `gate`. Above this fit, a photo is answered as it is, whatever is wrong with it."""
_TURN_HINT = 0.2
_LONG, _PANORAMA = 1.6, 2.0
_SURE_MARGIN = 0.9


def rescue(adapter: ImageAdapter) -> list[Repair]:
    adapter.knowledge = adapter.knowledge or Knowledge(adapter)
    return [MaskRescue() if adapter.dense else ClassRescue()]


class _Treatment(NamedTuple):
    """For every tile of one image."""

    remedy: Remedy
    span: Span
    damage: float


class _Rescue(Repair):
    name = "rescue"
    judge = Familiarity()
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
            frames = [_holding(part, pixels, span) for part, pixels in zip(parts, copies, strict=True)]
            trials.append(len(frames))
            return knowledge.impression(adapter, frames, adapter.run(frames))

        if usual is None:
            usual = Usual(np.full_like(span.black, MIDDLE_GREY), _PHOTO_DEVIATION)
        else:
            usual = Usual(span.to_unit(usual.mean), usual.deviation / float((span.white - span.black).mean()))
        # Only a reference tells a dark image from one of a class that is dark, such as night.
        may_change_tones = adapter.dense or knowledge.is_from_reference
        survey = Survey(values, span.to_unit, usual if may_change_tones else None, impression, first)
        remedy = survey.run()
        return _Treatment(remedy, span, survey.damage) if remedy.name else None, sum(trials)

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
            return Repairs(if_sound=views, trials=trials)
        remedy, span, damage = treatment
        mended = Copy(remedy.name, _holding(item, remedy.apply(span.to_unit(on_host(item.pixels))), span))
        return Repairs([mended, *(_view_of(adapter, mended, view) for view in views)], damage, trials=trials)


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

    def examine(self, item: Frame, reading: Reading, adapter: Any, settings: Settings) -> Repairs:
        knowledge, head = adapter.knowledge, adapter.head(reading)
        channels, *size = item.pixels.shape
        is_photo = channels == 3 and len(size) == 2 and min(size) >= _SMALLEST_PHOTO
        if head.is_values:
            return Repairs()
        if is_photo and direction.knows_things(head, adapter.labels):
            return _Photo(adapter, item, head, reading, settings).repairs()
        turns = TURNS if size[-2] == size[-1] else TURNS[2:]
        presumed = [*ZOOMS, MIRROR] if adapter.mirror_pairs else ZOOMS
        views = [
            view
            for view in (MIRROR, *turns, *(ZOOMS if is_photo else ()))
            if knowledge.survival.get(view.name, view in presumed) > 0.98
        ]
        # To batch norms, an image of a rare class looks as strange as a damaged one. The model is sure of it.
        if knowledge.is_from_reference or (
            knowledge.can_tell(reading) and _margin(adapter, head, reading) < _SURE_MARGIN
        ):
            treatment, trials = self.surveyed(adapter, [item], [reading], STRANGE)
            return self.treated(adapter, item, treatment, views, trials)
        return Repairs(if_sound=views)


class _Photo:
    """One photo before a model that knows all sorts, whose own fit can therefore choose among the copies."""

    def __init__(self, adapter: Any, item: Frame, head: Head, reading: Reading, settings: Settings) -> None:
        self.adapter, self.item = adapter, item
        sureness = (
            float(fit(head, reading.raw)) if head.classes >= MANY_CLASSES else _margin(adapter, head, reading)
        )
        self.ease = sureness / max(settings.gate, 1e-9) if settings.adaptive else 0.0
        """Below 1, the model is in doubt."""
        self.is_familiar = head.classes >= MANY_CLASSES and self.ease >= _FAULTS_MATTER_BELOW

    def repairs(self) -> Repairs:
        copies = self._mended()
        likeliest = copies[0] if copies else Copy("", self.item)
        if self.ease < math.exp(_TURN_HINT):
            turns = [
                _view_of(self.adapter, likeliest, turn, "may be turned: ")
                for turn in self._turns(likeliest.item)
            ]
        else:
            turns = []
        if len(copies) > 1 and self._is_safe(MIRROR, 0.8):
            copies[1] = _view_of(self.adapter, copies[1], MIRROR)
        return Repairs([*copies, *self._ends(), *turns], _DAMAGE_OF_PHOTOS * bool(copies))

    def _is_safe(self, view: ImageView, least_survival: float) -> bool:
        if (survival := self.adapter.knowledge.survival.get(view.name)) is not None:
            return bool(survival > least_survival)
        return not direction.labels_have_direction(self.adapter.labels)

    def _turns(self, frame: Frame) -> list[ImageView]:
        # A picture that looks level is upright or upside down, and one that does not may be on its side.
        hint = math.exp(_TURN_HINT * direction.uprightness(on_host(frame.pixels)))
        turns = [*(TURNS[:2] if self.ease * hint < 1 else ()), *(TURNS[2:] if self.ease / hint < 1 else ())]
        # A photo model loses some answers to a turn, and one that reads the direction loses nearly all.
        safe: list[ImageView] = [turn for turn in turns if self._is_safe(turn, 0.4)]
        rows, columns = frame.pixels.shape[1:]
        if rows == columns or hasattr(self.adapter, "pipeline"):
            return safe
        # A bare model may take only this one size.
        return [turn if turn is TURNS[2] else Compose(turn, Resize(rows, columns)) for turn in safe]

    def _mended(self) -> list[Copy]:
        item = self.item
        if item.photo:
            span = Span.under(0, 1 / 255, 3)
            values = np.asarray(item.photo).transpose(2, 0, 1).astype(np.float32, order="C")
        elif np.isfinite(values := on_host(item.pixels)).all():
            span = Span.guess(sampled(values))
        else:
            return []
        # Damage finer than this does not reach the model, and would take long to mend.
        size, scale = values.shape[1:], _WORKING_SIDE / min(values.shape[1:])
        working = resized(values, [round(side * scale) for side in size]) if scale < 1 else values
        mended = mended_photos(span.to_unit(working), is_familiar=self.is_familiar)
        if item.photo:
            return [Copy(name, self.adapter.processed(as_photo(pixels))) for name, pixels in mended]
        return [Copy(name, _holding(item, resized(pixels, size), span)) for name, pixels in mended]

    def _ends(self) -> list[Copy]:
        """Squares along a long photo, of which the processor shows only the middle, or squashes all."""
        photo = self.item.photo
        if photo is None or (length := max(photo.size) / min(photo.size)) < (
            _LONG if self.ease < 1 else _PANORAMA
        ):
            return []
        places = np.linspace(0, 1, min(2 * math.ceil(length - 1), 6))
        return [
            Copy(
                f"long photo: square at {place:.0%}", self.adapter.processed(square_at(photo, (place, place)))
            )
            for place in places
        ]


def _margin(adapter: ImageAdapter, head: Head, reading: Reading) -> float:
    return float(adapter.gate.margin(head, head.probabilities(reading.raw[None]).T))


def _holding(frame: Frame, pixels: Pixels, span: Span) -> Frame:
    return frame._replace(pixels=span.to_tensor(pixels, frame.pixels), span=span, given=None)


def _view_of(adapter: ImageAdapter, copy: Copy, view: ImageView, reason: str = "") -> Copy:
    [made] = view.copies([copy.item.pixels], [np.random.default_rng(0)])
    name = "; ".join(filter(None, (copy.name, reason + view.name)))
    return adapter.accept(made._replace(name=name), copy.item, view)


def _sample_of_tiles(adapter: ImageAdapter, item: Frame) -> list[Frame]:
    """From all over the image, since a tile alone may be rightly dark or flat. None of an uncut one."""
    if item.tile is None or len(tiles := list(itertools.product(*item.tile.layout))) == 1:
        return []
    count = min(max(_SURVEYED_PIXELS // item.pixels[0].numel(), _FEWEST_TILES), _MOST_TILES)
    return [
        adapter.read(Accompanied(item.tile._replace(spans=spans), item.beside))
        for spans in direction.spread_over(tiles, count)
    ]
