"""Transcripts are followed through moves, /clear, forks, resumes and symlinks, and read once."""

import shutil

import pytest

from subwatch import Tally
from subwatch.sources.claude.files import transcript
from subwatch.system import tail
from subwatch.testing import SimulatedSession
from tests.rig import append, edit_json
from tests.systems import spelt


@pytest.mark.parametrize("meta_follows", [True, False])
async def test_a_subagent_runs_through_a_clear(rig, meta_follows):
    session = await rig.working()
    agent = session.spawn("Job")
    agent.call()
    session.answer("Started.")
    await rig.step(1)
    session.clear()
    if not meta_follows:
        agent.transcript.with_suffix(".meta.json").unlink()
    agent.tool_result()
    await rig.step(10)
    agent.answer("Done.")
    session.answer("Noted.")
    await rig.step(1)
    assert rig.types[2:] == ["subagent.started", "session.command", "subagent.completed", "session.settled"]
    [completed] = rig.of("subagent.completed")
    assert (completed.session_id, completed.description, completed.transcript) == (
        session.session_id,
        "Job",
        spelt(agent.transcript),
    )


async def test_a_late_attach_finds_the_other_side_of_a_clear(rig):
    session = rig.claude.start()
    session.prompt()
    agent = session.spawn()
    agent.answer("One.")
    agent.resume()
    session.clear()
    agent.call()
    await rig.open()
    assert [event.run for event in rig.of("subagent.started")] == [2]


async def test_so_does_one_that_comes_between_the_record_of_a_clear_and_its_lines(rig):
    session = rig.claude.start()
    session.prompt("Migrate.")
    agent = session.spawn()
    session.answer("Started.")
    session.clear()
    unflushed = session.transcript.rename(session.transcript.with_suffix(".queued"))
    await rig.open()
    unflushed.rename(session.transcript)
    await rig.step(1)
    agent.answer("Done.")
    session.answer("Noted.")
    await rig.step(3)
    assert [(event.prompt, event.result) for event in rig.of("session.settled")] == [("Migrate.", "Noted.")]


async def test_after_a_clear_the_old_session_belongs_to_whoever_resumes_it(rig):
    session = await rig.working()
    session.answer("First.")
    old_id = session.session_id
    await rig.step(1)
    session.clear()
    await rig.step(1)
    other = rig.claude.start(session_id=old_id)
    other.prompt()
    other.call()
    await rig.step(1)
    session.exit()
    await rig.step(10)
    assert rig.settled == [("success", "First.")]


@pytest.mark.parametrize("says_when", [True, False])
async def test_resuming_inside_a_process_makes_no_news_of_that_sessions_history(rig, says_when):
    await rig.open()
    session, other = rig.claude.start(), rig.claude.start()
    other.prompt()
    other.spawn().call()
    other.kill()
    await rig.step(60)
    session.prompt()
    session.answer("Mine.")
    await rig.step(1)
    rig.events.clear()
    session.session_id = other.session_id
    session._save(**{"sessionSince": rig.claude.disk.milliseconds()} if says_when else {})
    await rig.step(60)
    session.prompt()
    session.answer("Mine too.")
    await rig.step(1)
    assert (rig.types, rig.settled) == (["session.settled"], [("success", "Mine too.")])


async def test_files_move_with_a_worktree_and_are_not_read_again(rig, monkeypatch):
    session = await rig.working()
    agent = session.spawn()
    agent.call()
    await rig.step()
    read = []
    parse = transcript.TranscriptReader.read
    monkeypatch.setattr(
        transcript.TranscriptReader, "read", lambda self, data, *rest: read.append(data) or parse(self, data, *rest)
    )
    session.enter_worktree("/home/dev/shop/.claude/worktrees/fix")
    await rig.step(10)
    assert not read
    agent.answer("Done.")
    session.answer("Noted.")
    await rig.step(1)
    assert (rig.verdicts, rig.settled) == ([("success", "Done.")], [("success", "Noted.")])
    assert len(read) == len(set(read))


async def test_a_subagent_goes_on_under_another_project_while_the_session_stays(rig):
    session = await rig.working()
    agent = session.spawn()
    agent.call()
    await rig.step()
    home, session.cwd = session.cwd, "/elsewhere"
    session._save()
    agent.answer("Done.", receipt=False)
    session.cwd = home
    session._notify(agent.agent_id, "completed", "finished", None)
    assert (await rig.verdict_after(0)).result == "Done."


