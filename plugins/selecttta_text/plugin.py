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
from selecttta_hf.loading import load_pipeline, named_config

TASK = "text-classification"
DEFAULT_MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
ENTITIES, DEFAULT_ENTITY_MODEL = "token-classification", "dslim/bert-base-NER"
ZERO_SHOT, DEFAULT_ZERO_SHOT_MODEL = "zero-shot-classification", "facebook/bart-large-mnli"

_OPERATIONS = ("punctuation", "substitute", "insert", "swap", "delete")
_EDIT_SETS = {
    **{name: (name,) for name in (*_OPERATIONS, "keyboard", "ocr", "spelling")},
    **{f"policy{number}": (name,) for number, name in enumerate(_OPERATIONS, 1)},
    "policy6": _OPERATIONS[1:],
}
_DEFAULTS: dict[str, dict[str, Any]] = {
    # Likeness to a damaged original is no merit, so confidence alone chooses among the repairs.
    TASK: {"views": "readable", "roles": ("gold", "bonus")},
    ENTITIES: {"views": "repair"},
    ZERO_SHOT: {"views": "readable"},
}
_REPAIRS = {
    TASK: ("selecttta_text.views.named:repairs", ("readable", "repair", "reword", "case", "windows")),
    ENTITIES: ("selecttta_text.entities.repair:named", ("repair", "case")),
    ZERO_SHOT: ("selecttta_text.zeroshot.views:named", ("readable", "repair", "reword", "case", "wordings")),
}
_PAPER = {"views": "policy6", "n_views": 16, "adaptive": False, "alpha": 0.5}
_WORD_OPTIONS = ("synonyms", "words", "lexicon")
_QUESTION_FLAGS: dict[str, dict[str, Any]] = {
    "candidate_labels": {"help": "a zero-shot model's classes, with commas"},
    "hypothesis_template": {"help": 'its statement about a text (default: "This example is {}.")'},
    "multi_label": {
        "action": "store_true",
        "default": None,
        "help": "let several of those classes, or none, be true",
    },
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


def _is_entity_model(model: Any, keywords: Mapping[str, Any]) -> bool:
    named = "ForTokenClassification" in str(named_config(model).get("architectures"))
    return named or is_pipeline("TokenClassificationPipeline", model)


def _is_zero_shot_model(model: Any, keywords: Mapping[str, Any]) -> bool:
    if is_pipeline("ZeroShotClassificationPipeline", model) or "candidate_labels" in keywords:
        return True
    return "labels" in keywords and "entail" in str(named_config(model).get("label2id")).lower()


def is_conll(name: str) -> bool:
    return name.lower().endswith((".conll", ".iob", ".iob2", ".bio"))


@hookimpl
def selecttta_tasks() -> list[Task]:
    options = ("tokenizer", *_WORD_OPTIONS)
    worth_trying = ("readable", "repair", "readable+policy6", "readable+punctuation", "readable+swap_pair")
    return [
        Task(
            TASK,
            Deferred("selecttta_text.models.choice:adapt"),
            options,
            _is_text_model,
            worth_trying,
            "paper",
        ),
        Task(
            ENTITIES,
            Deferred("selecttta_text.entities.adapter:adapt"),
            _WORD_OPTIONS,
            _is_entity_model,
            ("repair", "case", "repair+punctuation"),
            scorer=Deferred("selecttta_text.entities.f1:EntityF1"),
        ),
        Task(
            ZERO_SHOT,
            Deferred("selecttta_text.zeroshot.adapter:adapt"),
            (*_QUESTION_FLAGS, *_WORD_OPTIONS),
            _is_zero_shot_model,
            ("readable", "readable+wordings"),
        ),
    ]


@hookimpl
def selecttta_views(task: str) -> dict[str, ViewFactory] | None:
    if task not in _DEFAULTS:
        return None
    edits = Deferred("selecttta_text.views.named:random_edits")
    maker, names = _REPAIRS[task]
    views: dict[str, ViewFactory] = {name: partial(Deferred(maker), name) for name in names}
    views |= {name: partial(edits, operations) for name, operations in _EDIT_SETS.items()}
    return views | ({"swap_pair": Deferred("selecttta_text.views.named:swap_pair")} if task == TASK else {})


@hookimpl
def selecttta_presets(task: str) -> dict[str, dict[str, Any]] | None:
    return {"default": _DEFAULTS[task], "paper": _PAPER} if task in _DEFAULTS else None


def _texts() -> Source:
    return Source(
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
            "format": "txt, csv, tsv, jsonl, json, parquet, xlsx or conll (default: by suffix, else txt)",
            "encoding": "such as cp1251 (default: detected)",
            "sheet": "the sheet of a workbook that holds several tables",
        },
        wrap_options={
            "words": {"type": comma_separated, "help": "your own valid words, with commas"},
            "lexicon": {"help": "a language code such as de, or a file of words, to repair toward"},
            "synonyms": {"help": "wordnet, to substitute and insert from WordNet"},
        },
    )


@hookimpl
def selecttta_sources() -> list[Source]:
    texts = _texts()
    entities = replace(
        texts,
        task=ENTITIES,
        read=Deferred("selecttta_text.entities.files:read_passages"),
        load=partial(load_pipeline, ENTITIES, "AutoModelForTokenClassification", "token classifier"),
        default_model=DEFAULT_ENTITY_MODEL,
        prepare=Deferred("selecttta_text.entities.adapter:striding"),
        read_options={name: text for name, text in texts.read_options.items() if name != "pair_column"},
    )
    questions = replace(
        texts,
        task=ZERO_SHOT,
        load=partial(load_pipeline, ZERO_SHOT, "AutoModelForSequenceClassification", "entailment model"),
        default_model=DEFAULT_ZERO_SHOT_MODEL,
        prepare=Deferred("selecttta_text.zeroshot.adapter:noting_cuts"),
        wrap_options={**texts.wrap_options, **_QUESTION_FLAGS},
    )
    return [texts, entities, questions, replace(entities, claims=is_conll, fallback=False)]


def _repair_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", nargs="?", default="-", help="a file of texts, or - for standard input")
    parser.add_argument("--out", help="a .jsonl or .csv file (default: JSON lines on standard output)")
    texts = _texts()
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
