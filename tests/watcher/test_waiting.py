import asyncio
import itertools
from datetime import UTC, datetime

import pytest

from subwatch import AmbiguousTarget, SessionAnswered, SessionEnded, SubwatchError, UnknownTarget, WaitTimeout
from subwatch.sources.claude.files.catalog import Catalog
from tests.rig import is_waiting, lines_of, withheld
from tests.systems import spelt

SESSION = "5e551011-0000-4000-8000-000000000000"


def fan_out(session):
    agent = session.spawn()
    session.answer("Started.")
    yield agent
    agent.answer("Done.")
    session.answer("Noted.")
    yield
    session.exit()


def killed(session):
    agent = session.spawn()
    session.answer("Started.")
    yield agent
    yield
    session.kill()


def cleared(session):
    agent = session.spawn()
    session.answer("Started.")
    yield agent
    session.clear()
    agent.answer("Done.")
    session.answer("Noted.")
    yield
    session.exit()


def rate_limited(session):
    agent = session.spawn(background=False)
    yield agent
    agent.fail()
    session.fail()
    yield
    session.exit()


@pytest.mark.parametrize("begin", ["before", "during", "at rest", "after"])
@pytest.mark.parametrize(
    ("story", "of_session", "of_agent"),
    [
        (fan_out, ("success", "Noted."), ("success", "Done.")),
        (cleared, ("success", "Noted."), ("success", "Done.")),
        (killed, ("lost", None), ("lost", None)),
        (rate_limited, ("error", None), ("error", None)),
    ],
)
async def test_a_wait_gives_the_same_whenever_it_begins(rig, story, of_session, of_agent, begin):
    waits = []

    async def maybe_wait(now, *targets):
        if now == begin:
            await rig.open()
            waits.extend([await rig.task(rig.watcher.wait(target)) for target in targets])
        await rig.step(1)

    await maybe_wait("before", SESSION)
    session = rig.claude.start(session_id=SESSION)
    session.prompt()
    steps = story(session)
    agent = next(steps)
    targets = SESSION, agent.agent_id, agent.tool_use_id
    await maybe_wait("during", *targets)
    next(steps)
    await maybe_wait("at rest", *targets)
    next(steps, None)
    await maybe_wait("after", *targets)
    endings = [(event.outcome, event.result) for wait in waits for event in wait.result()]
    assert endings == [of_session, of_agent, of_agent][: len(waits)]


async def test_a_late_wait_gives_the_same_ids_and_sends_nothing(rig):
    session = await rig.working()
    agent = session.spawn()
    agent.answer("Done.")
    session.answer("Noted.")
    await rig.step(1)
    session.exit()
    await rig.close()
    live = [*rig.of("subagent.completed"), *rig.of("session.settled")]
    rig.events.clear()
    await rig.open()
    late = await rig.soon(rig.watcher.wait(agent.agent_id, session.session_id))
    assert [event.id for event in late] == [event.id for event in live]
    assert rig.types == ["watcher.ready"]


@pytest.mark.parametrize("over", [False, True])
@pytest.mark.parametrize(
    "target", [lambda s: s.session_id[:6], lambda s: "shop", lambda s: s.pid, lambda s: str(s.pid)]
)
async def test_a_session_is_found_by_prefix_name_or_pid(rig, target, over):
    session, other = rig.claude.start(name="shop", session_id=SESSION), rig.claude.start(name="other")
    for each in (session, other):
        each.prompt()
        each.answer(each.session_id)
        if over:
            each.kill()
    await rig.open()
    [event] = await rig.soon(rig.watcher.wait(target(session)), 0.3)
    assert event.result == SESSION


@pytest.mark.parametrize("over", [False, True])
async def test_a_prefix_must_be_unique(rig, over):
    for digit in "12":
        session = rig.claude.start(session_id=SESSION[:-1] + digit)
        session.prompt()
        if over:
            session.exit()
    await rig.open()
    with pytest.raises(AmbiguousTarget, match="more than one"):
        await rig.watcher.wait(SESSION[:8])


async def test_a_session_at_work_is_not_answered_with_its_previous_turn(rig):
    session = await rig.working()
    session.answer("First.")
    await rig.step(1)
    session.set_status("busy")  # The record comes before the prompt is flushed.
    waiting = await rig.task(rig.watcher.wait(session.session_id))
    session.prompt()
    session.answer("Second.")
    await rig.step(1)
    assert waiting.result()[0].result == "Second."


async def test_nor_is_one_whose_turn_was_over_before_its_lines_were_flushed(rig):
    session = await rig.working()
    session.answer("First.")
    await rig.step(1)
    with withheld(session.transcript) as flush:
        session.prompt()
        session.answer("Second.")
    waiting = await rig.task(rig.watcher.wait(session.session_id))
    await rig.step(0.1)
    flush()
    await rig.step(1)
    assert waiting.result()[0].result == "Second."


