"""`subwatch wrap`: run a command in a terminal that reports on it."""

import sys
from pathlib import Path

import click

from subwatch.cli.options import Dirs, folders
from subwatch.terminal import Board
from subwatch.text import plain


@click.command("wrap", context_settings={"allow_interspersed_args": False})
@folders
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
def command(words: tuple[str, ...], dirs: Dirs, state_dir: Path) -> None:
    """Run any command or shell, and publish its status.

    COMMAND runs in a terminal of its own, with its bytes, signals and exit status passed through.
    Its title, progress and notifications then show in `subwatch list` and `subwatch run`.
    """
    if sys.platform == "win32":
        raise click.ClickException("`subwatch wrap` needs a POSIX terminal. On Windows, run it in WSL.")
    from subwatch.terminal.wrapper import Wrapper

    try:
        wrapper = Wrapper(words, Board(state_dir))
    except OSError as error:
        click.echo(f"subwatch: cannot run {plain(words[0])}: {error.strerror}", err=True)
        # The statuses that a shell gives.
        sys.exit(127 if isinstance(error, FileNotFoundError) else 126)
    wrapper.run()
