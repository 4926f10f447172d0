"""Narrow a process's claim by a glance at its transcript, where a process that we do not know may have had it too."""

import math

from subwatch.sessions.process import CliProcess
from subwatch.sources.claude.files.glance import JUST_AFTER, Closing
from subwatch.sources.claude.files.links import Links
from subwatch.sources.claude.files.paths import SessionFiles


def find_start(process: CliProcess, files: SessionFiles, search: Links, now: float) -> None:
    """It resumed the session. Another may have been in mid-turn then, and this one may have had a turn since."""
    claim, record, opening, link = process.claims[-1], process.record, search.opening(files), search.into(files)
    is_successor = link and link.to_background and claim.since <= link.at + link.delay  # It goes on with no prompt.
    if opening is None:
        return
    if opening.at >= claim.since or is_successor:
        process.note_prompt(max(opening.at, claim.since))
        return
    closing = Closing(files.transcript, claim.since)
    start = closing.taken_up_at(claim.since, claim.entrypoint)
    if start < math.inf or (record.status == "idle" and (process.was_killed or not process.is_gone)):
        process.claim_from(min(start, now + JUST_AFTER))
    process.note_prompt(closing.next_prompt_at(process.claims[-1].since, claim.entrypoint))


def find_end(process: CliProcess, files: SessionFiles, since: float) -> None:
    """It is gone, and was there until that time at least. Its last record says how it stood."""
    record = process.record
    status_at = record.status_at if process.was_killed or record.status != "idle" else None
    closing = Closing(files.transcript, status_at or since)
    process.claim_until(closing.left_to_another(record.entrypoint))
    if record.pid and record.status == "idle" and not process.spans:
        process.was_only_open = closing.next_prompt_at(process.claims[-1].since, record.entrypoint) == math.inf
    if status_at and record.status == "idle":
        process.claim_until(closing.next_prompt_at(max(status_at, process.claims[-1].since), record.entrypoint))
    elif status_at:
        process.last_line_at = max(process.last_line_at, closing.last_of_turn(status_at, record.entrypoint))
        process.next_prompt_at = closing.next_prompt_at(process.last_line_at + JUST_AFTER, record.entrypoint)
