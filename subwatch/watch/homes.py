"""Search a Claude folder for sessions and subagents, by id."""

import contextlib
import os
from collections.abc import Iterator

from subwatch.claude import paths
from subwatch.claude.meta import parse_meta
from subwatch.claude.paths import ClaudeDir, Home
from subwatch.claude.transcript import Opening, parse_opening
from subwatch.evidence import Place
from subwatch.system.files import modified_at, names_in, read_start

_NEIGHBOURS = 200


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


def agent_folders(home: Home) -> list[str]:
    return [home.subagents, *(f"{home.workflows}/{name}" for name in _names(home.workflows))]


def _agents_of(home: Home) -> set[str]:
    return {agent for folder in agent_folders(home) for name in _names(folder) if (agent := paths.agent_in(name))}


def transcripts(claude: ClaudeDir) -> Iterator[tuple[Home, float]]:
    """Each session's home, and when its transcript was last written."""
    for project in _names(claude.projects):
        yield from _transcripts_in(f"{claude.projects}/{project}")


def _transcripts_in(project: str) -> Iterator[tuple[Home, float]]:
    for name in _names(project):
        if session_id := paths.session_in(name):
            yield Home(project, session_id), modified_at(f"{project}/{name}")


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
    """The ids that one process had in turn, as far as subagents that ran through a /clear link them.

    Nothing else in the files ties the two sides of a /clear together.
    """
    chain = [home]
    while _follows_clear(chain[0]) and (before := _sharing_agents(chain[0], chain, earlier=True)):
        chain.insert(0, before)
    while later and (after := _sharing_agents(chain[-1], chain, earlier=False)):
        chain.append(after)
    return [member.session_id for member in chain]


def _follows_clear(home: Home) -> bool:
    return (opening := opening_of(home.transcript)) is not None and opening.after_clear


def _sharing_agents(home: Home, known: list[Home], *, earlier: bool) -> Home | None:
    if not (agents := _agents_of(home)) or not (opening := opening_of(home.transcript)):
        return None
    around = opening.at if earlier else modified_at(home.transcript)
    for other, _ in sorted(_transcripts_in(home.project), key=lambda pair: abs(pair[1] - around))[:_NEIGHBOURS]:
        theirs = opening_of(other.transcript) if other not in known and agents & _agents_of(other) else None
        if theirs and (theirs.at < opening.at if earlier else theirs.after_clear and theirs.at > opening.at):
            return other
    return None
