"""The `subwatch` command. Each subcommand is a module here, imported only when it is used."""

import atexit
import gc
import importlib
import io
import sys
from typing import Any

import click

_COMMANDS = {
    "run": "Watch, journal and print events until stopped.",
    "wait": "Wait until subagents or sessions have finished.",
    "mark": "Print a mark for `wait --after`.",
    "list": "Show the live sessions and their subagents.",
    "history": "Show the work that has ended lately.",
    "explain": "Show why a verdict was given, or why there is none.",
    "events": "Print the daemon's journal.",
    "schema": "Print the JSON Schema of events and snapshots.",
    "wrap": "Run any command or shell, and publish its status.",
    "doctor": "Check that subwatch can see your sessions.",
    "demo": "Watch simulated sessions, with no tokens spent.",
}
"""Each one's line in `--help`, which would otherwise have to import them all."""


class _Commands(click.Group):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # As it exits, Python would search all its objects for garbage, which takes a sixth of a short command's time.
        atexit.register(gc.freeze)
        gc.set_threshold(10_000, 3, 3)  # The default searches every 700 objects, and nearly all of ours live on.
        # On Windows click would expand `*` and `%NAME%` in every argument, such as those of `--on` and `--exec`.
        return self.main(*args, windows_expand_args=False, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="subwatch")
def main() -> None:
    """Know when a coding agent's subagent or session has finished, and how."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # The locale may have no way to spell what a model wrote.
    if sys.platform == "win32":  # It would give a pipe one of its old code pages.
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors=stream.errors)
