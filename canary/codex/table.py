"""The conformance suite's scenarios for Codex. As in Claude's table, only one part moves at a time."""

from unittest.mock import ANY

from canary.codex.calls import (
    GOAL_IS_MET,
    V1,
    WAIT,
    agent,
    agent_v1,
    close_v1,
    follow_up,
    interrupt,
    shell,
    wait_v1,
)
from canary.replies import EMPTY, Call, Fail, Remark, Reply, Say, cue
from canary.scenario import (
    CODEX_MODES,
    Answers,
    Ask,
    Blocks,
    Completes,
    Press,
    Printed,
    Reach,
    Release,
    Said,
    Scenario,
    Settles,
    Step,
    Stop,
    Type,
    Written,
    Yields,
)

EXEC, TUI, SOLO, APP_SERVER = ("exec",), ("tui",), ("solo",), ("app-server",)
HEADLESS = EXEC + APP_SERVER

DONE, STARTED, NOTED = Say("Done."), Say("Started."), Say("Noted.")
ASK = Ask("main")
ANSWERED, ACKNOWLEDGED = Settles("answered", "Done."), Settles("answered", "Noted.")
A_ANSWERS = Completes("a", "answered", "Done.")
GOAL = Ask(f"/goal {cue('main')}")
EXITED = {"cause": ANY}
"""An exit aborts a turn just as Esc does, and only a live watcher sees the lock go just after."""
UNSEEN = {"confirmed": ANY}
"""Once a thread has been resumed, only a watcher that saw the kill can be sure of it."""
TRUST_HOOKS = ("--dangerously-bypass-hook-trust",)
APPROVALS = ("--sandbox", "read-only", "--ask-for-approval", "on-request")
SERVER = shell("hold server", background=True)
QUESTION = Call(
    "request_user_input",
    {
        "questions": [
            {
                "id": "database",
                "header": "Database",
                "question": "Which database?",
                "options": [{"label": label, "description": label} for label in ("SQLite", "Postgres")],
            }
        ]
    },
)


def alone(replies: list[Reply], *steps: Step, **options) -> Scenario:
    """The session works by itself."""
    return Scenario({"main": replies}, [ASK, *steps], **options)


def awaited(replies: list[Reply], *steps: Step, **options) -> Scenario:
    """The subagent `a` works while its parent waits, and the parent then answers."""
    script = {"main": [agent("a"), WAIT, Say("Noted.", after="main")], "a": [shell("hold a"), *replies]}
    return Scenario(script, [ASK, Said("main", 2), Release("a"), *steps, Release("main"), ACKNOWLEDGED], **options)


def left_running(replies: list[Reply], *steps: Step, **options) -> Scenario:
    """The subagent `a` works once its parent's turn is over. Its ending does not wake the parent."""
    script = {"main": [agent("a"), STARTED], "a": [shell("hold a"), *replies]}
    return Scenario(script, [ASK, Written("task_complete"), Release("a"), *steps], **options)


def stopped_in_a_call(how, ending: Settles, **options) -> Scenario:
    return alone([shell("hold a", remark="Looking.")], Reach("a"), Stop(how), ending, **options)


