"""One scenario in one mode, from an empty folder to a list of faults."""

from contextlib import closing
from pathlib import Path

from canary import judge
from canary.play import Missed, Play
from canary.project import furnish, settings_for
from canary.sandbox import Sandbox
from canary.scenario import Mode, Scenario
from canary.waiting import OffScript
from subwatch import Windows


def check(program: Path, folder: Path, scenario: Scenario, mode: Mode, windows: Windows) -> list[str]:
    """What subwatch gets wrong. Raises `OffScript` if the CLI does not do as the scenario expects."""
    options = {
        "settings": settings_for(scenario.hooks),
        "subscription": scenario.subscription,
        "project": scenario.project,
    }
    with (
        Sandbox(program, folder, scenario.script, **options) as box,
        closing(Play(box, scenario, mode, windows)) as play,
    ):
        box.environment |= scenario.env
        furnish(box)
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
        return list(judge.in_full(play))


def _raise_if_off_script(box: Sandbox, *, finished: bool) -> None:
    for part in box.model.script.keys() | box.model.asked.keys():
        asked, scripted = box.model.asked[part], len(box.model.script.get(part, []))
        if asked > scripted or (finished and asked < scripted):
            raise OffScript(f"the CLI asked for {asked} replies of {part!r}, which has {scripted}")
