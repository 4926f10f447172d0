"""`subwatch doctor`."""

import sys
from pathlib import Path

import click
from rich.text import Text

from subwatch.cli import render
from subwatch.cli.options import Dirs, folders, json_output
from subwatch.doctor.checks import examine
from subwatch.events import to_json
from subwatch.text import plain

_STYLES = {"ok": "green", "warning": "yellow", "broken": "bold red"}


@click.command("doctor")
@json_output
@folders
def command(dirs: Dirs, state_dir: Path, as_json: bool) -> None:
    """Check that subwatch can see your sessions. It changes nothing, and exits 1 only if something is broken."""
    findings = list(examine(dirs.meant(), state_dir, are_defaults=dirs.are_defaults))
    healthy = all(finding.level != "broken" for finding in findings)
    if as_json:
        click.echo(to_json({"ok": healthy, "findings": findings}))
    else:
        for finding in findings:
            line = Text.assemble(
                (f"{finding.level:<8}", _STYLES[finding.level]), f"{finding.check}: {plain(finding.message)}"
            )
            remedy = Text(f"\n        {plain(finding.remedy)}" if finding.remedy else "", "bold")
            render.console().print(line + remedy, soft_wrap=True)
    sys.exit(0 if healthy else 1)
