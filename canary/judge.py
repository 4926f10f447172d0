"""Compare what subwatch said with what the script made true, and with the CLI's own `result` messages."""

from collections.abc import Iterator
from datetime import UTC, datetime
from unittest.mock import ANY

from canary.observer import Observer
from canary.play import Play, Truth
from canary.replies import Fail, Json
from canary.scenario import OUTCOMES
from canary.waiting import comes_true
from subwatch import (
    BlockingWatcher,
    Ending,
    Event,
    SessionSettled,
    SubagentCompleted,
    SubagentStarted,
    Usage,
    WaitTimeout,
    parse_event,
)
from subwatch.sources.claude.lines.tools import leaves_work

Faults = Iterator[str]


def so_far(play: Play) -> Faults:
    """What is wrong in a play that could not be finished."""
    yield from _named("live", _watched(play, play.live, finished=False))


def in_full(play: Play) -> Faults:
    """What is wrong once the CLI has exited."""
    for name, observer in play.observers.items():
        if observer is not play.live:
            observer.start()
        yield from _named(name, _catch_up(play, observer))
        yield from _named(name, _watched(play, observer, finished=True))
    yield from _named("newcomer", _newcomer(play))
    yield from _named("late `subwatch wait`", _late_command(play))
    yield from _named("late wait with a mark", _late_marks(play))
    yield from _named("history", _history(play))
    yield from _named("the CLI's `result`", _second_opinion(play))
    if unknown := sorted(tool for tool in play.box.model.tools if leaves_work(tool) is None):
        yield f"the CLI offers {', '.join(unknown)}, which subwatch/claude/tools.py has not classed"


def _named(who: str, faults: Faults) -> Faults:
    return (f"{who}: {fault}" for fault in faults)


def _parts(play: Play) -> list[str | None]:
    return [*play.scenario.script, None]


def _catch_up(play: Play, observer: Observer) -> Faults:
    comes_true(lambda: all(len(play.endings(observer, p)) >= len(play.owed(p)) for p in _parts(play)), play.patience)
    try:  # An ending too many would come no later than the end of its session.
        if sessions := {event.session_id for event in observer.seen(SessionSettled)}:
            observer.watcher.wait(*sessions, until="ended", timeout=play.patience)
    except WaitTimeout as timeout:
        yield f"the session never ends: {timeout.pending}"
    observer.read_to_the_end()


def _newcomer(play: Play) -> Faults:
    """It sends all that ends after it opened, and nothing from before."""
    if play.before_newcomer is None:
        return
    newcomer, owed = play.newcomer, play.live.ending_ids - play.before_newcomer
    comes_true(lambda: newcomer.ending_ids >= owed, play.patience)
    newcomer.read_to_the_end()
    for event in (*play.live.seen(Ending), *newcomer.seen(Ending)):
        if event.id in owed ^ newcomer.ending_ids:
            yield f"it {'misses' if event.id in owed else 'sends'} {event.type} ({event.cause}, rule {event.rule})"


def _watched(play: Play, observer: Observer, *, finished: bool) -> Faults:
    for part in _parts(play):
        endings, truths = play.endings(observer, part), play.owed(part)
        if len(endings) > len(truths) or (finished and len(endings) < len(truths)):
            given = [(ending.cause, ending.result, ending.rule) for ending in endings]
            yield f"{part or 'the session'} has {len(endings)} endings, not {len(truths)}: {given}"
            continue
        for ending, truth, live in zip(endings, truths, play.endings(play.live, part), strict=False):
            yield from _ending(play, ending, truth, live)
            if (early := truth.not_before - ending.time.timestamp()) > 0:
                yield f"{truth.step} came {early:.1f} s before it could be true (rule {ending.rule})"
    completed = observer.seen(SubagentCompleted)
    yield from (
        f"{run.agent_id} is no part of the script" for run in completed if play.part_of(run) not in _parts(play)[:-1]
    )
    started = sorted((run.agent_id, run.run) for run in observer.seen(SubagentStarted))
    if finished and started != sorted((run.agent_id, run.run) for run in completed):
        yield f"the runs that started, {started}, are not those that completed"
    yield from (f"it warns: {warning.message}" for warning in observer.warnings)


def _ending(play: Play, ending: Event, truth: Truth, live: Ending) -> Faults:
    if not isinstance(ending, Ending):
        yield f"{truth.step} is a {ending.type}"
        return
    for name, value in (_fields(play, truth) | {"id": live.id}).items():
        if isinstance(value, set) and getattr(live, name) in value:
            value = getattr(live, name)
        if value != (given := getattr(ending, name)):
            yield f"{truth.step} has {name} {given!r}, not {value!r} (rule {ending.rule})"
    failures = [sent.reply for sent in truth.replies if isinstance(sent.reply, Fail) and not sent.reply.retry]
    if truth.step.cause == "api_error" and failures:
        status, resets = failures[-1].status, failures[-1].resets_in is not None
        if not ending.error or (ending.error.status, bool(ending.error.resets_at)) != (status, resets):
            yield f"{truth.step} has error {ending.error}, after {failures[-1]}"
    if truth.prompt:
        asked = datetime.fromtimestamp(truth.prompt.time - 0.001, UTC)  # The CLI's stamps are whole milliseconds.
        if not (ending.started_at and asked <= ending.started_at <= ending.ended_at <= ending.time):
            yield f"{truth.step} ran from {ending.started_at} to {ending.ended_at}, and was asked at {asked}"
        elif abs((ending.ended_at - ending.started_at).total_seconds() - (ending.duration or 0)) > 0.002:
            yield f"{truth.step} ran from {ending.started_at} to {ending.ended_at}, not for {ending.duration} s"