async def test_a_session_is_found_by_its_id_where_its_cwd_misleads(rig):
    await rig.open()
    session = rig.claude.start()
    await rig.step()
    session.prompt()
    session.spawn().answer("Done.")
    edit_json(session.record, cwd="/somewhere/else")
    (rig.folder / "projects/-home-dev-shop").rename(rig.folder / "projects/hashed-1a2b")
    await rig.step()
    assert rig.verdicts == [("success", "Done.")]


async def test_a_forks_copied_history_is_not_news(rig):
    session = await rig.working()
    session.spawn().call()
    session.start_shell()
    session.answer("Started.")
    await rig.step(1)
    rig.events.clear()
    fork = rig.claude.fork(session)
    await rig.step(60)
    fork.prompt()
    fork.answer("Forked.")
    assert (await rig.verdict_after(0, "session.settled")).subagents == Tally()
    assert rig.types == ["session.started", "session.settled"]


async def test_a_lost_subagent_is_resumed_by_the_next_process_as_its_second_run(rig):
    first = await rig.working()
    agent = first.spawn()
    agent.call()
    first.kill()
    await rig.step(1)
    second = agent.session = agent._parent = rig.claude.start(session_id=first.session_id)
    second._notify(agent.agent_id, "stopped", 'Agent "Job" didn\'t finish before the previous session ended', None)
    await rig.step(1)
    agent._calls.clear()
    agent.resume()
    agent.answer("Done.")
    await rig.step()
    assert [(e.run, e.outcome, e.pid) for e in rig.of("subagent.completed")] == [
        (1, "lost", first.pid),
        (2, "success", second.pid),
    ]


async def test_a_resume_that_overtakes_the_death_keeps_its_own_work(rig):
    first = await rig.working()
    first.call()
    await rig.step()
    first.kill()
    second = rig.claude.start(session_id=first.session_id)
    second.prompt()
    second.spawn().call()
    await rig.step(1)
    assert [(event.outcome, event.pid) for event in rig.of("session.settled")] == [("lost", first.pid)]
    assert not rig.verdicts


class TestTwoProcessesOnOneSession:
    async def test_the_one_that_works_reports_it(self, rig):
        idle = await rig.working()
        idle.answer("First.")
        await rig.step(1)
        busy = rig.claude.start(session_id=idle.session_id)
        busy.prompt()
        agent = busy.spawn()
        await rig.step(1)
        idle.exit()
        await rig.step(1)
        agent.answer("Done.")
        busy.answer("Second.")
        await rig.step(1)
        assert rig.verdicts == [("success", "Done.")]
        assert [(e.result, e.pid) for e in rig.of("session.settled")] == [("First.", idle.pid), ("Second.", busy.pid)]

    async def test_ones_exit_does_not_lose_the_others_subagent(self, rig):
        first = await rig.working()
        agent = first.spawn()
        await rig.step(1)
        second = rig.claude.start(session_id=first.session_id)
        second.prompt()
        agent.call()
        await rig.step(1)
        second.kill()
        await rig.step(1)
        agent.answer("Done.")
        await rig.step()
        assert [(event.run, event.outcome) for event in rig.of("subagent.completed")] == [(1, "success")]
        assert len(rig.of("subagent.started")) == 1


class TestGoingToTheBackground:
    async def test_the_run_and_the_key_go_on_in_the_new_process(self, rig):
        session = await rig.working()
        rig.watcher.track("job", session_id=session.session_id)
        agent = session.spawn()
        agent.call()
        session.answer("Started.")
        waiting = await rig.task(rig.watcher.wait(session.session_id))
        heir = rig.claude.send_to_background(session)
        await rig.step(3)
        agent.call()
        await rig.step(60)
        agent.answer("Done.")
        heir.answer("Noted.")
        await rig.step(1)
        assert [(e.run, e.outcome, e.key) for e in rig.of("subagent.completed")] == [(1, "success", "job")]
        assert len(rig.of("subagent.started")) == 1
        assert rig.settled == [("success", "Noted.")]
        assert waiting.result() == rig.of("session.settled")

    async def test_with_no_heir_the_interrupt_stands(self, rig):
        session = await rig.working()
        agent = session.spawn()
        session.block("dialog open")
        agent._interrupt()
        await rig.step(1)
        session.exit()
        assert (await rig.verdict_after(10)).outcome == "stopped"

    async def test_a_turn_in_progress_is_not_lost(self, rig):
        session = await rig.working()
        heir = rig.claude.start()
        append(
            session.transcript,
            {"type": "continued-in", "continuedInSessionId": heir.session_id, "timestamp": rig.claude.disk.timestamp()},
        )
        session.exit()
        heir.set_status("busy")
        await rig.step(60)
        assert (rig.settled, [event.pid for event in rig.of("session.ended")]) == ([], [session.pid])
        heir.answer("Done.")
        assert (await rig.verdict_after(0, "session.settled")).result == "Done."


