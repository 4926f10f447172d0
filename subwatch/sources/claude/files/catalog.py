"""Find sessions and subagents in a Claude folder by their ids."""

import contextlib
import os
from collections.abc import Callable, Collection, Generator, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from subwatch.sources.claude.files import paths
from subwatch.sources.claude.files.paths import ClaudeDir, SessionFiles
from subwatch.sources.claude.lines.evidence import Meta, Place
from subwatch.sources.claude.lines.meta import parse_meta
from subwatch.sources.values import is_id
from subwatch.system.files import is_shortage, listing_stamp, modified_at, names_in, read_start
from subwatch.system.tail import Tail


@dataclass(slots=True)
class _Project:
    stamp: object = None
    found_at: dict[str, float] = field(default_factory=dict)
    """Its session ids, each with the time when it was first listed."""


class Catalog:
    """Which sessions each project has. A project is listed again only when its folder has changed."""

    def __init__(self, claude: ClaudeDir, wall: Callable[[], float]) -> None:
        self.claude = claude
        self._wall = wall
        self._projects: dict[str, _Project] = {}
        self._projects_of: dict[str, tuple[str, ...]] = {}
        self._is_current = False
        self._listed_at = 0.0
        self._written_at: dict[SessionFiles, float] = {}
        self._agents: dict[SessionFiles, set[str]] = {}

    def expire(self) -> None:
        """Until this is called again, one look at the projects serves every search."""
        self._is_current = False
        self._written_at = {}
        self._agents = {}

    def expire_if_before(self, at: float) -> None:
        if self._listed_at < at:
            self.expire()

    def find(self, session_id: str) -> list[SessionFiles]:
        """The session's files under each project that has some. The one with its transcript comes first."""
        self._all()
        found = [SessionFiles(project, session_id) for project in self._projects_of.get(session_id, ())]
        return sorted(found, key=lambda files: not os.path.exists(files.transcript))

    def first(self, session_id: str) -> SessionFiles | None:
        return next(iter(self.find(session_id)), None)

    def guess(self, session_id: str, cwd: str) -> SessionFiles:
        """Where the CLI will most likely put the session's files."""
        name = paths.project_name(cwd)
        project = f"{self.claude.projects}/{name or '-'}"
        if paths.may_have_hash(name):
            project = next((path for path in self._all() if path.startswith(project)), project)
        return SessionFiles(project, session_id)

    def sessions(self) -> Iterator[SessionFiles]:
        for project in list(self._all()):
            yield from self.sessions_in(project)

    def sessions_in(self, project: str, *, created_since: float = 0.0) -> list[SessionFiles]:
        """With `created_since`, those that are known to be older are left out."""
        found_at = self._all().get(project, _Project()).found_at
        recent = (name for name, at in found_at.items() if at >= created_since)
        return [SessionFiles(project, name) for name in recent if is_id(name) and not paths.is_subagents_own(name)]

    def written_at(self, files: SessionFiles) -> float:
        """As it was at the first asking since `expire`."""
        if files not in self._written_at:
            self._written_at[files] = modified_at(files.transcript) or modified_at(files.subagents)
        return self._written_at[files]

    def neighbours(self, files: SessionFiles) -> list[SessionFiles]:
        """The other sessions of its project, and of the worktrees that lie in that or that it lies in."""
        if files.session_id not in self._projects_of:
            self.expire()  # It is newer than our listing, and so may they be.
        own = f"{files.project}-"  # In a project's name, a dash stands for each slash.
        related = (path for path in self._all() if f"{path}-".startswith(own) or own.startswith(f"{path}-"))
        sessions = (other for project in list(related) for other in self.sessions_in(project))
        return [other for other in sessions if other.session_id != files.session_id]

    def agents_of(self, files: SessionFiles) -> set[str]:
        """As they were at the first asking since `expire`."""
        if files not in self._agents:
            self._agents[files] = agents_of(files) if os.path.isdir(files.subagents) else set()
        return self._agents[files]

    def holding(
        self, files: SessionFiles, agent_ids: Collection[str]
    ) -> Generator[None, None, dict[SessionFiles, frozenset[str]]]:
        """The neighbours that have files of some of these subagents, each with those. It pauses at each neighbour."""
        found = {}
        for other in self.neighbours(files) if agent_ids else ():
            if shared := self.agents_of(other).intersection(agent_ids):
                found[other] = frozenset(shared)
            yield
        return found

    def _all(self) -> dict[str, _Project]:
        if not self._is_current:
            self._listed_at = self._wall()
            listed = [f"{self.claude.projects}/{name}" for name in names(self.claude.projects)]
            for path in self._projects.keys() - listed:
                self._index(path, self._projects.pop(path), _Project())
            for path in listed:
                self._refresh(path)
            self._is_current = True
        return self._projects

    def _refresh(self, path: str) -> None:
        known = self._projects.get(path) or _Project()
        stamp = listing_stamp(path)
        if stamp != known.stamp:
            now = self._wall()
            found_at = {name: known.found_at.get(name, now) for name in map(paths.session_id_in, names(path))}
            self._projects[path] = _Project(stamp, found_at)
            self._index(path, known, self._projects[path])

    def _index(self, path: str, before: _Project, after: _Project) -> None:
        for name in after.found_at.keys() - before.found_at.keys():
            self._projects_of[name] = (*self._projects_of.get(name, ()), path)
        for name in before.found_at.keys() - after.found_at.keys():
            if others := tuple(other for other in self._projects_of.pop(name) if other != path):
                self._projects_of[name] = others


