"""The text plugin's entry point. It imports nothing heavy."""

import argparse
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from selecttta import Command, Source, Task, hookimpl
from selecttta.cli import add_source_flags, comma_separated
from selecttta.hooks import Deferred, ViewFactory
from selecttta.io import json_line
from selecttta_hf import is_pipeline
from selecttta_hf.loading import load_pipeline

TASK = "text-classification"
DEFAULT_MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"

_OPERATIONS = ("punctuation", "substitute", "insert", "swap", "delete")
_EDIT_SETS = {
    **{name: (name,) for name in (*_OPERATIONS, "keyboard", "ocr", "spelling")},
    **{f"policy{number}": (name,) for number, name in enumerate(_OPERATIONS, 1)},
    "policy6": _OPERATIONS[1:],
}
_PRESETS: dict[str, dict[str, Any]] = {
    # Likeness to a damaged original is no merit, so confidence alone chooses among the repairs.
    "default": {"views": "readable", "roles": ("gold", "bonus")},
    "paper": {"views": "policy6", "n_views": 16, "adaptive": False, "alpha": 0.5},
}


def _is_text_model(model: Any, keywords: Mapping[str, Any]) -> bool:
    if getattr(model, "task", None) in (TASK, "sentiment-analysis") or "tokenizer" in keywords:
        return True
    return is_pipeline("CrossEncoder", model) or is_pipeline("SetFitModel", model) or _has_vectorizer(model)


def _has_vectorizer(estimator: Any) -> bool:
    """Of scikit-learn's estimators, only the text vectorizers build an analyzer."""
    if isinstance(estimator, list | tuple):
        return any(map(_has_vectorizer, estimator))
    is_instance = hasattr(type(estimator), "__sklearn_tags__")
    inner = estimator.get_params(deep=False).values() if is_instance else ()
    return hasattr(estimator, "build_analyzer") or any(map(_has_vectorizer, inner))


@hookimpl
def selecttta_tasks() -> list[Task]:
    options = ("tokenizer", "synonyms", "words", "lexicon")
    worth_trying = ("readable", "repair", "readable+policy6", "readable+punctuation", "readable+swap_pair")
    return [
        Task(
            TASK,
            Deferred("selecttta_text.models.choice:adapt"),
            options,
            _is_text_model,
            worth_trying,
            "paper",
        )
    ]


@hookimpl
def selecttta_views(task: str) -> dict[str, ViewFactory] | None:
    if task != TASK:
        return None
    edits = Deferred("selecttta_text.views.named:random_edits")
    repairs = Deferred("selecttta_text.views.named:repairs")
    return {
        **{name: partial(repairs, name) for name in ("readable", "repair", "reword", "windows")},
        **{name: partial(edits, names) for name, names in _EDIT_SETS.items()},
        "swap_pair": Deferred("selecttta_text.views.named:swap_pair"),
    }


@hookimpl
def selecttta_presets(task: str) -> dict[str, dict[str, Any]] | None:
    return _PRESETS if task == TASK else None


@hookimpl
def selecttta_sources() -> list[Source]:
    return [
        Source(
            task=TASK,
            claims=lambda argument: True,
            fallback=True,
            column="text",
            read=Deferred("selecttta_text.records:read_records"),
            load=partial(load_pipeline, TASK, "AutoModelForSequenceClassification", "text classifier"),
            default_model=DEFAULT_MODEL,
            prepare=Deferred("selecttta_text.models.choice:truncating"),
            read_options={
                "column": "the column or field that holds the text",
                "pair_column": "the one that holds the second text of a pair",
                "label_column": "the one that holds the true label, where one is needed",
                "format": "txt, csv, tsv, jsonl, json, parquet or xlsx (default: by suffix, else txt)",
                "encoding": "such as cp1251 (default: detected)",
                "sheet": "the sheet of a workbook that holds several tables",
            },
            wrap_options={
                "words": {"type": comma_separated, "help": "your own valid words, with commas"},
                "lexicon": {"help": "a language code such as de, or a file of words, to repair toward"},
                "synonyms": {"help": "wordnet, to substitute and insert from WordNet"},
            },
        )
    ]


def _repair_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", nargs="?", default="-", help="a file of texts, or - for standard input")
    parser.add_argument("--out", help="a .jsonl or .csv file (default: JSON lines on standard output)")
    [texts] = selecttta_sources()
    reading = {name: text for name, text in texts.read_options.items() if not name.endswith("_column")}
    spelling = {name: texts.wrap_options[name] for name in ("words", "lexicon")}
    add_source_flags(parser, replace(texts, read_options=reading, wrap_options=spelling))


def _print_records(records: Iterable[Mapping[str, Any]] | None) -> None:
    for record in records or ():
        print(json_line(record), end="", flush=True)


@hookimpl
def selecttta_commands() -> list[Command]:
    summary = "Undo typos in each text of a file, and list the edits."
    return [
        Command(
            "repair", summary, "selecttta_text.repair.corrections:repair", _repair_arguments, _print_records
        )
    ]
