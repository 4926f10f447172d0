"""Ask a watcher that has seen nothing happen."""

from datetime import UTC, datetime

from subwatch import Watcher

MB = 1_000_000
LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)


async def answer_of(rig, question):
    """Reading megabytes takes many turns of the event loop."""
    task = await rig.task(question)
    for _ in range(100):
        if task.done():
            return task.result()
        await rig.step(0.1)
    task.cancel()
    raise AssertionError("still waiting")


async def late_wait(rig, target, **options):
    async with Watcher(rig.folder, clock=rig.clock) as watcher:
        [event] = await answer_of(rig, watcher.wait(target, **options))
    return event


async def history(rig):
    async with Watcher(rig.folder, clock=rig.clock) as watcher:
        return await answer_of(rig, watcher.history(LONG_AGO))


def told(*endings):
    """What must be the same, however and whenever it is asked."""
    return [(ending.id, ending.outcome, ending.cause, ending.result, ending.usage) for ending in endings]


def outline(endings):
    return [(ending.prompt, ending.outcome, ending.result) for ending in endings]


def turn(session, prompt, answer):
    session.prompt(prompt)
    session.answer(answer)
