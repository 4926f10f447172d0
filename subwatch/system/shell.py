"""Run a user's command in the system's shell: `sh`, or `cmd.exe` on Windows."""

import asyncio
import contextlib
import os
import re
import signal
import subprocess
import sys
from collections.abc import AsyncIterator, Mapping
from typing import IO

import psutil

if sys.platform == "win32":
    from subwatch.system.windows import Job

_CREATE_SUSPENDED = 0x4
_SYNTAX_OF_CMD = re.compile(r'["%!^&|<>()]')
_CONTROLS = re.compile(r"[\x00-\x1f]")


def as_variable(text: str, *, is_path: bool = False, platform: str = sys.platform) -> str:
    """Text as the value of an environment variable, in which the shell can find no syntax.

    `sh` never parses what it expands. `cmd.exe` expands `%NAME%` first and parses afterwards, in batch files too,
    and no quoting holds against a value with a quote in it. So there the value does without those characters.
    """
    if platform == "win32":
        text = _SYNTAX_OF_CMD.sub("_", _CONTROLS.sub(" ", text))
        return text[:-1] + "/" if text.endswith("\\") else text  # It would escape the quote that follows it.
    # Text is UTF-8, since the locale may have no way to spell it. A path gets its own bytes back.
    encoding = sys.getfilesystemencoding() if is_path else "utf-8"
    text = text.replace("\0", "")
    try:
        return os.fsdecode(text.encode(encoding, "surrogateescape"))
    except UnicodeEncodeError:
        return os.fsdecode(text.encode(errors="replace"))


@contextlib.asynccontextmanager
async def running(
    command: str, stdin: IO[bytes], environment: Mapping[str, str]
) -> AsyncIterator[asyncio.subprocess.Process]:
    """Start it out of Ctrl-C's reach, writing to our stderr. If it outlasts the block, its whole tree is killed."""
    if sys.platform == "win32":
        with contextlib.closing(Job()) as job:
            flags = subprocess.CREATE_NEW_PROCESS_GROUP | _CREATE_SUSPENDED
            process = await asyncio.create_subprocess_shell(
                command, stdin=stdin, stdout=sys.__stderr__, env=environment, creationflags=flags
            )
            try:
                job.add(process.pid)  # While it is suspended, so that no child of its own can come first.
                psutil.Process(process.pid).resume()
                yield process
            finally:
                if process.returncode is None:
                    process.kill()
                    job.kill()
                    await process.wait()
    else:
        process = await asyncio.create_subprocess_shell(
            command, stdin=stdin, stdout=sys.__stderr__, env=environment, start_new_session=True
        )
        try:
            yield process
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError, PermissionError):  # macOS denies a group of zombies.
                    os.killpg(process.pid, signal.SIGKILL)
                await process.wait()
