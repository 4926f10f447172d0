"""Each ending is checked twice: as it was sent, and as a watcher that comes later reads it from the files."""

from subwatch import Watcher
from subwatch.events import moment
from tests.rig import A_DAY

A_WHILE = 120
"""Longer than the windows that give an unconfirmed answer."""


def verdict(ending):
    return ending.outcome, ending.cause, ending.result


async def late(rig, target, **options):
    async with Watcher(rig.folder, clock=rig.clock) as watcher:
        [event] = await rig.soon(watcher.wait(target, **options), 5)
    return event


async def only_ending(rig, kind, target, within):
    await rig.step(within)
    [event] = [event for event in rig.of(kind) if getattr(event, "agent_id", event.session_id) == target]
    again = await late(rig, target)
    for field in ("id", "outcome", "cause", "result", "structured", "error", "denials", "model", "usage"):
        assert getattr(again, field) == getattr(event, field), f"a late wait has another {field}"
    assert rig.warnings == []
    return event


async def settled(rig, session, within=3):
    """The session's one ending."""
    return await only_ending(rig, "session.settled", session.session_id, within)


async def completed(rig, agent, within=3):
    """The subagent's one ending."""
    return await only_ending(rig, "subagent.completed", agent.agent_id, within)


async def all_settled(rig, within=3):
    """Every session's endings, once `history` has been seen to give the same."""
    await rig.step(within)
    sent = rig.of("session.settled")
    async with Watcher(rig.folder, clock=rig.clock) as watcher:
        past = await rig.soon(watcher.history(moment(rig.clock.wall() - A_DAY)), 5)
    for field in ("id", "outcome", "cause", "result", "prompt", "usage", "confirmed"):
        assert [getattr(each, field) for each in past] == [getattr(each, field) for each in sent], field
    assert rig.warnings == []
    return sent
