"""The directions of imports, beyond the layers that import-linter holds."""

import ast
import graphlib
import pkgutil
import re
from pathlib import Path

import grimp
import pytest

ROOT = Path(__file__).parents[1]
PLUGINS = sorted(folder for folder in (ROOT / "plugins").iterdir() if (folder / "__init__.py").exists())
ROWS = re.findall(
    r"^\| `(selecttta[\w.]*)` \| (.*?) \|", (ROOT / "docs/plugins.md").read_text(), re.MULTILINE
)
DOCUMENTED = {f"{module}:{name}" for module, names in ROWS for name in re.findall(r"`(\w+)`", names)}


def names_used(file):
    """As module:name, whether imported, reached through `import selecttta` or named for `Deferred`."""
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}:{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (f"{alias.name}:*" for alias in node.names if alias.name != "selecttta")
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "selecttta":
            yield f"selecttta:{node.attr}"
        elif isinstance(node, ast.Constant) and re.fullmatch(r"[\w.]+:\w+", str(node.value)):
            yield node.value


@pytest.mark.parametrize(
    "plugin", [*PLUGINS, ROOT / "examples/signal_plugin"], ids=lambda folder: folder.name
)
def test_a_plugin_uses_only_documented_names(plugin):
    others = {"selecttta", *(each.name for each in PLUGINS)} - {plugin.name}
    used = {name for file in plugin.rglob("*.py") for name in names_used(file)}
    foreign = {name for name in used if re.split("[.:]", name)[0] in others}
    assert foreign
    assert foreign - DOCUMENTED == set()


def test_every_documented_name_exists():
    assert all(pkgutil.resolve_name(name) is not None for name in DOCUMENTED)


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions, and those for type checking, count too."""
    graph = grimp.build_graph("selecttta", *(each.name for each in PLUGINS), cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports)
