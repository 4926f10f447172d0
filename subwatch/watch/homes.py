"""Search a Claude folder for sessions and subagents, by id."""

import contextlib
import os
from collections.abc import Iterator

from subwatch.claude import paths
from subwatch.claude.meta import parse_meta
from subwatch.claude.opening import Opening, line_times, parse_opening
from subwatch.claude.paths import ClaudeDir, Home
from subwatch.claude.values import is_id
from subwatch.evidence import Place
from subwatch.system.files import modified_at, names_in, read_at, read_start

_NEIGHBOURS = 200
_RECENT_BYTES = 8 << 20


def _names(folder: str) -> list[str]:
    try:
        return names_in(folder)
    except OSError:
        return []


def homes_of(claude: ClaudeDir, session_id: str) -> list[Home]:
    """Every project that has files of this session. The one with its transcript comes first."""
    homes = [home for project in _names(claude.projects) if exists(home := claude.home(project, session_id))]
    return sorted(homes, key=lambda home: not os.path.exists(home.transcript))


def exists(home: Home) -> bool:
    return os.path.lexists(home.transcript) or os.path.isdir(home.subagents)


def has_conversation(home: Home) -> bool:
    """A session that was sent to the background has only its subagents' links until its first turn."""
    return os.path.exists(home.transcript) or _linked_to(home) is not None


def guess_home(claude: ClaudeDir, session_id: str, cwd: str) -> Home:
    """Where the CLI will most likely put the session's files."""
    project = paths.project_name(cwd)
    if paths.may_have_hash(project):
        project = next((name for name in _names(claude.projects) if name.startswith(project)), project)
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
    return [home.subagents, *(f"{home.workflows}/{name}" for name in _names(home.workflows))]


def agents_of(home: Home) -> set[str]:
    return {agent for folder in agent_folders(home) for name in _names(folder) if (agent := paths.agent_in(name))}


def sessions(claude: ClaudeDir) -> Iterator[tuple[Home, float]]:
    """Each session's homes, and when the transcript there was last written; zero if there is none."""
    for project in _names(claude.projects):
        for session_id in {name.removesuffix(".jsonl") for name in _names(f"{claude.projects}/{project}")}:
            if is_id(session_id) and not session_id.startswith("agent-"):
                yield (home := claude.home(project, session_id)), modified_at(home.transcript)


def holds_agent(home: Home, target: str) -> bool:
    """Has this session a subagent with that id, or one that a tool call with that id launched?"""
    for folder in agent_folders(home):
        for name in _names(folder):
            if paths.agent_in(name) == target:
                return True
            if paths.is_tool_use_id(target) and paths.is_meta(name) and _launcher(f"{folder}/{name}") == target:
                return True
    return False


def _launcher(meta_file: str) -> str | None:
    with contextlib.suppress(OSError):
        if meta := parse_meta(read_start(meta_file), Place(meta_file, None, 0), lambda broken: None):
            return meta.tool_use_id
    return None


def family(home: Home, *, later: bool) -> list[str]:
    """The ids that one session had in turn, through a /clear or a move to the background.

    Only the subagents that ran through the change tie its two sides together.
    """
    chain = [home]
    while (before := _linked_to(chain[0]) or _before_clear(chain[0])) and before not in chain:
        chain.insert(0, before)
    while later and (after := _successor(chain[-1])) and after not in chain:
        chain.append(after)
    return [member.session_id for member in chain]


def _linked_to(home: Home) -> Home | None:
    for name in _names(home.subagents):
        if os.path.islink(path := f"{home.subagents}/{name}"):
            target = paths.home_of_agent(os.path.realpath(path))
            if target and os.path.dirname(target.project) == os.path.realpath(os.path.dirname(home.project)):
                return target
    return None


def _before_clear(home: Home) -> Home | None:
    if (opening := opening_of(home.transcript)) and opening.after_clear:
        for other in _sharing_agents(home, around=opening.at):
            if (theirs := opening_of(other.transcript)) and theirs.at < opening.at:
                return other
    return None


def _successor(home: Home) -> Home | None:
    for other in _sharing_agents(home, around=modified_at(home.transcript)):
        before = _linked_to(other) or _before_clear(other)
        if before and before.session_id == home.session_id:
            return other
    return None


def _sharing_agents(home: Home, around: float) -> Iterator[Home]:
    """Among the project's sessions that were last written nearest to that time."""
    if agents := agents_of(home):
        others = {Home(home.project, name) for name in _names(home.project) if not name.endswith(".jsonl")} - {home}
        for other in sorted(others, key=lambda other: abs(_written_at(other) - around))[:_NEIGHBOURS]:
            if agents & agents_of(other):
                yield other


def _written_at(home: Home) -> float:
    return modified_at(home.transcript) or modified_at(home.subagents)
