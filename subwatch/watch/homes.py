"""Search a Claude folder for sessions and subagents, by id."""

import contextlib
import os
from collections.abc import Iterator

from subwatch.claude import paths
from subwatch.claude.meta import parse_meta
from subwatch.claude.opening import Opening, line_times, parse_opening
from subwatch.claude.paths import ClaudeDir, Home
from subwatch.claude.values import is_id
from subwatch.evidence import Meta, Place
from subwatch.system.files import modified_at, names_in, read_at, read_start
from subwatch.system.tail import Tail

_RECENT_BYTES = 8 << 20


def names(folder: str) -> list[str]:
    """A folder that cannot be listed holds nothing that we are looking for."""
    try:
        return names_in(folder)
    except OSError:
        return []


def homes_of(claude: ClaudeDir, session_id: str) -> list[Home]:
    """Every project that has files of this session. The one with its transcript comes first."""
    homes = [home for project in names(claude.projects) if exists(home := claude.home(project, session_id))]
    return sorted(homes, key=lambda home: not os.path.exists(home.transcript))


def home_of(claude: ClaudeDir, session_id: str) -> Home | None:
    """The first of those."""
    return next(iter(homes_of(claude, session_id)), None)


def exists(home: Home) -> bool:
    return os.path.lexists(home.transcript) or os.path.isdir(home.subagents)


def has_conversation(home: Home) -> bool:
    """A session that was sent to the background has only its subagents' links until its first turn."""
    return os.path.exists(home.transcript) or any(
        os.path.islink(f"{home.subagents}/{n}") for n in names(home.subagents)
    )


def guess_home(claude: ClaudeDir, session_id: str, cwd: str) -> Home:
    """Where the CLI will most likely put the session's files."""
    project = paths.project_name(cwd)
    if paths.may_have_hash(project):
        project = next((name for name in names(claude.projects) if name.startswith(project)), project)
    return claude.home(project or "-", session_id)


def opening_of(transcript: str) -> Opening | None:
    for limit in (1 << 14, 1 << 22):
        with contextlib.suppress(OSError):
            if opening := parse_opening(read_start(transcript, limit)):
                return opening
    return None


def shared_until(one: Home, other: Home) -> float:
    """When the last recent line was written that both transcripts hold, as a fork and its original do."""
    with contextlib.suppress(OSError):
        ours, theirs = (line_times(read_at(home.transcript, -_RECENT_BYTES, _RECENT_BYTES)) for home in (one, other))
        return max((ours[uid] for uid in ours.keys() & theirs.keys()), default=0.0)
    return 0.0


def agent_folders(home: Home) -> list[str]:
    return [home.subagents, *(f"{home.workflows}/{name}" for name in names(home.workflows))]


def agents_of(home: Home) -> set[str]:
    return {agent for folder in agent_folders(home) for name in names(folder) if (agent := paths.agent_in(name))}


def sessions(claude: ClaudeDir) -> Iterator[tuple[Home, float]]:
    """Each session's homes, and when the transcript there was last written; zero if there is none."""
    for project in names(claude.projects):
        for session_id in {name.removesuffix(".jsonl") for name in names(f"{claude.projects}/{project}")}:
            if is_id(session_id) and not session_id.startswith("agent-"):
                yield (home := claude.home(project, session_id)), modified_at(home.transcript)


def holds_agent(home: Home, target: str) -> bool:
    """Has this session a subagent with that id, or one that a tool call with that id launched?"""
    if not paths.is_tool_use_id(target):
        return target in agents_of(home)
    files = (f"{folder}/{name}" for folder in agent_folders(home) for name in names(folder) if paths.is_meta(name))
    metas = [meta for file in files if (meta := _meta_in(file))]
    # A teammate's meta file does not name its launch. Only the transcript does.
    has_teammate = any(meta.name and not meta.tool_use_id for meta in metas)
    found = target in agents_of(home) or any(meta.tool_use_id == target for meta in metas)
    return found or (has_teammate and _mentions(home.transcript, target))


def _meta_in(file: str) -> Meta | None:
    with contextlib.suppress(OSError):
        return parse_meta(read_start(file), Place(file, None, 0), lambda broken: None)
    return None


def _mentions(transcript: str, call_id: str) -> bool:
    with contextlib.suppress(OSError):
        return any(f'"{call_id}"'.encode() in chunk.data for chunk in iter(Tail(transcript).read, None))
    return False
