"""The doctor's checks on the CLIs' folders and the machine."""

import asyncio
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from subwatch.clock.windows import Windows
from subwatch.doctor.audit import audit
from subwatch.doctor.codex import examine_codex
from subwatch.doctor.finding import Finding, finding_of
from subwatch.doctor.state import examine_state
from subwatch.events import Cli
from subwatch.sources.all import KINDS
from subwatch.sources.claude.files.paths import ClaudeDir
from subwatch.sources.claude.lines.versions import NEWEST_WITHOUT_SDK_STATUS, OLDEST_SUPPORTED, Version, parse_version
from subwatch.system.files import names_in
from subwatch.system.mounts import silent_mount
from subwatch.system.notify import FileEvents

INOTIFY = Path("/proc/sys/fs/inotify")
_ENOUGH = {"max_user_watches": 4096, "max_user_instances": 16}
_RAISE_LIMITS = "Raise them, as in: sudo sysctl fs.inotify.max_user_watches=524288 fs.inotify.max_user_instances=1024"
_MOVE_IT = "See that it is on a local disk, and that this program may read it and may open more files (`ulimit -n`)."


def examine(folders: Sequence[tuple[Cli, str]], state_dir: Path, *, are_defaults: bool = False) -> Iterator[Finding]:
    """Few people run every CLI, so of the default folders one is enough."""
    own_checks: dict[Cli, Callable[[str], Iterable[Finding]]] = {
        "claude": lambda folder: _sessions(ClaudeDir(folder)),
        "codex": examine_codex,
    }
    existing = [(cli, folder) for cli, folder in folders if os.path.lexists(folder)]
    for cli, folder in (existing or folders) if are_defaults else folders:
        yield (readable := _folder(cli, folder))
        if readable.level != "broken":
            yield _file_events(folder)
            yield from own_checks[cli](folder)
    yield from _inotify_limits()
    yield _environment()
    yield from examine_state(state_dir)


def _folder(cli: Cli, folder: str) -> Finding:
    if not os.path.lexists(folder):
        remedy = f"Run `{cli}` once, or name its folder with --{cli}-dir or {KINDS[cli].variable}."
        return Finding("broken", "folder", f"{folder} does not exist.", remedy)
    claude = ClaudeDir(folder)
    for path in (folder, claude.sessions, claude.projects) if cli == "claude" else (folder,):
        try:
            if os.path.lexists(path):
                os.listdir(path)
        except OSError as error:
            remedy = "Run subwatch as the user who runs the CLI, and see that this is a folder."
            return Finding("broken", "folder", f"Cannot read {path}: {error.strerror}.", remedy)
    if cli != "claude":
        return Finding("ok", "folder", f"{folder} is readable.")
    if not os.path.isdir(claude.sessions):
        remedy = "Start `claude` once. If that makes none, upgrade it: subwatch needs its session records."
        return Finding("warning", "folder", f"{folder} has no `sessions` folder.", remedy)
    return Finding("ok", "folder", f"{folder} is readable, with {len(names_in(claude.projects))} projects.")


def _file_events(folder: str) -> Finding:
    if kind := silent_mount(folder):
        message = f"The folder is on a {kind} mount, which gives no file events. It is polled, so events come late."
        return Finding("warning", "file_events", message, "Run subwatch on the machine that runs the CLI.")
    if reason := asyncio.run(_try_to_watch(folder)):
        remedy = f"inotify's limits may be used up. {_RAISE_LIMITS}" if sys.platform == "linux" else _MOVE_IT
        return Finding("broken", "file_events", f"The folder cannot be watched: {reason}", remedy)
    return Finding("ok", "file_events", "The folder can be watched.")


async def _try_to_watch(folder: str) -> str | None:
    reasons: list[str] = []
    events = FileEvents(lambda paths: None, lambda folders: None, reasons.append)
    try:
        events.watch({folder: 0})
        await events.steady.wait()
    finally:
        events.close()
    return next(iter(reasons), None)


def _sessions(claude: ClaudeDir) -> Iterator[Finding]:
    found = audit(claude)
    yield from map(finding_of, found.warnings)
    if not any(warning.kind.startswith("pin.") for warning in found.warnings):
        versions = f" from CLI {', '.join(sorted(found.versions))}" if found.versions else ""
        read = f"{len(found.live)} live sessions and {found.transcripts} transcripts{versions}"
        yield Finding("ok", "pins", f"The CLI's files are as subwatch expects, in {read}.")
    yield from _versions(found.in_use)
    if found.foreign:
        pids = ", ".join(str(record.pid) for record in found.foreign[:5])
        message = f"{len(found.foreign)} sessions (pid {pids}) run in another pid namespace, so a kill goes unnoticed."
        remedy = (
            "Run subwatch in that namespace, or call Watcher.report_gone(). Delete the records of those that are dead."
        )
        yield Finding("warning", "pid_namespace", message, remedy)


def _versions(in_use: set[str]) -> Iterator[Finding]:
    for version in sorted(filter(None, map(parse_version, in_use))):
        upgrade = "Upgrade it with `claude update`, or the SDK that brings it."
        if version < OLDEST_SUPPORTED:
            message = f"CLI {_dotted(version)} is older than {_dotted(OLDEST_SUPPORTED)}, the oldest that is supported."
            yield Finding("warning", "version", f"{message} Its endings may be missed or wrong.", upgrade)
        elif version <= NEWEST_WITHOUT_SDK_STATUS:
            message = (
                f"CLI {_dotted(version)} does not say what an SDK or `claude -p` session is doing. While such a "
                f"session stays open, its ending comes {Windows().no_receipt:g} s late and unconfirmed, unless "
                "another prompt follows sooner, and it is never reported as blocked."
            )
            yield Finding("warning", "version", message, upgrade)


def _dotted(version: Version) -> str:
    return ".".join(map(str, version))


def _inotify_limits() -> Iterator[Finding]:
    limits = {name: int((INOTIFY / name).read_text()) for name in _ENOUGH if (INOTIFY / name).exists()}
    told = " and ".join(f"{name} is {limit}" for name, limit in limits.items())
    if any(limit < _ENOUGH[name] for name, limit in limits.items()):
        yield Finding("warning", "inotify", f"The limits are low: {told}.", _RAISE_LIMITS)
    elif limits:
        yield Finding("ok", "inotify", f"{told}.")


def _environment() -> Finding:
    if os.environ.get("CLAUDE_CODE_CHILD_SESSION"):
        message = "CLAUDE_CODE_CHILD_SESSION is set. A CLI that is started from here writes no transcript."
        return Finding("warning", "environment", message, "Start the CLI with `env -u CLAUDE_CODE_CHILD_SESSION`.")
    return Finding("ok", "environment", "CLAUDE_CODE_CHILD_SESSION is not set.")
