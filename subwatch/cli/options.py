"""Options that several commands share."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TypeVar, get_args

import click
import platformdirs

from subwatch.events import Event

_Command = TypeVar("_Command", bound=Callable[..., object])
_FOLDER = click.Path(file_okay=False, readable=False, path_type=Path)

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
    default=lambda: platformdirs.user_state_path("subwatch"),
    help="The folder for the journal and wrapped terminals.  [default: the platform's state folder]",
)
json_output = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def folders(command: _Command) -> _Command:
    return _claude_dirs(_state_dir(command))


class EventTypes(click.ParamType):  # type: ignore[type-arg]
    """An event type, or a pattern such as `subagent.*`. One that fits nothing is a typo, and would be silent."""

    name = "type"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        known = [kind.type for kind in get_args(Event)]
        if not any(fnmatchcase(name, value) for name in known):
            self.fail(f"{value!r} fits none of {', '.join(known)}", param, ctx)
        return value
