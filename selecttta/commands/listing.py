"""The `plugins` command."""

from selecttta import registry


def plugins() -> str:
    """A readable list of the plugins, their tasks, views, presets, aggregators and commands."""
    manager, failures = registry.load()
    lines = ["plugins"]
    lines += [
        f"  {name}: {manager.get_canonical_name(plugin)}" for name, plugin in manager.list_name_plugin()
    ]
    lines += [f"  {name}: FAILED to load, {why}" for name, why in failures.items()]
    for task in registry.tasks():
        lines.append(f"task {task}")
        lines.append(f"  views: {', '.join(registry.views(task))}")
        lines.append(f"  presets: {', '.join(registry.presets(task))}")
    lines.append(f"aggregators: {', '.join(registry.aggregators())}")
    lines.append(f"commands: {', '.join(registry.commands())}")
    return "\n".join(lines)
