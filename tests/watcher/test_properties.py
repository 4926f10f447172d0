"""However writes are split and triggers are dropped or repeated, each run gets one verdict, and the same one."""

import asyncio
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from subwatch.system import notify
from tests.rig import Rig


def _hooked(agent, text):
    agent.answer("Draft.", receipt=False)
    agent.send_back()
    agent.answer(text)


def _nested(agent, text):
    child = agent.spawn()
    agent.answer("Waiting.")
    child.answer("Child.")
    agent.answer(text)
    return {(child.agent_id, 1): ("success", "Child.")}


def _woken(agent, text):
    shell = agent.start_shell()
    agent.answer("Running.")
    agent.end_shell(shell)
    agent.answer(text)


ENDINGS = {
    "answer": ("success", lambda agent, text: agent.answer(text)),
    "no end_turn": ("success", lambda agent, text: agent.answer(text, end_turn=False)),
    "hooked": ("success", _hooked),
    "nested": ("success", _nested),
    "woken": ("success", _woken),
    "error": ("error", lambda agent, text: agent.fail()),
    "stop": ("stopped", lambda agent, text: agent.stop()),
    "limit": ("incomplete", lambda agent, text: agent.hit_turn_limit()),
}
scripts = st.lists(st.lists(st.sampled_from(list(ENDINGS)), min_size=1, max_size=3), min_size=1, max_size=3)


def act(rig, session, script):
    """Write a fan-out in which each subagent has the given runs. Returns the truth."""
    truth = {}
    session.prompt()
    for endings, agent in [(endings, session.spawn()) for endings in script]:
        for run, ending in enumerate(endings, 1):
            if run > 1:
                agent.resume()
            agent.say("Looking.")
            agent.call()
            agent.tool_result()
            outcome, end = ENDINGS[ending]
            truth |= end(agent, f"Run {run}.") or {}
            truth[agent.agent_id, run] = outcome, f"Run {run}." if outcome == "success" else None
    session.answer("All done.")
    return truth


async def play(rig, script, random):
    rig.clock.looks = False
    await rig.open()
    session, disk, writes = rig.claude.start(), rig.claude.disk, []
    await rig.watcher.snapshot()
    change, disk.change = disk.change, lambda *write: (writes.append(write), rig.clock.jump(0.2))
    truth = act(rig, session, script)
    for path, data, how, modified in writes:
        cut = random.randrange(len(data)) if how != "replace" and random.random() < 0.3 else 0
        for piece in [data[:cut], data[cut:] if how == "append" else data] if cut else [data]:
            change(path, piece, how, modified)
            for _ in range(random.choice([0, 0, 1, 1, 2])):
                rig.watcher._loop._triggers._changed({str(path)})
                await rig.step()
        if random.random() < 0.1:
            await rig.step(0.05)
    await rig.step(10)
    return truth


@settings(max_examples=40)
@given(script=scripts, random=st.randoms(use_true_random=True))
def test_each_run_gets_exactly_its_verdict(script, random):
    async def run(rig):
        try:
            return await play(rig, script, random)
        finally:
            await rig.close()

    # Windows lets go of a watched folder a moment after the watcher has closed.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(notify.FileEvents, "on_changes", lambda *_: None)
        rig = Rig(Path(folder))
        with rig.claude:
            truth = asyncio.run(run(rig))
    completed = [((e.agent_id, e.run), (e.outcome, e.result)) for e in rig.of("subagent.completed")]
    assert sorted(completed) == sorted(truth.items())
    assert sorted((event.agent_id, event.run) for event in rig.of("subagent.started")) == sorted(truth)
    assert rig.settled == [("success", "All done.")]
