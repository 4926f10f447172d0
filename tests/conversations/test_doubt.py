"""Where the files cannot tell, one plain rule gives a verdict that is not confirmed."""

import shutil

import pytest

from tests.conversations.asking import answer_of, history, late_wait, outline, turn

LONGER_THAN_ANY_WINDOW = 700


def confirmed_successes(events):
    return [event.result for event in events if getattr(event, "outcome", None) == "success" and event.confirmed]


def write_totals(session):
    session.exit()


def type_exit_on_an_older_cli(session):
    session.command("/exit")
    session.exit(writes_cost=False)


def leave_no_sign(session):
    session.kill()
    session.record.unlink()  # As the next CLI to start does.


class TestAnEarlierProcess:
    @pytest.mark.parametrize("is_resumed", [False, True])
    @pytest.mark.parametrize(
        ("go", "outcome"), [(write_totals, "stopped"), (type_exit_on_an_older_cli, "stopped"), (leave_no_sign, "lost")]
    )
    async def test_its_open_work_ends_by_what_it_wrote(self, rig, go, outcome, is_resumed):
        session, agent = await rig.delegating()
        go(session)
        if is_resumed:
            turn(rig.claude.resume(session), "Again.", "Done.")
        await rig.step(5)

        stretch, *later = await history(rig)
        assert outline(later) == [("Again.", "success", "Done.")] * is_resumed
        for ending in (stretch, await late_wait(rig, agent.agent_id)):
            assert ending.outcome == outcome
            assert not (ending.confirmed and outcome == "lost")


async def test_a_later_processes_kill_is_confirmed_though_work_once_left_the_session(rig):
    first = await rig.working()
    first.start_shell()
    first.answer("Started.")
    await rig.step(5)
    left_id = first.session_id
    first.clear()
    await rig.step(5)
    first.switch_to(left_id)
    await rig.step(5)
    first.exit()
    await rig.step(5)

    second = rig.claude.resume(first)
    second.prompt()
    second.spawn()
    await rig.step(5)
    second.kill()
    await rig.step(5)

    [ending] = rig.of("subagent.completed")
    assert (ending.outcome, ending.confirmed) == ("lost", True)


async def test_a_guess_that_was_never_sent_gives_way_to_the_true_ending(rig):
    session = rig.claude.start()
    turn(session, "Earlier.", "Done.")
    earlier_id = session.session_id
    session.clear()
    left_id = session.session_id
    session.prompt()
    agent = session.spawn()
    session.answer("Started.")
    session.switch_to(earlier_id)  # No line names this switch, and the record names only the next.
    rig.clock.stall(1)
    session.branch()
    rig.clock.stall(60)
    await rig.open()
    [guess] = await answer_of(rig, rig.watcher.wait(left_id))
    assert (guess.cause, guess.confirmed) == ("exited", False)

    agent.answer("Found it.")
    await rig.step(5)

    [sent] = rig.of("subagent.completed")
    assert (sent.run, sent.result, sent.confirmed) == (1, "Found it.", True)
    assert await answer_of(rig, rig.watcher.wait(agent.agent_id)) == [sent]


class TestTwoProcessesOnOneSession:
    async def test_of_one_entrypoint_nothing_is_confirmed_until_one_has_gone(self, rig):
        await rig.open()
        first = rig.claude.start()
        await rig.turn(first, "Alone.")
        second = rig.claude.resume(first)
        await rig.step(1)
        for session in (second, first):
            turn(session, "Go.", "Beside another.")
            await rig.step(40)
        second.exit()
        await rig.step(5)
        await rig.turn(first, "Alone again.")

        assert [result for _, result in rig.settled] == ["Alone.", "Beside another.", "Beside another.", "Alone again."]
        assert confirmed_successes(rig.events) == ["Alone.", "Alone again."]
        assert len(rig.warnings) == 1

    async def test_of_different_entrypoints_they_are_told_apart(self, rig):
        await rig.open()
        terminal = rig.claude.start()
        await rig.turn(terminal, "Earlier.")
        host = rig.claude.resume(terminal, entrypoint="sdk-py")
        terminal.prompt("The terminal's.")
        terminal.call()
        await rig.step(1)
        turn(host, "The host's.", "Quick.")
        await rig.step(5)
        terminal.fail("server_error")
        await rig.step(5)

        endings = rig.of("session.settled")[1:]
        assert outline(endings) == [("The host's.", "success", "Quick."), ("The terminal's.", "error", None)]
        assert [(event.pid, event.confirmed) for event in endings] == [(host.pid, True), (terminal.pid, True)]
        assert rig.warnings == []


class TestOneProcess:
    async def test_lines_that_a_resume_brought_are_no_sign_of_a_second(self, rig):
        await rig.open()
        session = rig.claude.start()
        await rig.turn(session, "Earlier.")
        earlier_id = session.session_id
        session.clear()
        session.prompt()
        agent = session.spawn()
        session.answer("Started.")
        await rig.step(3)
        session.switch_to(earlier_id)
        await rig.step(3)
        agent.answer("Found.")
        session.answer("Noted.")
        await rig.step(3)

        assert confirmed_successes(rig.events) == ["Earlier.", "Found.", "Noted."]
        assert confirmed_successes(await history(rig)) == ["Earlier.", "Noted."]


