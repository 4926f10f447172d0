"""Where things lie in a Claude folder."""

import os
import re
from dataclasses import dataclass
from typing import NamedTuple

WORKFLOW_JOURNAL = "journal.jsonl"

_WORKFLOWS = "workflows"
_RECORD = re.compile(r"([1-9][0-9]{0,9})\.json")
_UUID = re.compile(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_AGENT_FILE = re.compile(r"agent-(.+?)\.(jsonl|meta\.json)")
_HELPERS = ("acompact-", "aprompt_suggestion-", "aside_question-")
_LONGEST_PROJECT = 200


def record_pid(name: str) -> int | None:
    """The pid in a record's file name. Secrets lie in the same folder, so nothing else may be opened."""
    return int(match[1]) if (match := _RECORD.fullmatch(name)) else None


def agent_in(name: str) -> str | None:
    """The agent id in the name of a subagent's transcript or meta file. The CLI's own helpers have none."""
    match = _AGENT_FILE.fullmatch(name)
    return match[1] if match and match[1].isprintable() and not match[1].startswith(_HELPERS) else None


def session_id_in(name: str) -> str:
    """The session id in the name of a transcript, or of the folder beside it."""
    return name.removesuffix(".jsonl")


def is_session_id(text: str) -> bool:
    return _UUID.fullmatch(text) is not None


def is_tool_use_id(text: str) -> bool:
    """As in `toolu_01A…`, or a gateway's `call_…`."""
    return "_" in text


def is_subagents_own(name: str) -> bool:
    """Very old versions keep subagents' files in the project's folder, among the sessions'."""
    return name.startswith("agent-")


def is_workflows(name: str) -> bool:
    return name == _WORKFLOWS


def is_meta(name: str) -> bool:
    return name.endswith(".meta.json")


def agent_files(folder: str, agent_id: str) -> tuple[str, str]:
    """A subagent's transcript and meta file."""
    return f"{folder}/agent-{agent_id}.jsonl", f"{folder}/agent-{agent_id}.meta.json"


def project_name(cwd: str) -> str:
    """The CLI's name for a project, less the hash that ends a long one. It is only a first guess."""
    dashed = re.sub("[^A-Za-z0-9]", lambda match: "--" if match[0] > "\uffff" else "-", cwd)
    return dashed[:_LONGEST_PROJECT]


def may_have_hash(project: str) -> bool:
    return len(project) == _LONGEST_PROJECT


class SessionFiles(NamedTuple):
    """A session's files under one project. A session that changed its folder can have files under several."""

    project: str
    session_id: str

    @property
    def transcript(self) -> str:
        return f"{self.project}/{self.session_id}.jsonl"

    @property
    def subagents(self) -> str:
        return f"{self.project}/{self.session_id}/subagents"

    @property
    def workflows(self) -> str:
        return f"{self.subagents}/{_WORKFLOWS}"


def session_holding(agent_file: str) -> SessionFiles | None:
    folder, found, _ = agent_file.rpartition("/subagents/")
    return SessionFiles(*os.path.split(folder)) if found else None


@dataclass(frozen=True, slots=True)
class ClaudeDir:
    path: str

    @property
    def sessions(self) -> str:
        return f"{self.path}/sessions"

    @property
    def projects(self) -> str:
        return f"{self.path}/projects"

    def record(self, pid: int) -> str:
        return f"{self.sessions}/{pid}.json"

    def session_of(self, path: str) -> SessionFiles | None:
        """The session whose transcript this is, or in whose folder it lies."""
        projects = self.projects + "/"
        project, *inside = path[len(projects) :].split("/", 2)
        if not inside or not path.startswith(projects):
            return None
        return SessionFiles(projects + project, session_id_in(inside[0]))
