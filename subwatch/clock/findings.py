"""What goes into the clock beside the evidence, and what comes out."""

from dataclasses import dataclass
from typing import Any

from subwatch.events import AboutSession, Citation, SubagentEvent, moment


@dataclass(frozen=True, slots=True, kw_only=True)
class Stamp:
    """When a judgement is made, and on whom."""

    now: float
    wall: float
    who: dict[str, Any]
    """The fields that every session event has."""
    record: str | None = None
    """The path of the session's record."""
    started_at: float = 0.0
    gone_at: float = 0.0
    """When we saw the process go, on the wall clock. Zero if we were not there."""

    def fields(self, event_id: str) -> dict[str, Any]:
        return {"id": event_id, "time": moment(self.wall), **self.who}

    def cite_process(self, rule: str) -> tuple[Citation, ...]:
        what = {
            "process-gone": "its process is gone",
            "idle": "the status is idle",
            "answer-while-idle": "the status is idle",
        }.get(rule)
        return (Citation(what, self.record),) if what and self.record else ()


@dataclass(frozen=True, slots=True)
class Finding:
    """An event, and when its fact came about. One that is not `news` is history: waits use it, but it is not sent."""

    event: AboutSession
    at: float
    news: bool = True
    inherited: bool = False
    """It is about an earlier process's work."""


def in_order(findings: list[Finding]) -> list[Finding]:
    """By the CLI's timestamps. Those can run backwards, which must not put an effect before its cause."""
    timed: list[tuple[float, Finding]] = []
    latest: dict[str, float] = {}
    for finding in findings:
        if isinstance(finding.event, SubagentEvent):
            agent_id = finding.event.agent_id
            time = latest[agent_id] = max(finding.at, latest.get(agent_id, finding.at))
        else:
            time = max([finding.at, *(time for time, covered in timed if covered.at <= finding.at)])
        timed.append((time, finding))
    return [finding for _, finding in sorted(timed, key=lambda pair: pair[0])]
