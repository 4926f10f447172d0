"""What a long-used Claude folder holds."""

import json
import os
import uuid
from pathlib import Path

_UNUSED_PID = 4_200_000
_LONG_AGO = 1e9
_PROMPT = {"type": "user", "timestamp": "2001-09-09T01:46:40.000Z", "message": {"content": "Go"}}


def _write_old(path: Path, value: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value) + "\n")
    os.utime(path, (_LONG_AGO, _LONG_AGO))


def litter(folder: Path, *, sessions: int, projects: int, records: int = 0) -> None:
    """Old sessions, one in seven with a subagent. The first `records` of them were killed, and left their record."""
    for number in range(sessions):
        session_id, project = str(uuid.uuid4()), f"old{number % projects}"
        transcript = folder / "projects" / f"-{project}" / f"{session_id}.jsonl"
        _write_old(transcript, _PROMPT)
        if number % 7 == 0:
            subagents = transcript.with_suffix("") / "subagents"
            _write_old(subagents / f"agent-a{number:016x}.jsonl", _PROMPT)
            for path in (subagents, subagents.parent):
                os.utime(path, (_LONG_AGO, _LONG_AGO))
        if number < records:
            record = {"pid": _UNUSED_PID + number, "sessionId": session_id, "cwd": f"/{project}", "status": "busy"}
            _write_old(folder / "sessions" / f"{record['pid']}.json", record | {"startedAt": 1e12, "procStart": "1"})
