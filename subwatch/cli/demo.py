"""`subwatch demo`."""

import asyncio
import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime

import click
from rich.console import Group

from subwatch.cli import listing, render, report, running
from subwatch.testing import SimulatedClaude, SimulatedCodex
from subwatch.watcher import Watcher

LISTING = "This is how `subwatch list` shows them."


@click.command("demo")
def command() -> None:
    """Watch four simulated sessions for 15 seconds. It spends no tokens and reads none of your files."""
    running.run(_demo())


async def _demo() -> None:
    began = datetime.now(UTC)
    with (
        tempfile.TemporaryDirectory(prefix="subwatch-demo-") as folder,
        SimulatedClaude(f"{folder}/claude") as claude,
        SimulatedCodex(f"{folder}/codex") as codex,
    ):
        async with Watcher(claude.folder, codex_dirs=[codex.folder]) as watcher:
            printing = asyncio.create_task(_print(watcher))
            for pause, caption in play(claude, codex):
                await asyncio.sleep(pause)
                if caption:
                    _say(caption)
                if caption == LISTING:
                    await _list(watcher)
            await watcher.wait("shop", until="ended")
        await printing
        async with Watcher(claude.folder, codex_dirs=[codex.folder]) as latecomer:
            endings = await latecomer.history(began)
    _say("`subwatch history` reads it all from the files afterwards, with no daemon.")
    console = render.console()
    console.print(Group(*report.lines(endings, console.width)))


async def _print(watcher: Watcher) -> None:
    console = render.console()
    async for event in watcher.events():
        console.print(render.event_line(event), soft_wrap=True)


async def _list(watcher: Watcher) -> None:
    await watcher.wait("deploy", "site", until="turn")  # On a slow machine the pauses may not have been enough.
    await watcher.wait("shop", blocked=True)
    console = render.console()
    console.print(Group(*listing.lines(await watcher.snapshot(), console.width)))


def _say(caption: str) -> None:
    render.console().print(f"\n# {caption}", style="dim italic", soft_wrap=True)


def play(claude: SimulatedClaude, codex: SimulatedCodex) -> Iterator[tuple[float, str]]:
    """Act out the demo. Between steps it yields the seconds to pause for, and a caption for what comes next."""
    yield 0.3, "A simulated Claude starts four subagents. subwatch sees only its files."
    shop = claude.start(name="shop", cwd="/home/dev/shop", tmux="work:@1.%1")
    shop.prompt("Get the release ready.")
    review, docs, tests, migration = map(shop.spawn, ["Review", "Write docs", "Run tests", "Migrate"])
    shop.answer("Four subagents are at work.")
    tests.call("Bash", command="make test")

    yield 1.5, "One answers, and one hits a rate limit. The tests sit in a slow tool, and silence is not an ending."
    review.answer("The diff looks good.")
    yield 1, ""
    docs.fail("rate_limit")
    shop.answer("The review is in; the docs hit a rate limit.")

    yield 1.5, 'A hook halts a second session. Its last words, "Deploying.", are not taken for a result.'
    deploy = claude.start(name="deploy", cwd="/home/dev/infra")
    deploy.prompt("Deploy to staging.")
    deploy.say("Deploying.")
    deploy.halt()

    yield 1.5, "A third answers while its build runs on, so it is not done yet."
    site = claude.start(name="site", cwd="/home/dev/site")
    site.prompt("Rebuild the site.")
    build = site.start_shell("npm run build")
    site.answer("The build is running.")

    yield 1, "Codex has answered too, but its subagent is still at work."
    api = codex.start(name="api", cwd="/home/dev/api")
    api.prompt("Upgrade the dependencies.")
    audit = api.spawn("audit")
    audit.call(cmd="npm audit")
    api.answer("I have started the audit.")

    yield 1, "The migration needs a person."
    migration.ask_permission("Bash", command="./manage.py migrate")

    yield 1.5, LISTING
    yield 2, "The person agrees, and the tests and the build end."
    migration.tool_result()
    migration.call("Edit")
    tests.tool_result("212 passed")
    tests.answer("All 212 tests pass.")
    shop.answer("The tests pass.")
    site.end_shell(build)
    site.answer("The site is built.")
    site.exit()
    deploy.exit()

    yield 1, "Codex exits at its answer, and stops its subagent. So that answer is no success."
    api.exit()

    yield 1, "The first CLI is killed in mid-migration. Its files still say that it is busy."
    shop.kill()
