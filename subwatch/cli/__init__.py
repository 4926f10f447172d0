"""The `subwatch` command. Each subcommand is a module here, imported only when it is used."""

import importlib
import io
import sys

import click

_COMMANDS = ("run", "wait", "mark", "list", "history", "explain", "events", "schema", "wrap", "doctor", "demo")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="subwatch")
def main() -> None:
    """Know when a Claude Code subagent or session has finished, and how."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # The locale may have no way to spell what a model wrote.
