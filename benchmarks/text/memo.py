"""Keeps a transformer's logits on disk by their tokens, so that no text runs twice. Never for times."""

import functools
import sqlite3

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence


def remember(model, path):
    """From now on the model runs only the rows of a batch that the file at `path` lacks."""
    path.parent.mkdir(parents=True, exist_ok=True)
    database = sqlite3.connect(path, timeout=600)
    database.execute("CREATE TABLE IF NOT EXISTS logits (key BLOB PRIMARY KEY, value BLOB)")
    forward, is_per_token = model.forward, type(model).__name__.endswith("ForTokenClassification")

    def stored(key):
        row = database.execute("SELECT value FROM logits WHERE key = ?", (key,)).fetchone()
        return row and torch.tensor(np.frombuffer(row[0], np.float32)).reshape(-1, model.config.num_labels)

    @functools.wraps(forward)
    def remembering(**inputs):
        lengths = inputs["attention_mask"].sum(1).tolist()
        rows = [ids[:length] for ids, length in zip(inputs["input_ids"], lengths, strict=True)]
        keys = [model.name_or_path.encode() + row.numpy().tobytes() for row in rows]
        if new := [at for at, key in enumerate(keys) if stored(key) is None]:
            fewer = {name: each[new] if torch.is_tensor(each) else each for name, each in inputs.items()}
            with database:
                for at, logits in zip(new, forward(**fewer).logits, strict=True):
                    value = (logits[: lengths[at]] if is_per_token else logits).numpy().tobytes()
                    database.execute("INSERT OR REPLACE INTO logits VALUES (?, ?)", (keys[at], value))
        found = list(map(stored, keys))
        return {"logits": pad_sequence(found, batch_first=True) if is_per_token else torch.cat(found)}

    model.forward = remembering