class TestAStepBackOfTheClock:
    async def test_the_receipt_of_an_earlier_run_confirms_no_later_answer(self, rig):
        session = await rig.working()
        agent = session.spawn()
        agent.answer("First.")
        await rig.step(1)
        rig.clock.jump(-3600)
        agent.resume()
        agent.answer("A draft that a hook will turn down.", receipt=False)
        await rig.step(20)
        agent.send_back()
        agent.fail("server_error")
        await rig.step(LONGER_THAN_ANY_WINDOW)

        assert confirmed_successes(rig.events) == ["First."]
        assert rig.verdicts[-1] == ("error", None)
        assert (await late_wait(rig, agent.agent_id)).outcome == "error"

    async def test_an_interim_answer_does_not_become_the_last_word(self, rig):
        await rig.open()
        session, agent = await rig.delegating()
        rig.clock.jump(-3600)
        agent.fail("server_error", receipt=False)
        await rig.step(5)
        session.exit()
        await rig.step(LONGER_THAN_ANY_WINDOW)

        assert len(rig.settled) == 1
        assert confirmed_successes([*rig.events, await late_wait(rig, session.session_id)]) == []


def start_in_a_container(rig, number):
    """There it is pid 1, so its record has the name of any other container's."""
    session = rig.claude.start(entrypoint="sdk-cli")
    rig.claude.disk.remove(session.record)
    session.pid = 1
    session._save(pid=1, pidDomain=f"linux:{'f' * 32}:pid:[{number}]")
    return session


class TestAnotherPidNamespace:
    async def test_two_containers_that_are_both_pid_1_have_their_own_endings(self, rig):
        await rig.open()
        first = start_in_a_container(rig, 1)
        first.prompt("First.")
        await rig.step(6)
        second = start_in_a_container(rig, 2)
        second.prompt("Second.")
        await rig.step(6)
        assert rig.settled == []
        second.fail("server_error")
        second.exit()
        await rig.step(6)
        first.answer("Done.")
        first.exit()
        await rig.step(6)

        assert outline(rig.of("session.settled")) == [("Second.", "error", None), ("First.", "success", "Done.")]
        assert len(rig.of("session.ended")) == 2

    @pytest.mark.parametrize("ended_by", ["its totals", "the host's word"])
    async def test_a_process_whose_record_has_gone_is_not_taken_for_dead(self, rig, ended_by):
        await rig.open()
        session = start_in_a_container(rig, 1)
        session.prompt()
        await rig.step(1)
        rig.claude.disk.remove(session.record)
        await rig.step(60)
        assert (rig.settled, rig.of("session.ended"), rig.statuses[-1]) == ([], [], "unknown")

        if ended_by == "its totals":
            session.exit()
        else:
            await rig.soon(rig.watcher.report_gone(session.session_id), 1)
        await rig.step(6)
        assert rig.settled == [("stopped" if ended_by == "its totals" else "lost", None)]
        assert len(rig.of("session.ended")) == 1


class TestAProcessesOwnTotals:
    """They are no sign of a second process."""

    async def test_a_shell_holds_its_stretch_while_the_process_is_on_its_way_out(self, rig):
        session = await rig.working(entrypoint="sdk-py")
        session.start_shell()
        session.answer("The server is up.")
        await rig.step(3)
        session._write_cost()
        session._write_cost()  # As the real CLI does.
        await rig.step(1)
        assert rig.settled == []
        session.exit(writes_cost=False)
        await rig.step(1)
        assert rig.settled == [("stopped", None)]

    async def test_a_schedule_holds_its_stretch_through_a_fork_command(self, rig):
        session = await rig.working()
        session.schedule(3600, recurring=True)
        session.answer("I will look every hour.")
        await rig.step(3)
        session._write_cost()
        session.command("/fork")
        await rig.step(LONGER_THAN_ANY_WINDOW)
        assert rig.settled == []

    async def test_an_exit_is_confirmed_though_the_totals_began_well_before_the_record(self, rig):
        """The real CLI starts to count up to 2 s before it writes its record."""
        await rig.open()
        session = rig.claude.start()
        session._since -= 2000
        session.prompt()
        await rig.step(1)
        session.exit()
        await rig.step(1)
        assert [(each.outcome, each.confirmed) for each in rig.of("session.settled")] == [("stopped", True)]


async def test_after_a_kill_no_ending_is_confirmed_while_the_cli_counts_a_subagent_that_we_do_not_have(rig):
    first = rig.claude.start()
    first.prompt()
    first.kill()
    await rig.open()
    session = rig.claude.resume(first)
    session.prompt()
    agent = session.spawn()
    shutil.rmtree(agent.transcript.parent)
    session.halt()
    session.kill()
    await rig.step(3)
    assert [(each.cause, each.confirmed) for each in rig.of("session.settled")] == [("hook", False)]
