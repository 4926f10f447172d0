"""What goes into the clock beside the evidence, and what comes out."""

from dataclasses import dataclass
from typing import Any, Literal

from subwatch.events import AboutSession, Citation, Outcome, SubagentEvent, moment
from subwatch.signals import Status


@dataclass(frozen=True, slots=True)
class Presence:
    """How the process stands, and `since` when, in awake time.

    `exited`: its record went with it. `killed`: it left its record behind. `vanished`: we know nothing but that there
    is no record.
    """

    status: Status | None = None
    since: float = 0.0
    gone: Literal["exited", "killed", "vanished"] | None = None
    entrypoint: str | None = "cli"
    status_at: float | None = None
    """When the record says that the status began."""

    @property
    def is_terminal(self) -> bool:
        return self.entrypoint == "cli"

    @property
    def at_rest(self) -> bool:
        """Does the status say that no shell runs? Under any host but the terminal, it is `idle` even while one does."""
        return self.status == "idle" and self.is_terminal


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
    """An event, and when its fact came about. One that is not to `publish` is history, which only waits use."""

    event: AboutSession
    at: float
    publish: bool = True
    inherited: bool = False
    """It is about an earlier process's work."""


@dataclass(frozen=True, slots=True)
class Judgement:
    findings: list[Finding]
    deadline: float
    """When to look at the files again. If that is not after `now`, a verdict is waiting on the look."""
    over: bool
    """The process is gone, and all its work has a verdict."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Assessment:
    """How work that has no verdict yet stands."""

    rule: str
    waiting_for: str
    expected: Outcome | None
    """The verdict that comes in `due_in` seconds, if nothing more is written."""
    due_in: float | None
    evidence: tuple[Citation, ...]
    run: int | None = None
    state: Literal["running", "waiting", "answered", "stalled"] = "running"
    tool: str | None = None
    tokens: int = 0


def in_order(findings: list[Finding]) -> list[Finding]:
    """By the CLI's timestamps. Those can run backwards, which must not put an effect before its cause."""
    times = [finding.at for finding in findings]
    latest: dict[str, float] = {}
    moved: list[int] = []
    for index, finding in enumerate(findings):
        if isinstance(finding.event, SubagentEvent):
            agent_id = finding.event.agent_id
            times[index] = latest[agent_id] = max(finding.at, latest.get(agent_id, finding.at))
            if times[index] != finding.at:
                moved.append(index)
        else:
            times[index] = max([finding.at, *(times[other] for other in moved if findings[other].at <= finding.at)])
    return [findings[index] for index in sorted(range(len(findings)), key=times.__getitem__)]
