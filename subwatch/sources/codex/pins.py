"""Every assumption that subwatch makes about Codex's undocumented files."""

from subwatch.sources.pins import Assumption

OLDEST_SUPPORTED = (0, 150, 0)


class Pin(Assumption):
    CODEX_META = (
        "a rollout begins with a `session_meta` line that has its thread's `id`, and a subagent's has a `session_id`",
        "every event for that thread",
    )
    CODEX_LINE = (
        "a rollout's lines have a `timestamp`, a `type`, and a `payload` with the usual fields",
        "reading turns, tool calls and usage",
    )
    CODEX_TURN = (
        "a turn begins with `task_started`, which has a `turn_id`",
        "every verdict for that turn",
    )
    CODEX_ANSWER = (
        "the `last_agent_message` of a turn was first written as an AgentMessage or an `agent_message` event",
        "telling an answer from a remark, and so the `success` outcome",
    )
    CODEX_LOCK = (
        "the process that runs a thread holds a flock on thread-writer-locks/<id>.lock",
        "finding live sessions, and telling a slow turn from a dead one",
    )
