"""The CLIs that subwatch knows. A new one is a folder beside this file, and a row here."""

import functools
import importlib
import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from subwatch.events import Cli
from subwatch.system.files import real_path

if TYPE_CHECKING:
    from subwatch.sources.seam import Source, Surroundings


class _Kind(NamedTuple):
    variable: str
    """The environment variable that moves its folder."""
    folder: str
    source: str
    """Its class. It is imported only if a folder of this CLI is watched."""


KINDS: dict[Cli, _Kind] = {
    "claude": _Kind("CLAUDE_CONFIG_DIR", "~/.claude", "subwatch.sources.claude.source.ClaudeSource"),
    "codex": _Kind("CODEX_HOME", "~/.codex", "subwatch.sources.codex.source.CodexSource"),
}


def default_folder(cli: Cli) -> str:
    return os.environ.get(KINDS[cli].variable) or os.path.expanduser(KINDS[cli].folder)


def folders_meant(named: Mapping[Cli, Sequence[str | os.PathLike[str]]]) -> list[tuple[Cli, str]]:
    """With no folder named, every CLI's default is meant. Otherwise only those named are."""
    if not any(named.values()):
        named = {cli: [default_folder(cli)] for cli in KINDS}
    spelled = ((cli, real_path(os.path.expanduser(folder))) for cli, folders in named.items() for folder in folders)
    return list(dict.fromkeys(spelled))


def source_maker(cli: Cli, folder: str) -> "Callable[[Surroundings], Source]":
    module, _, name = KINDS[cli].source.rpartition(".")
    return functools.partial(getattr(importlib.import_module(module), name), folder)
