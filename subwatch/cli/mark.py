"""`subwatch mark`."""

import time
from pathlib import Path

import click

from subwatch.cli.options import Dirs, folders
from subwatch.marks import make_mark


@click.command("mark")
@folders
def command(dirs: Dirs, state_dir: Path) -> None:
    """Print a mark for `wait --after`. Take it before you send a prompt."""
    click.echo(make_mark(time.time()))
