"""Send prompts through the Agent SDK, each one only when all the work of the last has succeeded."""

import asyncio
import shutil
import sys
import uuid

from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient

from subwatch import SessionSettled, SubagentCompleted, Watcher


async def read_messages(client: ClaudeSDKClient) -> None:
    """The SDK's messages must be read, or the CLI comes to a halt. Your own handling goes here."""
    async for _ in client.receive_messages():
        pass


async def step(watcher: Watcher, client: ClaudeSDKClient, prompt: str) -> bool:
    mark = watcher.mark()
    await client.query(prompt)
    async for event in watcher.follow("job", after=mark):
        if isinstance(event, SubagentCompleted):
            print(f"  subagent {event.description!r}: {event.outcome}", flush=True)
    if not isinstance(event, SessionSettled):
        print(f"no turn ended: {event.type}", flush=True)
        return False
    refused = f", {event.denials} refused" if event.denials else ""
    print(f"{event.outcome} ({event.cause}{refused}), {event.usage.total} tokens: {event.result!r}", flush=True)
    return event.outcome == "success" and event.confirmed and not event.denials


async def main(prompts: list[str]) -> int:
    session_id = str(uuid.uuid4())
    options = ClaudeAgentOptions(session_id=session_id, cli_path=shutil.which("claude"))
    async with Watcher(only_tracked=True) as watcher, ClaudeSDKClient(options) as client:
        watcher.track("job", session_id=session_id)
        reading = asyncio.create_task(read_messages(client))
        try:
            for prompt in prompts:
                if not await step(watcher, client, prompt):
                    return 1
        finally:
            reading.cancel()
    return 0


if __name__ == "__main__":
    sys.exit(asyncio.run(main(sys.argv[1:])))
