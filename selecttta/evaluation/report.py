"""A study's figures for a terminal, a notebook and files."""

import os
from collections.abc import Iterator

from selecttta.evaluation.figures import CURVE, Figures
from selecttta.evaluation.tables import CLASSES, tables
from selecttta.io import format_table, printable, replacing, write_csv, write_json

PathOrNone = str | os.PathLike[str] | None
_MOST_CLASSES, _MOST_CHANGES = 16, 5


class Report(Figures):
    """What `evaluate`, `ablate` and `tune` return. `report["single"]["accuracy"]` reads one figure."""

    def __repr__(self) -> str:
        # The curve has a row per count and method, which a plot shows better than a terminal.
        shown = {title: rows for title, rows in tables(self).items() if title != CURVE or len(rows) <= 40}
        if len(classes := shown.get(CLASSES, [])) > _MOST_CLASSES:
            del classes[_MOST_CLASSES:]
            shown[f"{CLASSES} (those that changed most)"] = shown.pop(CLASSES)
        parts = [f"{title}\n{format_table(rows)}".strip() for title, rows in shown.items()]
        if self.changed:
            parts.append("\n".join(["some changed answers", *map(printable, self._changed_lines())]))
        closing = [*map(printable, [*self.notes, *self.findings]), self.verdict]
        return "\n\n".join([*parts, "\n".join(closing)])

    def _changed_lines(self) -> Iterator[str]:
        for each in self.changed[:_MOST_CHANGES]:
            yield f"{each.effect}, {each.before} -> {each.after}: {each.input}"
            if each.lead:
                yield f"  by the copy {each.lead.name}" + (f": {each.lead.text}" if each.lead.text else "")

    def _repr_html_(self) -> str:
        from selecttta.evaluation.page import page

        return page(self, whole=False)

    def save(
        self, *, json: PathOrNone = None, csv: PathOrNone = None, html: PathOrNone = None, data: object = None
    ) -> None:
        """The page and the JSON tell of examples, so they are open to no more people than `data` is."""
        if json is not None:
            write_json(json, self.as_dict(), like=data)
        if csv is not None:
            write_csv(csv, [{"group": r.group, "method": r.name, **self.figures(r)} for r in self.results])
        if html is not None:
            from selecttta.evaluation.page import page

            with replacing(html, like=data) as temporary:
                temporary.write_text(page(self), encoding="utf-8")