def _fields(play: Play, truth: Truth) -> Json:
    step = truth.step
    replies = [sent for sent in truth.replies if sent.leaves_a_line]
    fields = {
        "outcome": OUTCOMES[step.cause],
        "cause": step.cause,
        "result": step.result,
        "confirmed": True,
        "denials": 0,
        "structured": None,
        "usage": sum((Usage(**sent.reply.usage) for sent in replies), Usage()),
        "model": replies[-1].model if replies else ANY,
    }
    if truth.prompt:
        fields["prompt"] = truth.prompt.text
    return fields | step.has


def _pairs(play: Play, part: str | None) -> list[tuple[Truth, Ending]]:
    return list(zip(play.owed(part), play.endings(play.live, part), strict=False))


def _late_command(play: Play) -> Faults:
    """Ask about the last ending of the session, and of each subagent."""
    pairs = [pair for part in _parts(play) for pair in _pairs(play, part)[-1:]]
    targets = {_target(live): (truth, live) for truth, live in pairs}
    if not targets:
        return
    done = play.box.run("subwatch", "wait", "--timeout", str(play.patience), *targets, timeout=None)
    given = {_target(event): event for event in map(parse_event, done.stdout.splitlines())}
    for target, (truth, live) in targets.items():
        if target in given:
            yield from _ending(play, given[target], truth, live)
        else:
            yield f"nothing for {truth.step}: {done.stderr}"
    succeeded = all(truth.step.cause == "answered" for truth, _ in targets.values())
    if done.returncode not in ((0, 3) if succeeded else (1,)):
        yield f"it exits with {done.returncode}"


def _target(event: Event) -> str:
    return getattr(event, "agent_id", None) or getattr(event, "session_id", "")


def _late_marks(play: Play) -> Faults:
    """The mark that was taken before a prompt still leads to that prompt's ending."""
    with BlockingWatcher(play.box.claude_dir, windows=play.windows) as watcher:
        try:
            for truth, live in _pairs(play, None):
                if truth.prompt:
                    [ending] = watcher.wait(live.session_id, after=truth.prompt.mark, timeout=play.patience)
                    yield from _ending(play, ending, truth, live)
        except WaitTimeout as timeout:
            yield f"it never returns: {timeout.pending}"


def _history(play: Play) -> Faults:
    with BlockingWatcher(play.box.claude_dir, windows=play.windows, only_tracked=True) as watcher:
        endings = watcher.history(play.live.events[0].time)
    if len(endings) != len(pairs := _pairs(play, None)):
        yield f"it has {len(endings)} endings, not {len(pairs)}: {[(e.cause, e.result, e.rule) for e in endings]}"
        return
    for ending, (truth, live) in zip(endings, pairs, strict=True):
        yield from _ending(play, ending, truth, live)


def _second_opinion(play: Play) -> Faults:
    """A headless CLI's last `result` is about its last settling, unless it was stopped after that `result`."""
    for cli in play.box.clis:
        pairs = [(truth, live) for truth, live in _pairs(play, None) if truth.cli is cli]
        if not (pairs and cli.results):
            continue
        (truth, ending), result = pairs[-1], cli.results[-1]
        assert isinstance(ending, SessionSettled)
        opinion: Json = {}
        if truth.step.cause == "answered":
            opinion["outcome"] = "error" if result["is_error"] else "success"
            opinion["structured" if ending.structured else "result"] = _answer(cli.results, ending)
        elif truth.step.cause in ("api_error", "turn_limit"):
            opinion["cause"] = {"api_error": "api_error", "max_turns": "turn_limit"}.get(result["terminal_reason"])
        if play.mode == "print" and truth.step.cause in ("answered", "api_error", "turn_limit"):
            opinion |= _totals(cli.results, first=cli is play.box.clis[0])
            if any(getattr(sent.reply, "tool", None) == "Skill" for sent in truth.replies):
                del opinion["denials"]  # The CLI leaves out those of a skill that forks.
            if ending.model and ending.model not in {name.partition("[")[0] for name in result["modelUsage"]}:
                yield f"it used {list(result['modelUsage'])}, not {ending.model}"
        for name, value in opinion.items():
            if value != (given := getattr(ending, name)):
                yield f"it has {name} {value!r}, and subwatch {given!r}"


def _answer(results: list[Json], ending: Ending) -> object:
    if ending.structured:
        return [result["structured_output"] for result in results if "structured_output" in result][-1]
    return results[-1]["result"]


def _totals(results: list[Json], *, first: bool) -> Json:
    """Cost and usage run on from one `result` to the next, and across a resume."""
    totals = {
        "cost_usd": results[-1]["total_cost_usd"],
        "denials": sum(len(result["permission_denials"]) for result in results),
    }
    if first:
        names = ("inputTokens", "outputTokens", "cacheCreationInputTokens", "cacheReadInputTokens")
        totals["usage"] = Usage(*(sum(used[name] for used in results[-1]["modelUsage"].values()) for name in names))
    return totals
