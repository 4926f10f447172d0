"""`subwatch demo`."""

import asyncio
import tempfile
from collections.abc import Iterator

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
            for pause, caption in play(claude):
                await asyncio.sleep(pause)
                if caption:
                    render.console().print(f"# {caption}", style="dim italic", soft_wrap=True)
            await watcher.wait("shop", until="ended")
        await printing


async def _print(watcher: Watcher) -> None:
    console = render.console()
    async for event in watcher.events():
        console.print(render.event_line(event), soft_wrap=True)


def play(claude: SimulatedClaude) -> Iterator[tuple[float, str]]:
    """Act out the demo. Between steps it yields the seconds to pause for, and a caption for what comes next."""
    yield 0.3, "A simulated CLI starts four subagents. subwatch sees only its files."
    session = claude.start(name="shop", cwd="/home/dev/shop")
    session.prompt("Get the release ready.")
    review, docs, tests, migration = map(session.spawn, ["Review", "Write docs", "Run tests", "Migrate"])
    session.answer("Four subagents are at work.")
    tests.call("Bash")
    migration.call("Edit")

    yield 1.5, "One answers, and one hits a rate limit."
    review.answer("The diff looks good.")
    yield 1, ""
    docs.fail("rate_limit")
    session.answer("The review is in; the docs hit a rate limit.")

    yield 1, "The tests sit in a slow tool. Silence is not an ending, so nothing is said."
    yield 4, ""
    tests.tool_result("212 passed")
    tests.answer("All 212 tests pass.")
    session.answer("The tests pass.")

    yield 1.5, "The CLI is killed in mid-migration. Its record still says busy."
    session.kill()
