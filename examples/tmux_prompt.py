"""Type a prompt into a session that runs in tmux, say when it asks a question, and print its answer."""

import subprocess
import sys
import time

from subwatch import BlockingWatcher, SessionBlocked, SessionSettled


def type_into(pane: str, prompt: str) -> None:
    """Pasted, so that no word is taken for the name of a key. An ESC could end the paste early."""
    paste = ["tmux", "load-buffer", "-b", pane, "-", ";", "paste-buffer", "-d", "-p", "-b", pane, "-t", pane]
    subprocess.run(paste, input=prompt.replace("\x1b", ""), text=True, check=True)
    time.sleep(1)  # The CLI drops a key that comes right after a paste.
    subprocess.run(["tmux", "send-keys", "-t", pane, "Enter"], check=True)


def main(name: str, prompt: str) -> int:
    with BlockingWatcher() as watcher:
        found = [session for session in watcher.snapshot().sessions if session.name == name and session.tmux]
        if len(found) != 1:
            sys.exit(f"{len(found)} sessions in tmux are named {name!r}")
        [session] = found
        if session.status != "idle":  # In a permission prompt, Enter would mean yes.
            sys.exit(f"{name} is {session.status}, so nothing was typed")

        mark = watcher.mark()
        type_into(session.tmux, prompt)
        for event in watcher.follow(session.session_id, after=mark):
            if isinstance(event, SessionBlocked):
                asked = " or".join(f" {call.tool} {call.input!r}" for call in event.calls)
                print(f"needs you in {event.tmux}: {event.reason}{asked}", flush=True)

    if not isinstance(event, SessionSettled):
        sys.exit(f"no turn ended: {event.type}")
    refused = f", {event.denials} refused" if event.denials else ""
    print(f"{event.outcome} ({event.cause}{refused}): {event.result!r}")
    return 0 if event.outcome == "success" and event.confirmed and not event.denials else 1


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("usage: tmux_prompt.py NAME PROMPT")
    sys.exit(main(*sys.argv[1:]))
