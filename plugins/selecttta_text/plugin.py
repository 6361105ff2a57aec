"""The text plugin's entry point. It imports nothing heavy."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from selecttta.cli import comma_separated
from selecttta.hooks import Deferred, Source, Task, ViewFactory, hookimpl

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
    "default": {"views": "repair", "roles": ("gold", "bonus")},
    "paper": {"views": "policy6", "n_views": 16, "adaptive": False, "alpha": 0.5},
}


def _is_text_model(model: Any, keywords: Mapping[str, Any]) -> bool:
    if getattr(model, "task", None) in (TASK, "sentiment-analysis") or "tokenizer" in keywords:
        return True
    # Of scikit-learn's steps, only the text vectorizers build an analyzer.
    return any(hasattr(step, "build_analyzer") for _, step in getattr(model, "steps", ()))


@hookimpl
def selecttta_tasks() -> list[Task]:
    options = ("tokenizer", "synonyms", "words", "lexicon")
    worth_trying = ("repair", "repair+policy6", "repair+punctuation", "repair+swap_pair")
    return [Task(TASK, Deferred("selecttta_text.models.choice:adapt"), options, _is_text_model, worth_trying)]


@hookimpl
def selecttta_views(task: str) -> dict[str, ViewFactory] | None:
    if task != TASK:
        return None
    edits = Deferred("selecttta_text.views.named:random_edits")
    return {
        "repair": Deferred("selecttta_text.views.named:repairs"),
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
            read=Deferred("selecttta_text.records:read_records"),
            load=Deferred("selecttta_text.models.choice:load_pipeline"),
            default_model=DEFAULT_MODEL,
            prepare=Deferred("selecttta_text.models.choice:truncating"),
            read_options={
                "column": "the column or field that holds the text",
                "pair_column": "the one that holds the second text of a pair",
                "label_column": "the one that holds the true label, where one is needed",
                "format": "txt, csv, tsv or jsonl (default: by suffix; txt for standard input)",
                "encoding": "default: utf-8",
            },
            wrap_options={
                "words": {"type": comma_separated, "help": "your own valid words, with commas"},
                "lexicon": {"help": "a language code such as de, or a file of words, to repair toward"},
                "synonyms": {"help": "wordnet, to substitute and insert from WordNet"},
            },
        )
    ]
