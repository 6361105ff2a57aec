"""What to digitize, read from the flags' own notation."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from PIL import ImageColor

from selecttta import OptionError
from selecttta.errors import unknown
from selecttta_welllog.plan.scales import DepthTies, Scale, Spacing

Texts = str | Sequence[str]
DEPTH_UNITS = ("ft", "m")
DEPTH_NAME = "DEPT"
CONFIDENCE_SUFFIX = "_CONF"
NARROWEST_TRACK = 32
_SPACINGS: tuple[Spacing, ...] = ("log", "hybrid", "linear")


class Edges(NamedTuple):
    left: float
    right: float
    row: float | None = None

    def __str__(self) -> str:
        return f"{self.left:.10g}:{self.right:.10g}" + ("" if self.row is None else f"@{self.row:.10g}")


class Spot(NamedTuple):
    """A point of the scan."""

    row: float
    column: float


class Pick(NamedTuple):
    spot: Spot
    order: int
    """Its place among the picks of all curves. A later one corrects what the earlier ones gave."""


class Stretch(NamedTuple):
    top: float
    bottom: float


@dataclass(frozen=True)
class Curve:
    name: str
    unit: str
    scale: Scale
    dashed: bool = False
    colour: str | None = None
    text: str = ""
    """As it was given."""
    backup: Scale | None = None
    picks: tuple[Pick, ...] = ()
    erased: tuple[Stretch, ...] = ()
    drawn: tuple[tuple[Spot, ...], ...] = ()
    laps: tuple[tuple[Stretch, int], ...] = ()

    @property
    def marked_rows(self) -> list[float]:
        """The rows of its picks and drawings."""
        return [pick.spot.row for pick in self.picks] + [spot.row for line in self.drawn for spot in line]

    @property
    def style(self) -> str:
        return "dashed" if self.dashed else "solid"

    @property
    def backup_offset(self) -> float | None:
        """How far right of the main scale the backup would lie if the paper were wider, in track widths."""
        if self.backup is None:
            return None
        past_right = self.backup.place_of(self.scale.values[-1])
        past_left = self.backup.place_of(self.scale.values[0])
        if past_right is not None and past_right < 0.5:
            return 1 - past_right
        if past_left is not None and past_left > 0.5:
            return -past_left
        raise OptionError(f"the backup scale must carry on from one end of the scale of {self.name}")


@dataclass(frozen=True)
class Track:
    edges: tuple[Edges, ...]
    curves: tuple[Curve, ...]

    def as_texts(self) -> dict[str, list[str]]:
        return {"track": list(map(str, self.edges)), "curve": [curve.text for curve in self.curves]}


def parse_ties(depth: Texts | Mapping[float, float] | Sequence[tuple[float, float]]) -> DepthTies:
    pairs = []
    for tie in _listed(list(depth.items()) if isinstance(depth, Mapping) else depth):
        with _reading("depth", tie, "ROW=DEPTH"):
            row, value = map(_number, tie.split("=") if isinstance(tie, str) else tie)
        pairs.append((row, value))
    pairs.sort()
    return DepthTies(tuple(row for row, _ in pairs), tuple(value for _, value in pairs))


def parse_rows(rows: str | tuple[int, int]) -> tuple[int, int]:
    with _reading("rows", rows, "TOP:BOTTOM"):
        top, bottom = map(int, rows.split(":") if isinstance(rows, str) else rows)
    return top, bottom


def parse_tracks(track: Any, curve: Texts, **additions: Texts) -> tuple[Track, ...]:
    """`track` is one track's edges, with its curves in `curve`, or a list of {"track": ..., "curve": ...}.

    `additions` are the flags that name a curve: backup, pick, erase, draw and lap.
    """
    groups = _listed(track)
    if not groups or not all(isinstance(group, Mapping) for group in groups):
        groups = [{"track": track, "curve": curve}]
    elif curve or any(set(group) != {"track", "curve"} for group in groups):
        raise OptionError(
            'give each of several tracks as {"track": EDGES, "curve": CURVES}, and no other curve'
        )
    elif len(groups) > 1 and not groups[-1]["curve"] and all("@" in edges for edges in groups[-1]["track"]):
        # On the command line, further edges of the last track may stand after its curves.
        *groups, last, more = groups
        groups.append({**last, "track": [*_listed(last["track"]), *more["track"]]})
    members = [[_parse_curve(text) for text in _listed(group["curve"])] for group in groups]
    if not all(members):
        raise OptionError("each track needs a curve, as --curve NAME:UNIT:LEFT:RIGHT")
    names = [
        curve.name.upper() + end for curves in members for curve in curves for end in ("", CONFIDENCE_SUFFIX)
    ]
    name, count = Counter([DEPTH_NAME, *names]).most_common(1)[0]
    if count > 1:
        raise OptionError(f"the output would have two columns named {name}; rename a curve")
    named = {curve.name: curve for curves in members for curve in curves}
    for flag, (form, add) in _ADDITIONS.items():
        for order, text in enumerate(_listed(additions.get(flag, ()))):
            with _reading(flag, text, form):
                name, rest = text.split(form[len("NAME")], 1)
                if name not in named:
                    raise unknown("curve", name, named)
                named[name] = add(named[name], rest, order)
    tracks = tuple(
        Track(_parse_edges(group["track"]), tuple(named[curve.name] for curve in curves))
        for group, curves in zip(groups, members, strict=True)
    )
    for each in tracks:
        require_picks(each.curves, [curve.colour for curve in each.curves])
    return tracks


def require_picks(curves: Sequence[Curve], inks: Sequence[object]) -> None:
    """Curves of one track, style and ink are told apart only by their picks."""
    looks = [(curve.dashed, ink) for curve, ink in zip(curves, inks, strict=True)]
    for curve, look in zip(curves, looks, strict=True):
        if looks.count(look) > 1 and not curve.picks:
            raise OptionError(
                f"{curve.name} shares its track and line style with another curve; "
                f"say which it is with --pick {curve.name}@ROW=X, or name its colour"
            )


def parse_header(header: Texts | Mapping[str, object], **named: str) -> dict[str, tuple[str, str]]:
    """Each field's unit and value. `named` are those that have a flag of their own."""
    fields: dict[str, tuple[str, str]] = {}
    texts = _listed([f"{k}={v}" for k, v in header.items()] if isinstance(header, Mapping) else header)
    for text in [f"{name}={value}" for name, value in named.items() if value] + texts:
        with _reading("header", text, "NAME=VALUE or NAME.UNIT=VALUE, as one line of text"):
            parts = re.fullmatch(r"([A-Za-z][\w-]*)(?:\.([A-Za-z%][\w/%]*))?=(.*)", text, re.ASCII)
            if not parts or not text.isprintable():
                raise ValueError
            if (name := parts[1].upper()) in ("STRT", "STOP", "STEP", "NULL") or name in fields:
                raise OptionError(f"{name} is set already")
            fields[name] = parts[2] or "", parts[3].strip()
    return {name.upper(): ("", "") for name in named} | fields


