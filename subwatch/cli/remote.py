"""`--from URL`: ask a stream in place of local folders. Without it, nothing here imports what a stream needs."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import click
from click.core import ParameterSource

if TYPE_CHECKING:
    from subwatch.events import WatcherWarning
    from subwatch.fleet.fleet import Fleet

_url = click.option(
    "--from",
    "url",
    metavar="URL",
    envvar="SUBWATCH_FROM",
    show_envvar=True,
    help="Ask the stream that daemons --publish to on this server, in place of local folders.",
)
_stream = click.option(
    "--stream", default="subwatch:events", metavar="NAME", show_default=True, help="The stream for --from."
)


def _to_stderr(warning: str) -> None:
    click.echo(warning, err=True)


class Remote(NamedTuple):
    url: str
    stream: str

    def fleet(self, warn: Callable[[str], None] = _to_stderr) -> "Fleet":
        from subwatch.fleet.fleet import Fleet
        from subwatch.text import plain

        def on_warning(warning: "WatcherWarning") -> None:
            warn(plain(f"warning: {warning.message} {warning.remedy}"))

        try:
            return Fleet(self.url, stream=self.stream, on_warning=on_warning)
        except ImportError as error:
            raise click.UsageError(str(error)) from None
        except ValueError as error:
            raise click.BadParameter(str(error), param_hint="--from") from None


def from_stream(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command `remote`, which is None for local folders. Put it below `folders`."""

    @functools.wraps(command)
    def with_remote(url: str | None, stream: str, **options: Any) -> None:
        is_typed = click.get_current_context().get_parameter_source
        names_folders = not options["dirs"].are_defaults
        if is_typed("url") is ParameterSource.COMMANDLINE and names_folders:
            raise click.UsageError("--from reads a stream, so it takes no folder")
        if url == "":
            raise click.BadParameter("the URL is empty", param_hint="--from")
        if is_typed("stream") is ParameterSource.COMMANDLINE and not url:
            raise click.UsageError("--stream names the stream for --from, which is missing")
        command(remote=Remote(url, stream) if url and not names_folders else None, **options)

    return _url(_stream(with_remote))
