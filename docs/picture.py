"""`make picture`: draw what `subwatch list --watch` shows at one moment of the demo."""

import asyncio
import io
import sys
import tempfile

from rich.console import Console
from rich.terminal_theme import DIMMED_MONOKAI

from subwatch import Snapshot, Watcher
from subwatch.cli.demo import LISTING, play
from subwatch.cli.listing import lines
from subwatch.testing import ManualClock, SimulatedClaude, SimulatedCodex

WIDTH = 88
# Unlike rich's own template, this one asks no other site for a font.
TEMPLATE = """<svg viewBox="0 0 {width} {height}" xmlns="http://www.w3.org/2000/svg" xml:space="preserve">
<style>
.{unique_id}-matrix {{ font: {char_height}px "DejaVu Sans Mono", Menlo, Consolas, monospace; }}
.{unique_id}-title {{ font: bold 18px sans-serif; }}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})">{backgrounds}<g class="{unique_id}-matrix">
{matrix}</g></g>
</svg>
"""


async def take_snapshot(folder: str) -> Snapshot:
    clock = ManualClock()
    with (
        SimulatedClaude(f"{folder}/claude", clock=clock, seed=0) as claude,
        SimulatedCodex(f"{folder}/codex", clock=clock, seed=0) as codex,
    ):
        async with Watcher(claude.folder, codex_dirs=[codex.folder], clock=clock) as watcher:
            for pause, caption in play(claude, codex):
                await clock.advance(pause)
                if caption == LISTING:
                    break
            return await watcher.snapshot()


def draw() -> str:
    with tempfile.TemporaryDirectory() as folder:
        snapshot = asyncio.run(take_snapshot(folder))
    console = Console(width=WIDTH, record=True, file=io.StringIO())
    console.print(*lines(snapshot, WIDTH), sep="\n")
    return console.export_svg(title="subwatch list --watch", theme=DIMMED_MONOKAI, code_format=TEMPLATE, unique_id="t")


if __name__ == "__main__":
    with open(sys.argv[1], "w", encoding="utf-8") as file:
        file.write(draw())
