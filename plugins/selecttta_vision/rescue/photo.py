"""The rescue of a photo before a model that knows all sorts, whose own fit can choose among the copies."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image

from selecttta import Copy, Reading, Repairs, Settings
from selecttta.familiarity import MANY_CLASSES, Familiarity, fit
from selecttta_vision.models.adapter import Frame
from selecttta_vision.rescue import direction
from selecttta_vision.rescue.borders import square_at
from selecttta_vision.rescue.frames import holding, margin_of, view_of
from selecttta_vision.rescue.knowledge import MIRROR, TURNS
from selecttta_vision.rescue.planes import resized
from selecttta_vision.rescue.remedies import mended_photos
from selecttta_vision.rescue.span import Span, as_photo, on_host
from selecttta_vision.rescue.tones import sampled
from selecttta_vision.views import Compose, ImageView, Resize

_WORKING_SIDE = 512
_DAMAGE = 0.25
_FAULTS_MATTER_BELOW = 1.15
"""Times `gate`. Above this fit, a photo is answered as it is, whatever is wrong with it."""
_NEVER_TURNED = 1.4
_HINT_TO_GATE, _HINT_TO_JUDGE = 0.12, 0.05
_TURNED, _TURNED_TOO = 1.05, 0.73
_LONG, _PANORAMA = 1.6, 2.0


class Photo:
    """The likeliest mended copy, `first`, is run before `repairs` is asked. It often settles the matter."""

    def __init__(self, adapter: Any, item: Frame, reading: Reading, settings: Settings) -> None:
        self.adapter, self.item, self.settings, self.head = adapter, item, settings, adapter.head(reading)
        self.ease = self._ease(reading)
        self._mended = self._mend(self.head.classes >= MANY_CLASSES and self.ease >= _FAULTS_MATTER_BELOW)
        self.first = next(self._mended, None)

    def repairs(self, of_first: Reading | None) -> Repairs:
        first = self.first and self.first._replace(reading=of_first)
        ease = self.ease if of_first is None else self._ease(of_first)
        others = list(filter(None, self._mended)) if ease < 1 else []
        if others and self._is_safe(MIRROR, 0.8):
            others[0] = view_of(self.adapter, others[0], MIRROR)
        likeliest = first or Copy("", self.item)
        turns, ends = self._turns(likeliest.item, ease), self._ends()
        copies = [*filter(None, [first]), *others, *ends]
        # A fault that has been seen explains the doubt, which makes a second one less likely.
        turned = _TURNED_TOO if first else _TURNED
        head_starts = (*[1.0] * len(copies), *(turned * math.exp(_HINT_TO_JUDGE * hint) for _, hint in turns))
        copies += [view_of(self.adapter, likeliest, turn, "may be turned: ") for turn, _ in turns]
        return Repairs(copies, _DAMAGE * bool(first), judge=Familiarity(not ends, head_starts))

    def _ease(self, reading: Reading) -> float:
        """Below 1, the model is in doubt."""
        has_fit = self.head.classes >= MANY_CLASSES
        sureness = float(fit(self.head, reading.raw)) if has_fit else margin_of(self.adapter, reading)
        return sureness / max(self.settings.gate, 1e-9) if self.settings.adaptive else 0.0

    def _is_safe(self, view: ImageView, least_survival: float) -> bool:
        if (survival := self.adapter.knowledge.survival.get(view.name)) is not None:
            return bool(survival > least_survival)
        return not direction.labels_have_direction(self.adapter.labels)

    def _turns(self, frame: Frame, ease: float) -> list[tuple[ImageView, float]]:
        """Those worth trying, with their log odds."""
        if ease >= _NEVER_TURNED:
            return []
        rows, columns = frame.pixels.shape[1:]
        # A bare model may take only this one size.
        takes_any = rows == columns or hasattr(self.adapter, "pipeline")
        return [
            (turn if takes_any or turn is TURNS[2] else Compose(turn, Resize(rows, columns)), hint)
            for turn, hint in zip(TURNS, direction.log_odds(on_host(frame.pixels), TURNS), strict=True)
            # A photo model loses some answers to a turn, and one that reads the direction loses nearly all.
            if ease < math.exp(_HINT_TO_GATE * hint) and self._is_safe(turn, 0.4)
        ]

    def _mend(self, is_familiar: bool) -> Iterator[Copy | None]:
        item = self.item
        if item.photo:
            span, values = Span.under(0, 1 / 255, 3), np.asarray(item.photo).transpose(2, 0, 1)
        elif np.isfinite(values := on_host(item.pixels)).all():
            span = Span.guess(sampled(values))
        else:
            return
        # Damage finer than this does not reach the model, and would take long to mend.
        size, scale = values.shape[1:], _WORKING_SIDE / min(values.shape[1:])
        working = resized(values, [round(side * scale) for side in size]) if scale < 1 else values
        for name, pixels in mended_photos(span.to_unit(working), is_familiar=is_familiar):
            if not name:
                yield None
            elif item.photo:
                yield Copy(name, self._processed(as_photo(pixels)))
            else:
                yield Copy(name, holding(item, resized(pixels, size), span))

    def _processed(self, photo: Image.Image) -> Frame:
        frame: Frame = self.adapter.processed(photo)
        return frame._replace(is_rough=True)

    def _ends(self) -> list[Copy]:
        """Squares along a long photo, of which the processor shows only the middle, or squashes all."""
        photo = self.item.photo
        if photo is None or (length := max(photo.size) / min(photo.size)) < (
            _LONG if self.ease < 1 else _PANORAMA
        ):
            return []
        places = np.linspace(0, 1, min(2 * math.ceil(length - 1), 6))
        return [
            Copy(f"long photo: square at {place:.0%}", self._processed(square_at(photo, (place, place))))
            for place in places
        ]
