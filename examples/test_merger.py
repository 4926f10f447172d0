"""A test of your own code, with no tokens and no waiting. Run it with pytest."""

import asyncio

from subwatch import SubagentCompleted, Watcher
from subwatch.testing import ManualClock, SimulatedClaude


async def merge_finished_work(watcher, merged):
    """The code under test."""
    async for event in watcher.events():
        match event:
            case SubagentCompleted(outcome="success", confirmed=True):
                merged.append(event.result)


def test_only_finished_work_is_merged(tmp_path):
    async def scenario():
        clock, merged = ManualClock(), []
        with SimulatedClaude(tmp_path, clock=clock) as claude:
            async with Watcher(tmp_path, clock=clock) as watcher:
                merging = asyncio.create_task(merge_finished_work(watcher, merged))
                session = claude.start()
                session.prompt("Fix both bugs.")
                limited, slow = session.spawn("First bug"), session.spawn("Second bug")

                limited.fail("rate_limit")
                slow.call("Bash")
                await clock.advance(3600)
                assert merged == []

                slow.answer("fix/second-bug")
                await clock.advance()
                assert merged == ["fix/second-bug"]
            await merging

    asyncio.run(scenario())
