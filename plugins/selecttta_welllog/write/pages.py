"""Self-contained pages, from the templates beside this file."""

import base64
import io
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from selecttta_welllog.arrays import Floats, Pixels

_TEMPLATES = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined)
_GREYS = np.linspace(0, 255, 8).repeat(3).astype(np.uint8).tobytes()


def write_html(path: Path, template: str, **values: object) -> None:
    path.write_text(_TEMPLATES.get_template(template).render(values), encoding="utf-8")


def data_url(pixels: Pixels) -> str:
    """A colour picture as a JPEG, and a grey one as a PNG of eight levels, in which line art is small."""
    buffer = io.BytesIO()
    if pixels.ndim == 3:
        Image.fromarray(pixels).save(buffer, kind := "jpeg", quality=80, subsampling=0)
    else:
        image = Image.fromarray(pixels >> 5)
        image.putpalette(_GREYS)
        image.save(buffer, kind := "png", compress_level=3)
    return f"data:image/{kind};base64," + base64.b64encode(buffer.getvalue()).decode()


def numbers(values: Floats, form: str) -> list[float | None]:
    """For JSON, which has no NaN."""
    return [None if np.isnan(value) else float(format(value, form)) for value in values.tolist()]
