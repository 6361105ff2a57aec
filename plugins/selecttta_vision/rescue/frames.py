"""Steps between a rescue's pixels and the frames and copies that an adapter runs."""

import numpy as np

from selecttta import Copy, Reading
from selecttta_vision.models.adapter import Frame, ImageAdapter
from selecttta_vision.rescue.planes import Pixels
from selecttta_vision.rescue.span import Span
from selecttta_vision.views import ImageView


def margin_of(adapter: ImageAdapter, reading: Reading) -> float:
    head = adapter.head(reading)
    return float(adapter.gate.margin(head, head.probabilities(reading.raw[None]).T))


def holding(frame: Frame, pixels: Pixels, span: Span) -> Frame:
    return frame._replace(pixels=span.to_tensor(pixels, frame.pixels), span=span, given=None, is_rough=True)


def view_of(adapter: ImageAdapter, copy: Copy, view: ImageView, reason: str = "") -> Copy:
    [made] = view.copies([copy.item.pixels], [np.random.default_rng(0)])
    name = "; ".join(filter(None, (copy.name, reason + view.name)))
    return adapter.accept(made._replace(name=name), copy.item, view)
