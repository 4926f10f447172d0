"""With a journal, a restart loses nothing and repeats nothing."""

import os

import pytest

from subwatch import Journal, Tally
from tests.rig import append, edit_json


async def restart(rig, **options):
    await rig.close()
    rig.clock.jump(60)
    await rig.open(journal=True, **options)
    await rig.step(3)


def journal_of(rig):
    with Journal(rig.state) as journal:
        return [event for event in journal.read(0) if event.type not in ("watcher.ready", "session.status")]


def life(rig):
    """A session's whole life, in steps."""
    session = rig.claude.start()
    yield
    session.prompt()
    first, second = session.spawn("First"), session.spawn("Second")
    session.answer("Started.")
    yield
    first.answer("One.")
    session.answer("Noted.")
    yield
    second.hit_turn_limit()
    session.answer("Both are over.")
    yield
    session.prompt()
    first.resume()
    yield
    first.answer("Two.")
    session.answer("Again.")
    yield
    session.prompt()
    session.spawn("Third").call()
    yield
    session.kill()
    yield


@pytest.mark.parametrize(("down", "up"), [(down, up) for down in range(8) for up in range(down, 9)])
async def test_the_journal_is_the_same_whenever_the_watcher_was_down(rig, down, up):
    await rig.open(journal=True)
    steps = life(rig)
    for index in range(9):
        if index == down:
            await rig.close()
        if index == up:
            await rig.open(journal=True)
            await rig.step(3)
        next(steps, None)
        await rig.step(20)
    await rig.close()
    facts = [
        (e.type.split(".")[1], getattr(e, "description", None), getattr(e, "run", None), getattr(e, "result", None))
        for e in journal_of(rig)
    ]
    assert facts == [
        ("started", None, None, None),
        ("started", "First", 1, None),
        ("started", "Second", 1, None),
        ("completed", "First", 1, "One."),
        ("completed", "Second", 1, None),
        ("settled", None, None, "Both are over."),
        ("started", "First", 2, None),
        ("completed", "First", 2, "Two."),
        ("settled", None, None, "Again."),
        ("started", "Third", 1, None),
        ("completed", "Third", 1, None),
        ("settled", None, None, None),
        ("ended", None, None, None),
    ]
    assert [event.subagents for event in rig.of("session.settled")] == [
        Tally(success=1, incomplete=1),
        Tally(success=1),
        Tally(lost=1),
    ]


async def test_what_happened_while_down_is_marked_as_caught_up(rig):
    await rig.open(journal=True)
    session = rig.claude.start()
    session.prompt()
    missed, live = session.spawn(), session.spawn()
    await rig.step()
    await rig.close()
    missed.answer("Missed.")
    await restart(rig)
    live.answer("Live.")
    await rig.step()
    assert [(event.result, event.caught_up) for event in rig.of("subagent.completed")] == [
        ("Missed.", True),
        ("Live.", False),
    ]
    assert [event.seq for event in rig.events] == list(range(1, len(rig.events) + 1))


async def test_a_session_that_came_and_went_is_found_once(rig):
    await rig.open(journal=True)
    await rig.close()
    session = rig.claude.start(entrypoint="sdk-cli")
    session.prompt()
    agent = session.spawn()
    session.clear()
    agent.answer("Done.")
    session.answer("Noted.")
    session.exit()
    for _ in range(2):
        await rig.close()
        await rig.open(journal=True)
        await rig.step(3)
    await rig.close()
    events = journal_of(rig)
    kinds = [event.type.split(".")[1] for event in events]
    assert kinds == ["started", "started", "command", "completed", "settled", "ended"]
    assert {(event.caught_up, event.pid, event.cwd, event.entrypoint) for event in events} == {
        (True, None, session.cwd, "sdk-cli")
    }
    assert (rig.verdicts, rig.settled) == ([("success", "Done.")], [("success", "Noted.")])


async def test_one_that_came_went_and_was_resumed_has_both_its_stretches(rig):
    await rig.open(journal=True)
    await rig.close()
    first = rig.claude.start()
    first.prompt()
    first.answer("First.")
    first.exit()
    second = rig.claude.start(session_id=first.session_id)
    second.prompt()
    second.answer("Second.")
    await restart(rig)
    assert sorted((event.result, event.pid) for event in rig.of("session.settled")) == [
        ("First.", None),
        ("Second.", second.pid),
    ]


