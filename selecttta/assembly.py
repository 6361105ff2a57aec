"""`wrap`: finds a model's adapter, resolves the settings and builds the engine."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from selecttta import registry
from selecttta.aggregators import FunctionAggregator
from selecttta.errors import InputError, ModelError, OptionError, unknown
from selecttta.method.adapter import Adapter
from selecttta.method.engine import Engine
from selecttta.method.heads import OUTPUT_KINDS
from selecttta.method.views import Repair, View
from selecttta.reference import reference_inputs
from selecttta.settings import SETTING_NAMES, Settings, load_config
from selecttta.wrapper import Wrapper

_OWN_KEYWORDS = ("task", "outputs", "labels", "preset", "config", "reference")


def wrap(
    model: Any,
    *,
    task: str | None = None,
    outputs: str | None = None,
    labels: Sequence[str] | None = None,
    preset: str | None = None,
    config: str | os.PathLike[str] | None = None,
    reference: Any = None,
    **options: Any,
) -> Any:
    """Return `model` with selective test-time augmentation, callable as the model is.

    Args:
        model: A pipeline, a torch module, a scikit-learn estimator or a function.
        task: What a bare model does, such as "text-classification" or "segmentation".
        outputs: What a bare model returns: "logits", "multilabel", "probabilities",
            "multilabel-probabilities" or "values".
        labels: A bare model's class names.
        preset: "default", "paper" or a plugin's. A config overrides it, and keywords override both.
        config: A saved file of settings.
        reference: Unlabelled, sound inputs like the training data, or a file or folder of them.
        options: `views`, `n_views`, `aggregate`, `roles`, `alpha`, `keep_label`, `adaptive`, `gate`,
            `seed`, and a plugin's own, such as `tokenizer` or `tile`. None means "not given".
    """
    given = {"task": task, "outputs": outputs, "labels": labels, "reference": reference, **options}
    keywords = {} if config is None else load_config(config)
    keywords |= {name: value for name, value in given.items() if value is not None}
    chosen = {name: keywords.pop(name) for name in SETTING_NAMES if name in keywords}
    Settings(**chosen)  # Refuse a wrong value before any slow work on the model.
    reference = keywords.pop("reference", None)
    adapter = _adapt(model, keywords)
    if reference is not None:
        adapter.reference = _read_reference(adapter, reference_inputs(reference))
    if isinstance(reference, str | os.PathLike):
        keywords["reference"] = Path(reference)  # A saved config names the file, and never holds the inputs.
    return (adapter.wrapper or Wrapper)(build_engine(adapter, preset, keywords, **chosen))


def with_settings(engine: Engine, preset: str | None = None, **changes: Any) -> Engine:
    """The same model under other settings: those of `preset` if given, else its own, with `changes`."""
    kept = {} if preset else {name: getattr(engine.settings, name) for name in SETTING_NAMES}
    return build_engine(engine.adapter, preset, engine.options, **kept | changes)


def build_engine(
    adapter: Adapter, preset: str | None = None, options: Mapping[str, Any] | None = None, **chosen: Any
) -> Engine:
    """The engine for an adapter, from a preset and the settings that override it."""
    settings = Settings(**{**registry.preset(adapter.task, preset), **chosen})
    views = list(_resolve_views(adapter, settings.views))
    aggregators, aggregate = registry.aggregators(), settings.aggregate
    if not callable(aggregate) and aggregate not in list(aggregators):
        raise unknown("aggregate", aggregate, aggregators)
    return Engine(
        adapter,
        settings,
        [view for view in views if isinstance(view, View)],
        [view for view in views if isinstance(view, Repair)],
        FunctionAggregator(aggregate) if callable(aggregate) else aggregators[aggregate],
        options or {},
        adapter.may_coincide(views),
    )


def _adapt(model: Any, keywords: dict[str, Any]) -> Adapter:
    if isinstance(model, str | os.PathLike):
        raise ModelError(f"wrap takes a loaded model, not a name; pass pipeline(model={str(model)!r})")
    tasks = registry.tasks()
    name = keywords.pop("task", None)
    if name is None:
        task = next((task for task in tasks.values() if task.recognises(model, keywords)), None)
    elif (task := tasks.get(name)) is None:
        raise unknown("task", name, tasks)
    if task is None:
        if isinstance(own := getattr(model, "task", None), str) and own:
            raise ModelError(f"the task {own!r} is not supported; selecttta wraps {', '.join(tasks)}")
        raise OptionError(f"say what this {type(model).__name__} does with task=: {', '.join(tasks)}")
    for keyword in keywords.keys() - {"outputs", "labels", *task.options}:
        raise unknown("option", keyword, (*_OWN_KEYWORDS, *SETTING_NAMES, *task.options))
    given, kinds = keywords.get("outputs", ()), task.outputs or OUTPUT_KINDS
    for kind in given if isinstance(given, list | tuple) else (given,):
        if kind not in kinds:
            raise unknown("outputs", kind, kinds)
    if isinstance(keywords.get("labels"), str):
        raise OptionError(f"labels must be a list of class names, not the string {keywords['labels']!r}")
    return task.adapt(model, **keywords)


def _read_reference(adapter: Adapter, inputs: Sequence[Any]) -> list[Any]:
    try:
        return [item for given in inputs for item in adapter.read_example(given)]
    except InputError as error:
        raise InputError(f"in the reference, {error}") from None


def _resolve_views(adapter: Adapter, entries: Sequence[Any]) -> Iterator[View | Repair]:
    for entry in entries:
        made = registry.view(adapter.task, entry)(adapter) if isinstance(entry, str) else [entry]
        yield from map(adapter.as_view, made)