async def test_a_resumed_session_is_not_answered_with_its_last_processs_turn(rig):
    first = await rig.working()
    first.answer("First.")
    first.exit()
    await rig.step(1)
    second = rig.claude.start(session_id=first.session_id)
    waiting = await rig.task(rig.watcher.wait(first.session_id))
    second.prompt()
    second.answer("Second.")
    await rig.step(1)
    assert waiting.result()[0].result == "Second."


@pytest.mark.parametrize("over", [False, True])
async def test_after_a_mark_the_previous_ending_does_not_count(rig, over):
    session = await rig.working()
    agent = session.spawn()
    agent.answer("One.")
    session.answer("First.")
    await rig.step(1)
    if over:
        session.exit()
        await rig.step(1)
    waiting = await rig.task(rig.watcher.wait(session.session_id, agent.agent_id, after=rig.watcher.mark()))
    await rig.step(60)
    assert not waiting.done()
    if over:
        session = agent.session = agent._parent = rig.claude.start(session_id=session.session_id)
    session.prompt()
    agent.resume()
    agent.answer("Two.")
    session.answer("Second.")
    await rig.step(1)
    assert [event.result for event in waiting.result()] == ["Second.", "Two."]


async def test_after_a_mark_a_death_ends_the_wait(rig):
    session = await rig.working()
    session.answer()
    await rig.step(1)
    waiting = await rig.task(rig.watcher.wait(session.session_id, after=rig.watcher.mark()))
    await rig.step(1)
    session.kill()
    await rig.step()
    assert isinstance(waiting.result()[0], SessionEnded)


@pytest.mark.parametrize("end", ["kill", "exit"])
async def test_an_exit_just_before_the_mark_is_not_taken_for_the_retrys(rig, end):
    session = await rig.working()
    getattr(session, end)()
    rig.clock.stall(0.01)
    mark = rig.watcher.mark()  # The host has not let the watcher run since.
    rig.clock.stall(0.01)
    waiting = await rig.task(rig.watcher.wait(session.session_id, after=mark))
    await rig.step(1)
    await rig.turn(rig.claude.resume(session), "Retried.")
    assert waiting.result()[0].result == "Retried."


async def test_a_late_wait_for_a_subagent_reads_every_process_that_ran_it(rig, monkeypatch):
    monkeypatch.setattr("subwatch.loop.loop.SLICE", 0)
    monkeypatch.setattr("subwatch.loop.loop._LONGEST_TURN", 0)  # Each process is read in a turn of its own.
    first = rig.claude.start()
    first.prompt()
    agent = first.spawn()
    agent.answer("One.")
    first.answer()
    first.kill()
    rig.clock.stall(1)
    second = rig.claude.resume(first)
    second.prompt()
    agent.resume()
    agent.fail()
    second.answer()
    second.exit()
    rig.clock.stall(60)
    watcher = await rig.open()
    [event] = await rig.soon(watcher.wait(agent.agent_id), 1)
    assert (event.run, event.outcome) == (2, "error")


async def test_a_mark_can_be_taken_on_another_thread(rig):
    watcher = await rig.open()
    assert await asyncio.to_thread(watcher.mark) == watcher.mark()


async def test_until_turn_settled_and_ended(rig):
    session = await rig.working()
    waits = [await rig.task(rig.watcher.wait(session.session_id, until=u)) for u in ("turn", "settled", "ended")]
    shell = session.start_shell()
    session.answer("Serving.")
    await rig.step(1)
    assert [wait.done() for wait in waits] == [True, False, False]
    assert isinstance(waits[0].result()[0], SessionAnswered)
    assert await rig.soon(rig.watcher.wait(session.session_id, until="turn")) == waits[0].result()
    session.end_shell(shell)
    next_turn = await rig.task(rig.watcher.wait(session.session_id, until="turn"))
    session.answer("Over.")
    await rig.step(1)
    assert [wait.done() for wait in waits] == [True, True, False]
    session.exit()
    await rig.step()
    assert [wait.result()[0].result for wait in (*waits, next_turn)] == ["Serving.", "Over.", "Over.", "Over."]


async def test_blocked_returns_only_if_asked_for(rig):
    session = await rig.working()
    agent, other = session.spawn(), rig.claude.start()
    plain = await rig.task(rig.watcher.wait(session.session_id))
    asked = await rig.task(rig.watcher.wait(agent.agent_id, other.session_id, blocked=True))
    session.block("permission prompt")
    await rig.step(1)
    assert [event.reason for event in asked.result()] == ["permission prompt"]
    [still] = await rig.soon(rig.watcher.wait(session.session_id, blocked=True, after=rig.watcher.mark()))
    assert still.type == "session.blocked"
    assert is_waiting(plain)


