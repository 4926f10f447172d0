"""What to say of a target that fits nothing."""

import difflib

from subwatch.loop.loop import Loop
from subwatch.queries.scoreboard import NEVER_SEEN
from subwatch.queries.slices import in_slices
from subwatch.queries.targets import LocalTarget
from subwatch.text import plain

_MOST_HINTS = 3
_LONGEST_NAME = 200


async def describe_miss(loop: Loop, target: LocalTarget) -> str:
    """Name the exited session that had this name, or else the nearest names, or else the likely cause."""
    text = target.name.text[:_LONGEST_NAME]
    if target.is_live_pid:
        return f"{NEVER_SEEN}. Process {target.name.pid} runs, and has shown no session yet"
    if target.key:
        return f"{NEVER_SEEN}. The key is tracked, and its session has written nothing yet"
    past: dict[str, str] = {}
    for folder in loop.folders if text else ():
        async for name, session_id in in_slices(loop.clock, folder.source.past_names()):
            past.setdefault(name, session_id)
    if text in past:
        return f"{NEVER_SEEN} running. Session {past[text]} had that name, and has exited: ask for it by its id"
    live = [witness for witness in loop.witnesses if not witness.gone]
    hints = {name: f"{name!r} (exited; its id is {session_id})" for name, session_id in past.items()}
    names = (*loop.keys.by_key, *(each.sighting.name for each in live), *(each.session_id for each in live))
    hints |= {name: repr(name) for name in names if name}
    by_lower_case = {name.lower(): hint for name, hint in hints.items()}
    if nearest := difflib.get_close_matches(text.lower(), by_lower_case, _MOST_HINTS):
        return plain(f"{NEVER_SEEN}. Did you mean {' or '.join(by_lower_case[name] for name in nearest)}?")
    folders = " or ".join(folder.source.folder for folder in loop.folders)
    return f"{NEVER_SEEN} in {folders}. It may not have started, or may keep no transcript there"
