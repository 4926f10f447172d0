"""A watcher for a command that asks about a few targets. It needs no daemon."""

import contextlib
import json
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from subwatch.daemon.store import FILE, Store
from subwatch.errors import JournalError
from subwatch.system.process import is_running
from subwatch.watch.keys import note_name
from subwatch.watch.memory import KeyNote
from subwatch.watcher import Watcher


@contextlib.asynccontextmanager
async def watcher_for(targets: Sequence[str], claude_dirs: Sequence[Path], state_dir: Path) -> AsyncIterator[Watcher]:
    async with Watcher(*claude_dirs, only_tracked=True) as watcher:
        for note in _keys_among(targets, state_dir):
            pid = note.pid if note.pid and (not note.session_ids or is_running(note.pid, note.start or "")) else None
            for session_id in note.session_ids or (None,):
                watcher.track(note.key, session_id=session_id, pid=pid)
        yield watcher


def _keys_among(targets: Sequence[str], state_dir: Path) -> list[KeyNote]:
    """A host that has a journal keeps its keys there. The files alone answer for any other target."""
    if not (state_dir / FILE).exists():
        return []
    try:
        with Store(state_dir) as store:
            rows = [
                row
                for target in targets
                for row in store.rows("SELECT json FROM notes WHERE name = ?", note_name(target))
            ]
    except JournalError:
        return []
    return [KeyNote(**json.loads(text)) for (text,) in rows]
