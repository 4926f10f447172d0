"""Claude's rules and a clock, given evidence directly: no process, disk or event loop."""

from dataclasses import replace

from msgspec import Raw

from subwatch.clock.rulings import Who
from subwatch.clock.stability import StabilityClock
from subwatch.clock.windows import Windows
from subwatch.events import Error, Usage
from subwatch.sources.claude.lines.evidence import (
    ApiError,
    Call,
    Launch,
    Meta,
    Place,
    Prompt,
    Receipt,
    Reply,
    ToolResult,
    Totals,
)
from subwatch.sources.claude.lines.fields import Tokens
from subwatch.sources.claude.plan import Plan, PlannedInheritance
from subwatch.sources.claude.rules.judge import Judge
from subwatch.sources.claude.rules.ledger import Ledger
from subwatch.sources.claude.rules.presence import Presence

START = 1_000_000.0
USAGE = Usage(input_tokens=10, output_tokens=1)
TOKENS = Tokens(input_tokens=10, output_tokens=1)
WHO = Who("s", "claude", "/", None, None, None, pid=1, witness_id="the process")
WINDOWS = Windows()
NO_WITNESS = Presence(gone="vanished")


class Reader:
    """What a conversation does with its evidence."""

    def __init__(self):
        self.ledger = Ledger(WINDOWS.wake, PlannedInheritance("s", Plan(), linked=()), declared=lambda agent_id: ())
        self.rules = Judge(self.ledger, WINDOWS)
        self.clock = StabilityClock(WINDOWS)

    def add(self, evidence, agent, now):
        if agent:
            self.ledger.add_to_agent(agent, evidence, now)
        else:
            self.ledger.add(evidence, now)

    def judge(self, process, now, *, has_looked=True):
        """`process` is the witness of every turn."""
        self.clock.begin(now, now, has_looked=has_looked)
        list(self.rules.judge(lambda turn, log: process, process.gone, self.clock))
        return self.clock.finish(is_blocked=process.status == "blocked")


class Script:
    """Writes one session's evidence, a line each 10 ms, to a reader that judges it whenever time is let pass."""

    def __init__(self, entrypoint="cli"):
        self.now = START
        self.process = Presence(
            who=WHO, status="idle", since=START, entrypoint=entrypoint, came_at=START, is_visible=True
        )
        self.written = []
        self.events = []
        self.reader = Reader()

    # What the CLI writes

    def place(self, agent=None):
        self.now += 0.01
        entrypoint = self.process.entrypoint
        return Place(agent or "session", len(self.written), self.now, f"line {len(self.written)}", entrypoint)

    def add(self, evidence, agent=None):
        self.written.append((evidence, agent))
        self.reader.add(evidence, agent, self.now)

    def write(self, kind, *fields, agent=None, **more):
        self.add(kind(self.place(agent), *fields, **more), agent)

    def status(self, status):
        self.process = replace(self.process, status=status, since=self.now)

    def prompt(self, text="Go.", kind="request"):
        self.status("working")
        self.write(Prompt, kind, text if kind in ("request", "queued", "skill") else None)

    def say(self, text, stop="final", agent=None):
        self.write(Reply, None, text, (), stop, TOKENS, "model", agent=agent)

    def answer(self, text="Done."):
        self.say(text)
        self.status("idle")

    def fail(self):
        self.write(ApiError, Error("server_error", 529))
        self.status("idle")

    def call(self, tool="Bash", remark=None, agent=None):
        call = Call(f"call {len(self.written)}", tool, Raw(b'{"command": "make"}'), self.now)
        self.write(Reply, None, remark, (call,), "more", TOKENS, "model", agent=agent)
        return call.id

    def use_tool(self, remark=None, agent=None, **fields):
        self.write(ToolResult, self.call(remark=remark, agent=agent), agent=agent, **fields)

    def launch(self, task, kind, agent=None, **fields):
        self.use_tool(agent=agent)
        self.write(Launch, task, kind, agent=agent, **fields)

    def spawn(self, agent, **fields):
        self.add(Meta(place=self.place(agent), transcript=agent, **{"description": "Job"} | fields), agent)
        self.write(Prompt, "aside", agent=agent)

    def receipt(self, task, status="completed", text=None, kind="task notification"):
        place = self.place()
        self.add(Receipt(place=place, task=task, kind=kind, status=status, text=text, mark=place.uid))

    def finish(self, agent, text="Found."):
        self.say(text, agent=agent)
        self.receipt(agent, text=text)

    def totals(self, cost=0.5, **fields):
        self.add(Totals(Place("session", None, self.now), cost, **fields))

    def go(self, how):
        self.process = replace(self.process, gone=how, since=self.now, gone_at=self.now, is_visible=False)
        self.wait(0)

    def exit(self):
        self.totals()
        self.go("exited")

    # What the clock says

    def wait(self, seconds=60):
        """Judge now, and at each deadline that the clock asks for."""
        end = self.now + seconds
        while True:
            judgement = self.reader.judge(self.process, self.now)
            self.events += [found.event for found in judgement.findings]
            if judgement.deadline > end:
                break
            assert judgement.deadline > self.now, "it would be asked again for ever"
            self.now = judgement.deadline
        self.now = end

    def read_late(self, process=None):
        """The events of a new reader that is given everything at once, the session's own file first."""
        reader = Reader()
        for evidence, agent in sorted(self.written, key=lambda pair: pair[1] is not None):
            reader.add(evidence, agent, 0.0)
        process = replace(process or self.process, since=0.0)
        return [found.event for found in reader.judge(process, self.now).findings]

    @property
    def open_stretch(self):
        [(stretch, _)] = self.reader.clock.stretches
        return stretch

    def of(self, kind):
        return [event for event in self.events if event.type == kind]

    def endings(self, kind="session.settled"):
        """Each ending's cause and result, once a late reader has been seen to give the same endings."""
        late = [event for event in self.read_late() if event.type == kind]
        assert [_facts(event) for event in late] == [_facts(event) for event in self.of(kind)]
        return causes(late)

    def runs(self):
        return self.endings("subagent.completed")


def causes(events):
    return [(event.cause, event.result) for event in events]


def _facts(event):
    names = ("id", "outcome", "cause", "result", "usage", "denials", "started_at", "prompt", "subagents")
    return {name: getattr(event, name, None) for name in names}
