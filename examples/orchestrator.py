"""Run one `claude -p` for each file of prompt text, all at once. Start it again, and it picks up where it was."""

import argparse
import asyncio
import contextlib
import os
import signal
import subprocess
import sys
import time
import uuid
from pathlib import Path

from subwatch import Error, Event, SessionSettled, UnknownTarget, WaitTimeout, Watcher

TRIES = 3
BACK_OFF = 60  # Seconds, for a rate limit that does not say when it lifts.
START_UP = 60  # Seconds within which a CLI that was launched shows itself.


def launch(prompt: Path, session_id: str) -> int:
    """In a process group of its own, so that the job outlives this program."""
    with prompt.open() as text:
        command = ["claude", "-p", "--session-id", session_id]
        return subprocess.Popen(command, stdin=text, stdout=subprocess.DEVNULL, start_new_session=True).pid


async def stop(watcher: Watcher, key: str) -> Event | None:
    """Ask subwatch for the pid: one that was saved before a restart may be another program's by now."""
    for session in (await watcher.snapshot()).sessions:
        if session.key == key and session.pid:
            with contextlib.suppress(ProcessLookupError):
                os.kill(session.pid, signal.SIGTERM)
    with contextlib.suppress(WaitTimeout):
        return (await watcher.wait(key, until="ended", timeout=30))[0]
    return None


async def was_launched(watcher: Watcher, note: Path) -> bool:
    """The note is saved first, so a crash can leave one whose job was never launched, or is only just starting."""
    while note.exists() and note.read_text():
        with contextlib.suppress(UnknownTarget):
            await watcher.explain(note.read_text())
            return True
        if time.time() > note.stat().st_mtime + START_UP:
            break
        await asyncio.sleep(1)
    return False


async def attempt(watcher: Watcher, prompt: Path, number: int, deadline: float) -> Event | None:
    note = Path(f"{prompt}.try{number}")
    pid = None
    if not await was_launched(watcher, note):
        note.write_text(str(uuid.uuid4()))  # First, so that no crash can make a job run twice.
        pid = launch(prompt, note.read_text())
    key = str(note)
    watcher.track(key, session_id=note.read_text(), pid=pid)
    time_left = max(0, note.stat().st_mtime + deadline - time.time())
    try:
        return (await watcher.wait(key, until="ended", timeout=time_left))[0]
    except WaitTimeout:
        print(f"{prompt}: out of time", flush=True)
        return await stop(watcher, key)


async def job(watcher: Watcher, prompt: Path, deadline: float) -> bool:
    for number in range(1, TRIES + 1):
        match await attempt(watcher, prompt, number, deadline):
            case SessionSettled(error=Error(kind="rate_limit", resets_at=resets_at)) as ending if number < TRIES:
                retry_at = resets_at.timestamp() if resets_at else ending.ended_at.timestamp() + BACK_OFF
                print(f"{prompt}: rate limited until {time.ctime(retry_at)}", flush=True)
                await asyncio.sleep(retry_at - time.time())
            case SessionSettled() as ending:
                refused = f", {ending.denials} refused" if ending.denials else ""
                print(f"{prompt}: {ending.outcome} ({ending.cause}{refused}): {ending.result!r}", flush=True)
                return ending.outcome == "success" and ending.confirmed and not ending.denials
            case _:
                print(f"{prompt}: the CLI gave no ending", flush=True)
                break
    return False


async def main(prompts: list[Path], deadline: float) -> int:
    async with Watcher(only_tracked=True) as watcher:
        return 0 if all(await asyncio.gather(*(job(watcher, prompt, deadline) for prompt in prompts))) else 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompts", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("--deadline", type=float, default=1800, metavar="SECONDS", help="for each try")
    options = parser.parse_args()
    if missing := [str(prompt) for prompt in options.prompts if not prompt.is_file()]:
        parser.error(f"no such file: {', '.join(missing)}")
    sys.exit(asyncio.run(main(options.prompts, options.deadline)))
