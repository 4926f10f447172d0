"""subwatch's verdicts on the real CLI. The model is scripted, so each test knows what is true."""

import shlex
import threading
from pathlib import Path

from canary.cli import Cli, wait_until
from canary.model import Model, Reply, call, cue, delegate, refuse, say
from canary.watcher import Event, Watcher


def only(events: list[Event]) -> Event:
    assert len(events) == 1
    return events[0]


def verdict(event: Event) -> tuple[str, str | None]:
    return event["outcome"], event["result"]


def finish(watcher: Watcher) -> None:
    """Wait for the session's last event. A broken pinned assumption would have come as a warning."""
    watcher.expect("session.ended")
    assert watcher.seen("watcher.warning") == []


def run_subagent(model: Model, cli: Cli, watcher: Watcher, *replies: Reply, background: bool) -> Event:
    """Run one subagent under `claude -p`, and return its completion.

    The parent is kept busy until then, so the verdict can rest on neither an idle edge nor an exit.
    """
    judged = threading.Event()
    model.script["main"] = [delegate("worker", background=background), say("Thanks.", after=judged)]
    model.script["worker"] = list(replies)
    cli.headless(cue("main"))
    watcher.expect("subagent.completed")
    judged.set()
    finish(watcher)

    started, completed = only(watcher.seen("subagent.started")), only(watcher.seen("subagent.completed"))
    assert (completed["agent_id"], completed["run"]) == (started["agent_id"], 1)
    assert completed["description"] == "worker"
    assert completed["confirmed"]
    assert only(watcher.seen("session.settled"))["outcome"] == "success"
    return completed


def test_foreground_success(model: Model, cli: Cli, watcher: Watcher) -> None:
    completed = run_subagent(model, cli, watcher, say("Done."), background=False)
    assert verdict(completed) == ("success", "Done.")


def test_background_success(model: Model, cli: Cli, watcher: Watcher) -> None:
    answer = "Done: 1 < 2 & 3 > 2."  # The CLI's notification escapes these, and the result must not.
    completed = run_subagent(model, cli, watcher, say(answer), background=True)
    assert verdict(completed) == ("success", answer)


def test_api_error(model: Model, cli: Cli, watcher: Watcher) -> None:
    completed = run_subagent(model, cli, watcher, refuse("The script refuses."), background=True)
    assert completed["outcome"] == "error"
    assert "The script refuses." in completed["error"]["message"]


def test_blocking_stop_hook(model: Model, cli: Cli, watcher: Watcher, tmp_path: Path) -> None:
    # The hook blocks once. Its sleep leaves the first answer standing, long enough to tempt a watcher.
    blocked = shlex.quote(str(tmp_path / "blocked"))
    hook = f"test -e {blocked} && exit 0; touch {blocked}; sleep 3; echo 'Try again.' >&2; exit 2"
    cli.settings["hooks"] = {"SubagentStop": [{"hooks": [{"type": "command", "command": hook}]}]}
    completed = run_subagent(model, cli, watcher, say("First."), say("Second."), background=True)
    assert verdict(completed) == ("success", "Second.")


def test_sigkill(model: Model, cli: Cli, watcher: Watcher) -> None:
    cli.settings["permissions"]["allow"].append("Bash")
    model.script["main"] = [delegate("worker", background=False)]
    model.script["worker"] = [call("Bash", command="touch running && tail -f running")]
    session = cli.headless(cue("main"))
    watcher.expect("subagent.started")
    wait_until((cli.project / "running").exists, "the subagent's shell")
    assert watcher.seen("subagent.completed") == []

    session.kill()
    finish(watcher)
    assert only(watcher.seen("subagent.completed"))["outcome"] == "lost"
    assert only(watcher.seen("session.settled"))["outcome"] == "lost"


def test_idle_edge(model: Model, cli: Cli, watcher: Watcher) -> None:
    seen_working = threading.Event()
    model.script["main"] = [say("Hello.", after=seen_working)]
    session = cli.interactive()
    session.submit(cue("main"))
    watcher.expect("session.status", status="working")
    assert watcher.seen("session.settled") == []

    seen_working.set()
    settled = watcher.expect("session.settled")
    assert session.process.poll() is None
    assert verdict(settled) == ("success", "Hello.")
    assert settled["confirmed"]

    session.submit("/exit")
    finish(watcher)
    statuses = [event["status"] for event in watcher.seen("session.status")]
    assert statuses[statuses.index("working") :][:2] == ["working", "idle"]
    assert watcher.seen("session.settled") == [settled]