async def test_first_returns_those_that_have_finished(rig):
    session = await rig.working()
    slow, quick = session.spawn(), session.spawn()
    waiting = await rig.task(rig.watcher.wait(slow.agent_id, quick.agent_id, first=True))
    quick.answer("Quick.")
    await rig.step()
    assert [event.result for event in waiting.result()] == ["Quick."]


async def test_a_timeout_says_how_each_target_stands(rig):
    session = await rig.working()
    slow, quick = session.spawn(), session.spawn()
    slow.call("Bash")
    quick.answer("Quick.")
    with pytest.raises(WaitTimeout) as caught:
        await rig.watcher.wait(slow.agent_id, quick.agent_id, "nobody", timeout=0)
    assert caught.value.finished[quick.agent_id].result == "Quick."
    assert caught.value.pending[slow.agent_id] == "pending, waiting for the result of Bash"
    assert "nobody: never seen" in str(caught.value)
    assert spelt(rig.folder) in str(caught.value)
    assert caught.value.never_seen == {"nobody"}


async def test_a_session_that_ends_unprompted_ends_the_wait(rig):
    await rig.open()
    session = rig.claude.start()
    waiting = await rig.task(rig.watcher.wait(session.session_id))
    session.exit()
    await rig.step()
    assert isinstance(waiting.result()[0], SessionEnded)


@pytest.mark.parametrize(
    ("targets", "options"),
    [
        ((), {}),
        (("",), {}),
        ((0,), {}),
        (("a",), {"until": "done"}),
        (("a",), {"after": "now"}),
        (("a",), {"after": 5}),
        (("a",), {"timeout": "5"}),
    ],
)
async def test_bad_arguments_are_refused(rig, targets, options):
    await rig.open()
    with pytest.raises(ValueError, match=r"target|until|mark|timeout"):
        await rig.watcher.wait(*targets, **options)


async def test_a_target_leads_nowhere_outside_the_folder(rig):
    session = rig.claude.start()
    session.prompt()
    session.answer("Outside.")
    session.exit()
    session.transcript.rename(rig.folder.parent / "outside.jsonl")
    await rig.open()
    with pytest.raises(UnknownTarget):
        await rig.watcher.explain("../../../outside")


async def test_closing_the_watcher_ends_a_wait(rig):
    await rig.open()
    waiting = await rig.task(rig.watcher.wait("nobody"))
    await rig.close()
    with pytest.raises(SubwatchError, match="closed"):
        await waiting


@pytest.mark.parametrize("begin", ["before", "during", "after"])
async def test_follow_gives_the_past_and_the_rest_until_it_settles(rig, begin):
    async def collect():
        return [event async for event in rig.watcher.follow(SESSION) if event.type != "session.status"]

    async def maybe_follow(now):
        if now == begin:
            await rig.open()
            following.append(await rig.task(collect()))
        await rig.step(1)

    following = []
    await maybe_follow("before")
    session = rig.claude.start(session_id=SESSION)
    session.prompt()
    session.spawn().answer("One.")
    second = session.spawn()
    await maybe_follow("during")
    second.answer("Two.")
    session.answer("Noted.")
    session.exit()
    await maybe_follow("after")
    events = await asyncio.wait_for(following[0], 10)
    assert [event.type.split(".")[1] for event in events] == ["started", *["started", "completed"] * 2, "settled"]
    assert [event.result for event in events if hasattr(event, "result")] == ["One.", "Two.", "Noted."]


async def test_follow_leaves_out_earlier_stretches(rig):
    session = await rig.working()
    session.spawn().answer("Old.")
    session.answer("First.")
    await rig.step(1)
    session.prompt()

    async def results():
        return [event.result async for event in rig.watcher.follow(session.session_id) if hasattr(event, "result")]

    following = await rig.task(results())
    session.answer("Second.")
    await rig.step(1)
    assert following.result() == ["Second."]


async def test_many_sessions_that_end_at_once_each_end_their_wait(rig):
    watcher = await rig.open()
    sessions = [rig.claude.start() for _ in range(80)]
    task = await rig.task(watcher.wait(*(session.session_id for session in sessions), until="ended"))
    for session in sessions:
        session.exit()
    await rig.step(1)
    assert [type(event) for event in await task] == [SessionEnded] * 80


async def test_the_first_ending_after_a_mark_is_the_one_returned(rig):
    watcher, session = await rig.open(), rig.claude.start()
    await rig.turn(session, "Before.")
    mark = watcher.mark()
    await rig.turn(session, "First.")
    await rig.turn(session, "Second.")
    [event] = await rig.soon(watcher.wait(session.session_id, after=mark))
    assert event.result == "First."