def _parse_edges(given: Any) -> tuple[Edges, ...]:
    entries = _listed(given)
    if entries and not isinstance(entries[0], str | Sequence):
        entries = [entries]
    edges = []
    for entry in entries:
        with _reading("track", entry, "X0:X1 or X0:X1@ROW"):
            parts = re.fullmatch(r"([^:@]*):([^:@]*)(?:@(.*))?", entry) if isinstance(entry, str) else None
            numbers = [part for part in parts.groups() if part is not None] if parts else entry
            if isinstance(numbers, str):
                raise ValueError
            edges.append(Edges(*map(_number, numbers)))
            if edges[-1].right - edges[-1].left < NARROWEST_TRACK:
                raise OptionError(
                    f"the right edge must lie {NARROWEST_TRACK} or more pixels right of the left one"
                )
    rows = [edge.row for edge in edges]
    if not edges:
        raise OptionError("give the track's edges, as --track X0:X1")
    if len(edges) > 1 and (None in rows or len(set(rows)) < len(rows)):
        raise OptionError(
            "repeated edges of one track each need their own @ROW; for several tracks, put each one's "
            "--curve after its --track"
        )
    return tuple(sorted(edges, key=lambda edge: edge.row or 0))


def _parse_curve(text: str) -> Curve:
    with _reading("curve", text, "NAME:UNIT:LEFT:RIGHT[:log][:dashed][:COLOUR]"):
        name, unit, *rest = text.split(":")
        if len(rest) < 2:
            raise ValueError
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", name):
            raise OptionError("a name starts with a letter and holds letters, digits, _ and - only")
        if not re.fullmatch(r"(?![.(\[]|.*\.\.|.*\.$|\d+$)[!-~]*", unit):
            raise OptionError("a LAS unit is ASCII, with no spaces, brackets around it or stray dots")
        colour = next((part for part in rest if part.lower() in ImageColor.colormap or part[:1] == "#"), None)
        scale = _parse_scale([part for part in rest if part not in ("dashed", "solid", colour)], "linear")
        if colour:
            ImageColor.getrgb(colour)
        return Curve(name, unit, scale, "dashed" in rest, colour, text)


