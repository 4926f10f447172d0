"""`subwatch list`."""

import asyncio
import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import click
from rich.cells import cell_len
from rich.console import Group
from rich.live import Live
from rich.text import Text

from subwatch.cli import render, running
from subwatch.cli.options import folders, json_output, note_missing
from subwatch.events import WatcherWarning, to_json
from subwatch.signals import Terminal
from subwatch.terminal import Board, describe
from subwatch.text import age, plain
from subwatch.views import SessionView, Snapshot, SubagentView
from subwatch.watcher import Watcher

_REDRAW, _FASTEST_REDRAW = 1.0, 0.1


@click.command("list")
@json_output
@click.option("--watch", is_flag=True, help="Keep the list up to date until Ctrl-C.")
@folders
def command(claude_dirs: tuple[Path, ...], state_dir: Path, as_json: bool, watch: bool) -> None:
    """Show the live sessions, their subagents and wrapped terminals."""
    note_missing(claude_dirs)
    running.run(_list(Watcher(*claude_dirs, terminals=Board(state_dir)), as_json, watch))


async def _list(watcher: Watcher, as_json: bool, watch: bool) -> None:
    console, changed = render.console(), asyncio.Event()
    async with watcher:
        listening = asyncio.create_task(_listen(watcher, changed))
        full_screen = watch and not as_json and console.is_terminal
        with (
            Live(console=console, auto_refresh=False, screen=True) if full_screen else contextlib.nullcontext() as live
        ):
            while True:
                snapshot = await watcher.snapshot()
                changed.clear()
                if as_json:
                    print(to_json(snapshot), flush=True)
                elif live:
                    live.update(Group(*lines(snapshot, console.width)), refresh=True)
                else:
                    console.print(Group(*lines(snapshot, console.width)))
                if not watch:
                    break
                await asyncio.sleep(_FASTEST_REDRAW)
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), _REDRAW if live else None)
    await listening


async def _listen(watcher: Watcher, changed: asyncio.Event) -> None:
    async for event in watcher.events():
        changed.set()
        if isinstance(event, WatcherWarning):
            click.echo(plain(f"warning: {event.message} {event.remedy}"), err=True)


def lines(snapshot: Snapshot, width: int) -> Iterator[Text]:
    now = snapshot.time.timestamp()
    for session in snapshot.sessions:
        yield _session(session, now, width)
        if session.terminal:
            # The session's own status already takes the terminal's into account.
            yield from _terminal("  ", replace(session.terminal, signal=None), now, width)
        yield from _tree(session.subagents, "", width)
    for terminal in snapshot.terminals:
        yield from _terminal(f"terminal {terminal.pid}  ", terminal, now, width)
    if not snapshot.sessions and not snapshot.terminals:
        yield Text("Nothing is running.")


def _session(session: SessionView, now: float, width: int) -> Text:
    label = render.session_label(session.key, session.name, session.session_id)
    held = f" {age(now - session.status_since.timestamp())}" if session.status_since else ""
    reason = f" ({render.short(session.reason, 24)})" if session.reason else ""
    left = Text.assemble((label, "bold"), "  ", render.state(session.status), held, reason, "  ")
    prefix = f"  {session.session_id[:8]}" if label != session.session_id[:8] and width >= 72 else ""
    cwd, room = render.home_as_tilde(session.cwd or ""), width - left.cell_len - len(prefix)
    while cell_len(cwd) > max(room, 1):  # Its end says the most.
        cwd = "…" + cwd[-room:][2:] if room > 2 else "…"
    return render.one_line(left, cwd, (prefix, "dim"))


def _tree(subagents: Sequence[SubagentView], indent: str, width: int) -> Iterator[Text]:
    for agent in subagents:
        last = agent is subagents[-1]
        yield _subagent(agent, indent + ("└─ " if last else "├─ "), width)
        yield from _tree(agent.children, indent + ("   " if last else "│  "), width)


def _subagent(agent: SubagentView, branch: str, width: int) -> Text:
    """Columns go as the terminal narrows: first the tokens, then the tool."""
    right = Text.assemble(" ", render.state(agent.state), " " * (10 - len(agent.state)))
    if width >= 56:
        tool = render.short(agent.tool, 12)
        right.append(f" {tool}{' ' * (12 - cell_len(tool))}")
    right.append(f" {age(agent.elapsed):>6}")
    if width >= 72:
        right.append(f" {_tokens(agent.tokens):>12}", "dim")
    room = max(min(width - right.cell_len, 48), 8)
    left = Text.assemble((branch, "dim"), render.short(agent.description or agent.agent_type or agent.agent_id, room))
    left.truncate(room, overflow="ellipsis", pad=True)
    return render.one_line(left, right)


def _tokens(count: int) -> str:
    if count < 1000:
        return f"{count} tokens" if count else ""
    return f"{count / 1e6:.1f}M tokens" if count >= 999_500 else f"{count / 1000:.0f}k tokens"


def _terminal(label: str, terminal: Terminal, now: float, width: int) -> Iterator[Text]:
    """Its phrases, on as many lines as they need."""
    line, empty = Text(label, "bold"), True
    for phrase in describe(terminal, now):
        if not empty and line.cell_len + 3 + cell_len(phrase) > width:
            yield render.one_line(line)
            line, empty = Text("  "), True
        line = Text.assemble(line, "" if empty else " · ", (phrase, "yellow" if phrase.startswith("needs") else ""))
        empty = False
    yield render.one_line(line)
