"""The orchestrator example, with a stand-in for `claude`. (pytest collects the other example itself.)"""

import os
import runpy
import sys
from pathlib import Path

STAND_IN = """
import pathlib, sys
from subwatch.testing import SimulatedClaude

home, session_id, prompt = pathlib.Path.home(), sys.argv[3], sys.argv[5]
if prompt == "crash":
    sys.exit(1)
with SimulatedClaude(home / ".claude") as claude:
    session = claude.start(session_id=session_id, entrypoint="sdk-cli")
    session.prompt(prompt)
    if prompt == "limited" and not (home / "tried").exists():
        (home / "tried").touch()
        session.fail("rate_limit")
    else:
        session.spawn("Helper").answer("Helped.")
        session.answer(f"Did {prompt}.")
    session.exit()
"""


async def test_the_orchestrator_collects_results_and_retries_on_a_rate_limit(tmp_path, monkeypatch, capsys):
    (tmp_path / "stand_in.py").write_text(STAND_IN)
    (tmp_path / "claude").write_text(f'#!/bin/sh\nexec "{sys.executable}" "{tmp_path}/stand_in.py" "$@"\n')
    (tmp_path / "claude").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.defpath}")
    main = runpy.run_path(str(Path(__file__).parents[1] / "examples/orchestrator.py"))["main"]
    assert await main(["plain", "limited", "crash"], back_off=0) == 1
    assert sorted(capsys.readouterr().out.splitlines(), key=lambda line: line[:5]) == [
        "job-1: subagent 'Helper': success: 'Helped.'",
        "job-1: success: 'Did plain.'",
        "job-2: rate limited; trying again",
        "job-2: subagent 'Helper': success: 'Helped.'",
        "job-2: success: 'Did limited.'",
        "job-3: the CLI exited before it did any work",
    ]
