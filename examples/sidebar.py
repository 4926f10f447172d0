"""A live sidebar: each session and subagent, with what it is doing, its context and its cost."""

import asyncio
import contextlib

from rich.live import Live
from rich.text import Text

from subwatch import Watcher

COLOURS = {"blocked": "bold yellow", "working": "cyan", "running": "cyan", "success": "green", "error": "red"}


def rows(work, name, state, children, indent=""):
    doing = work.call.tool if work.call else work.last_text or ""
    context = f"{work.context_tokens / 1000:.0f}k " if work.context_tokens else ""
    cost = f"~${work.estimated_cost_usd:.2f} " if work.estimated_cost_usd else ""
    for line, style in ((f"{name[:20]}: {state}", COLOURS.get(state, "")), (f"  {context}{cost}{doing}", "dim")):
        yield Text(indent + "".join(c if c.isprintable() else " " for c in line), style)  # A model wrote some.
    for child in children:
        yield from rows(child, child.description or child.agent_id, child.state, child.children, indent + "  ")


async def main():
    async with Watcher() as watcher:
        with Live(auto_refresh=False, screen=True) as live:
            async for snapshot in watcher.snapshots():
                lines = []
                for session in snapshot.sessions:
                    lines += rows(session, session.name or session.cli, session.status, session.subagents)
                live.update(Text("\n", no_wrap=True, overflow="ellipsis").join(lines), refresh=True)


with contextlib.suppress(KeyboardInterrupt):
    asyncio.run(main())