TABLE = {
    # A session's own turn.
    "answer": alone(
        [shell(remark="Looking."), Say("Done.", thinking=True, after="end")],
        Release("end"),
        ANSWERED,
        modes=CODEX_MODES,
    ),
    "api-error": alone([shell(remark="Looking."), Fail(400)], Settles("api_error"), modes=HEADLESS + TUI),
    "usage-limit": alone([shell(), Fail(429, resets_in=3600)], Settles("api_error"), modes=EXEC),
    "empty-reply": alone([shell(remark="Deploying."), EMPTY], Settles("no_answer"), modes=EXEC),
    "only-a-remark": alone([shell(), Remark("I will deploy it.")], Settles("no_answer"), modes=EXEC),
    "stream-breaks": alone(
        [Say("The first try.", breaks="hang-up", input_tokens=0), Say("Done.", after="a")],
        *[Release("a"), ANSWERED],
        modes=EXEC,
    ),
    "compacts": alone([shell(input_tokens=990_000), Say("Done.", after="a")], Release("a"), ANSWERED, modes=EXEC),
    "stop-hook": alone(
        [Say("Draft one."), DONE], Release("one"), ANSWERED, hooks=("review",), flags=TRUST_HOOKS, modes=EXEC
    ),
    # It is stopped.
    "interrupted": stopped_in_a_call("interrupt", Settles("interrupted"), modes=TUI + SOLO + APP_SERVER),
    "interrupted-thinking": alone(
        [shell(), Say("Done.", after="a")], Reach("a"), Stop("interrupt"), Settles("interrupted"), modes=APP_SERVER
    ),
    "signalled": stopped_in_a_call("interrupt", Settles("exited", has=EXITED), modes=EXEC),
    "exited": stopped_in_a_call("exit", Settles("exited", has=EXITED), modes=SOLO + APP_SERVER),
    "killed": stopped_in_a_call("SIGKILL", Settles("died"), modes=HEADLESS + SOLO),
    "terminal-killed": alone(  # The shared app-server goes on with the turn.
        [shell("hold a"), DONE], Reach("a"), Stop("SIGKILL"), Release("a"), ANSWERED, modes=TUI
    ),
    # Every prompt gets an ending.
    "three-turns": Scenario(
        {"one": [Say("One.")], "two": [Fail(400)], "three": [Say("Three.")]},
        [
            *[Ask("one"), Printed(1), Settles("answered", "One.", awaited=False)],
            *[Ask("two"), Printed(2), Settles("api_error", awaited=False)],
            *[Ask("three"), Settles("answered", "Three.")],
        ],
        modes=APP_SERVER,
    ),
    "steered": Scenario(
        {"main": [shell("hold a")], "two": [Say("Done.", after="b")]},
        # The prompt makes the open call yield, and Codex writes down no end for its cell of JavaScript.
        [ASK, Reach("a"), Ask("two"), Release("a"), Release("b"), Settles("answered", "Done.", has={"confirmed": ANY})],
        modes=SOLO + APP_SERVER,
    ),
    "new-thread": Scenario(
        {"main": [Fail(400)], "two": [DONE]},
        [ASK, Settles("api_error"), Type("/clear"), Ask("two"), ANSWERED],
        modes=SOLO,
    ),
    "resumed": Scenario(
        {"main": [DONE], "two": [shell(), NOTED]},
        [ASK, ANSWERED, Stop("exit"), Ask("two"), ACKNOWLEDGED],
        modes=HEADLESS,
    ),
    "forked": Scenario(
        {"main": [DONE], "two": [shell(), NOTED]},
        [ASK, ANSWERED, Stop("exit"), Ask("two", fork=True), ACKNOWLEDGED],
        modes=HEADLESS,
    ),
    "killed-then-resumed": Scenario(
        {"main": [agent("a"), WAIT], "a": [shell("hold a")], "two": [Say("Noted.", after="b")]},
        [
            *[ASK, Said("main", 2), Reach("a"), Stop("SIGKILL"), Completes("a", "died", has=UNSEEN)],
            Settles("died", has=UNSEEN),
            *[Ask("two"), Release("b"), ACKNOWLEDGED],
        ],
        modes=EXEC,
    ),
    # How a subagent ends.
    "subagent": awaited([DONE], A_ANSWERS, modes=HEADLESS + TUI),
    "subagent-error": awaited([Fail(400)], Completes("a", "api_error"), modes=EXEC),
    "subagent-empty-reply": awaited([EMPTY], Completes("a", "no_answer"), modes=APP_SERVER),
    "subagent-stop-hook": awaited(
        [Say("Draft one."), DONE], Release("one"), A_ANSWERS, hooks=("review",), flags=TRUST_HOOKS, modes=EXEC
    ),
    "subagent-stopped": Scenario(
        {"main": [agent("a"), interrupt("a", after="stop"), Say("Done.", after="main")], "a": [shell("hold a")]},
        [ASK, Reach("a"), Release("stop"), Completes("a", "interrupted"), Release("main"), ANSWERED],
        modes=EXEC,
    ),
    "subagent-resumed": Scenario(
        {
            "main": [agent("a"), WAIT, follow_up("a", after="again"), WAIT, Say("Noted.", after="main")],
            "a": [Say("Done.", after="a"), Say("Done again.", after="more")],
        },
        [
            *[ASK, Said("main", 2), Release("a"), A_ANSWERS, Release("again"), Said("main", 4), Release("more")],
            *[Completes("a", "answered", "Done again."), Release("main"), ACKNOWLEDGED],
        ],
        modes=EXEC,
    ),
    "nested": Scenario(
        {
            "main": [agent("a"), WAIT, Say("Noted.", after="main")],
            "a": [agent("b"), WAIT, Say("Done.", after="a")],
            "b": [Say("Found.", after="b")],
        },
        [
            *[ASK, Said("main", 2), Said("a", 2), Release("b"), Completes("b", "answered", "Found.")],
            *[Release("a"), A_ANSWERS, Release("main"), ACKNOWLEDGED],
        ],
        modes=APP_SERVER,
    ),
    "subagent-v1": Scenario(
        {"main": [agent_v1("a"), wait_v1("a"), Say("Noted.", after="main")], "a": [Say("Done.", after="a")]},
        [ASK, Said("main", 2), Release("a"), A_ANSWERS, Release("main"), ACKNOWLEDGED],
        flags=V1,
        modes=EXEC,
    ),
    "subagent-v1-closed": Scenario(
        {
            "main": [agent_v1("a"), close_v1("a", after="stop"), Say("Done.", after="main")],
            "a": [Say("Late.", after="never")],
        },
        [ASK, Reach("never"), Release("stop"), Completes("a", "interrupted"), Release("main"), ANSWERED],
        flags=V1,
        modes=EXEC,
    ),
    # Work that outlives a turn.
    "parent-first": left_running([DONE], A_ANSWERS, Settles("answered", "Started."), modes=TUI + APP_SERVER),
    "subagent-fails-late": left_running(
        [Fail(400)], Completes("a", "api_error"), Settles("api_error"), modes=APP_SERVER
    ),
    "exec-abandons-subagent": Scenario(
        {"main": [agent("a"), Say("Started.", after="main")], "a": [shell("hold a")]},
        [ASK, Reach("a"), Release("main"), Completes("a", "exited", has=EXITED), Settles("exited", has=EXITED)],
        modes=EXEC,
    ),
    # An older app-server writes no end for a shell, so those rows are for the terminal.
    "shell": alone([SERVER, STARTED], Answers("shell"), Release("server"), Settles("answered", "Started."), modes=SOLO),
    "shell-fails": alone(
        [shell("hold a; false", background=True), STARTED],
        Answers("shell"),
        Release("a"),
        Settles("failed"),
        modes=SOLO,
    ),
    "day-with-a-server": Scenario(
        {"main": [SERVER, STARTED], "two": [DONE]},
        [
            ASK,
            Yields("Started."),
            Ask("two"),
            Settles("answered", "Done.", has={"pending": ["shell"]}),
        ],
        modes=SOLO,
    ),
    "goal": Scenario(
        {"main": [Say("Nearly."), shell("hold a"), GOAL_IS_MET, DONE]},
        [GOAL, Release("a"), Settles("answered", "Done.", has={"prompt": ANY, "confirmed": ANY})],
        modes=SOLO,
    ),
    # A person is asked.
    "approved": alone(
        [shell(escalated=True), DONE], Press("y", on="Yes, proceed"), ANSWERED, flags=APPROVALS, modes=SOLO
    ),
    "question": Scenario(
        {"main": [QUESTION, DONE]},
        [ASK, Blocks("request_user_input"), Press("\r", on="submit answer"), ANSWERED],
        flags=("--enable", "default_mode_request_user_input"),
        modes=SOLO,
    ),
}
