"""What ran in the last 16 hours, with what needs you first."""

import textwrap
from datetime import UTC, datetime, timedelta

from subwatch import BlockingWatcher, SessionSettled

RESUME = {"claude": "claude --resume", "codex": "codex resume"}


def brief(text: str | None) -> str:
    """One short line, with nothing in it that a terminal would obey."""
    return textwrap.shorten("".join(c if c.isprintable() else " " for c in text or ""), 100)


def describe(ending: SessionSettled) -> str:
    refused = f", {ending.denials} refused" if ending.denials else ""
    how = f"{ending.outcome} ({ending.cause}{'' if ending.confirmed else ', unconfirmed'}{refused})"
    said = ending.error.message if ending.error else ending.result or ending.last_text
    lines = [
        f"{ending.ended_at.astimezone():%H:%M} {brief(ending.name or ending.cwd)}: {how}",
        f"asked: {brief(ending.prompt)}",
        *([f"said: {brief(said)}"] if said else []),
        f"{RESUME[ending.cli]} {ending.session_id}",
    ]
    return "\n  ".join(lines)


with BlockingWatcher() as watcher:
    endings = watcher.history(datetime.now(UTC) - timedelta(hours=16))
    live = watcher.snapshot().sessions

good = [ending for ending in endings if ending.outcome == "success" and ending.confirmed and not ending.denials]
sections = {
    "Waiting for you": [f"{brief(s.name or s.cwd)}: {s.reason}" for s in live if s.status == "blocked"],
    "To look into": [describe(ending) for ending in endings if ending not in good],
    "Still at work": [brief(s.name or s.cwd) for s in live if s.status in ("working", "background")],
    "Done": [describe(ending) for ending in good],
}
print(f"{len(good)} of {len(endings)} succeeded, with {sum(ending.usage.total for ending in endings):,} tokens.")
for heading, items in sections.items():
    if items:
        print(f"\n{heading}", *(f"- {item}" for item in items), sep="\n")
