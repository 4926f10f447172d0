"""A host that forks, as `multiprocessing` does, leaves its child our objects but not our threads."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def output_of(code, folder):
    prelude = "import os, sys\nfrom subwatch import *\nfolder = sys.argv[1]\n"
    command = [sys.executable, "-W", "ignore", "-u", "-c", prelude + code, folder]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert not done.stderr
    return done.stdout.splitlines()


def test_a_child_does_not_keep_a_closed_journal_locked(tmp_path):
    code = """
reader, writer = os.pipe()
with Journal(folder):
    if not os.fork():
        os.close(writer)
        os.read(reader, 1)
        os._exit(0)
with Journal(folder):
    print("opened")
"""
    assert output_of(code, tmp_path) == ["opened"]


def test_a_child_does_not_keep_the_lock_of_a_parent_that_was_killed(tmp_path):
    code = """
import time
journal = Journal(folder)
parent = os.getpid()
if os.fork():
    os.kill(parent, 9)
while os.getppid() == parent:
    time.sleep(0.01)
with Journal(folder):
    print("opened")
"""
    assert output_of(code, tmp_path) == ["opened"]


def test_a_child_is_refused_and_its_leaving_takes_nothing_from_the_parent(tmp_path):
    code = """
with Journal(folder) as journal, BlockingWatcher(folder + "/claude", journal=journal) as watcher:
    if not os.fork():
        for call in (watcher.snapshot, lambda: journal.forget("exec")):
            try:
                call()
            except SubwatchError as error:
                print("before a fork" in str(error))
        sys.exit()
    os.wait()
    watcher.warn("test", "It goes on.", "")
    print(journal.read(1)[0].message)
    try:
        Journal(folder)
    except JournalError as error:
        print(f"pid {os.getpid()}," in str(error))
"""
    assert output_of(code, tmp_path) == ["True", "True", "It goes on.", "True"]
