"""Each ending is checked twice: as it was sent, and as a watcher that comes later reads it from the files."""

from subwatch import Watcher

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
