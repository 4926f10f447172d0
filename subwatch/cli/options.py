"""Options that several commands share. `mark` must start at once, so what it does not use is imported late."""

import functools
import math
import os
from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, get_args

import click
import platformdirs

if TYPE_CHECKING:
    from subwatch.events import Cli
    from subwatch.watcher import Watcher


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
_codex_dirs = click.option(
    "--codex-dir",
    "codex_dirs",
    type=_FOLDER,
    multiple=True,
    help="A Codex folder. If any folder is named, only those are watched.  [default: $CODEX_HOME, else ~/.codex]",
)
_state_dir = click.option(
    "--state-dir",
    type=_FOLDER,
    default=lambda: platformdirs.user_state_path("subwatch", appauthor=False),
    help="The folder for the journal and wrapped terminals.  [default: the platform's state folder]",
)
json_output = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


class Dirs(NamedTuple):
    """The CLIs' folders that were named."""

    claude: tuple[Path, ...]
    codex: tuple[Path, ...]

    @property
    def are_defaults(self) -> bool:
        return not (self.claude or self.codex)

    def watcher(self, **options: Any) -> "Watcher":
        from subwatch.watcher import Watcher

        return Watcher(*self.claude, codex_dirs=self.codex, **options)

    def meant(self) -> list[tuple["Cli", str]]:
        from subwatch.sources.all import folders_meant

        return folders_meant({"claude": self.claude, "codex": self.codex})


def folders(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command `dirs` and `state_dir`."""

    @functools.wraps(command)
    def with_dirs(claude_dirs: tuple[Path, ...], codex_dirs: tuple[Path, ...], **options: object) -> None:
        command(dirs=Dirs(claude_dirs, codex_dirs), **options)

    return _claude_dirs(_codex_dirs(_state_dir(with_dirs)))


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


def note_missing(dirs: Dirs) -> None:
    """A folder that does not exist is waited for. It may be a typo, though. Of the defaults, one is enough."""
    meant = dirs.meant()
    missing = [(cli, folder) for cli, folder in meant if not os.path.exists(folder)]
    for cli, folder in missing if missing == meant or not dirs.are_defaults else ():
        click.echo(f"note: the {cli.title()} folder {folder} does not exist yet", err=True)
