"""Every assumption that subwatch makes about Claude's undocumented files."""

from subwatch.sources.pins import UPGRADE, Assumption, Broken, Report, word

__all__ = ["NO_TRANSCRIPT", "Broken", "Pin", "Report", "word"]

NO_TRANSCRIPT = (
    "none (a CLI also writes none with --no-session-persistence, or if it inherits CLAUDE_CODE_CHILD_SESSION)"
)


class Pin(Assumption):
    RECORD_FIELDS = (
        "a session record is an object with its file's `pid`, a `sessionId`, a `cwd` and a `startedAt`",
        "finding sessions, and telling their work from history",
    )
    RECORD_STATUS = (
        "a record's `status` is busy, idle, waiting or shell",
        "a session's status, and settling while its process lives",
    )
    PROC_START = (
        "a record's `procStart` is its process's start time",
        "telling a live session from a dead one whose pid was reused",
    )
    TRANSCRIPT_PATH = (
        "a session at work has a transcript at projects/<project>/<sessionId>.jsonl",
        "every verdict for that session",
    )
    SUBAGENT_PATH = (
        "a launched subagent has files at <sessionId>/subagents/agent-<id>.*",
        "every event for that subagent",
    )
    META = (
        "a meta file is an object whose `agentType`, `description`, `toolUseId` and the like are strings",
        "describing subagents, and matching them to their parents and to the notices that they ended",
    )
    META_FLAG = (
        "`finished` and `stoppedByUser` in a meta file are booleans",
        "prompt verdicts for foreground subagents that run side by side",
    )
    LINE_SHAPE = (
        "conversation lines have type user or assistant, a `timestamp`, and text or blocks in `message.content`",
        "reading answers and open tool calls",
    )
    API_ERROR = (
        "an API error is an assistant line with `isApiErrorMessage: true`",
        "the `error` outcome and its details",
    )
    TOOL_RECEIPT = (
        "an Agent call's `toolUseResult.status` is completed, async_launched or teammate_spawned",
        "confirmed verdicts for foreground subagents",
    )
    NOTIFICATION = (
        "a <task-notification> about a task has a <task-id>, and a <status> of completed, failed, killed or stopped",
        "confirmed verdicts for background subagents",
    )
    LAUNCH = (
        "work that ends in a <task-notification> began with a tool result of a form that subwatch knows",
        "holding a session back while that kind of work runs",
    )
    WORKFLOW_JOURNAL = (
        "a workflow journal's `result` and `failed` lines have an `agentId`",
        "confirmed verdicts for workflow agents",
    )
    TEAMMATE_MESSAGE = (
        "a teammate's idle_notification is a JSON object with `from`",
        "confirmed verdicts for teammates",
    )

    @property
    def remedy(self) -> str:
        if self is Pin.TRANSCRIPT_PATH:
            return f"Start the CLI without that flag or variable. If it had neither, {UPGRADE}"
        return super().remedy
