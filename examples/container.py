"""Run `claude -p` in a container, with the prompt from stdin, and say how it ended."""

import argparse
import os
import subprocess
import sys
import tempfile
import uuid

from subwatch import BlockingFleet, BlockingWatcher, Ending, Event, SessionUnheard, WaitTimeout

SESSION_ID = str(uuid.uuid4())
CLAUDE = ["claude", "-p", "--session-id", SESSION_ID]
DOCKER_RUN = ["docker", "run", "--rm", "-i", "--name", SESSION_ID, "-e", "ANTHROPIC_API_KEY"]


def through_a_shared_folder(image: str) -> Event:
    # Each container gets a folder of its own: the CLI names files by its pid, which may be the same in all.
    with tempfile.TemporaryDirectory() as folder, BlockingWatcher(folder) as watcher:
        sharing = ["-v", f"{folder}:/claude", "-e", "CLAUDE_CONFIG_DIR=/claude", "-u", f"{os.getuid()}"]
        with subprocess.Popen([*DOCKER_RUN, *sharing, image, *CLAUDE], stdout=subprocess.DEVNULL) as launcher:
            watcher.track("job", session_id=SESSION_ID, pid=launcher.pid)
            return watcher.wait("job", until="ended")[0]


def through_a_stream(image: str) -> Event:
    with BlockingFleet(os.environ["SUBWATCH_PUBLISH"]) as fleet:
        mark = fleet.mark()
        command = [*DOCKER_RUN, "-e", "SUBWATCH_PUBLISH", image, "with_daemon.sh", f"job-{SESSION_ID[:8]}", *CLAUDE]
        subprocess.run(command, stdout=subprocess.DEVNULL)
        return fleet.wait(SESSION_ID, after=mark, until="ended", timeout=30)[0]


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("way", choices=["folder", "stream"])
parser.add_argument("image")
options = parser.parse_args()
try:
    event = (through_a_shared_folder if options.way == "folder" else through_a_stream)(options.image)
except WaitTimeout as timeout:
    sys.exit(f"unknown: {timeout.pending[SESSION_ID]}")
if isinstance(event, SessionUnheard):
    sys.exit(f"unknown: the daemon of {event.machine} is {event.daemon}. Before you retry: docker kill {SESSION_ID}")
if not isinstance(event, Ending):
    sys.exit("no work was done")
if event.outcome != "success" or event.denials or not event.confirmed:
    sys.exit(f"{event.outcome} ({event.cause}{'' if event.confirmed else ', unconfirmed'}), {event.denials} refused")
print(event.result)
