"""Make up a scenario from a seed.

As in the table, only one part moves at a time: background work stands at a gate until all else is at rest. So the
author knows what the CLI will do next, and writes the script and the truth together.
"""

import random
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NoReturn

from canary.claude.calls import FORBIDDEN, agent, goal_is, load, monitor, shell
from canary.claude.project import HALT
from canary.replies import EMPTY, Call, Fail, Json, Reply, Say, cue, id_of
from canary.scenario import (
    CLAUDE_MODES,
    OUTCOMES,
    Ask,
    Blocks,
    Completes,
    Handled,
    Press,
    Reach,
    Release,
    Said,
    Scenario,
    Settles,
    Step,
    Stop,
    Type,
    Written,
    Yields,
)
from subwatch import Cause

ENTRYPOINTS = ["sdk-py", "sdk-ts", "claude-vscode", "claude-desktop", "a-new-host"]
TEXTS = ["Done", "All <b>checks</b> & tests pass", "Two\n\nparagraphs", "API Error: none, in fact", "Ça marche ✓"]
STOPS: dict[str, Cause] = {
    "interrupt": "interrupted",
    "exit": "exited",
    "SIGTERM": "exited",
    "SIGHUP": "exited",
    "SIGKILL": "died",
}
CLEAR = [Type("/clear"), Written("<command-name>/clear")]
RESUMPTIONS = 3
"""How often a headless CLI has the model go on with an answer that broke off."""
MAX_TURNS = 14
"""More than any other turn takes."""
MAX_DEPTH = 2
MAX_LAUNCHES = 4


@dataclass(eq=False)
class Part:
    """One prompt of the session's, or a subagent."""

    name: str
    parent: "Part | None" = None
    background: bool = False
    cause: Cause = "answered"
    """How its last turn ended."""
    result: str | None = None
    has: Json = field(default_factory=dict)
    in_turn: bool = False

    @property
    def depth(self) -> int:
        return self.parent.depth + 1 if self.parent else 0


@dataclass(frozen=True, eq=False)
class Work:
    """A background subagent, or with no `subagent` a shell or a monitor, that stands at its gate."""

    gate: str
    owner: Part
    subagent: Part | None = None

    @property
    def kind(self) -> str:
        return "subagent" if self.subagent else self.gate.rstrip("0123456789")


class _StretchOver(Exception):
    """The CLI has been stopped, so whatever was being written goes no further."""


