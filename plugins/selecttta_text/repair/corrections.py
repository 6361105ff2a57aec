"""`selecttta.repair`: the likeliest text with its edits, for uses that have no classifier."""

import os
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from selecttta import InputError, OptionError
from selecttta.errors import unknown
from selecttta.io import json_line, replacing, write_csv
from selecttta.provenance import check_outputs
from selecttta.reference import reference_inputs
from selecttta_text.records import read_records
from selecttta_text.repair.drafts import Drafts
from selecttta_text.repair.lexicon import load_lexicon
from selecttta_text.repair.literacy import Literacy
from selecttta_text.repair.respelling import Respelling
from selecttta_text.repair.suspects import Speller
from selecttta_text.revision import Edit

_ADDED_FIELDS = ("repaired", "repair_edits", "repair_confidence")
_FORMATS = (".jsonl", ".csv")


@dataclass(frozen=True)
class Correction:
    """A text as it was likeliest meant."""

    original: str
    text: str
    edits: tuple[Edit, ...]
    """In order. Their offsets count characters of `original`."""
    confidence: float
    """The estimated chance that every edit is right, and 1 where there is none."""

    def __str__(self) -> str:
        return self.text


def repair(
    texts: str | Iterable[str] | None = None,
    *,
    source: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    words: Collection[str] = (),
    lexicon: Any = "en",
    reference: Any = None,
    **read_options: Any,
) -> Any:
    """Undo typos and damaged characters. Returns a `Correction` for a string, and a list for several.

    With `source`, a file or "-", it yields the file's records with their repairs, or writes them to `out`.
    `words`, `lexicon` and `reference` are as for `wrap`. Other keywords are those of the file's reader.
    """
    if (texts is None) == (source is None) or (source is None and (out or read_options)):
        raise OptionError("give either texts, or a source file with the options for reading and writing it")
    if out is not None:
        if Path(out).suffix.lower() not in _FORMATS:
            raise unknown("output format", Path(out).suffix, _FORMATS)
        check_outputs([out], source, {"lexicon": lexicon, "reference": reference})
    examples = () if reference is None else reference_inputs(reference)
    literacy = Literacy(_checked(text) for each in examples for text in _texts_in(each))
    respelling = Respelling(Speller(load_lexicon(lexicon), words, literacy), (), sys.maxsize)
    if source is not None:
        records = _repaired_records(read_records(os.fspath(source), **read_options), respelling)
        return records if out is None else _write(out, records, source)
    if isinstance(texts, Mapping) or hasattr(texts, "columns"):
        raise InputError("pass one column of the table; iterating a table gives its column names")
    if isinstance(texts, str | bytes) or not isinstance(texts, Iterable):
        return _correction(_checked(texts), respelling)
    return [_correction(_checked(text), respelling) for text in texts]


def _checked(text: Any) -> str:
    if not isinstance(text, str):
        raise InputError(f"expected a string, got {type(text).__name__}")
    return text


def _texts_in(given: Any) -> Iterable[Any]:
    return given.values() if isinstance(given, Mapping) else given if isinstance(given, tuple) else [given]


def _correction(text: str, respelling: Respelling) -> Correction:
    drafts = respelling.spelling(respelling.characters(Drafts.of([text])))
    [revision] = drafts.copies[0]
    return Correction(text, revision.text, revision.edits, drafts.confidence)


def _repaired_records(records: Iterable[Any], respelling: Respelling) -> Iterator[dict[str, Any]]:
    for record in records:
        if taken := record.fields.keys() & _ADDED_FIELDS:
            raise InputError(f"the input already has a field {min(taken)!r}; rename or remove it")
        added: tuple[Any, ...] = (None, None, None)
        if record.input is not None:
            if "text_pair" in record.input:
                raise InputError("the file holds pairs of texts; name the one to repair with --column")
            found = _correction(record.input["text"], respelling)
            added = found.text, [edit._asdict() for edit in found.edits], found.confidence
        yield record.fields | dict(zip(_ADDED_FIELDS, added, strict=True))


def _write(out: str | os.PathLike[str], records: Iterable[dict[str, Any]], source: Any) -> None:
    if Path(out).suffix.lower() == ".csv":
        write_csv(out, list(records), like=source)
        return
    with replacing(out, like=source) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        file.writelines(map(json_line, records))