def names(folder: str) -> list[str]:
    """A folder that we may not read holds nothing for us. If we only ran short of descriptors, that is raised."""
    try:
        return names_in(folder)
    except OSError as error:
        if is_shortage(error):
            raise
        return []


def exists(files: SessionFiles) -> bool:
    return os.path.lexists(files.transcript) or os.path.isdir(files.subagents)


def linked_transcripts(files: SessionFiles) -> Iterator[str]:
    """A session that was sent to the background has symlinks to the transcripts of the subagents that came along."""
    transcripts = (f"{files.subagents}/{name}" for name in names(files.subagents) if not paths.is_meta(name))
    return filter(os.path.islink, transcripts)


def agent_folders(files: SessionFiles) -> list[str]:
    return [files.subagents, *(f"{files.workflows}/{name}" for name in names(files.workflows))]


def agents_of(files: SessionFiles) -> set[str]:
    return {agent for folder in agent_folders(files) for name in names(folder) if (agent := paths.agent_in(name))}


def agent_files_of(files: SessionFiles) -> list[str]:
    return [f"{folder}/{name}" for folder in agent_folders(files) for name in names(folder)]


def held_agents(files: SessionFiles, targets: Collection[str]) -> set[str]:
    """Those of these ids that are of its subagents, or of the tool calls that launched them."""
    held = agents_of(files).intersection(targets)
    if not (call_ids := list(filter(paths.is_tool_use_id, targets))):
        return held
    metas = [meta for path in agent_files_of(files) if paths.is_meta(path) and (meta := _meta_in(path))]
    # A teammate's meta file does not name its launch. Only the transcript does.
    has_teammate = any(meta.name and not meta.tool_use_id for meta in metas)
    launched_by = {meta.tool_use_id for meta in metas}
    return held | {
        call_id
        for call_id in call_ids
        if call_id in launched_by or (has_teammate and mentions(files.transcript, call_id))
    }


def stray_file(files: SessionFiles, agent_id: str) -> str | None:
    """A file of this subagent that lies where we would not look."""
    project = Path(files.project)
    strays = (*project.glob(f"*{agent_id}*"), *(project / files.session_id).rglob(f"*{agent_id}*.json*"))
    return strays[0].as_posix() if strays else None


def _meta_in(path: str) -> Meta | None:
    with contextlib.suppress(OSError):
        return parse_meta(read_start(path), Place(path, None, 0), lambda broken: None)
    return None


def mentions(transcript: str, call_id: str) -> bool:
    with contextlib.suppress(OSError):
        return any(f'"{call_id}"'.encode() in chunk.data for chunk in Tail(transcript).chunks())
    return False