def _parse_scale(parts: list[str], spacing: Spacing) -> Scale:
    """Values are spread evenly over the track, except those written as VALUE@PLACE."""
    spacing = next((word for word in _SPACINGS if word in parts), spacing)
    ties = [part.partition("@") for part in parts if part != spacing]
    if len(ties) < 2:
        raise ValueError
    known = {0: 0.0, len(ties) - 1: 1.0} | {i: _number(tie[2]) for i, tie in enumerate(ties) if tie[1]}
    places = np.interp(range(len(ties)), sorted(known), [known[i] for i in sorted(known)])
    return Scale(tuple(places.tolist()), tuple(_number(tie[0]) for tie in ties), spacing)


def _with_backup(curve: Curve, text: str, order: int) -> Curve:
    if curve.backup:
        raise OptionError(f"{curve.name} already has a backup scale")
    curve = replace(curve, backup=_parse_scale(text.split(":"), curve.scale.spacing))
    assert curve.backup_offset
    return curve


def _with_pick(curve: Curve, text: str, order: int) -> Curve:
    return replace(curve, picks=(*curve.picks, Pick(_spot(text), order)))


def _with_erasure(curve: Curve, text: str, order: int) -> Curve:
    return replace(curve, erased=(*curve.erased, _stretch(text)))


def _with_drawing(curve: Curve, text: str, order: int) -> Curve:
    line = sorted(map(_spot, text.split(",")))
    if len(line) < 2:
        raise ValueError
    return replace(curve, drawn=(*curve.drawn, tuple(line)))


def _with_lap(curve: Curve, text: str, order: int) -> Curve:
    rows, scale = text.split("=")
    lap = ("main", "backup").index(scale)
    if lap and curve.backup_offset is None:
        raise OptionError(f"{curve.name} has no backup scale; declare it with --backup")
    return replace(curve, laps=(*curve.laps, (_stretch(rows), lap * int(np.sign(curve.backup_offset or 0)))))


_ADDITIONS = {
    "backup": ("NAME:LEFT:RIGHT", _with_backup),
    "pick": ("NAME@ROW=X", _with_pick),
    "erase": ("NAME@TOP:BOTTOM", _with_erasure),
    "draw": ("NAME@ROW=X,ROW=X,...", _with_drawing),
    "lap": ("NAME@TOP:BOTTOM=main or NAME@TOP:BOTTOM=backup", _with_lap),
}


def _spot(text: str) -> Spot:
    return Spot(*map(_number, text.split("=")))


def _stretch(text: str) -> Stretch:
    return Stretch(*sorted(map(_number, text.split(":"))))


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def _number(given: Any) -> float:
    if not math.isfinite(number := float(given)):
        raise ValueError
    return number


@contextmanager
def _reading(flag: str, given: object, form: str) -> Iterator[None]:
    """Put the flag and its value in front of whatever goes wrong while it is read."""
    try:
        yield
    except OptionError as error:
        raise OptionError(f"--{flag} {given!r}: {error}") from None
    except (ValueError, TypeError, AttributeError):
        raise OptionError(f"--{flag} {given!r}: expected {form}") from None