async def test_a_fork_that_came_and_went_reports_only_its_own_work(rig):
    await rig.open(journal=True)
    await rig.close()
    original = rig.claude.start()
    original.prompt()
    original.answer("Original.")
    rig.clock.jump(5)
    fork = rig.claude.fork(original)
    fork.prompt()
    fork.answer("Fork.")
    fork.exit()
    original.prompt()
    original.answer("Original again.")
    original.exit()
    await restart(rig)
    assert {event.result: event.session_id for event in rig.of("session.settled")} == {
        "Original.": original.session_id,
        "Original again.": original.session_id,
        "Fork.": fork.session_id,
    }


async def test_a_first_start_reports_no_history(rig):
    for end in ("exit", "kill", "answer"):
        session = rig.claude.start()
        session.prompt()
        session.spawn().answer("Old.")
        getattr(session, end)()
    await rig.open(journal=True)
    await restart(rig)
    assert rig.types == ["session.started", "watcher.ready", "watcher.ready"]


async def test_run_numbers_survive_a_verdict_that_the_file_does_not_show(rig):
    await rig.open(journal=True)
    session = rig.claude.start()
    session.prompt()
    agent = session.spawn()
    agent.answer("I think so.", receipt=False)
    await rig.step(600)
    await rig.close()
    agent.send_back()
    agent.answer("Now it is.")
    await restart(rig)
    assert [(event.run, event.result) for event in rig.of("subagent.completed")] == [
        (1, "I think so."),
        (2, "Now it is."),
    ]


async def test_a_session_whose_record_was_removed_is_still_followed(rig):
    await rig.open(journal=True)
    session = rig.claude.start()
    session.prompt()
    agent = session.spawn()
    await rig.step()
    session.record.unlink()
    await restart(rig)
    await rig.step(20)
    agent.answer("Done.")
    await rig.step()
    assert rig.verdicts == [("success", "Done.")]


async def test_a_stretch_that_wrote_nothing_more_still_settles(rig):
    await rig.open(journal=True)
    session = rig.claude.start()
    session.prompt()
    session.start_shell()
    session.answer("Serving.")
    await rig.step(100)
    await restart(rig)
    await rig.close()
    session.set_status("idle")
    await restart(rig)
    assert rig.settled == [("success", "Serving.")]


async def test_keys_and_past_endings_are_intact(rig):
    await rig.open(journal=True)
    session = rig.claude.start()
    rig.watcher.track("job", pid=session.pid)
    session.prompt()
    agent = session.spawn()
    agent.answer("Done.")
    session.answer("First.")
    await rig.step(1)
    await restart(rig, only_tracked=True)
    assert [event.result for event in await rig.soon(rig.watcher.wait("job", agent.agent_id))] == ["First.", "Done."]
    session.prompt()
    session.answer("Second.")
    await rig.step(1)
    assert [event.key for event in rig.of("session.settled")] == ["job", "job"]


async def test_events_resume_from_a_cursor(rig):
    await rig.open(journal=True)
    session = rig.claude.start()
    session.prompt()
    session.answer("Done.")
    await rig.step(1)
    await restart(rig)
    stream = rig.watcher.events(since=2)
    session.exit()
    await rig.step()
    assert [await anext(stream) for _ in rig.events[2:]] == rig.events[2:]
    await stream.aclose()


async def test_no_results_keeps_conversation_out_of_what_is_stored_and_sent(rig):
    await rig.open(journal=True, results=False)
    session = rig.claude.start()
    session.prompt("SECRET")
    session.spawn("SECRET").answer("SECRET")
    failing = session.spawn("SECRET", background=False)
    session._result(failing.tool_use_id, "SECRET", None, is_error=True)
    session.answer("SECRET")
    session.set_status("idle")
    await rig.step(5)
    assert (rig.verdicts, rig.settled) == ([("success", None), ("error", None)], [("success", None)])
    assert not any("SECRET" in event.to_json() for event in rig.events)
    assert not any(b"SECRET" in path.read_bytes() for path in rig.state.iterdir())


async def test_a_session_that_was_cleared_and_left_while_we_were_down_loses_nothing(rig):
    await rig.open(journal=True)
    session = rig.claude.start()
    session.prompt()
    agent = session.spawn()
    await rig.step()
    await rig.close()
    for _ in range(2):
        session.clear()
        agent.call()
    agent.answer("Done.")
    session.answer("Noted.")
    session.exit()
    await restart(rig)
    assert (rig.verdicts, rig.settled) == ([("success", "Done.")], [("success", "Noted.")])
    started, ended = ([event.session_id for event in rig.of(kind)] for kind in ("session.started", "session.ended"))
    assert sorted(started) == sorted(ended) and len(set(started)) == len(started) == 3


