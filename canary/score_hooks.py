"""`make hooks`: how often plain `Stop` and `SubagentStop` hooks tell the truth, on Claude's quick scenarios.

A firing is right if an ending has just come true, whatever its outcome. Any other is false, and an ending with no
right firing is missed. Without a mode, all three are played.
"""

import argparse
import dataclasses
import math
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from itertools import zip_longest
from pathlib import Path

from canary.claude.sandbox import ClaudeSandbox
from canary.claude.table import TABLE
from canary.hooks import firings
from canary.play import Missed, Play, Truth
from canary.scenario import CLAUDE_MODES, Mode
from canary.waiting import OffScript
from subwatch import SubagentCompleted, Windows

COLUMNS = ("scenarios", "endings", "missed", "firings", "false")


def _came_true_at(truth: Truth) -> float:
    last_reply = max((sent.time for sent in truth.replies), default=0)
    # Where standing work held a stretch until the next prompt, a hook gets the benefit of the doubt.
    yielded = truth.step.cause == "answered" and truth.step.has.get("confirmed") is False
    return last_reply if yielded else max(last_reply, truth.not_before)


def _count_told(truths: list[Truth], times: list[float]) -> int:
    """How many of one part's endings had a firing, after it came true and before that part's next reply."""
    told = 0
    for truth, following in zip_longest(truths, truths[1:]):
        over = math.inf
        if following:
            over = following.replies[0].time if following.replies else following.not_before
        told += any(_came_true_at(truth) <= time < over for time in times)
    return told


def _score(play: Play) -> Counter[str]:
    fired = firings(play.box.home)
    parts = {run.agent_id: play.box.part_of(run) for run in play.live.seen(SubagentCompleted)} | {None: None}
    told = sum(
        _count_told(play.owed(part), [firing.time for firing in fired if firing.agent_id == agent_id])
        for agent_id, part in parts.items()
    )
    endings = len(play.truths)
    return Counter(scenarios=1, endings=endings, missed=endings - told, firings=len(fired), false=len(fired) - told)


def _play(program: Path, name: str, mode: Mode) -> Counter[str]:
    scenario = dataclasses.replace(TABLE[name], hooks=(*TABLE[name].hooks, "record"))
    with (
        tempfile.TemporaryDirectory() as folder,
        ClaudeSandbox.for_scenario(program, Path(folder), scenario) as box,
        closing(Play(box, scenario, mode, Windows())) as play,
    ):
        try:
            play.run()
        except (OffScript, Missed) as stop:
            print(f"{name}-{mode} is left out: {stop}", flush=True)
            return Counter()
        score = _score(play)
    if score["missed"] or score["false"]:
        print(f"{name}-{mode}: {score['missed']} missed, {score['false']} false", flush=True)
    return score


def main() -> None:
    parser = argparse.ArgumentParser("python -m canary.score_hooks", description=__doc__)
    parser.add_argument("--mode", choices=CLAUDE_MODES)
    parser.add_argument("--jobs", type=int, default=3, help="scenarios to play at once")
    options = parser.parse_args()
    if not (program := ClaudeSandbox.find_program()):
        parser.error("there is no `claude` to run")
    with ProcessPoolExecutor(options.jobs) as pool:
        scores = [
            pool.submit(_play, program, name, mode)
            for name, scenario in TABLE.items()
            for mode in scenario.modes
            if not scenario.slow and options.mode in (None, mode)
        ]
    total = sum((score.result() for score in scores), Counter())
    print(", ".join(f"{total[column]} {column}" for column in COLUMNS))


if __name__ == "__main__":
    main()
