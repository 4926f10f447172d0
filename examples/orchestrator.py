"""Run each prompt as a headless session, print results as they come, and retry on a rate limit.

python examples/orchestrator.py "Review the diff" "Update the docs"
"""

import asyncio
import sys
import uuid

from subwatch import Error, Event, SessionSettled, SubagentCompleted, Watcher

ATTEMPTS = 3


async def attempt(watcher: Watcher, key: str, prompt: str) -> Event:
    """One `claude -p`. Returns the event that ended it."""
    session_id = str(uuid.uuid4())
    process = await asyncio.create_subprocess_exec(
        *("claude", "-p", "--session-id", session_id, "--", prompt),
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.DEVNULL,
    )
    watcher.track(key, session_id=session_id, pid=process.pid)
    async for event in watcher.follow(key):
        if isinstance(event, SubagentCompleted):
            print(f"{key}: subagent {event.description!r}: {event.outcome}: {event.result!r}")
    await process.wait()
    watcher.untrack(key)
    return event


async def job(watcher: Watcher, key: str, prompt: str, back_off: float) -> bool:
    for number in range(1, ATTEMPTS + 1):
        match await attempt(watcher, key, prompt):
            case SessionSettled(error=Error(kind="rate_limit")) if number < ATTEMPTS:
                print(f"{key}: rate limited; trying again")
                await asyncio.sleep(back_off * number)
            case SessionSettled(outcome=outcome, result=result):
                print(f"{key}: {outcome}: {result!r}")
                return outcome == "success"
            case _:
                print(f"{key}: the CLI exited before it did any work")
                break
    return False


async def main(prompts: list[str], back_off: float = 30) -> int:
    async with Watcher(only_tracked=True) as watcher:
        jobs = [job(watcher, f"job-{number}", prompt, back_off) for number, prompt in enumerate(prompts, 1)]
        return 0 if all(await asyncio.gather(*jobs)) else 1


if __name__ == "__main__":
    sys.exit(asyncio.run(main(sys.argv[1:])))