async def test_a_lost_notice_divides_the_work_of_two_processes_that_were_never_seen(rig):
    await rig.open(journal=True)
    await rig.close()
    first = rig.claude.start()
    first.prompt()
    agent = first.spawn()
    first.exit(writes_cost=False)
    rig.clock.jump(5)
    second = rig.claude.start(session_id=first.session_id)
    second._notify(agent.agent_id, "stopped", 'Agent "Job" didn\'t finish before the previous session ended', None)
    second.answer("Noted.")
    second.exit()
    await restart(rig)
    assert (rig.verdicts, rig.settled) == ([("lost", None)], [("lost", None), ("success", "Noted.")])


async def test_runs_from_before_the_first_start_do_not_settle_a_session_again(rig):
    session = rig.claude.start()
    session.prompt()
    session.spawn().answer("Old.")
    await rig.open(journal=True)
    session.answer("Done.")
    await rig.step(1)
    await restart(rig)
    assert rig.settled == [("success", "Done.")]


async def test_a_loss_that_was_reported_does_not_count_against_a_later_process(rig):
    await rig.open(journal=True)
    first = rig.claude.start()
    first.prompt()
    first.spawn()
    await rig.step(1)
    first.exit()
    await rig.step(1)
    await rig.close()
    second = rig.claude.start(session_id=first.session_id)
    second.prompt()
    second.answer("Done.")
    second.exit()
    await restart(rig)
    assert rig.settled == [("stopped", None), ("success", "Done.")]


async def test_a_queued_prompt_after_a_slow_stop_hook_is_no_pause(rig):
    await rig.restart()
    session = rig.claude.start()
    session.prompt()
    await rig.step(1)
    await rig.close()
    session._final_text("Half.")  # The record stays busy while the hook runs.
    await rig.step(2)
    session._queue_operation("enqueue", content="And the rest.")
    await rig.step(2)
    session._system("turn_duration")
    session._hear("And the rest.", origin={"kind": "human"}, promptSource="queued")
    session.call()
    await rig.restart()
    assert rig.settled == []


async def test_after_a_restart_an_old_shell_still_holds_no_later_stretch(rig):
    await rig.restart()
    session = rig.claude.start()
    session.prompt()
    session.start_shell()
    session.answer("Serving.")
    await rig.step(3)
    await rig.turn(session, "Second.")
    session.prompt()
    session.call()
    await rig.step(3)
    await rig.restart()
    session.answer("Third.")
    await rig.step(1)
    assert [result for _, result in rig.settled] == ["Serving.", "Second.", "Third."]


@pytest.mark.parametrize(("end", "verdict"), [("answer", ("success", "Done.")), ("kill", ("lost", None))])
async def test_a_restart_in_a_second_run_passes_over_a_first_that_was_never_watched(rig, end, verdict):
    session = rig.claude.start()
    session.prompt()
    agent = session.spawn()
    agent.answer("The first run's.")
    session.answer()
    rig.clock.stall(60)
    await rig.open(journal=True)
    session.prompt()
    agent.resume()
    await rig.step(60)
    await rig.restart()
    agent.answer("Done.") if end == "answer" else session.kill()
    await rig.step(3)
    assert [(event.run, event.outcome, event.result) for event in rig.of("subagent.completed")] == [(2, *verdict)]


@pytest.mark.parametrize("dated_by", ["statusUpdatedAt", "updatedAt"])
async def test_a_status_that_comes_ahead_of_its_prompt_does_not_make_news_of_the_last_turn(rig, dated_by):
    session = rig.claude.start()
    session.prompt()
    session.answer("Old.")
    rig.clock.stall(60)
    session.set_status("busy")
    edit_json(session.record, **{"statusUpdatedAt": ...} | {dated_by: rig.clock.wall() * 1000})
    await rig.open()
    await rig.turn(session, "New.")
    assert [event.result for event in rig.of("session.settled")] == ["New."]


async def test_nor_does_a_subagent_whose_lines_come_ahead_of_its_prompt(rig):
    session = rig.claude.start()
    session.prompt()
    session.fail()
    await rig.step(0.1)
    await rig.open()
    flushed = session.transcript.stat().st_size
    session.prompt()
    agent = session.spawn()
    unflushed = session.transcript.read_bytes()[flushed:]
    os.truncate(session.transcript, flushed)
    await rig.step(0.1)
    append(session.transcript, unflushed)
    await rig.step(0.1)
    agent.answer("Done.")
    session.answer("New.")
    await rig.step(3)
    assert rig.settled == [("success", "New.")]
