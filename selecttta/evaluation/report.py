"""A study's figures for a terminal, a notebook and files."""

import os

from selecttta.evaluation.figures import CURVE, Figures
from selecttta.io import format_table, printable, replacing, write_csv, write_json

PathOrNone = str | os.PathLike[str] | None


class Report(Figures):
    """What `evaluate`, `ablate` and `tune` return. `report["single"]["accuracy"]` reads one figure."""

    def __repr__(self) -> str:
        # The curve has a row per count and method, which a plot shows better than a terminal.
        tables = {group: rows for group, rows in self.tables().items() if group != CURVE or len(rows) <= 40}
        parts = [f"{group}\n{format_table(rows)}".strip() for group, rows in tables.items()]
        return "\n\n".join([*parts, "\n".join([*map(printable, self.notes), self.verdict])])

    def _repr_html_(self) -> str:
        from selecttta.evaluation.page import page

        return page(self, whole=False)

    def save(
        self, *, json: PathOrNone = None, csv: PathOrNone = None, html: PathOrNone = None, data: object = None
    ) -> None:
        """The page shows examples, so it is open to no more people than the file `data` is."""
        if json is not None:
            write_json(json, self.as_dict())
        if csv is not None:
            write_csv(csv, [{"group": r.group, "method": r.name, **self.figures(r)} for r in self.results])
        if html is not None:
            from selecttta.evaluation.page import page

            with replacing(html, like=data) as temporary:
                temporary.write_text(page(self), encoding="utf-8")
