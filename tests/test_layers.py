"""Imports follow the layer order in docs/architecture.md."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parent.parent / "kdci"
# A module imports only from its own package and from earlier layers.
LAYERS = [
    ["errors", "text", "suggestions"],
    ["runtime"],
    ["datatypes"],
    ["readers"],
    ["storage"],
    ["results"],
    ["mining", "writers"],
    ["_core"],
    ["analyses"],
    ["pipeline"],
    ["spark"],
    ["api", "commands"],
    ["cli", "fim", "mlxtend"],
    ["__init__", "__main__"],
]
RANKS = {name: rank for rank, names in enumerate(LAYERS) for name in names}
SOURCES = [
    path for path in sorted(PACKAGE.rglob("*")) if path.suffix in (".py", ".pyi", ".pyx", ".pxd")
]
IMPORT = re.compile(
    r"^[ \t]*(?:lazy )?(?:from (?P<module>kdci[\w.]*) c?import (?P<names>\([^)]*\)|.*)"
    r"|c?import (?P<whole>kdci[\w.]*))",
    re.MULTILINE,
)


def get_module_name(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)


MODULES = set(map(get_module_name, SOURCES))


def find_imports(text):
    """Return the modules that `text` imports, cimports or loads for an instruction set."""
    assert not re.search(r"^\s*(lazy )?from \.", text, re.MULTILINE), "imports are absolute"
    imports = set(re.findall(r"""\(f?["'](kdci\.[\w.]+)""", text)) & MODULES
    for match in IMPORT.finditer(text):
        module = match["whole"] or match["module"]
        for name in re.findall(r"\w+", re.sub(r"#.*| as \w+", "", match["names"] or "")) or [""]:
            if name != "__version__":
                submodule = f"{module}.{name}"
                candidates = (submodule, f"{submodule}.__init__", module, f"{module}.__init__")
                imports.add(next(candidate for candidate in candidates if candidate in MODULES))
    return imports


def find_violations(module, text):
    package = module.split(".")[1]
    return sorted(
        imported
        for imported in find_imports(text)
        if (other := imported.split(".")[1]) != package and RANKS[other] >= RANKS[package]
    )


def test_imports_respect_layer_order():
    violations = {
        path.name: imports
        for path in SOURCES
        if (imports := find_violations(get_module_name(path), path.read_text()))
    }
    assert violations == {}


@pytest.mark.parametrize(
    "statement",
    [
        "from kdci.pipeline import run_job",
        "lazy from kdci import pipeline",
        "    import kdci.pipeline",
        "from kdci.results.sink cimport Sink",
        "from kdci.writers import (\n    formats,\n)",
        "from kdci import mine",
    ],
)
def test_each_import_syntax_is_checked(statement):
    assert find_violations("kdci.readers.fimi", statement)


def test_import_graph_is_acyclic():
    graph = {}
    for path in SOURCES:
        if path.suffix != ".pyi":
            module = get_module_name(path)
            graph.setdefault(module, set()).update(find_imports(path.read_text()) - {module})
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(graph)


def test_only_commands_contain_flag_literals():
    """Other modules must use `option(...)`, which the Python API formats as a keyword."""
    violations = []
    for path in SOURCES:
        is_command = RANKS[get_module_name(path).split(".")[1]] >= RANKS["commands"]
        if path.suffix == ".py" and not is_command and path.name not in ("config.py", "errors.py"):
            tree = ast.parse(path.read_text())
            docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
            violations += [
                f"{path.name}: {node.value}"
                for node in ast.walk(tree)
                if isinstance(node, ast.Constant) and node not in docstrings
                if re.search(r"(?<![\w-])--[a-z]{3}", str(node.value))
            ]
    assert violations == []
