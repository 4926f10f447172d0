"""The CLI's tools, classed by whether a call can leave work that outlives its result.

Such work keeps a session from settling, so subwatch must know how it is launched and how it ends. The canary fails
when the CLI offers a tool that is in neither class.
"""

LEAVE_WORK = frozenset(
    {
        "Agent",  # A background subagent or a teammate.
        "Bash",  # A background shell.
        "CronCreate",
        "Monitor",
        "ScheduleWakeup",
        "SendMessage",  # It resumes a subagent or a teammate.
        "Skill",  # One that forks.
        "Task",  # Agent's older name.
        "WebFetch",  # A web call goes on in the background if a person types over it.
        "WebSearch",
        "Workflow",
    }
)

LEAVE_NONE = frozenset(
    {
        "AskUserQuestion",
        "CronDelete",
        "CronList",
        "DeferredToolPlaceholder",
        "Edit",
        "EnterPlanMode",
        "EnterWorktree",
        "ExitPlanMode",
        "ExitWorktree",
        "Glob",
        "Grep",
        "ListAgents",
        "NotebookEdit",
        "Read",
        "RemoteTrigger",  # What it starts runs on another machine, as a session of its own.
        "ReportFindings",
        "StructuredOutput",
        "SendUserMessage",
        "TaskCreate",  # A to-do item.
        "TaskGet",
        "TaskList",
        "TaskOutput",
        "TaskStop",
        "TaskUpdate",
        "TeamCreate",
        "TeamDelete",
        "ToolSearch",
        "Write",
    }
)


def leaves_work(tool: str) -> bool | None:
    """Whether a call of this tool can leave work behind, or None for a tool that has not been classed."""
    if tool in LEAVE_WORK or tool.startswith("mcp__"):  # The CLI moves any slow MCP call to the background.
        return True
    return False if tool in LEAVE_NONE else None
