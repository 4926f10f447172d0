"""The truth excuses a watcher where the files cannot tell. For a `/resume` that no line names, this is the proof.

Each pair of histories leaves the same files, but for ids and times. Yet a wait on the first process's session has a
different right answer in each. So no reader who comes later can be right in both.
"""

import json
import re

import pytest

from subwatch.testing import ManualClock, SimulatedClaude
from tests.agreement.steps import Step
from tests.agreement.truth import EXITED, Verdict
from tests.agreement.world import World

WITH_A_SUBAGENT = "b: start cli; 4: prompt b; x: spawn b; 5: answer b"
RESUMES_AND_EXITS = "6: switch_back b; 7: exit b"
EXITS_AND_ANOTHER_RESUMES = "6: exit b; c: resume a cli; 7: exit c"
ID_OR_NUMBER = re.compile(r"[0-9a-f-]{16,}|\d+(\.\d+)?")


def play(folder, *parts):
    """Returns the shape of the files, and the true endings of the session that the first process was last in."""
    clock = ManualClock()
    with SimulatedClaude(folder, clock=clock, seed=0) as claude:
        world = World(claude, clock, most_at_once=2)
        for step in map(Step.parse, ";".join(parts).split(";")):
            arguments = [] if step.argument is None else [step.argument]
            world.take(step.label, step.kind, world.named.get(step.subject), *arguments)
        files = sorted(shape_of(path, folder) for path in folder.rglob("*.json*"))
    return files, [work.verdict for work in world.named["a"].conversation.stretches]


def shape_of(path, folder):
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    return ID_OR_NUMBER.sub("_", json.dumps([path.relative_to(folder).as_posix(), lines]))


@pytest.mark.parametrize(
    ("first_session", "own_endings"),
    [
        ("a: start cli; 1: prompt a; 2: answer a; 3: exit a", [Verdict("success", "answered", "Answer 2.")]),
        ("a: start cli; 1: clear a", []),
    ],
    ids=["it has been left", "it awaits its first prompt"],
)
def test_work_that_passes_through_a_session_leaves_no_trace_there(tmp_path, first_session, own_endings):
    files, endings = play(tmp_path / "one", first_session, WITH_A_SUBAGENT, RESUMES_AND_EXITS)
    twin_files, twin_endings = play(tmp_path / "twin", first_session, WITH_A_SUBAGENT, EXITS_AND_ANOTHER_RESUMES)
    assert files == twin_files
    assert endings == [*own_endings, EXITED]
    assert twin_endings == own_endings
