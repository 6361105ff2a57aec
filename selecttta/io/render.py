"""Tables for a terminal and a page, in which users' text stays text."""

import html
from collections.abc import Sequence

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


def html_table(rows: Rows) -> str:
    """An HTML table under the header `rows[0]`."""

    def line(row: Sequence[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row) + "</tr>"

    body = "".join(line(row, "td") for row in rows[1:])
    return f"<table><thead>{line(rows[0], 'th')}</thead><tbody>{body}</tbody></table>"
