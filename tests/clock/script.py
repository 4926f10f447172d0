"""A clock that is given evidence directly, with no process, disk or event loop."""

from dataclasses import replace

from msgspec import Raw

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
from subwatch.sources.claude.rules import Presence, StabilityClock, Stamp, Windows, in_order

START = 1_000_000.0
USAGE = Usage(input_tokens=10, output_tokens=1)
TOKENS = Tokens(input_tokens=10, output_tokens=1)
WHO = {"session_id": "s", "key": None, "name": None, "cwd": None, "entrypoint": None, "claude_dir": "/", "pid": 1}


class Script:
    """Writes one session's evidence, a line each 10 ms, to a clock that judges it whenever time is let pass."""

    def __init__(self, entrypoint="cli"):
        self.now = START
        self.process = Presence("idle", START, entrypoint=entrypoint)
        self.file = "session"
        self.written = []
        self.events = []
        self.clock = self.new_clock()
        self._gone_at = 0.0

    def new_clock(self, **options):
        usual = {"began": START, "report_from": START, "windows": Windows(), "reported": lambda agent_id: ()}
        return StabilityClock(**usual | options)

    # What the CLI writes

    def place(self, agent=None):
        self.now += 0.01
        return Place(agent or self.file, len(self.written), self.now, f"line {len(self.written)}")

    def add(self, evidence, agent=None):
        self.written.append((evidence, agent))
        self.clock.add(evidence, agent, START, self.now)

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
        self.add(Totals(Place(self.file, None, self.now), cost, **fields))

    def go(self, how):
        self.process, self._gone_at = replace(self.process, gone=how, since=self.now), self.now
        self.wait(0)

    def exit(self):
        self.totals()
        self.go("exited")

    # What the clock says

    def wait(self, seconds=60):
        """Judge now, and at each deadline that the clock asks for."""
        end = self.now + seconds
        while True:
            judgement = self.clock.judge(self.process, self.stamp(gone_at=self._gone_at), looked=True)
            self.events += [found.event for found in in_order(judgement.findings) if found.publish]
            if judgement.deadline > end:
                break
            assert judgement.deadline > self.now, "it would be asked again for ever"
            self.now = judgement.deadline
        self.now = end

    def stamp(self, **fields):
        return Stamp(now=self.now, wall=self.now, who=WHO, **fields)

    def read_late(self, process=None, **options):
        """The findings of a new clock that is given everything at once, the session's own file first."""
        clock = self.new_clock(**options)
        for evidence, agent in sorted(self.written, key=lambda pair: pair[1] is not None):
            clock.add(evidence, agent, START, 0.0)
        process = replace(process or self.process, since=0.0)
        return in_order(clock.judge(process, self.stamp(), looked=True).findings)

    def of(self, kind):
        return [event for event in self.events if event.type == kind]

    def endings(self, kind="session.settled"):
        """Each ending's cause and result, once a late reader has been seen to give the same endings."""
        late = [found.event for found in self.read_late() if found.event.type == kind]
        assert [_facts(event) for event in late] == [_facts(event) for event in self.of(kind)]
        return causes(late)

    def runs(self):
        return self.endings("subagent.completed")


def causes(events):
    return [(event.cause, event.result) for event in events]


def _facts(event):
    names = ("id", "outcome", "cause", "result", "usage", "denials", "started_at", "prompt", "subagents")
    return {name: getattr(event, name, None) for name in names}
