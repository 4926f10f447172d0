"""The shape of the package: which way imports run, who may judge, and what is public."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

import subwatch

ROOT = Path(subwatch.__file__).parent
TYPES = {"events", "evidence", "signals", "views", "errors", "marks", "text"}
LAYERS = ["system", "claude", "clock", "warnings", "sessions", "scan", "results", "loop", "queries", "watcher"]
"""Each may import those before it."""
MAY_IMPORT = {
    **dict.fromkeys(TYPES, TYPES),
    **{layer: TYPES | set(LAYERS[:position]) for position, layer in enumerate(LAYERS)},
    "system": set(),
    "clock": TYPES,
    "scan": TYPES | {"system", "claude", "warnings", "sessions.ownership"},
    "blocking": TYPES | {"watcher", "results.subscription"},
    "terminal": TYPES | {"system"},
    "daemon": TYPES
    | {"watcher", "system.process", "results.storage", "sessions.keys.SavedKey", "sessions.ownership.Span"},
    "doctor": TYPES | {*LAYERS, "daemon"},
    "testing": {"system.time", "system.notify"},
}
PURE = {"collections", "dataclasses", "itertools", "math", "typing"}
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


def callers_of(*names):
    return {
        module
        for module, tree in MODULES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and ast.unparse(node.func).split(".")[-1] in names
    }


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
    used = {
        name.split(".")[0] for module, tree in MODULES.items() if module.startswith("clock.") for name in imports(tree)
    }
    assert used <= PURE | {"subwatch"}


def test_ownership_is_pure():
    used = set(imports(MODULES["sessions.ownership"]))
    assert {name for name in used if name.split(".")[0] not in PURE} == {
        "subwatch.sources.claude.files.glance.JUST_AFTER",
        "subwatch.sources.claude.files.links.Link",
    }


def test_the_clocks_ledger_is_private():
    outside = {module: tree for module, tree in MODULES.items() if not module.startswith("clock.")}
    inner = {name.split(".")[1] for tree in outside.values() for name in ours(tree) if name.startswith("clock.")}
    assert {name for name in inner if f"clock.{name}" in MODULES} <= {"windows"}
    attributes = {node.attr for tree in outside.values() for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
    assert not attributes & {"ledger", "_ledger"}


def test_only_the_claude_package_knows_paths_and_formats():
    telltales = re.compile(r"\.jsonl|\.meta\.json|/subagents|/sessions|/projects|sessionId|toolUse|cost-state")
    strings = {
        (module, node.value)
        for module, tree in MODULES.items()
        if module.split(".")[0] in LAYERS[2:]
        for parent in ast.walk(tree)
        if not isinstance(parent, ast.Expr)  # A docstring.
        for node in ast.iter_child_nodes(parent)
        if isinstance(node, ast.Constant) and isinstance(node.value, str | bytes)
    }
    assert [pair for pair in strings if telltales.search(str(pair[1]))] == []


def test_only_the_sessions_package_makes_a_process():
    assert {module.split(".")[0] for module in callers_of("CliProcess")} == {"sessions"}


def test_only_the_clock_declares_completion():
    makers = callers_of("SubagentCompleted", "SessionSettled", "SessionAnswered")
    assert makers == {"clock.runs", "clock.stretches"}


def test_every_public_name_exists_and_is_documented():
    manual = "".join(page.read_text("utf-8") for page in (ROOT.parent / "docs").glob("*.md"))
    assert [name for name in subwatch.__all__ if not getattr(subwatch, name) or f"`{name}" not in manual] == []
