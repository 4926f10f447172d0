"""Whatever the CLI does, and whenever we look, every way of asking gives the true endings, with the same ids.

`SUBWATCH_EXAMPLES=0:20000` runs those seeds in place of the usual few. A failure prints its seed and the fewest
steps that still show it; world.py says what each step does.
"""

import asyncio
import os
import random
import tempfile
from pathlib import Path

import pytest

from tests.agreement.steps import draw, shrink
from tests.agreement.trial import Trial
from tests.systems import needs_posix

SEEDS = range(*map(int, os.environ.get("SUBWATCH_EXAMPLES", "0:200").split(":")))
BATCH = 50
IN_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
"""The journal syncs each commit, which on a disk would take most of the time."""


def attempt(seed, steps=None, *, all_of_them=False):
    """Take the seed's own steps, or those of these that could be drawn. Returns them, and what went wrong."""
    with tempfile.TemporaryDirectory(dir=IN_MEMORY) as folder:
        trial = Trial(Path(folder), seed)
        if steps is None:
            steps = draw(random.Random(seed), trial)
        elif not all_of_them:
            steps = (step for step in steps if trial.can(step.kind, step.subject))
        try:
            asyncio.run(trial.run(steps))
        except Exception as error:
            return trial.taken, error
    return trial.taken, None


def report(seed, steps, error):
    def fails(fewer):
        return type(attempt(seed, fewer)[1]) is type(error)

    fewest, simplest = attempt(seed, shrink(steps, fails))
    if simplest:
        steps, error = fewest, simplest
    return "\n".join([f"SUBWATCH_EXAMPLES={seed}:{seed + 1}", *(f"  {step}" for step in steps), str(error)]), error


@pytest.mark.parametrize("first", SEEDS[::BATCH])
@needs_posix("symlinks, which some history of each batch makes")
def test_every_way_of_asking_gives_the_true_endings(first):
    for seed in range(first, min(first + BATCH, SEEDS.stop)):
        steps, error = attempt(seed)
        if error:
            message, error = report(seed, steps, error)
            raise AssertionError(message) from error
