"""`subwatch demo`."""

import asyncio
import tempfile

import click

from subwatch.cli import render, running
from subwatch.testing import SimulatedClaude
from subwatch.watcher import Watcher


@click.command("demo")
def command() -> None:
    """Watch a simulated fan-out for about ten seconds. It spends no tokens and reads none of your files."""
    running.run(_demo())


async def _demo() -> None:
    with tempfile.TemporaryDirectory(prefix="subwatch-demo-") as folder, SimulatedClaude(folder) as claude:
        async with Watcher(folder) as watcher:
            printing = asyncio.create_task(_print(watcher))
            await _fan_out(claude)
            await watcher.wait("shop", until="ended")
        await printing


async def _print(watcher: Watcher) -> None:
    console = render.console()
    async for event in watcher.events():
        console.print(render.event_line(event), soft_wrap=True)


async def _say(after: float, words: str) -> None:
    await asyncio.sleep(after)
    render.console().print(f"# {words}", style="dim italic", soft_wrap=True)


async def _fan_out(claude: SimulatedClaude) -> None:
    await _say(0.3, "A simulated CLI starts four subagents. subwatch sees only its files.")
    session = claude.start(name="shop", cwd="/home/dev/shop")
    session.prompt("Get the release ready.")
    review, docs, tests, migration = map(session.spawn, ["Review", "Write docs", "Run tests", "Migrate"])
    session.answer("Four subagents are at work.")
    tests.call("Bash")
    migration.call("Edit")

    await _say(1.5, "One answers, and one hits a rate limit.")
    review.answer("The diff looks good.")
    await asyncio.sleep(1)
    docs.fail("rate_limit")
    session.answer("The review is in; the docs hit a rate limit.")

    await _say(1, "The tests sit in a slow tool. Silence is not an ending, so nothing is said.")
    await asyncio.sleep(4)
    tests.tool_result("212 passed")
    tests.answer("All 212 tests pass.")
    session.answer("The tests pass.")

    await _say(1.5, "The CLI is killed in mid-migration. Its record still says busy.")
    session.kill()
