"""One scenario in one mode, from an empty folder to a list of faults."""

from contextlib import closing
from pathlib import Path

from canary import judge
from canary.claude import opinion as claude
from canary.claude.sandbox import ClaudeSandbox
from canary.codex import opinion as codex
from canary.codex.sandbox import CodexSandbox
from canary.play import Missed, Play
from canary.sandbox import Sandbox
from canary.scenario import CODEX_MODES, Mode, Scenario
from canary.waiting import OffScript
from subwatch import Windows

SECOND_OPINIONS = {ClaudeSandbox: claude.second_opinion, CodexSandbox: codex.second_opinion}


def sandbox_for(mode: Mode) -> type[Sandbox]:
    return CodexSandbox if mode in CODEX_MODES else ClaudeSandbox


def check(program: Path, folder: Path, scenario: Scenario, mode: Mode, windows: Windows) -> list[str]:
    """What subwatch gets wrong. Raises `OffScript` if the CLI does not do as the scenario expects."""
    with (
        sandbox_for(mode).for_scenario(program, folder, scenario) as box,
        closing(Play(box, scenario, mode, windows)) as play,
    ):
        try:
            play.run()
        except (OffScript, Missed) as stop:
            faults = list(judge.so_far(play))
            _raise_if_off_script(box, finished=False)
            if faults or isinstance(stop, Missed):
                return [*faults, str(stop)]
            raise
        finally:
            (folder / "screen.txt").write_text("\n\n".join(cli.screen for cli in box.clis))
        _raise_if_off_script(box, finished=True)
        return [*judge.in_full(play), *SECOND_OPINIONS[type(box)](play)]


def _raise_if_off_script(box: Sandbox, *, finished: bool) -> None:
    for part in box.model.script.keys() | box.model.asked.keys():
        asked, scripted = box.model.asked[part], len(box.model.script.get(part, []))
        if asked > scripted or (finished and asked < scripted):
            raise OffScript(f"the CLI asked for {asked} replies of {part!r}, which has {scripted}")
