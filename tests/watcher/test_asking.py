"""Snapshots, explanations, and a terminal's signals beside the record's."""

import pytest

from subwatch.terminal import Scanner
from tests.rig import edit_json
from tests.systems import spelt


async def test_a_snapshot_shows_live_sessions_with_their_subagents_as_a_tree(rig):
    session = await rig.working(name="shop")
    rig.claude.start().exit()
    parent, done, hooked = map(session.spawn, ["Parent", "Done", "Hooked"])
    parent.spawn("Child").call("Grep")
    parent.answer("Waiting.")
    done.fail()
    hooked.answer("I think so.", receipt=False)
    session.block()
    await rig.step(30)
    snapshot = await rig.watcher.snapshot()
    [view] = snapshot.sessions
    assert (view.name, view.status, view.reason) == ("shop", "blocked", "permission prompt")
    assert (snapshot.time - view.status_since).total_seconds() == pytest.approx(30, abs=0.1)
    assert [(agent.description, agent.state) for agent in view.subagents] == [
        ("Parent", "waiting"),
        ("Done", "error"),
        ("Hooked", "answered"),
    ]
    [child] = view.subagents[0].children
    assert (child.state, child.tool, child.tokens, round(child.elapsed)) == ("running", "Grep", 1280, 30)


async def test_subagents_that_name_each_other_as_parent_are_still_shown(rig):
    session = await rig.working()
    one, other = session.spawn(), session.spawn()
    for child, parent in ((one, other), (other, one)):
        edit_json(child.transcript.with_suffix(".meta.json"), parentAgentId=parent.agent_id)
    [root] = (await rig.watcher.snapshot()).sessions[0].subagents
    assert (root.agent_id, root.children[0].agent_id) == (one.agent_id, other.agent_id)


async def test_explain_says_what_the_clock_waits_for_and_then_why_it_ruled(rig):
    session = await rig.working()
    agent = session.spawn()
    agent.answer("Done.", receipt=False)
    await rig.step(100)
    found = await rig.watcher.explain(agent.agent_id)
    assert (found.outcome, found.rule, found.expected, found.due_in) == (None, "answer-alone", "success", 500)
    assert "stop hook" in found.waiting_for
    assert (await rig.watcher.explain(session.session_id)).waiting_for == "1 subagent"
    agent.finish()
    session.answer()
    await rig.step(1)
    found = await rig.watcher.explain(agent.tool_use_id)
    assert (found.outcome, found.rule, found.waiting_for) == ("success", "answer-and-receipt", None)
    assert [(c.file, c.line) for c in found.evidence] == [(spelt(agent.transcript), 2), (spelt(session.transcript), 4)]
    assert (await rig.watcher.explain(session.session_id)).rule == "idle"


def title(text):
    return f"\x1b]0;{text}\x07".encode()


async def attached(rig, **options):
    session, scanner = await rig.working(**options), Scanner(["claude"], clock=rig.clock)
    return session, scanner, await rig.watcher.attach_terminal(session.session_id, scanner)


async def test_a_title_gives_the_status_at_once_where_the_record_has_none_but_never_a_verdict(rig):
    session, scanner, detach = await attached(rig, states_status=False)
    session.spawn().answer("Done.", receipt=False)
    for text in ("◐ Claude Code", "✳ Claude Code"):
        scanner.feed(title(text))
        await rig.step()
    await rig.step(100)
    assert (rig.statuses, rig.verdicts) == (["working", "idle"], [])
    detach()
    await rig.step()
    assert rig.statuses[-1] == "unknown"


async def test_a_title_never_hides_a_permission_prompt(rig):
    session, scanner, _ = await attached(rig)
    session.block()
    scanner.feed(title("✳ Claude Code"))
    await rig.step(10)
    assert rig.statuses == ["blocked"]


async def test_a_hosts_guess_counts_once_it_has_held(rig):
    _, scanner, _ = await attached(rig, states_status=False)
    scanner.guess("blocked")
    await rig.step()
    await rig.verdict_after(2, "session.status")


async def test_a_terminals_idle_edge_asks_for_a_rescan(rig, monkeypatch):
    session, scanner, _ = await attached(rig)
    monkeypatch.setattr("subwatch.system.notify.FileEvents.on_changes", lambda *_: None)
    agent = session.spawn()
    await rig.step()
    await rig.watcher._loop._triggers.steady.wait()
    await rig.step()
    rig.clock.looks = False
    agent.answer("Done.")
    await rig.step()
    assert not rig.verdicts
    scanner.feed(title("✳ Claude Code"))
    await rig.step()
    assert rig.verdicts == [("success", "Done.")]
