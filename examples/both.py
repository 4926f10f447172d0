"""Give each prompt to Claude and to Codex, all at once, and print each ending as it comes."""

import asyncio
import subprocess
import sys

from subwatch import SessionSettled, Watcher

COMMANDS = {"claude": ["claude", "-p"], "codex": ["codex", "exec", "-"]}


async def job(watcher: Watcher, cli: str, number: int, prompt: str) -> bool:
    quiet = subprocess.DEVNULL
    process = await asyncio.create_subprocess_exec(*COMMANDS[cli], stdin=subprocess.PIPE, stdout=quiet, stderr=quiet)
    key = f"{cli} {number}"
    watcher.track(key, pid=process.pid)  # Before it has its prompt, so that it cannot come and go unseen.
    await process.communicate(prompt.encode())
    [ending] = await watcher.wait(key, until="ended")
    if not isinstance(ending, SessionSettled):
        print(f"{key}: the CLI exited with {process.returncode} and gave no ending", flush=True)
        return False
    print(f"{key}: {ending.outcome} ({ending.cause}): {ending.last_text!r}", flush=True)
    return ending.outcome == "success" and ending.confirmed and not ending.denials


async def main(prompts: list[str]) -> int:
    async with Watcher(only_tracked=True) as watcher:
        jobs = [job(watcher, cli, number, prompt) for number, prompt in enumerate(prompts, 1) for cli in COMMANDS]
        return 0 if all(await asyncio.gather(*jobs)) else 1


if __name__ == "__main__":
    sys.exit(asyncio.run(main(sys.argv[1:])) if sys.argv[1:] else "usage: both.py PROMPT...")
