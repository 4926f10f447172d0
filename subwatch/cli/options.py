"""Options that several commands share. `mark` must start at once, so what it does not use is imported late."""

import math
import os
from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, TypeVar, get_args

import click
import platformdirs

_Command = TypeVar("_Command", bound=Callable[..., object])


class _Folder(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        # A shell leaves the `~` in `--state-dir=~/x` as it is, and a service file has no shell.
        return super().convert(os.path.expanduser(value), param, ctx)


_FOLDER = _Folder(file_okay=False, readable=False, path_type=Path)

_claude_dirs = click.option(
    "--claude-dir",
    "claude_dirs",
    type=_FOLDER,
    multiple=True,
    help="A Claude folder; repeat for several.  [default: $CLAUDE_CONFIG_DIR, else ~/.claude]",
)
_state_dir = click.option(
    "--state-dir",
    type=_FOLDER,
    default=lambda: platformdirs.user_state_path("subwatch", appauthor=False),
    help="The folder for the journal and wrapped terminals.  [default: the platform's state folder]",
)
json_output = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def folders(command: _Command) -> _Command:
    return _claude_dirs(_state_dir(command))


class EventTypes(click.ParamType):  # type: ignore[type-arg]
    """An event type, or a pattern such as `subagent.*`. One that fits nothing is a typo, and would be silent."""

    name = "type"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        from subwatch.events import Event

        known = [kind.type for kind in get_args(Event)]
        if not any(fnmatchcase(name, value) for name in known):
            self.fail(f"{value!r} fits none of {', '.join(known)}", param, ctx)
        return value


class Seconds(click.FloatRange):
    def __init__(self, *, min_open: bool = False) -> None:
        super().__init__(0, min_open=min_open)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        seconds: float = super().convert(value, param, ctx)
        if not math.isfinite(seconds):
            self.fail(f"{value!r} is not a number of seconds", param, ctx)
        return seconds


def note_missing(claude_dirs: tuple[Path, ...]) -> None:
    """A folder that does not exist is waited for. It may be a typo, though."""
    from subwatch.sources.claude.files.paths import default_claude_dir

    for folder in claude_dirs or (default_claude_dir(),):
        if not os.path.exists(os.path.expanduser(folder)):
            click.echo(f"note: the Claude folder {folder} does not exist yet", err=True)