async def test_the_clis_own_helpers_are_not_subagents(rig):
    agent = (await rig.working()).spawn()
    for helper in ("acompact-1f", "aprompt_suggestion-2e", "aside_question-3d"):
        shutil.copy(agent.transcript, agent.transcript.with_name(f"agent-{helper}.jsonl"))
    await rig.step()
    assert [event.agent_id for event in rig.of("subagent.started")] == [agent.agent_id]


async def test_a_meta_file_alone_starts_a_run_unless_the_cli_keeps_no_transcripts(rig):
    kept, unkept = await rig.working(), rig.claude.start()
    agents = [kept.spawn(), unkept.spawn()]
    for path in (*(agent.transcript for agent in agents), unkept.transcript):
        path.unlink()
    await rig.step()
    assert [event.agent_id for event in rig.of("subagent.started")] == [agents[0].agent_id]


async def test_a_long_history_gives_its_receipts_and_its_last_turn(rig, monkeypatch):
    monkeypatch.setattr(tail, "CHUNK", 1500)
    session = rig.claude.start()
    session.prompt()
    for background in (True, False):
        agent = session.spawn(background=background)
        agent.answer("Old.")
        edit_json(agent.transcript.with_suffix(".meta.json"), finished=...)
        for _ in range(10):
            session.call()
            session.tool_result("x" * 300)
    session.answer("Last.")
    for _ in range(20):
        append(session.transcript, {"type": "api-request-blob", "data": "x" * 500})
    await rig.open()
    [settled] = await rig.soon(rig.watcher.wait(session.session_id), 0.3)
    assert (settled.result, settled.subagents) == ("Last.", Tally(success=2))


OPEN_WORK = {
    "shell": (SimulatedSession.start_shell, SimulatedSession.end_shell),
    "monitor": (SimulatedSession.start_monitor, SimulatedSession.end_monitor),
    "MCP call": (SimulatedSession.start_mcp_call, SimulatedSession.end_mcp_call),
    "wake-up": (lambda session: session.schedule_wakeup(3600), SimulatedSession.cancel),
    "schedule": (lambda session: session.schedule(3600), SimulatedSession.cancel),
    "recurring schedule": (lambda session: session.schedule(3600, recurring=True), SimulatedSession.cancel),
}


def confirmations(rig):
    return [settled.confirmed for settled in rig.of("session.settled")]


async def attach_after_much_talk(rig, monkeypatch, session, chunk=1500):
    monkeypatch.setattr(tail, "CHUNK", chunk)
    for _ in range(20):
        session.say("x" * 1000)
    rig.clock.jump(100)
    await rig.open()
    session.answer("Serving.")
    await rig.step(1)
    await rig.step(600)


@pytest.mark.parametrize("chunk", [100, 4000], ids=["a line at a time", "many lines at once"])
@pytest.mark.parametrize("ended", [False, True])
@pytest.mark.parametrize("kind", OPEN_WORK)
async def test_work_that_was_launched_in_a_long_history_still_holds_its_session(rig, monkeypatch, kind, ended, chunk):
    start, end = OPEN_WORK[kind]
    session = rig.claude.start(entrypoint="claude-vscode")
    session.prompt()
    task = start(session)
    if ended:
        end(session, task)
    await attach_after_much_talk(rig, monkeypatch, session, chunk)
    assert (len(rig.of("session.answered")), confirmations(rig)) == (not ended, [True] * ended)


async def test_a_schedule_that_fired_in_a_long_history_holds_nothing(rig, monkeypatch):
    session = rig.claude.start()
    session.prompt()
    task = session.schedule(1)
    session.answer()
    session.fire(task)
    await attach_after_much_talk(rig, monkeypatch, session)
    assert (rig.of("session.answered"), confirmations(rig)) == ([], [True])
