"""What keeps the cost of a long or busy session down changes no verdict."""

import pytest

from subwatch.clock.stability import StabilityClock
from subwatch.results.publisher import Publisher
from subwatch.sources.claude import conversation
from subwatch.sources.claude.files import scan, subagents
from subwatch.system import tail


async def test_a_subagent_that_finished_long_ago_can_be_resumed_and_asked_about(rig, monkeypatch):
    monkeypatch.setattr(subagents, "KEPT_OPEN", 1)
    session = await rig.working()
    first, *others = agents = [session.spawn() for _ in range(4)]
    for agent in agents:
        agent.answer(agent.agent_id)
        await rig.step(1)
    asked = await rig.soon(rig.watcher.wait(*(agent.agent_id for agent in agents)))
    assert asked == rig.of("subagent.completed")
    first.resume()
    first.answer("Again.")
    await rig.step(1)
    assert [(event.run, event.result) for event in rig.of("subagent.completed")[len(agents) :]] == [(2, "Again.")]
    assert len(rig.of("subagent.started")) == len(others) + 2


async def test_in_a_large_folder_a_subagent_is_found_by_its_launch_though_no_event_names_it(rig, monkeypatch):
    monkeypatch.setattr(subagents, "LARGE_FOLDER", 1)
    monkeypatch.setattr("subwatch.system.notify.FileEvents.on_changes", lambda *_: None)
    session = await rig.working()
    session.spawn().answer("One.")
    await rig.step(1)
    session.spawn().answer("Two.")
    await rig.step(1)
    assert rig.verdicts == [("success", "One."), ("success", "Two.")]


async def test_a_backlog_gives_its_first_verdicts_before_it_has_all_been_read_and_settles_once(rig, monkeypatch):
    monkeypatch.setattr(conversation, "_BACKLOG", 10)
    monkeypatch.setattr(tail, "CHUNK", 2000)
    session = await rig.working()
    for number in range(40):
        session.spawn().answer(str(number))
    session.answer("All done.")
    monkeypatch.setattr("subwatch.loop.reading.SLICE", 0)
    judged = []

    def count(published):
        judged.append(sum(entry.event.type == "subagent.completed" for each in published.values() for entry in each))

    with rig.watcher._loop.publisher.listening(count):
        await rig.step(5)
    assert rig.verdicts == [("success", str(number)) for number in range(40)]
    assert rig.settled == [("success", "All done.")]
    assert max(judged) < 20


async def test_in_a_flood_verdicts_come_before_the_sessions_own_transcript_has_been_read(rig, monkeypatch):
    monkeypatch.setattr(conversation, "_BACKLOG", 1)
    monkeypatch.setattr(scan, "_MANY_ENDINGS", 1)
    monkeypatch.setattr(tail, "CHUNK", 2000)
    session = await rig.working()
    for number in range(40):
        session.spawn().answer(str(number))
    session.answer("All done.")
    monkeypatch.setattr("subwatch.loop.reading.SLICE", 0)
    [follower] = rig.watcher._loop.followers
    answers_read = []

    def note(published):
        if any(entry.event.type == "subagent.completed" for each in published.values() for entry in each):
            answers_read.extend(turn.answer for turn in follower.reading.conversation._ledger.logs[0].turns)

    with rig.watcher._loop.publisher.listening(note):
        await rig.step(5)
    assert answers_read[0] is None
    assert rig.verdicts == [("success", str(number)) for number in range(40)]
    assert rig.settled == [("success", "All done.")]


@pytest.mark.parametrize("part", [3, 1000])
async def test_a_long_history_is_judged_and_sent_in_parts_and_in_order(rig, monkeypatch, part):
    monkeypatch.setattr("subwatch.loop.reading._PART", part)
    await rig.restart()
    await rig.close()
    session = rig.claude.start()
    for number in range(10):
        session.prompt()
        session.spawn().answer(str(number))
        session.answer(str(number))
    session.exit()
    rig.events.clear()
    sizes = []
    add_report = Publisher.add_report
    monkeypatch.setattr(
        Publisher, "add_report", lambda self, report: sizes.append(len(report.entries)) or add_report(self, report)
    )
    await rig.restart()
    work = ["subagent.started", "subagent.completed", "session.settled"] * 10
    assert [kind for kind in rig.types if kind != "watcher.ready"] == ["session.started", *work, "session.ended"]
    assert rig.settled == rig.verdicts == [("success", str(number)) for number in range(10)]
    assert max(sizes) <= part + 1


async def test_what_is_written_while_a_history_is_judged_is_not_missed(rig, monkeypatch):
    monkeypatch.setattr("subwatch.loop.reading._PART", 1)
    session = rig.claude.start()
    session.prompt()
    for _ in range(5):
        session.spawn().answer("Part.")
    finish = StabilityClock.finish

    def end_meanwhile(clock, **options):
        monkeypatch.setattr(StabilityClock, "finish", finish)
        session.answer("Done.")
        session.exit()
        return finish(clock, **options)

    monkeypatch.setattr(StabilityClock, "finish", end_meanwhile)
    await rig.open()
    assert rig.settled == [("success", "Done.")]
    assert rig.types[-1] == "session.ended"


async def test_a_running_subagent_is_announced_before_a_long_history_has_been_read(rig, monkeypatch):
    monkeypatch.setattr(scan, "_LONG_HISTORY", 10_000)
    monkeypatch.setattr(tail, "CHUNK", 2000)
    monkeypatch.setattr("subwatch.loop.reading.SLICE", 0)
    session = rig.claude.start()
    session.prompt()
    session.spawn().answer("Long ago.")
    running = session.spawn()
    session.read_files(1_000_000)
    rig.clock.stall(60)
    was_read_through = []
    add_report = Publisher.add_report

    def note_start(publisher, report):
        if any(entry.event.type == "subagent.started" and entry.is_news for entry in report.entries):
            was_read_through.append(report.is_current)
        add_report(publisher, report)

    monkeypatch.setattr(Publisher, "add_report", note_start)
    await rig.open()
    running.answer("Done.")
    await rig.step(1)
    assert was_read_through == [False]
    assert [event.agent_id for event in rig.of("subagent.started")] == [running.agent_id]
    assert rig.verdicts == [("success", "Done.")]
