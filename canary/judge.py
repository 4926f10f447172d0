"""Compare what subwatch said with what the script made true."""

from collections.abc import Iterator
from datetime import UTC, datetime
from unittest.mock import ANY

from canary.observer import Observer
from canary.play import Play, Truth
from canary.replies import Fail, Json
from canary.scenario import OUTCOMES
from canary.waiting import comes_true
from subwatch import (
    Ending,
    Event,
    SessionSettled,
    SubagentCompleted,
    SubagentStarted,
    Usage,
    WaitTimeout,
    parse_event,
)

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
    yield from _named("wait across a switch", _waits_across_switches(play))
    yield from _named("live wait", _live_waits(play))
    yield from _named("late `subwatch wait`", _late_commands(play))
    yield from _named("late wait with a mark", _late_marks(play))
    yield from _named("history", _history(play))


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
        f"{run.agent_id} is no part of the script"
        for run in completed
        if play.box.part_of(run) not in _parts(play)[:-1]
    )
    started = sorted((run.agent_id, run.run) for run in observer.seen(SubagentStarted))
    if finished and started != sorted((run.agent_id, run.run) for run in completed):
        yield f"the runs that started, {started}, are not those that completed"
    yield from (f"it warns: {warning.message}" for warning in observer.warnings)


def _ending(play: Play, ending: Event, truth: Truth, live: Ending) -> Faults:
    if not isinstance(ending, Ending):
        yield f"{truth.step} is a {ending.type}"
        return
    expected = _fields(play, truth) | {"id": live.id}
    if ending is not live and truth.step.cause == "exited" and play.mode in ("terminal", "stream"):
        expected["confirmed"] = ANY  # To one who did not see the exit, its totals could be those of a switch.
    if ending is not live and truth.step.cause == "died" and truth.cli is not play.box.clis[-1]:
        expected["confirmed"] = ANY  # A later process may have removed the sign of the kill.
    for name, value in expected.items():
        if name == "pending":
            # It names work that still runs, so it may be empty for whoever asks once the CLI has gone.
            kinds = sorted(work.kind for work in ending.pending)
            if kinds != value and (kinds or ending is live):
                yield f"{truth.step} has pending {kinds}"
            continue
        if isinstance(value, set) and getattr(live, name) in value:
            value = getattr(live, name)
        if value != (given := getattr(ending, name)):
            yield f"{truth.step} has {name} {given!r}, not {value!r} (rule {ending.rule})"
    failures = [sent.reply for sent in truth.replies if isinstance(sent.reply, Fail) and not sent.reply.retry]
    if truth.step.cause == "api_error" and failures:
        status, resets = failures[-1].status, failures[-1].resets_in is not None
        statuses = (status,) if play.box.writes_http_status else (status, None)
        if not ending.error or ending.error.status not in statuses or bool(ending.error.resets_at) != resets:
            yield f"{truth.step} has error {ending.error}, after {failures[-1]}"
    if truth.prompt and "started_at" not in truth.step.has:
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
    if step.cause == "died" and not play.box.writes_usage_at_once():
        del fields["usage"]
    if truth.prompt:
        fields["prompt"] = truth.prompt.text
    return fields | step.has


def _last_endings(play: Play) -> dict[str, tuple[Truth, Ending]]:
    """What a wait on each session id must give: its own last ending, unless later work was carried away from it."""
    return {
        session_id: (truth, live)
        for truth, live in play.pairs(None)
        for session_id in (*truth.carried_from, live.session_id)
    }


def _waits_across_switches(play: Play) -> Faults:
    for truth, live in play.pairs(None):
        for wait in truth.carried_from.values():
            if comes_true(wait.done, play.patience):
                yield from _ending(play, *wait.result(), truth, live)
            else:
                yield f"it never returns for {truth.step}"


def _live_waits(play: Play) -> Faults:
    try:
        for session_id, (truth, live) in _last_endings(play).items():
            yield from _ending(play, *play.live.watcher.wait(session_id, timeout=play.patience), truth, live)
    except WaitTimeout as timeout:
        yield f"it never returns: {timeout.pending}"


def _late_commands(play: Play) -> Faults:
    """Ask about each session id alone, so that no other target leads the way to it. The subagents go with the first."""
    subagents = {_target(live): (truth, live) for part in play.scenario.script for truth, live in play.pairs(part)}
    for session_id, pair in _last_endings(play).items():
        yield from _late_command(play, subagents | {session_id: pair})
        subagents = {}


def _late_command(play: Play, targets: dict[str, tuple[Truth, Ending]]) -> Faults:
    done = play.box.run("subwatch", "wait", "--timeout", str(play.patience), *targets, timeout=None)
    given = {_target(event): event for event in map(parse_event, done.stdout.splitlines())}
    for target, (truth, live) in targets.items():
        if ending := given.get(_target(live)):
            yield from _ending(play, ending, truth, live)
        else:
            yield f"{target} does not give {truth.step}: {done.stdout}{done.stderr}"
    succeeded = all(truth.step.cause == "answered" for truth, _ in targets.values())
    if done.returncode not in ((0, 3) if succeeded else (1,)):
        yield f"it exits with {done.returncode}"


def _target(event: Event) -> str:
    return getattr(event, "agent_id", None) or getattr(event, "session_id", "")


def _late_marks(play: Play) -> Faults:
    """The mark that was taken before a prompt still leads to that prompt's ending."""
    with play.box.watcher(windows=play.windows) as watcher:
        try:
            for truth, live in play.pairs(None):
                for session_id in {*truth.carried_from, live.session_id} if truth.prompt else ():
                    [ending] = watcher.wait(session_id, after=truth.prompt.mark, timeout=play.patience)
                    yield from _ending(play, ending, truth, live)
        except WaitTimeout as timeout:
            yield f"it never returns: {timeout.pending}"


def _history(play: Play) -> Faults:
    with play.box.watcher(windows=play.windows, only_tracked=True) as watcher:
        endings = watcher.history(play.live.events[0].time)
    if len(endings) != len(pairs := play.pairs(None)):
        yield f"it has {len(endings)} endings, not {len(pairs)}: {[(e.cause, e.result, e.rule) for e in endings]}"
        return
    for ending, (truth, live) in zip(endings, pairs, strict=True):
        yield from _ending(play, ending, truth, live)
