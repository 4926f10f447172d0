"""A watcher that opens on a long-running session sends none of its past, and `history` gives what a live one sent."""

import pytest


def teammate(rig):
    session = rig.claude.start()
    session.prompt()
    mate = session.teammate("checker")
    yield
    mate.answer_nothing()
    rig.clock.stall(0.05)
    session.answer("Done.")


def refused_and_resumed(rig):
    session = rig.claude.start()
    session.refuse_prompt("First.")
    yield
    session.exit()
    yield
    session = rig.claude.resume(session)
    session.prompt("Second.")
    session.answer()


def skill_typed_after_an_empty_reply(rig):
    session = rig.claude.start(entrypoint="sdk-py")
    session.prompt()
    session.answer_nothing()
    yield
    session.run_skill().answer("Audited.")


def skill_typed_after_one_that_the_model_called(rig):
    session = rig.claude.start(entrypoint="sdk-py")
    session.prompt()
    session.fork_skill(background=False).answer("Called.")
    session.answer()
    yield
    session.run_skill().answer("Typed.")


def worktree_entered_after_a_clear(rig):
    session = rig.claude.start()
    session.prompt()
    shell = session.start_shell()
    session.answer("Started.")
    yield
    session.clear()
    session.prompt()
    session.enter_worktree(f"{session.cwd}/.claude/worktrees/fix")
    yield
    session.end_shell(shell)
    session.answer()


def summary(endings):
    return [(each.id, each.prompt, each.outcome, each.cause, each.result, each.usage) for each in endings]


@pytest.mark.parametrize(
    "script",
    [
        teammate,
        refused_and_resumed,
        skill_typed_after_an_empty_reply,
        skill_typed_after_one_that_the_model_called,
        worktree_entered_after_a_clear,
    ],
)
async def test_it_is_history(rig, script):
    await rig.open()
    for _ in script(rig):
        await rig.step(5)
    await rig.step(60)
    live = rig.of("session.settled")
    assert live
    await rig.close()
    rig.events.clear()
    watcher = await rig.open()
    await rig.step(60)
    assert set(rig.types) == {"session.started", "watcher.ready"}
    assert summary(await rig.soon(watcher.history(live[0].started_at), 5)) == summary(live)
