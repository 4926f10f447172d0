"""`subwatch mark`."""

import time
from pathlib import Path

import click

from subwatch.cli.options import Dirs, folders
from subwatch.cli.remote import Remote, from_stream
from subwatch.marks import make_mark


@click.command("mark")
@folders
@from_stream
def command(dirs: Dirs, state_dir: Path, remote: Remote | None) -> None:
    """Print a mark for `wait --after`. Take it before you send a prompt."""
    click.echo(_on_stream(remote) if remote else make_mark(time.time()))


def _on_stream(remote: Remote) -> str:
    from subwatch.cli import running

    async def take() -> str:
        async with remote.fleet() as fleet:
            return await fleet.mark()

    return running.run(take())
