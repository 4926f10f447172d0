"""`subwatch doctor`."""

import json
import shutil
import time
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from subwatch import Journal
from subwatch.cli import main
from subwatch.doctor import checks
from subwatch.events import warning
from tests.rig import A_DAY, edit_json


def make_foreign(session):
    edit_json(session.record, pidDomain="linux:elsewhere:pid:[1]")


def said(program, check):
    findings = json.loads(CliRunner().invoke(main, program.argv("doctor", "--json")[3:]).stdout)["findings"]
    return " ".join(f"{each['message']} {each['remedy']}" for each in findings if each["check"] == check)


def examine(program):
    done = CliRunner().invoke(main, program.argv("doctor", "--json")[3:])
    findings = [finding for finding in json.loads(done.stdout)["findings"] if finding["level"] != "ok"]
    assert all(finding["remedy"] for finding in findings)
    return done.exit_code, [(finding["level"], finding["check"]) for finding in findings]


def test_a_healthy_folder_and_a_running_daemon(program):
    program.working().spawn()
    daemon = program.daemon()
    done = program.call("doctor")
    assert (done.returncode, {line.split()[0] for line in done.stdout.splitlines()}) == (0, {"ok"})
    assert f"A daemon is running, with pid {daemon.process.pid}" in done.stdout
    daemon.close()
    assert "No daemon is running" in said(program, "daemon")


def test_a_missing_or_unreadable_folder(program):
    assert examine(program) == (1, [("broken", "folder")])
    program.folder.mkdir()
    assert examine(program) == (0, [("warning", "folder")])
    (program.folder / "sessions").touch()
    assert examine(program) == (1, [("broken", "folder")])


def test_what_only_slows_or_threatens_a_watcher_is_a_warning(program, monkeypatch, tmp_path):
    make_foreign(program.working())
    monkeypatch.setattr(checks, "silent_mount", lambda path: "nfs")
    monkeypatch.setattr(checks, "INOTIFY", tmp_path)
    (tmp_path / "max_user_watches").write_text("100\n")
    monkeypatch.setenv("CLAUDE_CODE_CHILD_SESSION", "1")
    assert examine(program) == (
        0,
        [("warning", name) for name in ("file_events", "pid_namespace", "inotify", "environment")],
    )


def test_what_makes_it_deaf_is_broken(program, monkeypatch):
    program.working().transcript.unlink()
    edit_json(program.working().record, status="occupied")
    monkeypatch.setattr("watchfiles.watch", lambda *paths, **options: 1 / 0)
    program.state.mkdir()
    (program.state / "journal.sqlite").write_bytes(b"not a database" * 100)
    names = "file_events", "pin.record_status", "pin.transcript_path", "journal"
    assert examine(program) == (1, [("broken", name) for name in names])


@pytest.mark.parametrize(("platform", "advised"), [("linux", True), ("darwin", False)])
def test_inotify_is_named_only_where_there_is_one(program, monkeypatch, platform, advised):
    program.working()
    monkeypatch.setattr("watchfiles.watch", lambda *paths, **options: 1 / 0)
    monkeypatch.setattr(checks, "sys", SimpleNamespace(platform=platform))
    assert "cannot be watched" in (words := said(program, "file_events"))
    assert ("inotify" in words) == advised


def test_a_full_disk_is_broken(program, monkeypatch):
    program.working()
    Journal(program.state).close()
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=8192))
    assert examine(program) == (1, [("broken", "journal")])
    assert "is full: 8 KB" in said(program, "journal")


@pytest.mark.parametrize(
    ("version", "words"),
    [("2.1.99", "2.1.99 is older than 2.1.150"), ("2.1.150", "30 s late"), ("2.1.241", "30 s late"), ("2.1.358", "")],
)
def test_an_old_cli_is_named(program, version, words):
    edit_json(program.working().record, version=version)
    assert examine(program) == (0, [("warning", "version")] if words else [])
    assert words in said(program, "version")


def test_a_version_that_has_been_replaced_is_not_held_against_the_user(program):
    old = program.working()
    old.answer()
    old.exit()
    old.transcript.write_text(old.transcript.read_text().replace('"simulated"', '"2.0.1"'))
    assert "2.0.1 is older" in said(program, "version")
    edit_json(program.working().record, version="2.1.358")
    assert said(program, "version") == ""


def test_events_that_wait_for_a_reader_are_counted(program):
    program.working()
    with Journal(program.state) as journal:
        journal.cursor("host")
        retries = {f"retry/exec/{seq}": {"seq": seq, "failures": 4} for seq in (2, 3)}
        ages = (40 * A_DAY, 2, 1)
        journal._append([warning("test", "Text.", "", time.time() - age) for age in ages[:1]], {})
        journal.cursor("exec")
        journal._append([warning("test", "Text.", "", time.time() - age) for age in ages[1:]], retries)
    assert examine(program) == (0, [("warning", "delivery")] * 2)
    assert "--exec has 2 events to try again, the oldest with seq 2" in (words := said(program, "delivery"))
    assert "'host' is 3 events behind" in words
    program.daemon("--forget", "exec").close()
    assert "--exec" not in said(program, "delivery")
