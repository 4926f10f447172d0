"""Jump to the tmux pane whose session has waited longest for you. From such a pane, go on to the next."""

import subprocess
import sys

from subwatch import BlockingWatcher

with BlockingWatcher() as watcher:
    snapshot = watcher.snapshot()

blocked = [session for session in snapshot.sessions if session.status == "blocked" and session.tmux]
blocked.sort(key=lambda session: session.status_since or snapshot.time)
panes = [session.tmux.rpartition(".")[2] for session in blocked]  # The `%3` of `work:@1.%3` outlasts a rename.
here = sys.argv[1] if len(sys.argv) > 1 else None
if here in panes:
    panes = panes[panes.index(here) + 1 :] + panes
subprocess.run(["tmux", "switch-client", "-t", panes[0]] if panes else ["tmux", "display", "No session needs you"])
