"""Keeps a model's readings on disk, so that each distinct view runs once across runs."""

import copy
import hashlib
import os
import sqlite3
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any

import torch
from safetensors.torch import load, save

from selecttta.errors import InputError
from selecttta.method.adapter import Adapter
from selecttta.method.copies import Reading
from selecttta.method.engine import Engine

CACHE_VERSION = 1
_ITEMS_PER_COMMIT = 2048

Run = Callable[[Sequence[Any]], Sequence[Reading]]


@contextmanager
def cached(engine: Engine, path: str | os.PathLike[str] | None, probe: Any) -> Iterator[Engine]:
    """The engine, reading through the cache file at `path`, or a temporary one.

    An entry's key is the model's fingerprint and the item's content, which is all that data, view
    and seed can change. `probe` is any item: it is run afresh, to notice a model whose code changed.
    Make every set of views once beforehand, as views may set the adapter up to note more of a pass.
    """
    try:
        with closing(sqlite3.connect(path or "", timeout=600)) as database:
            store = _Store(database, engine.adapter, probe)
            adapter: Any = copy.copy(engine.adapter)
            adapter.run, adapter.run_views = map(store.around, (engine.adapter.run, engine.adapter.run_views))
            yield replace(engine, adapter=adapter)
    except sqlite3.DatabaseError as error:
        raise InputError(f"cannot use the cache {path}: {error}") from None


class _Store:
    def __init__(self, database: sqlite3.Connection, adapter: Adapter, probe: Any) -> None:
        self.database, self.adapter = database, adapter
        # A model with no fingerprint gets a name that no later run will ask for.
        self.model = f"{CACHE_VERSION}:{adapter.fingerprint() or uuid.uuid4()}"
        database.execute("PRAGMA synchronous = NORMAL")
        database.execute("CREATE TABLE IF NOT EXISTS readings (key BLOB PRIMARY KEY, model TEXT, value BLOB)")
        [fresh] = adapter.run([probe])
        self.device, self.probe = fresh.raw.device, probe
        self.is_proven, self.written = False, set[bytes]()
        self._compare(self._key(probe), fresh)

    def _compare(self, key: bytes, fresh: Reading) -> None:
        """Drop what earlier runs stored, if the model no longer gives it."""
        if (stored := self._get(key)) is None:
            return
        self.is_proven = True
        if not _alike(stored.raw, fresh.raw):
            with self.database:
                self.database.execute("DELETE FROM readings WHERE model = ?", (self.model,))

    def around(self, run: Run) -> Run:
        # What was stored under views that noted less of each pass is of no use to these.
        notes = _tensors(run([self.probe])[0].notes).keys()

        def through_cache(items: Sequence[Any]) -> list[Reading]:
            keys = [self._key(item) for item in items]
            for key, item in zip(keys, items, strict=True):  # Earlier runs may not have had the probe.
                if not (self.is_proven or key in self.written) and self._get(key) is not None:
                    self._compare(key, run([item])[0])
            stored = {key: reading for key in keys if (reading := self._get(key)) is not None}
            found = {key: reading for key, reading in stored.items() if notes <= reading.notes.keys()}
            missing = [(key, item) for key, item in zip(keys, items, strict=True) if key not in found]
            for start in range(0, len(missing), _ITEMS_PER_COMMIT):
                new_keys, new_items = zip(*missing[start : start + _ITEMS_PER_COMMIT], strict=True)
                new = dict(zip(new_keys, run(new_items), strict=True))
                rows = [(key, self.model, _serialised(reading)) for key, reading in new.items()]
                with self.database:
                    self.database.executemany("INSERT OR REPLACE INTO readings VALUES (?, ?, ?)", rows)
                found |= new
                self.written.update(() if self.is_proven else new)
            return [found[key] for key in keys]

        return through_cache

    def _key(self, item: Any) -> bytes:
        return hashlib.sha256(self.model.encode() + self.adapter.key(item)).digest()

    def _get(self, key: bytes) -> Reading | None:
        row = self.database.execute("SELECT value FROM readings WHERE key = ?", (key,)).fetchone()
        if row is None:
            return None
        parts = {name: part.to(self.device) for name, part in load(row[0]).items()}
        return Reading(parts.pop("raw"), parts.pop("features", None), parts)


def _tensors(parts: Mapping[str, Any]) -> dict[str, torch.Tensor]:
    return {name: part for name, part in parts.items() if isinstance(part, torch.Tensor)}


def _serialised(reading: Reading) -> bytes:
    parts = {**reading.notes, "raw": reading.raw, "features": reading.features}
    return save({name: part.cpu().contiguous() for name, part in _tensors(parts).items()})


def _alike(one: torch.Tensor, other: torch.Tensor) -> bool:
    slack = 1e-4 if other.dtype.itemsize >= 4 else 0.1  # batches round differently
    return one.shape == other.shape and torch.allclose(one.float(), other.float(), atol=slack, rtol=slack)
