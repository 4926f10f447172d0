"""What comes out of the clock. Whether any of it is news is for `results` to say."""

import math
from typing import NamedTuple

from subwatch.clock.rulings import Stretch, Who, Work
from subwatch.events import AboutSession, SubagentEvent


class Finding(NamedTuple):
    """An event, with what is needed to place it in time."""

    event: AboutSession
    who: Who
    at: float
    """When its fact came about."""
    lasts_until: float
    """When the work that it is about ended. Infinity if that goes on."""
    work: Work | None = None
    """What it is the verdict on."""


class HandedOn(NamedTuple):
    """A stretch that goes on in another conversation."""

    first_line: str
    position: float
    started_at: float
    session_id: str
    """That of the other conversation."""
    at: float
    """When it went on there."""
    runs: tuple[tuple[str, int], ...] = ()
    """The id of each subagent that goes with it, and the number of its run."""


class Judgement(NamedTuple):
    findings: list[Finding]
    handed_on: list[HandedOn]
    deadline: float
    """When to judge again. If that is not in the future, a verdict is waiting for the last look."""
    is_partial: bool = False
    """It is a part of a long history. More follows, and then a judgement of how things stand now."""


def in_order(findings: list[Finding]) -> list[Finding]:
    """Sort by the CLI's timestamps.

    Those can run backwards, so two orders outrank them: a subagent's events stay as they were found, and a session's
    endings stay as its file has them.
    """
    if len(findings) < 2:
        return findings
    times = [finding.at for finding in findings]
    latest_of_agent: dict[str, float] = {}
    delayed: list[int] = []
    for index, (event, _, at, *_) in enumerate(findings):
        if isinstance(event, SubagentEvent):
            times[index] = latest_of_agent[event.agent_id] = max(at, latest_of_agent.get(event.agent_id, at))
            if times[index] != at:
                delayed.append(index)
        else:  # It stays after the subagents' events that came before it, even those that have been delayed.
            times[index] = max([at, *(times[other] for other in delayed if findings[other].at <= at)])
    latest = -math.inf
    positions = ((found.work.position, n) for n, found in enumerate(findings) if isinstance(found.work, Stretch))
    for _, index in sorted(positions):
        times[index] = latest = max(latest, times[index])
    return [findings[index] for index in sorted(range(len(findings)), key=times.__getitem__)]
