"""Hold what a watcher says to the truth, and to what the others have said.

Over every history, no ending that is confirmed is false, and none is sent twice. Wherever the files can tell, each
ending is the true one, and is the same for all who ask.
"""

from subwatch import Ending, SessionSettled, SubagentCompleted
from tests.agreement.truth import Verdict

SAME_EVERYWHERE = ("id", "error", "started_at", "usage", "denials", "model")


class Disagreement(AssertionError):
    def __init__(self, who, what):
        super().__init__(f"{who}: {what}")


class FalseEnding(Disagreement):
    """It was confirmed."""


class Hang(Disagreement):
    pass


def verdict_of(ending):
    return Verdict(ending.outcome, ending.cause, ending.result if ending.outcome == "success" else None)


class Referee:
    def __init__(self, world):
        self.world = world
        self._first_told = {}
        """For each piece of work, who first gave its true ending, and that ending."""

    def check_stream(self, who, events):
        """Returns the work whose endings are among the events."""
        ended = set()
        confirmed = set()
        ids = set()
        for event in events:
            if isinstance(event, SubagentCompleted | SessionSettled):
                work = self.check_ending(who, event)
                # Where the files cannot tell, a guess may come before the true ending, and each prompt may get its own.
                named = work, getattr(event, "prompt", None)
                is_repeat = (event.confirmed and named in confirmed) or (work and work in ended and not work.is_unclear)
                if event.id in ids or is_repeat:
                    raise Disagreement(who, f"{self.show(event)}, twice")
                if event.confirmed:
                    confirmed.add(named)
                ended.add(work)
                ids.add(event.id)
            elif event.type == "watcher.warning":
                is_unclear = any(one.is_unclear for one in self.world.conversations)
                if not (is_unclear and event.kind == "shared_session"):
                    raise Disagreement(who, event.message)
        return ended

    def check_all(self, who, events, owed):
        ended = self.check_stream(who, events)
        for work in owed:
            if work.verdict and not work.is_unclear and work not in ended:
                raise Disagreement(who, f"no ending for {work.name}, whose truth is {tuple(work.verdict)}")
        return ended

    def check_answer(self, who, event, work):
        """The event answers a question about this work."""
        told = self.check_ending(who, event) if isinstance(event, Ending) else None
        if told is not work and not work.is_unclear:
            raise Disagreement(who, f"{self.show(event)}, not {work.name} {work.verdict and tuple(work.verdict)}")

    def check_ending(self, who, ending):
        """Returns the work that it tells of, if there is any."""
        work = self.work_of(ending)
        self.check_verdict(f"{who}: {self.show(ending)}", work, verdict_of(ending), ending.confirmed, ending.session_id)
        if work and not work.is_unclear and verdict_of(ending) == work.verdict:
            first_who, first = self._first_told.setdefault(work, (who, ending))
            for name in SAME_EVERYWHERE:
                if (here := getattr(ending, name)) != (there := getattr(first, name)):
                    raise Disagreement(who, f"{self.show(ending)} has {name} {here}, but {first_who} had {there}")
        return work

    def check_verdict(self, who, work, verdict, confirmed, session_id):
        if work and verdict == work.verdict:
            return
        truth = f"the truth is {tuple(work.verdict) if work and work.verdict else 'no ending'}"
        if confirmed:
            raise FalseEnding(who, truth)
        is_unclear = any(one.is_unclear and one.id == session_id for one in self.world.conversations)
        if not is_unclear and not (work and (work.is_unclear or verdict in work.doubts)):
            raise Disagreement(who, truth)

    def work_of(self, ending):
        if isinstance(ending, SubagentCompleted):
            runs = next(agent.runs for agent in self.world.agents if agent.sim.agent_id == ending.agent_id)
            if any(run.is_unclear for run in runs):  # What follows a wrong guess is counted as the next run.
                return [run for run in runs if run is runs[0] or run.began_at < ending.started_at.timestamp()][-1]
            return self.world.all_work.get((ending.agent_id, ending.run))
        if ending.prompt or not ending.started_at:
            work = self.world.stretch_of.get(ending.prompt)
            has_another_prompt = work and work.key != ending.prompt and work.key in self.world.stretch_of
            return None if has_another_prompt and not work.is_unclear else work
        # No two writes have the same time, so this is the stretch that had begun last.
        started_at = ending.started_at.timestamp()
        here = [work for one in self.world.conversations if one.id == ending.session_id for work in one.stretches]
        work = max((work for work in here if work.began_at < started_at), key=lambda work: work.began_at, default=None)
        return work if work and (work.is_unclear or not work.key.startswith("Prompt")) else None

    def show(self, event):
        if not isinstance(event, Ending):
            return event.type
        work = self.work_of(event)
        name = work.name if work else f"unknown work ({getattr(event, 'prompt', None) or getattr(event, 'run', None)})"
        return f"{name} {tuple(verdict_of(event))} by {event.rule}{'' if event.confirmed else ', unconfirmed'}"
