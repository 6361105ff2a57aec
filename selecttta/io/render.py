"""Tables for a terminal and a page, in which users' text stays text."""

import functools
from collections.abc import Sequence
from typing import Any

Rows = Sequence[Sequence[str]]
_LONGEST_CELL = 160


def printable(text: str) -> str:
    """One short line, with control and invisible characters spelled out."""
    shown = text if len(text) <= _LONGEST_CELL else text[: _LONGEST_CELL - 3] + "..."
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in shown)


def format_table(rows: Rows) -> str:
    """Aligned columns under the header `rows[0]`."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def render_page(package: str, template: str, /, **values: Any) -> str:
    """Fill, with escaping, a Jinja template that lies in a package's folder. It may include table.html."""
    return str(_templates(package).get_template(template).render(values))


@functools.cache
def _templates(package: str) -> Any:
    import jinja2

    loader = jinja2.ChoiceLoader([jinja2.PackageLoader(each, ".") for each in (package, __package__)])
    return jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
