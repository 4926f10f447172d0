"""The shape of the package: which way imports run, who knows a CLI, who may judge, and what is public."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

import subwatch

ROOT = Path(subwatch.__file__).parent
TYPES = {"events", "signals", "views", "errors", "marks", "text", "spending", "logs"}
SEAM = {"sources.seam", "sources.witness"}
NO_LOOP = ("conditions", "matching", "naming", "scoreboard")
CLIS = ("claude", "codex")
MAY_IMPORT = {
    **dict.fromkeys(TYPES, TYPES),
    "system": set(),
    "clock": TYPES,
    "warnings": TYPES | {"system", "sources.pins", "sources.values"},
    "sources": TYPES | {"system", "clock", "warnings"},
    "results": TYPES | SEAM | {"clock"},
    "loop": TYPES | SEAM | {"system", "clock", "warnings", "results"},
    "queries": TYPES | SEAM | {"system", "clock", "results", "loop"},
    "watcher": TYPES | {"system", "clock", "results", "loop", "queries", "sources.all", "sources.values"},
    "blocking": TYPES | {"watcher", "results.subscription"},
    "terminal": TYPES | {"system"},
    "fleet": TYPES | {"blocking", "results.index", "results.live"} | {f"queries.{name}" for name in NO_LOOP},
    "daemon": TYPES
    | {"watcher", "system", "fleet.layout", "fleet.server", "queries.roster", "results.storage", "sources.witness"},
    "doctor": TYPES | {"system", "clock", "warnings", "sources", "daemon"},
    "testing": {"system"},
}
SHARED = ("clock", "results", "loop", "queries")
PURE = {"bisect", "collections", "dataclasses", "itertools", "math", "typing"}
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


def under(*packages):
    prefixes = tuple(f"{package}." for package in packages)
    return {module: tree for module, tree in MODULES.items() if module.startswith(prefixes)}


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


@pytest.mark.parametrize("cli", CLIS)
def test_only_a_source_itself_and_the_commands_import_it(cli):
    own = f"sources.{cli}."
    importers = {module for module, tree in MODULES.items() if any(name.startswith(own) for name in ours(tree))}
    assert {module for module in importers if not module.startswith((own, "cli.", "doctor."))} == set()


def test_the_shared_layers_know_no_clis_paths_or_formats():
    telltales = re.compile(
        r"\.jsonl|\.json\b|\.lock|/subagents|/sessions|/projects|sessionId|toolUse|rollout|Claude|Codex"
    )
    strings = {
        (module, node.value)
        for module, tree in under(*SHARED).items()
        for parent in ast.walk(tree)
        if not isinstance(parent, ast.Expr)  # A docstring.
        for node in ast.iter_child_nodes(parent)
        if isinstance(node, ast.Constant) and isinstance(node.value, str | bytes)
    }
    assert [pair for pair in strings if telltales.search(str(pair[1])) or pair[1] in CLIS] == []


@pytest.mark.parametrize("package", ["clock", "sources.claude.rules"])
def test_the_clock_and_the_rules_do_no_io(package):
    used = {name for tree in under(package).values() for name in imports(tree)}
    assert {name.split(".")[0] for name in used} <= PURE | {"subwatch"}
    assert [name for name in used if re.match(r"subwatch\.(system|sources\.claude\.(files|processes))", name)] == []


def test_only_the_clock_declares_an_ending():
    assert callers_of("SubagentCompleted", "SessionSettled", "SessionAnswered") == {"clock.stability"}


def test_one_place_decides_what_admit():
    assert callers_of("admit") == {"loop.follower"}
    assert not any("horizon" in ast.unparse(tree) for tree in under("sources", "clock").values())


def test_every_public_name_exists_and_is_documented():
    manual = "".join(page.read_text("utf-8") for page in (ROOT.parent / "docs").glob("*.md"))
    assert [name for name in subwatch.__all__ if not getattr(subwatch, name) or f"`{name}" not in manual] == []
