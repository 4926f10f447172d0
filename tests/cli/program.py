"""Run the real `subwatch` command on a simulated folder, in real time."""

import contextlib
import json
import os
import re
import subprocess
import sys
import threading

from subwatch.testing import SimulatedClaude
from tests.rig import eventually
from tests.systems import skip_on_windows


class Program:
    def __init__(self, tmp_path, stack):
        self.folder, self.state, self.scratch = tmp_path / "claude", tmp_path / "state", tmp_path
        self.claude = stack.enter_context(SimulatedClaude(self.folder))
        self._stack = stack

    def argv(self, command, *arguments):
        return [
            sys.executable,
            "-m",
            "subwatch",
            command,
            f"--claude-dir={self.folder}",
            f"--state-dir={self.state}",
            *map(str, arguments),
        ]

    def call(self, *arguments, **options):
        return subprocess.run(
            self.argv(*arguments), capture_output=True, encoding="utf-8", timeout=60, cwd=self.scratch, **options
        )

    def start(self, *arguments, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        process = self._stack.enter_context(
            subprocess.Popen(self.argv(*arguments), encoding="utf-8", cwd=self.scratch, **pipes)
        )
        self._stack.callback(process.kill)
        return process

    def on_terminal(self, *arguments, columns=120):
        """The lines that it writes to a terminal, less their escape sequences."""
        skip_on_windows("a pseudo-terminal")
        import termios

        master, slave = os.openpty()
        termios.tcsetwinsize(slave, (24, columns))
        env = os.environ | {"TERM": "xterm", "COLUMNS": str(columns)}
        process = self.start(*arguments, stdin=slave, stdout=slave, stderr=slave, env=env)
        os.close(slave)
        written = b""
        with open(master, "rb", buffering=0) as screen, contextlib.suppress(OSError):  # Linux ends it with EIO.
            while chunk := screen.read(4096):
                written += chunk
        process.wait()
        return [line.rstrip() for line in re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]", "", written.decode()).splitlines()]

    def daemon(self, *arguments, **options):
        return self._stack.enter_context(contextlib.closing(Daemon(self.start("run", *arguments, **options))))

    def journal(self, *arguments):
        return [json.loads(line) for line in self.call("events", *arguments).stdout.splitlines()]

    def working(self, **options):
        session = self.claude.start(**options)
        session.prompt()
        return session


class Daemon:
    def __init__(self, process):
        self.process, self.events = process, []
        self._reader = threading.Thread(target=lambda: self.events.extend(map(json.loads, process.stdout)))
        self._reader.start()
        eventually(lambda: self.of("watcher.ready") or process.poll() is not None, "watcher.ready")
        assert self.of("watcher.ready"), process.stderr.read()

    def of(self, kind):
        return [event for event in self.events if event["type"] == kind]

    def expect(self, kind, count=1):
        eventually(lambda: len(self.of(kind)) >= count, f"{count} of {kind}")
        return self.of(kind)

    def close(self):
        self.process.kill()
        self.process.wait()
        self._reader.join()
