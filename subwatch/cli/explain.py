"""`subwatch explain`."""

import math
from collections.abc import Iterator
from pathlib import Path

import click
from rich.text import Text

from subwatch.cli import asking, render, running
from subwatch.cli.options import Dirs, folders, json_output
from subwatch.events import to_json
from subwatch.text import age, plain
from subwatch.views import Explanation


@click.command("explain")
@click.argument("target")
@json_output
@folders
def command(dirs: Dirs, state_dir: Path, target: str, as_json: bool) -> None:
    """Show the evidence on a subagent or session, and the rule that applies."""
    if not target:
        raise click.UsageError("TARGET is empty")

    async def ask() -> Explanation:
        async with asking.watcher_for([target], dirs, state_dir) as watcher:
            return await watcher.explain(target)

    explanation = running.run(ask())
    if as_json:
        click.echo(to_json(explanation))
        return
    for line in _lines(explanation):
        render.console().print(line, soft_wrap=True)


def _lines(found: Explanation) -> Iterator[Text]:
    def row(label: str, *parts: str | Text) -> Text:
        return Text.assemble((f"{label:<12}", "dim"), *parts)

    yield row("session", found.session_id)
    if found.agent_id:
        yield row("subagent", f"{plain(found.agent_id)}, run {found.run}")
    if found.outcome:
        yield row("verdict", render.verdict(found.outcome, found.cause, found.error, bool(found.confirmed)))
    else:
        yield row("verdict", "none yet")
    if found.error and found.error.message:
        yield row("message", plain(found.error.message))
    yield row("why", found.meaning, Text(f" (rule {found.rule})", "dim"))
    if found.waiting_for:
        yield row("waiting for", plain(found.waiting_for))
    if found.expected and found.due_in is not None:
        yield row(
            "expected", render.state(found.expected), f" in {age(math.ceil(found.due_in))}, unless the CLI writes more"
        )
    for index, citation in enumerate(found.evidence):
        yield row("" if index else "evidence", plain(citation.what))
        yield row("", "  " + render.home_as_tilde(citation.file) + (f":{citation.line}" if citation.line else ""))
