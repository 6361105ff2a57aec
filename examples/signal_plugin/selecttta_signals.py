"""The entry point. Every command imports it, so it leaves torch to the other module."""

from selecttta import Source, Task, hookimpl
from selecttta.hooks import Deferred

TASK = "signal-classification"


@hookimpl
def selecttta_tasks():
    return [Task(TASK, Deferred("selecttta_signals_parts:SignalAdapter"))]


@hookimpl
def selecttta_views(task):
    return {"wobble": Deferred("selecttta_signals_parts:wobble")} if task == TASK else None


@hookimpl
def selecttta_presets(task):
    return {"default": {"views": "wobble"}} if task == TASK else None


@hookimpl
def selecttta_sources():
    return [Source(TASK, lambda name: name.endswith(".npz"), Deferred("selecttta_signals_parts:read_npz"))]
