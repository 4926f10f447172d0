"""An `idle` that the files prove to be no flash need not hold. Take any part of the proof away, and it must."""

import pytest

from subwatch import Windows
from tests.rig import edit_json, withheld

SETTLED = "session.settled"
HOLD = 0.3
NOTICE = "<task-notification>\n<summary>A hook has something to say.</summary>\n</task-notification>"

anywhere = pytest.mark.parametrize("entrypoint", ["cli", "sdk-py", "claude-vscode"])


def end_turn(session):
    """All that `answer` does but to change the status."""
    session._final_text("Done.")
    session._write_turn_duration()


@anywhere
async def test_an_answer_with_nothing_owed_settles_at_once(rig, entrypoint):
    session = await rig.working(entrypoint=entrypoint)
    session.spawn().answer("Part.")
    session.end_shell(session.start_shell())
    session.queue_prompt()
    session.answer("First.")
    session.answer("Done.")
    event = await rig.verdict_after(0, SETTLED)
    assert (event.outcome, event.result, event.confirmed, event.rule) == ("success", "Done.", True, "idle")
    assert rig.statuses == ["idle"]


async def test_a_claude_p_is_given_the_time_to_write_its_cost(rig):
    session = await rig.working(entrypoint="sdk-cli")
    session.answer()
    await rig.step(0.1)
    session.exit()
    assert (await rig.verdict_after(0, SETTLED)).cost_usd == session.cost_usd


class TestItHolds:
    async def test_until_the_terminal_says_that_the_turn_is_over(self, rig):
        session = await rig.working()
        session._final_text("Done.")
        session.set_status("idle")
        await rig.verdict_after(HOLD, SETTLED)

    @pytest.mark.parametrize("count", ["pendingBackgroundAgentCount", "pendingWorkflowCount"])
    async def test_if_the_terminal_counts_work_that_we_do_not_know_of(self, rig, count):
        session = await rig.working()
        session._final_text("Done.")
        session._system("turn_duration", **{count: 1})
        session.set_status("idle")
        await rig.verdict_after(HOLD, SETTLED)

    @anywhere
    async def test_if_something_kept_the_status_busy_after_the_turn(self, rig, entrypoint):
        session = await rig.working(entrypoint=entrypoint)
        end_turn(session)
        await rig.step(0.25)
        session.set_status("idle")
        await rig.verdict_after(HOLD, SETTLED)

    @anywhere
    @pytest.mark.parametrize("dated", ["before the answer", "not at all"])
    async def test_if_the_status_may_be_an_earlier_turns(self, rig, entrypoint, dated):
        session = await rig.working(entrypoint=entrypoint)
        before = rig.clock.wall() * 1000
        session.answer()
        edit_json(session.record, statusUpdatedAt=before if dated == "before the answer" else ..., updatedAt=...)
        await rig.verdict_after(HOLD, SETTLED)

    async def test_after_an_error_from_which_the_cli_may_yet_say_that_it_will_go_on(self, rig):
        await rig.open(windows=Windows(last_lines=0.01))  # That window would hold it too.
        session = rig.claude.start(entrypoint="sdk-py")
        session.prompt()
        session.fail()
        await rig.verdict_after(HOLD, SETTLED)

    @anywhere
    @pytest.mark.parametrize("content", ["/review", NOTICE], ids=["a command", "a notice"])
    @pytest.mark.parametrize("is_taken", [False, True], ids=["queued", "taken and not yet written"])
    async def test_while_the_queue_has_something(self, rig, entrypoint, content, is_taken):
        session = await rig.working(entrypoint=entrypoint)
        session._queue_operation("enqueue", content=content)
        if is_taken:
            session._queue_operation("dequeue")
        session.answer()
        await rig.verdict_after(HOLD, SETTLED)

    @anywhere
    async def test_if_a_subagent_has_ended_and_its_notice_is_not_even_queued(self, rig, entrypoint):
        session = await rig.working(entrypoint=entrypoint)
        agent = session.spawn()
        with withheld(session.transcript):
            agent.answer("Part.")
        session._queued.clear()
        await rig.step(0.4)
        assert rig.verdicts
        session.answer()
        await rig.verdict_after(HOLD, SETTLED)

    async def test_if_the_status_tells_of_a_shell(self, rig):
        session = await rig.working()
        end_turn(session)
        session.set_status("shell")
        await rig.verdict_after(HOLD, "session.answered")

    async def test_if_work_is_pending(self, rig):
        session = await rig.working(entrypoint="sdk-py")
        session.start_shell()
        session.answer()
        await rig.verdict_after(HOLD, "session.answered")


async def test_a_notice_that_comes_after_its_subagents_verdict_is_expected_no_longer(rig):
    session = await rig.working()
    agent = session.spawn()
    with withheld(session.transcript) as land:
        agent.answer("Part.")
    await rig.step(0.4)
    assert rig.verdicts
    land()
    session.answer()
    await rig.verdict_after(0, SETTLED)


async def test_what_never_left_the_queue_holds_only_one_stretch(rig):
    session = await rig.working()
    session._queue_operation("enqueue", content=NOTICE)
    session.answer()
    await rig.verdict_after(HOLD, SETTLED)
    session.prompt()
    session.answer()
    await rig.verdict_after(0, SETTLED)
