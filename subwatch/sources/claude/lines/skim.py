"""What must be found even in history that is too long to parse: the ends of runs, and work that may still be open."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from subwatch.sources.claude.files.glance import lines_with
from subwatch.sources.claude.lines import receipts
from subwatch.sources.claude.lines.evidence import Evidence, Launch, Receipt

_NEEDLES = (
    receipts.ENVELOPE.encode(),
    b"idle_notification",
    b'"backgroundTaskId"',
    b'"task_type"',
    b"moved to the background as task",
)
_AGENT_RESULT = re.compile(rb'"status":"(?:completed|forked|teammate_spawned)"')
_RARE_CALL = re.compile(rb'"id":"([^"]+)","name":"(?:Monitor|Workflow|ScheduleWakeup|CronCreate|CronDelete)"')
"""These tools' results do not say what they are, so their calls are read too."""


def lines_worth_reading(data: bytes, open_calls: Iterable[str]) -> list[tuple[int, bytes]]:
    """Each with its offset, in order. `open_calls` have been read, and their results may be among these lines."""
    call_ids = (*_RARE_CALL.findall(data), *(call_id.encode() for call_id in open_calls if call_id))
    needles = {*_NEEDLES, *_AGENT_RESULT.findall(data), *call_ids}
    return sorted({found for needle in needles for found in lines_with(data, needle)})


def still_matters(found: Iterable[Evidence], until: float) -> Iterator[Evidence]:
    """Of what those lines show, the part that bears on the time from `until` on."""
    for evidence in found:
        if isinstance(evidence, Receipt):
            yield evidence
        elif isinstance(evidence, Launch) and evidence.kind != "agent":
            has_fired = evidence.due_at is not None and evidence.due_at < until
            if not has_fired:
                yield evidence
            elif evidence.until:  # It recurs.
                yield replace(evidence, due_at=None)
