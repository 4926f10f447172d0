"""However a prompt is delivered it gets its ending, which quotes what was typed."""

import pytest

from tests.endings import raw_lines as raw
from tests.endings.asking import A_WHILE, all_settled, settled, verdict


@pytest.mark.parametrize("source", ["system", "sdk"])
async def test_each_synthetic_prompt_has_its_ending(rig, source):
    await rig.open()
    session = rig.claude.start(entrypoint="sdk-py")
    raw.synthetic_prompt(session, "One.", source)
    session.fail()
    raw.synthetic_prompt(session, "Two.", source)
    session.answer()
    assert [(each.prompt, each.outcome) for each in await all_settled(rig)] == [("One.", "error"), ("Two.", "success")]


@pytest.mark.parametrize("was_enqueued", [True, False], ids=["during a compaction", "by remote control"])
async def test_a_prompt_that_is_marked_queued_after_a_finished_turn_begins_a_stretch(rig, was_enqueued):
    session = await rig.working()
    session.answer("First.")
    if was_enqueued:
        session._queue_operation("enqueue")
    session._hear_prompt("Next.", "queued")
    session.answer("Second.")
    assert [each.result for each in await all_settled(rig)] == ["First.", "Second."]


async def test_a_message_from_another_session_is_a_prompt(rig):
    session = await rig.working()
    session.answer("First.")
    words = 'Another Claude session sent a message:\n<cross-session-message from="web">\nIt changed.'
    session._hear(words, isMeta=True, origin={"kind": "peer", "body": "It changed."})
    session.answer("Adapted.")
    assert [each.prompt for each in await all_settled(rig)] == ["Go.", "It changed."]


@pytest.mark.parametrize("endings", [("a", "b"), ("a", "a")], ids=["alike", "the same"])
async def test_two_queued_prompts_that_start_alike_are_both_waited_for(rig, endings):
    session = await rig.working(entrypoint="sdk-py")
    for ending in endings:
        session.queue_prompt("x" * 200 + ending)
    for answer in ("First.", "Second.", "Third."):
        session.answer(answer)
        await rig.step(1)
    assert [each.result for each in await all_settled(rig)] == ["Third."]


async def test_a_prompt_that_left_the_queue_unseen_does_not_join_its_repeat_to_that_turn(rig):
    session = await rig.working(entrypoint="sdk-py")
    session._queue_operation("enqueue", content="Again.")
    for answer in ("First.", "Second."):
        session.answer(answer)
        session.prompt("Again.")
    session.answer("Third.")
    assert len(await all_settled(rig)) == 3


async def test_an_editors_notes_are_not_the_prompt(rig):
    await rig.open()
    session = rig.claude.start(entrypoint="claude-vscode")
    notes = "<ide_opened_file>a.py</ide_opened_file>", "<ide_selection>x = 1</ide_selection>"
    session._hear([*map(raw.text, notes), raw.text("Fix it.")], promptSource="sdk")
    session.answer()
    assert (await settled(rig, session)).prompt == "Fix it."


async def test_a_subtask_is_a_prompt_and_no_local_command(rig):
    session = await rig.working()
    session.answer("First.")
    await rig.step(3)
    raw.command(session, "/subtask", "Find it", "\u2442 forked find-it (9506)")
    session._notify("a9506", "completed", 'Agent "Find it" finished', "Found.")
    session.answer("It is found.")
    _, second = await all_settled(rig)
    assert (second.prompt, second.result, rig.of("session.command")) == ("/subtask Find it", "It is found.", [])


async def test_a_subtask_in_mid_turn_is_part_of_that_turn(rig):
    session = await rig.working()
    session.call()
    await rig.step(1)
    raw.command(session, "/subtask", "Find it", "\u2442 forked find-it (9506)")
    session.answer()
    assert [each.prompt for each in await all_settled(rig)] == ["Go."]


async def test_a_typed_exit_on_an_older_cli_is_orderly(rig):
    session = rig.claude.start()
    session.prompt()
    session.start_shell()
    session.answer("Serving.")
    raw.command(session, "/exit", "", "Goodbye!")
    session.exit(writes_cost=False)
    await rig.open()
    [ending] = await rig.soon(rig.watcher.wait(session.session_id), 5)
    assert (verdict(ending), ending.confirmed) == (("stopped", "exited", None), True)


@pytest.mark.parametrize(
    ("end", "outcome"), [(lambda it: it.answer(), "success"), (lambda it: it.fail("server_error"), "error")]
)
async def test_a_turn_that_ends_behind_a_menu_settles(rig, end, outcome):
    session = await rig.working()
    end(session)
    session.block("dialog open")
    ending = await settled(rig, session)
    assert (ending.outcome, ending.confirmed, ending.rule) == (outcome, True, "behind-dialog")


@pytest.mark.parametrize(
    "before",
    [
        lambda session: session.fail("rate_limit"),
        lambda session: raw.reply(session, raw.text("A stop hook has yet to judge this.")),
        lambda session: (session.start_shell(), session.answer()),
        lambda session: (session._queue_operation("enqueue", content="And then."), session.answer()),
    ],
    ids=["a limit", "a stop hook", "a shell", "a queued prompt"],
)
async def test_a_dialog_over_work_that_may_go_on_does_not(rig, before):
    session = await rig.working()
    before(session)
    session.block("dialog open")
    await rig.step(A_WHILE)
    assert rig.settled == []
