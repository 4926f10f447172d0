"""The shape of the package: which way imports run, who may judge, and what is public."""

import ast
import graphlib
from pathlib import Path

import pytest

import subwatch

ROOT = Path(subwatch.__file__).parent
TYPES = {"events", "evidence", "signals", "views", "errors", "marks", "text"}
LOOP = TYPES | {"claude", "system", "clock", "watch"}
MAY_IMPORT = {
    **dict.fromkeys(TYPES, TYPES),
    "system": set(),
    "claude": TYPES,
    "clock": TYPES,
    "watch": LOOP,
    "watcher": LOOP,
    "blocking": TYPES | {"watcher", "watch.subscription"},
    "terminal": TYPES | {"system"},
    "daemon": TYPES | {"watcher", "system.process"},
    "doctor": LOOP | {"daemon"},
    "testing": {"system.time", "system.notify"},
}
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): ast.parse(path.read_text("utf-8"))
    for path in ROOT.rglob("*.py")
}


def imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def ours(tree):
    return [name.removeprefix("subwatch.") for name in imports(tree) if name.startswith("subwatch.")]


@pytest.mark.parametrize(
    "module", [name for name in MODULES if name.split(".")[0] not in ("cli", "__init__", "__main__")]
)
def test_imports_run_one_way(module):
    part = module.split(".")[0]
    allowed = tuple(f"{name}." for name in MAY_IMPORT[part] | {part})
    assert [name for name in ours(MODULES[module]) if not f"{name}.".startswith(allowed)] == []


def test_no_two_modules_of_the_product_import_each_other():
    graph = {
        module: {name if name in MODULES else name.rpartition(".")[0] for name in ours(tree)}
        for module, tree in MODULES.items()
    }
    assert set(graphlib.TopologicalSorter(graph).static_order()) >= set(graph)


def test_the_clock_is_pure():
    pure = {"subwatch", "collections", "dataclasses", "math", "typing"}
    used = {
        name.split(".")[0] for module, tree in MODULES.items() if module.startswith("clock.") for name in imports(tree)
    }
    assert used <= pure


def test_only_the_clock_declares_completion():
    verdicts = {"SubagentCompleted", "SessionSettled", "SessionAnswered"}
    makers = {
        module
        for module, tree in MODULES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and ast.unparse(node.func).split(".")[-1] in verdicts
    }
    assert makers == {"clock.runs", "clock.stretches"}


def test_every_public_name_exists_and_is_documented():
    manual = "".join(page.read_text("utf-8") for page in (ROOT.parent / "docs").glob("*.md"))
    assert [name for name in subwatch.__all__ if not getattr(subwatch, name) or f"`{name}" not in manual] == []