async def test_a_late_wait_finds_a_teammate_by_the_call_that_spawned_it(rig):
    session = rig.claude.start()
    session.prompt()
    teammate = session.teammate("checker")
    [call] = lines_of(session.transcript)[1]["message"]["content"]
    teammate.answer("Checked.")
    session.answer()
    session.exit()
    watcher = await rig.open()
    [event] = await rig.soon(watcher.wait(call["id"]), 3)
    assert event.result == "Checked."


async def test_old_sessions_are_searched_once_for_all_targets(rig, monkeypatch):
    agents = []
    for _ in range(3):
        session = rig.claude.start()
        session.prompt()
        agents.append(session.spawn())
        agents[-1].answer("Done.")
        session.answer()
        session.exit()
    await rig.open()
    searches, sessions = [], Catalog.sessions
    monkeypatch.setattr(Catalog, "sessions", lambda self: searches.append(self) or sessions(self))
    endings = await rig.soon(rig.watcher.wait(*(agent.agent_id for agent in agents)), 2)
    assert ([event.agent_id for event in endings], len(searches)) == ([agent.agent_id for agent in agents], 1)


async def test_a_timeout_covers_the_search_of_old_sessions(rig, monkeypatch):
    await rig.open()
    monkeypatch.setattr(Catalog, "sessions", lambda self: itertools.repeat(self.guess("old", "/shop")))
    monkeypatch.setattr("subwatch.queries.slices.SLICE", -1)
    with pytest.raises(WaitTimeout, match="looking among old sessions"):
        await rig.watcher.wait("nobody", timeout=0)


async def test_a_late_wait_takes_in_the_lines_that_follow_the_removal_of_the_record(rig):
    session = rig.claude.start(entrypoint="sdk-cli")
    session.prompt()
    session.record.unlink()
    await rig.open()
    waiting = await rig.task(rig.watcher.wait(session.session_id))
    await rig.step(0.2)
    session._final_text("Done.")
    await rig.step(2)
    assert waiting.result()[0].result == "Done."


@pytest.mark.parametrize("end", ["exit", "kill"])
@pytest.mark.parametrize("seen", [True, False])
async def test_a_name_passes_on_to_the_next_session_that_has_it(rig, end, seen):
    if seen:
        await rig.open()
    old = rig.claude.start(name="shop")
    await rig.turn(old, "Old.")
    getattr(old, end)()
    await rig.step(3) if seen else await rig.open()
    waiting = await rig.task(rig.watcher.wait("shop", after=rig.watcher.mark()))
    new = rig.claude.start(name="shop")
    new.prompt()
    await rig.step(10)
    new.answer("New.")
    await rig.step(1)
    assert waiting.result()[0].result == "New."


async def test_a_wait_for_a_subagents_next_run_ends_with_its_session(rig):
    session = await rig.working()
    agent = session.spawn()
    agent.answer("Done.")
    session.answer()
    await rig.step(1)
    waiting = await rig.task(rig.watcher.wait(agent.agent_id, after=rig.watcher.mark()))
    await rig.step(1)
    session.exit()
    await rig.step(1)
    assert isinstance(waiting.result()[0], SessionEnded)


async def test_follow_with_a_mark_gives_nothing_of_the_work_after_the_ending_that_is_meant(rig):
    watcher, session = await rig.open(), rig.claude.start()
    mark = watcher.mark()
    await rig.turn(session, "First.")
    await rig.turn(session, "Second.")

    async def results():
        return [
            event.result async for event in watcher.follow(session.session_id, after=mark) if hasattr(event, "result")
        ]

    assert await rig.soon(results()) == ["First."]


@pytest.mark.parametrize("seen", [True, False])
async def test_history_has_a_kill_that_came_long_after_the_sessions_own_last_line(rig, seen):
    if seen:
        await rig.open()
    session, agent = await rig.delegating()
    await rig.step(60)
    since = datetime.fromtimestamp(rig.clock.wall(), UTC)
    await rig.step(1) if seen else agent.call()
    session.kill()
    await rig.step(3) if seen else await rig.open()
    asking = await rig.task(rig.watcher.history(since))
    while not asking.done():  # Its reader waits for file events of its own, which a thread sets up.
        await rig.step(0.5)
    assert [event.outcome for event in asking.result()] == ["lost"]


async def test_an_error_in_a_progress_callback_is_not_taken_for_a_timeout(rig):
    def progress(*_):
        raise TimeoutError("the host's own")

    await rig.open()
    with pytest.raises(TimeoutError, match="own"):
        await rig.watcher.wait("nobody", progress=progress)
