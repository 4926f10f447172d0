"""The conformance suite's scenarios: everyday ways in which the CLI works and stops, and the right endings for each.

No row's truth may rest on a race in the CLI. So only one part moves at a time, and the others stand at gates.
"""

import json
from unittest.mock import ANY

from canary.claude.calls import FORBIDDEN, agent, goal_is, load, monitor, shell, socket_monitor, write_plan
from canary.claude.project import BUILD, HALT, SIGN_OFF, WITH_MCP
from canary.replies import EMPTY, Call, Fail, Remark, Reply, Say, Together, cue, id_of
from canary.scenario import (
    Answers,
    Ask,
    Blocks,
    Completes,
    Gateway,
    Handled,
    Press,
    Printed,
    Reach,
    Release,
    Said,
    Scenario,
    Settles,
    Shown,
    Step,
    Stop,
    Type,
    Written,
    Yields,
)

TERMINAL, PRINT, STREAM = ("terminal",), ("print",), ("stream",)
HEADLESS = PRINT + STREAM
LASTING = TERMINAL + STREAM

DONE, STARTED, NOTED = Say("Done."), Say("Started."), Say("Noted.")
ASK = Ask("main")
ANSWERED, ACKNOWLEDGED = Settles("answered", "Done."), Settles("answered", "Noted.")
A_ANSWERS = Completes("a", "answered", "Done.")
AWKWARD = 'if a < b && c > d: print("</result> \u2028 \U0001f600")'
SCHEMA = (
    "--json-schema",
    json.dumps({"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}),
)
BUDGET = ("--max-budget-usd", "0.5")
RECEIPT = f"<task-notification><task-id>{id_of('a')}</task-id><status>completed</status></task-notification>"
OK = {"ok": True}
CLEAR = [Type("/clear"), Written("<command-name>/clear")]
TURN_IS_OVER = Written("pendingBackgroundAgentCount")
"""In a terminal, with a subagent at work."""
FIRST_ID = "11111111-2222-4333-8444-555555555555"
SERVER = shell("hold server", background=True)
SERVER_RUNS = {"pending": ["shell"]}
MAY_BE_A_SWITCH = {"confirmed": False}
"""With only standing work open, subwatch does not take the CLI's totals as proof of an exit."""
GOAL = Ask(f"/goal {cue('main')}")
EDITOR_NOTE = "<ide_opened_file>The editor shows basket.py.</ide_opened_file>"
LONG = "Keep the style of the module. " * 8
TEAMS = {"CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS": "1"}
MUCH_LATER = Call("ScheduleWakeup", {"delaySeconds": 3600, "reason": "Wait", "prompt": "Look again.", "noop": False})
YEARLY = Call("CronCreate", {"cron": "7 3 9 6 *", "prompt": "Look again.", "recurring": True})
QUESTION = Call(
    "AskUserQuestion",
    {
        "questions": [
            {
                "question": "Which database?",
                "header": "Database",
                "multiSelect": False,
                "options": [{"label": label, "description": label} for label in ("SQLite", "Postgres")],
            }
        ]
    },
)


def alone(replies: list[Reply], *steps: Step, **options) -> Scenario:
    """The session works by itself."""
    return Scenario({"main": replies}, [ASK, *steps], **options)


def in_foreground(replies: list[Reply], *steps: Step, **options) -> Scenario:
    """The subagent `a` works while its parent waits, and the parent then answers."""
    script = {"main": [agent("a", background=False), Say("Noted.", after="main")], "a": replies}
    return Scenario(script, [ASK, *steps, Release("main"), ACKNOWLEDGED], **options)


def in_background(replies: list[Reply], *steps: Step, kind: str = "general-purpose", **options) -> Scenario:
    """The subagent `a` works once its parent's turn is over, and its ending wakes the parent."""
    script = {"main": [agent("a", subagent_type=kind), STARTED, NOTED], "a": [shell("hold a"), *replies]}
    return Scenario(script, [ASK, Said("main", 2), Release("a"), *steps, ACKNOWLEDGED], **options)


def stopped_at_work(how, cause, *, background: bool, **options) -> Scenario:
    """The CLI is stopped while its subagent is in a tool call."""
    main = [agent("a"), STARTED] if background else [agent("a", background=False)]
    steps = [ASK, Said("main", len(main)), Reach("a"), Stop(how), Completes("a", cause), Settles(cause)]
    return Scenario({"main": main, "a": [shell("hold a")]}, steps, **options)


def behind(gateway: Gateway, **options) -> Scenario:
    """Three replies, two of them with a remark, come through a gateway."""
    replies = [shell(remark="Looking."), shell(remark="Looking again."), Say("Done.", thinking=True)]
    return alone(replies, ANSWERED, gateway=gateway, **options)


def workflow(body: str) -> Call:
    return Call("Workflow", {"script": f"export const meta = {{name: 'checks', description: 'Run checks'}}\n{body}"})


TABLE = {
    # A session's own turn.
    "answer": alone([shell(remark="Looking."), Say("Done.", thinking=True, after="end")], Release("end"), ANSWERED),
    "api-error": alone([shell(remark="Looking."), Fail(529)], Settles("api_error")),
    "bad-key": alone([Fail(401)], Settles("api_error"), modes=PRINT),
    "rate-limited": alone([Fail(429)], Settles("api_error"), modes=TERMINAL),
    "empty-reply": alone([shell(remark="Deploying."), EMPTY, EMPTY], Settles("no_answer"), modes=STREAM),
    "blank-reply": alone([shell(remark="Deploying."), *[Say(" \n")] * 2], Settles("no_answer"), modes=PRINT),
    "woken-to-say-nothing": Scenario(
        {"main": [agent("a"), STARTED, EMPTY, EMPTY], "a": [Say("Done.", after="a")]},
        [ASK, Said("main", 2), Release("a"), A_ANSWERS, Settles("no_answer")],
        modes=STREAM,
        slow=True,
    ),
    "refusal": alone([Say("No.", "refusal"), DONE], ANSWERED, modes=PRINT),
    "refused-twice": alone([Say("No.", "refusal")] * 2, Settles("api_error"), modes=PRINT),
    "denied": alone([FORBIDDEN, DONE], Settles("answered", "Done.", has={"denials": 1}), modes=PRINT),
    "stop-hook": alone([Say("Draft one."), DONE], Release("one"), ANSWERED, hooks=("review",), modes=TERMINAL + PRINT),
    "async-stop-hook": alone(
        [Say("Draft one."), DONE],
        Settles("answered", "Draft one."),
        Release("one"),
        ANSWERED,
        hooks=("review-later",),
        modes=TERMINAL,
    ),
    "schema": alone(
        [Call("StructuredOutput", OK)], Settles("answered", ANY, has={"structured": OK}), flags=SCHEMA, modes=PRINT
    ),
    "schema-then-subagent": Scenario(
        {"main": [agent("a"), Call("StructuredOutput", OK), NOTED, NOTED], "a": [Say("Done.", after="a")]},
        [ASK, Said("main", 2), Release("a"), A_ANSWERS, Settles("answered", ANY, has={"structured": OK})],
        flags=SCHEMA,
        modes=PRINT,
    ),
    "menu-open": alone(
        [Say("Done.", after="a")],
        *[Reach("a"), Type("/status"), Shown("Session ID"), Release("a"), ANSWERED, Press("\x1b", on="Session ID")],
        modes=TERMINAL,
    ),
    "cost": Scenario(
        {
            "main": [
                shell(input_tokens=3000, cache_writes=(20_000, 0)),
                shell(cache_writes=(4000, 30_000)),
                agent("a", background=False, model="haiku"),
                DONE,
            ],
            "a": [shell(input_tokens=9000, cache_writes=(0, 40_000)), Say("Done.", cache_writes=(50_000, 0))],
        },
        [ASK, A_ANSWERS, ANSWERED],
        modes=PRINT,
    ),
    # A stream breaks, and the CLI goes on or gives up.
    "reply-breaks-after-call": alone(
        [shell(breaks="error"), Say("Done.", after="a")], Release("a"), ANSWERED, modes=STREAM
    ),
    "subagent-reply-breaks": in_background(
        [shell(breaks="error"), Say("Done.", after="on")], Release("on"), A_ANSWERS, modes=TERMINAL + PRINT
    ),
    "answer-breaks": alone([shell(), Say("The first half", breaks="hang-up")], Settles("api_error"), modes=TERMINAL),
    "answer-breaks-once": alone([shell(), Say("The first half", breaks="hang-up"), DONE], ANSWERED, modes=PRINT),
    "answer-keeps-breaking": alone([Say("The first half", breaks="hang-up")] * 4, Settles("api_error"), modes=PRINT),
    # An answer is checked.
    "goal": Scenario(
        {"main": [Say("Nearly."), DONE], "judge": [goal_is("unmet", after="first"), goal_is("met", after="second")]},
        [GOAL, Release("first"), Release("second"), ANSWERED],
        modes=TERMINAL + PRINT,
    ),
    "goal-impossible": Scenario(
        {"main": [DONE], "judge": [goal_is("impossible")]}, [GOAL, Settles("goal_unmet")], modes=TERMINAL + PRINT
    ),
    "goal-interrupted": Scenario(
        {"main": [DONE], "judge": [goal_is("met", after="never")]},
        [GOAL, Reach("never"), Stop("interrupt"), Settles("interrupted")],
        modes=LASTING,
    ),
    "goal-overridden": Scenario(
        {"main": [DONE] * 9, "judge": [goal_is("unmet")] * 9}, [GOAL, Settles("goal_unmet")], modes=PRINT
    ),
    "stop-hook-overridden": alone([DONE] * 9, Settles("hook"), hooks=("never-content",), modes=TERMINAL + PRINT),
    # A turn ends on a call.
    "server-tool": alone([Remark("I will ask for advice.", answer="Done.")], ANSWERED, modes=PRINT),
    "server-tool-never-runs": alone([Remark("I will ask for advice.")], Settles("no_answer"), modes=PRINT),
    "tool-ends-turn": alone([load(SIGN_OFF.tool), SIGN_OFF], ANSWERED, flags=WITH_MCP, modes=TERMINAL),
    "brief": alone(
        [Call("SendUserMessage", {"message": "Done.", "status": "normal"}), EMPTY],
        Settles("answered", "Done.", has={"confirmed": False}),
        flags=("--brief",),
        env={"CLAUDE_CODE_BRIEF": "1"},
        modes=PRINT,
    ),
    "hook-defers": alone([shell(remark="Deploying.")], Settles("hook"), hooks=("defer",), modes=PRINT),
    # A gateway changes the replies.
    "one-message-id": behind("one-id", modes=PRINT),
    "no-message-id": behind("no-id", modes=PRINT),
    "no-stop-reason": behind("no-stop-reason", modes=PRINT),
    "no-stop-reason-terminated": alone(  # The CLI holds back a reply that has no stop reason, and a signal loses it.
        [shell("hold a", remark="All is done.")],
        *[Reach("a"), Stop("SIGTERM", flushed=False), Settles("exited", has={"usage": ANY, "model": ANY})],
        gateway="no-stop-reason",
        modes=TERMINAL + PRINT,
    ),
    # An orderly stop is no crash.
    "hook-halts": alone([HALT], Settles("hook"), hooks=("halt",)),
    "budget": alone(
        [shell(remark="Looking.", input_tokens=900_000)],
        Settles("exited"),
        flags=BUDGET,
        modes=PRINT,
    ),
    "budget-in-subagent": Scenario(
        {"main": [agent("a", background=False)], "a": [shell("hold never", input_tokens=900_000)]},
        [ASK, Completes("a", "exited"), Settles("exited")],
        flags=BUDGET,
        modes=PRINT,
        slow=True,
    ),
    "budget-before-last-turn": Scenario(
        {"main": [agent("a"), STARTED], "a": [Say("Done.", after="a", input_tokens=900_000)]},
        [ASK, Said("main", 2), Release("a"), A_ANSWERS, Settles("exited")],
        flags=BUDGET,
        modes=PRINT,
        slow=True,
    ),
    "schema-never-met": alone(
        [Call("StructuredOutput", {"ok": "maybe"})] * 5, Settles("no_answer"), flags=SCHEMA, modes=PRINT
    ),
    "turn-limit": alone([shell(remark="Looking.")] * 2, Settles("turn_limit"), flags=("--max-turns", "2"), modes=PRINT),
    "terminated": alone([shell("hold a", remark="Looking.")], Reach("a"), Stop("SIGTERM"), Settles("exited")),
    "terminated-with-subagent": stopped_at_work("SIGTERM", "exited", background=True, slow=True),
    "exited-with-subagent": stopped_at_work("exit", "exited", background=True, modes=TERMINAL, slow=True),
    "killed": stopped_at_work("SIGKILL", "died", background=False),
    "interrupted": stopped_at_work("interrupt", "interrupted", background=False, modes=LASTING),
    "interrupted-thinking": alone(
        [shell(), Say("Done.", after="a")], Reach("a"), Stop("interrupt"), Settles("interrupted"), modes=LASTING
    ),
    "interim-answer": stopped_at_work("interrupt", "interrupted", background=True, modes=STREAM),
    # Every prompt gets an ending.
    "three-turns": Scenario(
        {"one": [Say("One.")], "two": [Fail(529)], "three": [Say("Three.")]},
        [
            *[Ask("one"), Printed(1), Settles("answered", "One.", awaited=False)],
            *[Ask("two"), Printed(2), Settles("api_error", awaited=False)],
            *[Ask("three"), Settles("answered", "Three.")],
        ],
        modes=STREAM,
    ),
    "queued-prompt": Scenario(
        {"main": [Say("One.", after="a")], "two": [DONE]},
        [ASK, Reach("a"), Ask("two"), Written(cue("two")), Release("a"), ANSWERED],
        modes=LASTING,
    ),
    "queued-prompts-begin-alike": Scenario(
        {"main": [Say("One.", after="a")], "two": [Say("Two.", after="b")], "three": [Say("Done.", after="c")]},
        [
            *[ASK, Reach("a"), Ask("two", preamble=LONG), Written(cue("two")), Release("a")],
            *[Reach("b"), Ask("three", preamble=LONG), Written(cue("three")), Release("b"), Release("c"), ANSWERED],
        ],
        modes=STREAM,
    ),
    "synthetic-prompts": Scenario(
        {"one": [Fail(529)], "two": [Say("Two.")], "three": [Say("Three.")]},
        [
            *[Ask("one", how={"synthetic": True}), Printed(1), Settles("api_error", awaited=False)],
            *[Ask("two", how={"synthetic": True}), Printed(2), Settles("answered", "Two.", awaited=False)],
            *[Ask("three", how={"synthetic": True}), Settles("answered", "Three.")],
        ],
        modes=STREAM,
    ),
    "typed-while-compacting": Scenario(
        {"main": [DONE], "two": [NOTED]},
        [ASK, ANSWERED, Type("/compact"), Reach("compaction"), Ask("two"), Release("compaction"), ACKNOWLEDGED],
        hooks=("hold-compaction",),
        modes=TERMINAL,
    ),
    "editor-note": Scenario({"main": [DONE]}, [Ask("main", how={"note": EDITOR_NOTE}), ANSWERED], modes=STREAM),
    "subtask": Scenario(
        {
            "main": [DONE],
            "a": [Say("Done.", after="a"), Say("Noted.", after="main")],
        },  # The session hears that cue too.
        [
            *[ASK, ANSWERED, Ask(f"/subtask {cue('a')}"), Release("a"), A_ANSWERS, Release("main")],
            # The command's line is stamped after its subagent's first, so subwatch dates the start a little earlier.
            Settles("answered", "Noted.", has={"started_at": ANY}),
        ],
        env={"CLAUDE_CODE_FORK_SUBAGENT": "1"},
        modes=TERMINAL,
    ),
    "prompt-refused": Scenario({"main": [DONE]}, [ASK, ANSWERED, Ask("refused"), Settles("hook")], hooks=("refuse",)),
    "skill-as-prompt": Scenario(
        {"audit": [Say("Done.", after="a")]},
        [Ask("/audit"), Release("a"), Completes("audit", "answered", "Done."), ANSWERED],
        modes=PRINT,
    ),
    "skill-cut-off": Scenario(
        {"audit": [shell("hold a")]},
        [Ask("/audit"), Reach("a"), Stop("SIGTERM"), Completes("audit", "exited"), Settles("exited")],
        modes=HEADLESS,
        slow=True,
    ),
    "skill-leaves-shell": Scenario(
        {"audit": [shell("hold a", background=True), DONE]},
        [Ask("/audit"), Completes("audit", "answered", "Done."), ANSWERED],
        modes=HEADLESS,
        slow=True,
    ),
    "skill-typed": Scenario(
        {"audit": [Say("Done.", after="a")], "": [NOTED]},
        [Ask("/audit"), Release("a"), Completes("audit", "answered", "Done."), ACKNOWLEDGED],
        modes=TERMINAL,
    ),
    "compacted": Scenario(
        {"main": [DONE], "two": [NOTED]},
        [ASK, ANSWERED, Ask("/compact"), Handled("/compact"), Ask("two"), ACKNOWLEDGED],
    ),
    "unknown-command": alone([DONE], ANSWERED, Ask("/nosuch"), Handled("/nosuch"), modes=TERMINAL, slow=True),
    # How a subagent ends.
    "foreground": in_foreground([shell(), DONE], A_ANSWERS),
    "background": in_background([Say(AWKWARD)], Completes("a", "answered", AWKWARD)),
    "subagent-error": in_background([Fail(500)], Completes("a", "api_error"), modes=TERMINAL + PRINT),
    "subagent-error-in-foreground": in_foreground([Fail(429)], Completes("a", "api_error"), modes=STREAM),
    "subagent-retries": in_background([Fail(500, retry=True), DONE], A_ANSWERS, modes=STREAM),
    "subagent-max-tokens": in_background([Say("It begins", "max_tokens"), DONE], A_ANSWERS, modes=PRINT),
    "subagent-refusal": in_background([Say("No.", "refusal"), DONE], A_ANSWERS, modes=STREAM),
    "subagent-turn-limit": in_background(
        [shell(remark="Looking.")], Completes("a", "turn_limit"), kind="brief", modes=PRINT
    ),
    "subagent-stop-hook": in_background(
        [Say("Draft one."), DONE], Release("one"), A_ANSWERS, hooks=("review",), modes=STREAM
    ),
    "subagent-halted": in_background([HALT], Completes("a", "hook"), hooks=("halt",), modes=TERMINAL),
    "subagent-halted-at-end": in_background([DONE], Completes("a", "hook"), hooks=("halt-at-end",), slow=True),
    "subagent-empty-reply": in_background(
        [shell(remark="Deploying."), EMPTY, EMPTY], Completes("a", "no_answer"), modes=STREAM
    ),
    "slow-stream": in_foreground(
        [shell(remark="Looking.", pause="call"), Say("Done.", thinking=True, pause="thought")],
        Release("call"),
        Release("thought"),
        A_ANSWERS,
        modes=STREAM,
    ),
    "subagent-compacts": in_background([shell(input_tokens=990_000), DONE], A_ANSWERS, modes=STREAM),
    "subagent-stalls": in_background(
        [Say("Done.", after="never")],
        Completes("a", "failed"),
        env={"CLAUDE_ASYNC_AGENT_STALL_TIMEOUT_MS": "20000"},
        modes=TERMINAL,
        slow=True,
    ),
    "subagent-stopped": Scenario(
        {
            "main": [
                agent("a"),
                load("TaskStop"),
                Call("TaskStop", {"task_id": id_of("a")}, after="stop"),
                shell("hold main"),
                DONE,
            ],
            "a": [shell("hold a")],
        },
        [
            ASK,
            Written("hold a"),
            Reach("a"),
            Release("stop"),
            Completes("a", "interrupted"),
            Written("<status>killed"),
            Release("main"),
            ANSWERED,
        ],
        modes=STREAM,
    ),
    "subagent-resumed": Scenario(
        {
            "main": [
                *[agent("a"), STARTED, load("SendMessage", after="again")],
                *[Call("SendMessage", {"to": id_of("a"), "message": cue("a"), "summary": "More"}), STARTED, NOTED],
            ],
            "a": [Say("Done.", after="a"), Say("Done again.", after="more")],
        },
        [
            *[ASK, Said("main", 2), Release("a"), A_ANSWERS, Release("again")],
            *[Said("main", 5), Release("more"), Completes("a", "answered", "Done again."), ACKNOWLEDGED],
        ],
        modes=TERMINAL,
    ),
    "quoted-receipt": Scenario(
        {
            "main": [
                agent("a"),
                shell(f"echo '{RECEIPT}'"),
                STARTED,
                NOTED,
            ],
            "a": [Say("Done.", after="a")],
        },
        [ASK, Said("main", 3), Release("a"), A_ANSWERS, ACKNOWLEDGED],
        modes=STREAM,
    ),
    "parent-busy": Scenario(
        {"main": [agent("a"), shell("hold main"), NOTED], "a": [Say("Done.", after="a")]},
        [ASK, Reach("main"), Release("a"), A_ANSWERS, Release("main"), ACKNOWLEDGED],
        modes=TERMINAL,
    ),
    "fan-out": Scenario(
        {
            "main": [Together([agent(part, background=False) for part in "abc"]), NOTED],
            "a": [DONE],
            "b": [Fail(500)],
            "c": [Say("Done too.", after="c")],
        },
        [
            ASK,
            A_ANSWERS,
            Completes("b", "api_error"),
            Release("c"),
            Completes("c", "answered", "Done too."),
            ACKNOWLEDGED,
        ],
        modes=PRINT,
    ),
    "nested": Scenario(
        {
            "main": [agent("a"), STARTED, NOTED],
            "a": [agent("b"), Say("Waiting."), DONE],
            "b": [Say("Found.", after="b")],
        },
        [
            ASK,
            Said("main", 2),
            Said("a", 2),
            Release("b"),
            Completes("b", "answered", "Found."),
            A_ANSWERS,
            ACKNOWLEDGED,
        ],
        modes=TERMINAL,
    ),
    "nested-headless": Scenario(  # Here the child's ending wakes the session, and not the subagent that started it.
        {
            "main": [agent("a"), STARTED, Say("Still waiting."), NOTED],
            "a": [agent("b", after="a"), DONE],
            "b": [Say("Found.", after="b")],
        },
        [
            *[ASK, Said("main", 2), Release("a"), Said("main", 3), Release("b")],
            *[Completes("b", "answered", "Found."), A_ANSWERS, ACKNOWLEDGED],
        ],
        modes=STREAM,
    ),
    "subagent-as-fork": in_background(
        [DONE], A_ANSWERS, kind="fork", env={"CLAUDE_CODE_FORK_SUBAGENT": "1"}, modes=TERMINAL
    ),
    "subagent-in-worktree": Scenario(
        {"main": [agent("a", background=False, isolation="worktree"), NOTED], "a": [shell(), DONE]},
        [ASK, A_ANSWERS, ACKNOWLEDGED],
        modes=PRINT,
    ),
    "foreground-skill": Scenario(
        {"main": [Call("Skill", {"skill": "lint"}), Say("Noted.", after="main")], "lint": [shell(), DONE]},
        [ASK, Completes("lint", "answered", "Done."), Release("main"), ACKNOWLEDGED],
        modes=TERMINAL,
    ),
    "workflow": Scenario(
        {
            "main": [workflow(f"await agent('{cue('a')}'); return await agent('{cue('b')}')"), STARTED, NOTED],
            "a": [Say("Done.", after="a")],
            "b": [Fail(500, after="b")],
        },
        [ASK, Said("main", 2), Release("a"), A_ANSWERS, Release("b"), Completes("b", "api_error"), ACKNOWLEDGED],
        modes=STREAM,
    ),
    "teammate": Scenario(
        {"main": [agent("a", name="checker", team_name="crew"), STARTED, NOTED], "a": [Say("Done.", after="a")]},
        [ASK, Said("main", 2), Release("a"), A_ANSWERS, ACKNOWLEDGED],
        env=TEAMS,
        flags=("--teammate-mode", "in-process"),
        modes=TERMINAL,
        slow=True,
    ),
    "teammate-in-tmux": Scenario(
        {"main": [agent("a", name="checker", team_name="crew"), STARTED, NOTED], "a": [Say("Done.", after="a")]},
        [
            ASK,
            Said("main", 2),
            Release("a"),
            A_ANSWERS,
            Settles("answered", "Noted.", has={"confirmed": ANY}),
        ],
        env=TEAMS,
        flags=("--teammate-mode", "tmux"),
        modes=TERMINAL,
        slow=True,
    ),
    # Work that outlives a turn.
    "shell": alone(
        [shell("hold a", background=True), STARTED, NOTED], Answers("shell"), Release("a"), ACKNOWLEDGED, modes=LASTING
    ),
    "day-with-a-server": Scenario(
        {"main": [SERVER, STARTED], "two": [Fail(529)], "three": [shell(), DONE]},
        [
            *[ASK, Yields("Started.")],
            *[Ask("two"), Settles("api_error", has=SERVER_RUNS)],
            *[Ask("three"), Settles("answered", "Done.", has=SERVER_RUNS), Stop("SIGTERM")],
        ],
        modes=LASTING,
    ),
    "shell-ends-later": Scenario(
        {"main": [SERVER, STARTED], "two": [DONE, NOTED]},
        [
            *[ASK, Yields("Started."), Ask("two"), Settles("answered", "Done.", has=SERVER_RUNS)],
            *[Release("server"), Settles("answered", "Noted.", has={"prompt": None, "pending": []})],
        ],
        modes=LASTING,
    ),
    "exited-with-server": alone(
        [SERVER, STARTED], Answers("shell"), Stop("exit"), Settles("exited", has=MAY_BE_A_SWITCH), modes=TERMINAL
    ),
    "exited-after-a-day-with-a-monitor": Scenario(
        {"main": [load("Monitor"), monitor("hold a"), STARTED], "two": [DONE]},
        [
            *[ASK, Yields("Started.")],
            *[Ask("two"), Settles("answered", "Done.", has={"pending": ["monitor"]})],
        ],
        modes=TERMINAL,
    ),
    "day-with-a-schedule": Scenario(
        {"main": [load("CronCreate"), YEARLY, STARTED], "two": [DONE]},
        [ASK, Yields("Started."), Ask("two"), Settles("answered", "Done.", has={"pending": ["wakeup"]})],
        modes=TERMINAL,
    ),
    "prompt-joins-subagent": Scenario(
        {"main": [agent("a"), STARTED], "a": [Say("Done.", after="a")], "two": [Say("Two."), NOTED]},
        [ASK, TURN_IS_OVER, Ask("two"), Said("two", 1), Release("a"), A_ANSWERS, ACKNOWLEDGED],
        modes=TERMINAL,
    ),
    "subagent-waits-for-shell": Scenario(
        {
            "main": [agent("a"), STARTED, Say("Still waiting."), NOTED],
            "a": [shell("hold checks", background=True, after="a"), Say("The checks are running."), DONE],
        },
        [ASK, Said("main", 2), Release("a"), Said("main", 3), Release("checks"), A_ANSWERS, ACKNOWLEDGED],
        env={"CLAUDE_CODE_ENTRYPOINT": "claude-desktop"},
        modes=STREAM,
    ),
    "subagent-waits-for-skill": Scenario(
        {
            "main": [agent("a"), STARTED, NOTED],
            "a": [Call("Skill", {"skill": "audit"}), Say("Waiting."), DONE],
            "audit": [Say("Clean.", after="audit")],
        },
        [
            *[ASK, Said("main", 2), Said("a", 2), Release("audit")],
            *[Completes("audit", "answered", "Clean."), A_ANSWERS, ACKNOWLEDGED],
        ],
        modes=TERMINAL,
    ),
    "mcp-call": alone(
        [load(BUILD.tool), BUILD, STARTED, NOTED],
        Answers("task"),
        Release("build"),
        ACKNOWLEDGED,
        flags=WITH_MCP,
        env={"CLAUDE_CODE_MCP_AUTO_BACKGROUND_MS": "1000"},
        modes=TERMINAL,
    ),
    "monitor": alone(
        [load("Monitor"), monitor("hold a"), STARTED, NOTED],
        Answers("monitor"),
        Release("a"),
        ACKNOWLEDGED,
        modes=TERMINAL,
    ),
    "socket-monitor": alone(
        [load("Monitor"), socket_monitor("a"), STARTED, NOTED],
        Answers("monitor"),
        Release("a"),
        ACKNOWLEDGED,
        modes=TERMINAL,
    ),
    "monitor-expires": alone(
        [load("Monitor"), monitor("hold a", timeout_ms=15_000), STARTED, NOTED],
        Answers("monitor"),
        ACKNOWLEDGED,
        modes=STREAM,
        slow=True,
    ),
    "wake-up": Scenario(
        {
            "main": [
                Call("ScheduleWakeup", {"delaySeconds": 60, "reason": "Wait", "prompt": cue("next"), "noop": False}),
                STARTED,
            ],
            "next": [Call("ScheduleWakeup", {"stop": True}), DONE],
        },
        [ASK, Answers("wakeup"), ANSWERED],
        modes=LASTING,
        slow=True,
    ),
    "wake-up-called-off": alone(
        [MUCH_LATER, STARTED], Answers("wakeup"), Stop("interrupt"), Settles("interrupted"), modes=TERMINAL, slow=True
    ),
    "exited-before-wake-up": alone(
        [MUCH_LATER, STARTED], Answers("wakeup"), Stop("exit"), Settles("exited"), modes=TERMINAL, slow=True
    ),
    "schedule": Scenario(
        {
            "main": [
                load("CronCreate"),
                Call("CronCreate", {"cron": "* * * * *", "prompt": cue("next"), "recurring": False}),
                STARTED,
            ],
            "next": [DONE],
        },
        [ASK, ANSWERED],
        modes=LASTING,
        slow=True,
    ),
    "usage-limit": alone(
        [Fail(429, resets_in=20), DONE], Answers("wakeup"), ANSWERED, subscription=True, modes=TERMINAL, slow=True
    ),
    "usage-limit-headless": alone([Fail(429, resets_in=3600)], Settles("api_error"), subscription=True, modes=PRINT),
    # A person is asked.
    "permission": in_background([FORBIDDEN, DONE], Blocks("Bash"), Press("1", on="1. Yes"), A_ANSWERS, modes=TERMINAL),
    "permission-refused": alone(
        [FORBIDDEN],
        Blocks("Bash"),
        Press("\x1b", on="1. Yes"),
        Settles("interrupted", has={"denials": 1}),
        modes=TERMINAL,
        slow=True,
    ),
    "question": alone(
        [QUESTION, DONE], Blocks("AskUserQuestion"), Press("1", on="enter to select"), ANSWERED, modes=TERMINAL
    ),
    "question-dismissed": alone(
        [QUESTION],
        Blocks("AskUserQuestion"),
        Press("\x1b", on="enter to select"),
        Settles("interrupted", has={"denials": {0, 1}}),
        modes=TERMINAL,
        slow=True,
    ),
    "user-stops-subagents": Scenario(
        {"main": [agent("a"), STARTED, NOTED], "a": [shell("hold a")]},
        [
            ASK,
            Said("main", 2),
            Reach("a"),
            Press("\x18\x0b\x18\x0b", on="Waiting for 1", till="stopped"),
            Completes("a", "interrupted"),
            ACKNOWLEDGED,
        ],
        modes=TERMINAL,
        slow=True,
    ),
    "subagent-sent-to-background": Scenario(
        {"main": [agent("a", background=False), STARTED, NOTED], "a": [shell("hold a"), DONE]},
        [ASK, Reach("a"), Press("\x02", on="ctrl+b"), Said("main", 2), Release("a"), A_ANSWERS, ACKNOWLEDGED],
        modes=TERMINAL,
        slow=True,
    ),
    # The session changes its id, its folder or its process.
    "cleared": Scenario(
        {"main": [agent("a"), STARTED], "a": [shell("hold a"), DONE], "": [NOTED]},
        [
            ASK,
            Said("main", 2),
            Reach("a"),
            Type("/clear"),
            Written("<command-name>/clear"),
            Release("a"),
            A_ANSWERS,
            ACKNOWLEDGED,
        ],
        modes=TERMINAL,
    ),
    "error-then-cleared": Scenario(
        {"main": [Fail(529)], "two": [DONE]}, [ASK, Settles("api_error"), *CLEAR, Ask("two"), ANSWERED], modes=TERMINAL
    ),
    "cleared-with-server": Scenario(
        {"main": [SERVER, STARTED], "two": [DONE]},
        [ASK, Yields("Started."), *CLEAR, Ask("two"), ANSWERED],
        modes=TERMINAL,
    ),
    "cleared-with-server-and-exited": alone(
        [SERVER, STARTED], Yields("Started."), *CLEAR, Stop("exit"), modes=TERMINAL
    ),
    "branched": Scenario(
        {"main": [agent("a", background=False), DONE], "a": [DONE], "two": [NOTED]},
        [ASK, A_ANSWERS, ANSWERED, Type("/branch"), Written("Branched"), Ask("two"), ACKNOWLEDGED],
        modes=TERMINAL,
    ),
    "branched-with-subagent": Scenario(
        {"main": [agent("a"), STARTED, NOTED], "a": [shell("hold a"), DONE]},
        [
            ASK,
            TURN_IS_OVER,
            Reach("a"),
            Type("/branch"),
            Written("Branched"),
            Release("a"),
            A_ANSWERS,
            ACKNOWLEDGED,
        ],
        modes=TERMINAL,
    ),
    "plan-clears-context": Scenario(
        {
            "main": [write_plan(cue("build")), load("ExitPlanMode"), Call("ExitPlanMode", remark="Here is the plan.")],
            "build": [shell("hold a"), DONE],
        },
        [ASK, Blocks("ExitPlanMode"), Press("1", on="clear context"), Release("a"), ANSWERED],
        flags=("--permission-mode", "plan"),
        modes=TERMINAL,
    ),
    "resumed-with-subagent": Scenario(
        {"one": [DONE, NOTED], "main": [agent("a"), STARTED], "a": [shell("hold a"), DONE]},
        [
            *[Ask("one"), ANSWERED, *CLEAR, ASK, TURN_IS_OVER, Reach("a")],
            *[Type(f"/resume {FIRST_ID}"), Shown(cue("one")), Release("a"), A_ANSWERS, ACKNOWLEDGED],
        ],
        flags=("--session-id", FIRST_ID),
        modes=TERMINAL,
    ),
    "resumed-and-branched-with-subagent": Scenario(
        {"one": [DONE, NOTED], "main": [agent("a"), STARTED], "a": [shell("hold a"), shell("hold b"), DONE]},
        [
            *[Ask("one"), ANSWERED, *CLEAR, ASK, TURN_IS_OVER, Reach("a")],
            *[Type(f"/resume {FIRST_ID}"), Shown(cue("one")), Release("a"), Reach("b")],
            *[Type("/branch"), Written("Branched"), Release("b"), A_ANSWERS, ACKNOWLEDGED],
        ],
        flags=("--session-id", FIRST_ID),
        modes=TERMINAL,
    ),
    "sent-to-background": Scenario(
        {"main": [agent("a"), STARTED, NOTED], "a": [shell("hold a"), Say("Done.", after="moved")]},
        [ASK, Said("main", 2), Reach("a"), Type("/background"), Release("moved"), A_ANSWERS, ACKNOWLEDGED],
        modes=TERMINAL,
        slow=True,
    ),
    "odd-folder": in_background([DONE], A_ANSWERS, project="caf\u00e9 \U0001f600 " + "long" * 50, modes=PRINT),
    "enters-worktree": Scenario(
        {
            "main": [
                agent("a"),
                load("EnterWorktree"),
                Call("EnterWorktree", {"name": "fix"}, after="move"),
                STARTED,
                NOTED,
            ],
            "a": [shell("hold a"), DONE],
        },
        [ASK, Reach("a"), Release("move"), Said("main", 4), Release("a"), A_ANSWERS, ACKNOWLEDGED],
        modes=STREAM,
    ),
    "forked": Scenario(
        {"main": [agent("a", background=False), DONE], "a": [DONE], "two": [NOTED]},
        [ASK, A_ANSWERS, ANSWERED, Ask("two", fork=True), ACKNOWLEDGED],
        modes=PRINT,
    ),
    "resumed-between-restarts": Scenario(
        {"main": [shell("hold a")], "two": [Say("Done.", after="b")]},
        [ASK, Reach("a"), Stop("SIGTERM"), Settles("exited"), Ask("two"), Release("b"), ANSWERED],
        modes=TERMINAL,
    ),
    "resumed-with-shell": Scenario(
        {"main": [DONE], "two": [shell("hold a", background=True), STARTED, NOTED]},
        [ASK, ANSWERED, Stop("exit"), Ask("two"), Answers("shell"), Release("a"), ACKNOWLEDGED],
        modes=STREAM,
        slow=True,
    ),
    "resumed-then-cleared": Scenario(
        {"main": [agent("a"), STARTED], "a": [shell("hold a")], "two": [shell("hold b")]},
        [
            *[ASK, Said("main", 2), Reach("a"), Stop("SIGTERM"), Completes("a", "exited"), Settles("exited")],
            *[
                Type("/clear"),
                Written("<command-name>/clear"),
                Ask("two"),
                Reach("b"),
                Stop("SIGKILL"),
                Settles("died"),
            ],
        ],
        modes=TERMINAL,
        slow=True,
    ),
    "killed-with-monitor": Scenario(
        {"main": [load("Monitor"), monitor("hold a"), STARTED], "two": [NOTED]},
        [ASK, Answers("monitor"), Stop("SIGKILL"), Settles("died"), Ask("two"), ACKNOWLEDGED],
        modes=STREAM,
        slow=True,
    ),
    "killed-then-resumed": Scenario(
        {
            "main": [Together([agent("a"), agent("b")]), STARTED],
            "a": [shell("hold a")],
            "b": [shell("hold b")],
            "two": [NOTED],
        },
        [
            *[ASK, Said("main", 2), Reach("a"), Reach("b"), Stop("SIGKILL")],
            *[Completes("a", "died"), Completes("b", "died"), Settles("died"), Ask("two"), ACKNOWLEDGED],
        ],
        modes=TERMINAL + PRINT,
    ),
}

UNSOLVED = {
    # A late wait on the resumed session gives its own older ending, and the true ending is unconfirmed.
    "resumed-and-branched-with-silent-subagent": Scenario(
        {"one": [DONE, NOTED], "main": [agent("a"), STARTED], "a": [shell("hold a"), DONE]},
        [
            *[Ask("one"), ANSWERED, *CLEAR, ASK, TURN_IS_OVER, Reach("a")],
            *[Type(f"/resume {FIRST_ID}"), Shown(cue("one")), Type("/branch"), Written("Branched")],
            *[Release("a"), A_ANSWERS, ACKNOWLEDGED],
        ],
        flags=("--session-id", FIRST_ID),
        modes=TERMINAL,
    ),
}
"""Scenarios that subwatch still gets wrong."""