@dataclass
class _Author:
    rng: random.Random
    script: dict[str, list[Reply]] = field(default_factory=lambda: defaultdict(list))
    steps: list[Step] = field(default_factory=list)
    work: list[Work] = field(default_factory=list)
    standing: list[Work] = field(default_factory=list)
    """Shells and monitors that earlier stretches have left running."""
    running: list[Part] = field(default_factory=list)
    resumable: list[Part] = field(default_factory=list)
    busy: bool = False
    """The session is in a tool call, so notifications join its turn and begin none."""
    names: int = 0
    launches: int = 0
    spent: bool = False

    def __post_init__(self) -> None:
        self.mode = self.rng.choice(CLAUDE_MODES)
        self.hooks = tuple(hook for hook in ("halt", "refuse", "review") if self._chance(0.4))
        flags = [("--model", self.rng.choice(["sonnet", "haiku"])), ("--name", "shop")]
        if self.mode == "print":
            flags += [("--max-budget-usd", "0.5"), ("--max-turns", str(MAX_TURNS)), ("--include-partial-messages",)]
        self.flags = tuple(word for flag in flags if self._chance(0.3) for word in flag)
        self.env = {"CLAUDE_CODE_ENTRYPOINT": self.rng.choice(ENTRYPOINTS)} if self.mode == "stream" else {}

    def scenario(self) -> Scenario:
        prompts = self.rng.choice([1, 1, 2, 2, 3, 3])
        for number in range(prompts):
            if not self.spent:
                if number:
                    self._between_prompts()
                self._prompt(is_last=number == prompts - 1)
        if self.standing:
            self.steps.append(Stop("SIGTERM"))
        options = {"modes": (self.mode,), "hooks": self.hooks, "flags": self.flags, "env": self.env}
        return Scenario(dict(self.script), self.steps, **options)

    def _chance(self, odds: float) -> bool:
        return self.rng.random() < odds

    def _name(self, kind: str) -> str:
        self.names += 1
        return f"{kind}{self.names}"

    def _do_one(self, part: Part, options: list[tuple[Callable[[Part], None], float]]) -> None:
        """Each option has its weight, which is 0 where it cannot be."""
        self.rng.choices(*zip(*options, strict=True))[0](part)

    def _owns(self, part: Part) -> list[Work]:
        return [work for work in self.work if work.owner is part]

    # A session.

    def _prompt(self, *, is_last: bool) -> None:
        self.session = Part(self._name("main"))
        self.resumable.clear()
        if not self.standing and self._chance(0.15):
            self._pursue_goal()
            return
        self.steps.append(Ask(self.session.name))
        self._stretch(may_yield=not is_last and self.mode != "print")
        if self.standing and isinstance(self.steps[-1], Settles) and self._chance(0.4):
            self.steps.append(Release(self.standing.pop().gate))
            self.session = Part(self.session.name, has={"prompt": None})
            self._stretch(may_yield=False)

    def _stretch(self, *, may_yield: bool) -> None:
        self.busy = False
        try:
            if "--max-turns" in self.flags and self._chance(0.4):
                self._ends(self.session, "turn_limit", *[shell(remark="Looking.")] * MAX_TURNS)
            else:
                self._turn(self.session)
            while self.work:
                if may_yield and self._only_standing_work_is_left() and self._chance(0.8):
                    self._yield()
                    return
                if self._chance(0.12):
                    self._stop(at_rest=True)
                self._finish(self.rng.choice(self.work))
        except _StretchOver:
            pass
        self._settles()

    def _settles(self) -> None:
        if self.standing:
            self.session.has["pending"] = sorted(work.kind for work in self.standing)
        self.steps.append(Settles(self.session.cause, self.session.result, has=self.session.has))

    def _only_standing_work_is_left(self) -> bool:
        return self.session.cause == "answered" and not self.running

    def _yield(self) -> None:
        assert self.session.result
        self.steps += [*(Reach(work.gate) for work in self.work), Yields(self.session.result, has=self.session.has)]
        self.standing += self.work
        self.work.clear()

    def _pursue_goal(self) -> None:
        """The CLI has each answer judged. It would put that off for background work, so there is none."""
        session = self.session
        self.steps.append(Ask(f"/goal {cue(session.name)}"))
        last = self.rng.choice(["met", "met", "impossible"] + ["interrupted"] * (self.mode != "print"))
        for verdict in [*["unmet"] * self.rng.choice([0, 1, 2]), last]:
            self._do_one(session, [(self._call, 2), (self._retry, 1), (self._break_after_call, 1)])
            self._answer(session)
            gate = self._name("judge")
            if verdict == "interrupted":
                self.script["judge"].append(goal_is("met", after=gate))
                self.steps += [Reach(gate), Stop("interrupt")]
                self.spent = True  # The goal stays set, and would judge later prompts too.
            else:
                self.script["judge"].append(goal_is(verdict, after=gate))
                self.steps.append(Release(gate))
        if last != "met":
            session.cause = "goal_unmet" if last == "impossible" else "interrupted"
            session.result = None
        self._settles()

    def _between_prompts(self) -> None:
        may_clear = self.mode == "terminal" and CLEAR[0] not in self.steps
        if isinstance(self.steps[-1], Yields):  # That stretch is still open, and waits for a prompt or a switch.
            self.steps += CLEAR * (may_clear and self._chance(0.3))
        elif "refuse" in self.hooks and self._chance(0.5):
            self.steps += [Ask("refused"), Settles("hook")]
        elif self.session.cause == "answered" and Ask("/compact") not in self.steps and self._chance(0.2):
            self.steps += [Ask("/compact"), Handled("/compact")]
        elif may_clear and self._chance(0.2):
            self.steps += CLEAR
        elif self.mode != "print" and not self.standing and self._chance(0.2):
            self.steps.append(Stop("exit"))

    def _stop(self, *, at_rest: bool) -> NoReturn:
        ways = ["SIGTERM", "SIGKILL"]
        if self.mode == "terminal":
            ways += ["SIGHUP", "exit"] if at_rest else ["SIGHUP"]
            # Esc leaves background work alone.
            ways += ["interrupt"] * 2 * (not self.work and not any(part.background for part in self.running))
        elif all(work.subagent for work in self.work) and not self.standing:
            ways += ["interrupt"] * 2
        how = self.rng.choice(ways)
        self.steps += [*(Reach(work.gate) for work in self.work), Stop(how)]
        # An interrupt between turns spoils an answer, but a turn that has failed keeps its own ending.
        stands = (self.mode, how) == ("stream", "interrupt") and not self.session.in_turn
        for part in self.running + ([] if stands and self.session.cause != "answered" else [self.session]):
            part.cause, part.result = STOPS[how], None
            if (self.mode, how) == ("print", "interrupt"):  # SIGINT also ends the process, at times with no marker.
                part.has["cause"] = {"interrupted", "exited"}
        if STOPS[how] == "exited" and self.work:
            self.session.has["confirmed"] = {True, False}  # With only standing work open, it could be a switch.
        for part in self.running[::-1]:
            self._completes(part)
        self.work.clear()
        if how != "interrupt":
            self.standing.clear()
        raise _StretchOver

    # A turn.

    def _turn(self, part: Part) -> None:
        part.in_turn = True
        for _ in range(self.rng.choice([0, 1, 1, 2] if self.script[part.name][1:] else [1, 2, 2, 3])):
            self._act(part)
        # What the CLI does when a subagent fails with work of its own open is not scripted here.
        may_fail = not (part.parent and self._owns(part))
        at_rest = part is self.session and not self.work
        self._do_one(
            part,
            [
                (self._answer, 6),
                (self._answer_in_two, 1),
                (self._draft, 3 * ("review" in self.hooks)),
                (self._fail, 1.5 * may_fail),
                (self._break_off, 1 * (part is self.session and self.mode != "stream")),
                (self._answer_after_break, 1 * (part is self.session and self.mode == "print")),
                (self._say_nothing, 0.7 * may_fail),
                (self._halt, 2 * (may_fail and "halt" in self.hooks)),
                (self._overspend, 3 * (at_rest and "--max-budget-usd" in self.flags)),
                (self._get_stopped, 1.2),
            ],
        )

    def _act(self, part: Part) -> None:
        may_launch = self.launches < MAX_LAUNCHES and not (part.parent and self._owns(part))
        may_delegate = may_launch and part.depth < MAX_DEPTH
        may_leave_work = may_launch and (part.background or not part.parent)
        if self.mode == "terminal" and part.depth == MAX_DEPTH:
            may_leave_work = False  # Its notification ahead of the end would wake its parent, and not the session.
        may_fork = may_delegate and may_leave_work and self.mode == "terminal"
        is_session = part is self.session
        self._do_one(
            part,
            [
                (self._call, 2),
                (self._retry, 0.4),
                (self._break_after_call, 0.8),
                (self._need_permission, 0.7),
                (self._delegate, 2 * may_delegate),
                (self._launch_subagent, 3 * (may_delegate and may_leave_work)),
                (self._launch_shell, (3 if is_session else 1.5) * may_leave_work),
                (self._launch_monitor, 0.5 * (may_launch and is_session and self.mode != "print")),
                (self._run_skill, 0.5 * (may_delegate and "lint" not in self.script)),
                (self._fork_skill, 1 * (may_fork and "audit" not in self.script)),
                (self._stay_busy, 2 * (is_session and bool(self.work))),
                (self._stop_subagent, 1 * (is_session and bool(self._stoppable()))),
                (self._resume_subagent, 4 * (is_session and may_launch and bool(self.resumable))),
            ],
        )

    def _call(self, part: Part) -> None:
        remark = self.rng.choice(["", "All is done."])
        self.script[part.name].append(
            shell(self.rng.choice(["true", "false"]), remark=remark, thinking=self._chance(0.3))
        )

    def _retry(self, part: Part) -> None:
        self.script[part.name] += [Fail(500, retry=True), shell()]

    def _break_after_call(self, part: Part) -> None:
        self.script[part.name] += [shell(breaks=self.rng.choice(["error", "hang-up"])), shell()]

    def _need_permission(self, part: Part) -> None:
        self.script[part.name].append(FORBIDDEN)
        if self.mode == "terminal":
            self.steps += [Said(part.name, len(self.script[part.name])), Blocks("Bash"), Press("1", on="1. Yes")]
            # The next dialog must not take this one's place before the key is seen to have been taken.
            self.script[part.name].append(shell(after=(gate := self._name("allowed"))))
            self.steps.append(Release(gate))
        else:
            for each in {part, self.session}:
                each.has["denials"] = each.has.get("denials", 0) + 1

    def _start(self, subagent: Part, *calls: Call) -> None:
        assert subagent.parent
        self.launches += 1
        self.running.append(subagent)
        self.script[subagent.parent.name] += calls
        if subagent.background:
            self.work.append(work := Work(self._name("start"), subagent.parent, subagent))
            self.script[subagent.name].append(shell(f"hold {work.gate}"))
        else:
            self._turn(subagent)
            self._completes(subagent)

    def _delegate(self, part: Part) -> None:
        self._start(Part(name := self._name("sub"), part), agent(name, background=False))

    def _launch_subagent(self, part: Part) -> None:
        self._start(Part(name := self._name("sub"), part, background=True), agent(name))

    def _run_skill(self, part: Part) -> None:
        self._start(Part("lint", part), Call("Skill", {"skill": "lint"}))

    def _fork_skill(self, part: Part) -> None:
        self._start(Part("audit", part, background=True), Call("Skill", {"skill": "audit"}))

    def _resume_subagent(self, session: Part) -> None:
        name = self.resumable.pop().name
        gate = self._name("resume")
        message = Call("SendMessage", {"to": id_of(name), "message": cue(name), "summary": "More"}, after=gate)
        self.steps.append(Release(gate))
        self._start(Part(name, session, background=True), load(message.tool), message)

    def _stoppable(self) -> list[Work]:
        return [work for work in self._owns(self.session) if work.subagent and work.subagent.name.startswith("sub")]

    def _stop_subagent(self, session: Part) -> None:
        work = self.rng.choice(self._stoppable())
        assert work.subagent
        self.work.remove(work)
        stop, busy = self._name("stop"), self._name("busy")
        call = Call("TaskStop", {"task_id": id_of(work.subagent.name)}, after=stop)
        self.script[session.name] += [load(call.tool), call, shell(f"hold {busy}")]
        self.steps += [Reach(work.gate), Release(stop)]
        work.subagent.cause = "interrupted"
        self._completes(work.subagent)
        self.steps.append(Release(busy))

    def _stay_busy(self, session: Part) -> None:
        self.script[session.name].append(shell(f"hold {(gate := self._name('busy'))}"))
        self.steps.append(Reach(gate))
        self.busy = True
        self._finish(self.rng.choice(self.work))
        self.busy = False
        self.steps.append(Release(gate))

    def _launch_shell(self, part: Part) -> None:
        self.launches += 1
        self.work.append(work := Work(self._name("shell"), part))
        self.script[part.name].append(shell(f"hold {work.gate}", background=True))

    def _launch_monitor(self, part: Part) -> None:
        self.launches += 1
        self.work.append(work := Work(self._name("monitor"), part))
        self.script[part.name] += [load("Monitor"), monitor(f"hold {work.gate}")]

    # How a turn ends.

    def _ends(self, part: Part, cause: Cause, *replies: Reply) -> None:
        self.script[part.name] += replies
        part.cause, part.result, part.in_turn = cause, None, False
        self.steps.append(Said(part.name, len(self.script[part.name])))

    def _answer(self, part: Part) -> None:
        text = f"{self.rng.choice(TEXTS)} ({self._name('answer')})."
        self._ends(part, "answered", Say(text, thinking=self._chance(0.3)))
        part.result = text

    def _answer_in_two(self, part: Part) -> None:
        self.script[part.name].append(Say("It begins", "max_tokens"))
        self._answer(part)

    def _draft(self, part: Part) -> None:
        self.script[part.name].append(Say(f"Draft {(gate := self._name('review'))}."))
        self.steps.append(Release(gate))
        self._answer(part)

    def _fail(self, part: Part) -> None:
        self._ends(part, "api_error", Fail(self.rng.choice([429, 500, 529])))

    def _break_off(self, part: Part) -> None:
        tries = 1 if self.mode == "terminal" else 1 + RESUMPTIONS
        self._ends(part, "api_error", *[Say("The first half", breaks="hang-up")] * tries)

    def _answer_after_break(self, part: Part) -> None:
        self.script[part.name].append(Say("The first half", breaks="hang-up"))
        self._answer(part)

    def _say_nothing(self, part: Part) -> None:
        self._ends(part, "no_answer", shell(remark="Deploying."), EMPTY, EMPTY)

    def _halt(self, part: Part) -> None:
        self._ends(part, "hook", HALT)

    def _overspend(self, part: Part) -> None:
        self._ends(part, "exited", shell("hold never", remark="Looking.", input_tokens=900_000))
        self.spent = True

    def _get_stopped(self, part: Part) -> None:
        gate = self._name("stop")
        self.script[part.name] += self.rng.choice(
            [[shell(f"hold {gate}", remark="Nearly.")], [shell(), Say("Late.", after=gate)]]
        )
        self.steps.append(Reach(gate))
        self._stop(at_rest=False)

    # Who wakes whom.

    def _completes(self, subagent: Part) -> None:
        self.running.remove(subagent)
        self.steps.append(Completes(subagent.name, subagent.cause, subagent.result, has=subagent.has))

    def _finish(self, work: Work) -> None:
        self.work.remove(work)
        self.steps.append(Release(work.gate))
        self._wake(work.subagent or work.owner)

    def _wake(self, part: Part) -> None:
        """Give a turn to the session or a background subagent, and then to whoever the CLI tells about that turn."""
        if part.parent or not self.busy:
            self._turn(part)
        if not (parent := part.parent):
            return
        if own := self._owns(part):
            if self.mode != "terminal" or not own[0].subagent:
                self._wake(self.session)  # It gets a notification ahead of the end.
            return
        self._completes(part)
        if parent is self.session and part.name.startswith("sub"):
            self.resumable.append(part)
        if parent is self.session or self.mode == "terminal":
            self._wake(parent)
            return
        # A headless CLI never wakes a subagent for its child, so the answer that it gave is as good as the child's.
        if part.cause != "answered":
            parent.cause, parent.result = part.cause, None
            parent.has["cause"] = {cause for cause, outcome in OUTCOMES.items() if outcome == OUTCOMES[part.cause]}
        self._completes(parent)
        self._wake(self.session)


def generate(seed: int) -> Scenario:
    return _Author(random.Random(seed)).scenario()
