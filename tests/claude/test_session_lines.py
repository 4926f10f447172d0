"""What the lines of a session's own transcript are taken to mean."""

import json
from datetime import UTC, datetime

import pytest

from subwatch.sources import values
from subwatch.sources.claude.files.origins import read_opening
from subwatch.sources.claude.lines.evidence import (
    Command,
    Halt,
    Launch,
    Prompt,
    Receipt,
    Reply,
    Resumed,
    Shortfall,
    ToolResult,
    Totals,
)
from subwatch.sources.claude.lines.transcript import TranscriptReader, title_in

BEGAN = 1_800_000_000


def encode(line):
    return json.dumps(line, separators=(",", ":")).encode()


def read(*lines, kinds=object, broken=None, **options):
    """Each line is stamped a second after the one before, unless it has an `at`."""
    reader = TranscriptReader(pytest.fail if broken is None else broken.append, **{"subagent": False} | options)
    found = []
    for number, line in enumerate(lines):
        stamp = datetime.fromtimestamp(BEGAN + line.get("at", number), UTC).isoformat()
        found += reader.read(encode(line if line["type"] == "cost-state" else line | {"timestamp": stamp}), "f", 1, 0.0)
    return [each for each in found if isinstance(each, kinds)]


def user(content, **fields):
    return {"type": "user", "message": {"content": content}, **fields}


def said(text="Done.", **fields):
    return {"type": "assistant", "message": {"content": text, "usage": {"input_tokens": 5}}, **fields}


def system(subtype, content="", **fields):
    return {"type": "system", "subtype": subtype, "content": content, **fields}


def enqueue(content):
    return {"type": "queue-operation", "operation": "enqueue", "content": content}


def tool(name, details=None, text="", given=None, remark=(), **fields):
    call = {"type": "tool_use", "id": "call", "name": name, "input": given or {}}
    result = {"type": "tool_result", "tool_use_id": "call", "content": text}
    return said([*remark, call]), user([result], toolUseResult=details, **fields)


def notice(body):
    return f"<task-notification>{body}</task-notification>"


def prompts(*lines):
    return [(prompt.kind, prompt.text) for prompt in read(*lines, kinds=Prompt)]


def receipts(*lines):
    return [(receipt.task, receipt.status) for receipt in read(*lines, kinds=Receipt)]


class TestPrompts:
    def test_one_is_queued_only_if_a_turn_went_on_after_it_was_sent(self):
        assert prompts(enqueue("Go."), said(), user("Go.")) == [("queued", "Go.")]
        assert prompts(said(), enqueue("Go."), user("Go.")) == [("request", "Go.")]
        assert prompts(enqueue("Go."), said(at=-1), user("Go.")) == [("request", "Go.")]

    def test_one_that_a_turn_absorbed_does_not_pass_for_a_later_one(self):
        absorbed = {"type": "attachment", "attachment": {"type": "queued_command", "prompt": "Go."}}
        assert prompts(enqueue("Go."), said(), absorbed, user("Go.")) == [("request", "Go.")]

    def test_one_may_start_with_a_slash_or_name_a_skill(self):
        skill = (
            "<command-message>a</command-message><command-name>/audit</command-name><command-args>now</command-args>"
        )
        assert prompts(user("/tmp is full", promptSource="sdk"), user(skill)) == [
            ("request", "/tmp is full"),
            ("request", "/audit now"),
        ]

    @pytest.mark.parametrize(
        "lines",
        [
            [system("informational", "Blocked by hook:\n\nOriginal prompt: Go.", preventContinuation=True)],
            [user("Go."), system("informational", "Operation stopped by hook: No.", preventContinuation=True)],
        ],
    )
    def test_one_that_a_hook_turns_away_is_a_prompt_and_a_halt(self, lines):
        prompt, halt = read(*lines)
        assert (prompt.text, type(halt)) == ("Go.", Halt)

    @pytest.mark.parametrize(
        ("text", "kinds"),
        [
            ("[Your previous response had no visible output. Please continue.]", ["empty"]),
            ("[structured-output-enforce] You MUST call the StructuredOutput tool", ["objection", "schema"]),
            ("Stop hook feedback:\nNot yet.", ["objection"]),
            ("A reminder.", ["aside"]),
        ],
    )
    def test_the_clis_own_notes(self, text, kinds):
        assert [each.kind for each in read(user(text, isMeta=True), kinds=Prompt | Shortfall)] == kinds

    def test_history_that_is_appended_again_is_skipped(self):
        again = [user("Go.", at=0), said(at=1)]
        assert len(read(*again, user("More.", at=10), *again, user("Set back.", at=-50))) == 4


class TestCommands:
    OUTPUT = "<local-command-stdout>Ok</local-command-stdout>"

    @pytest.mark.parametrize("line", [user, lambda text: system("local_command", text)])
    def test_a_local_one_is_known_once_it_has_its_output(self, line):
        named = [user("/compact"), line("<command-name>/compact</command-name>")]
        assert read(*named) == []
        [command] = read(*named, line(self.OUTPUT))
        assert (type(command), command.name) == (Command, "/compact")

    def test_a_shell_command_is_a_prompt_where_the_model_replies_to_it(self):
        typed, output = user("<bash-input>ls</bash-input>"), "<bash-stdout></bash-stdout>"
        assert [command.name for command in read(typed, user(output))] == ["!"]
        assert prompts(typed, user(output, turnPosition={})) == [("request", "!ls")]

    def test_a_command_that_the_terminal_does_not_know_is_dealt_with_too(self):
        assert [command.name for command in read(system("informational", "Unknown command: /nosuch"))] == ["/nosuch"]
        in_older_versions = (
            user("/nosuch"),
            user("<local-command-stdout>Unknown command: /nosuch</local-command-stdout>"),
        )
        assert [command.name for command in read(*in_older_versions)] == ["/nosuch"]

    def test_so_is_one_that_needs_a_terminal(self):
        output = "<local-command-stdout>/help isn't available in this environment.</local-command-stdout>"
        assert [each.name for each in read(system("local_command", "/help"), system("local_command", output))] == [
            "/help"
        ]

    def test_a_forked_skill_is_a_prompt_that_its_output_answers(self):
        prompt, receipt, result = read(user("/audit"), system("local_command", self.OUTPUT))
        assert (prompt.kind, receipt.status, result.answer) == ("skill", "completed", "Ok")

    def test_one_in_the_background_is_a_launch(self):
        output = self.OUTPUT + '<forked-skill-launch>{"agentId":"a1"}</forked-skill-launch>'
        [launch] = read(user("/audit"), system("local_command", output), kinds=Launch | Receipt)
        assert (launch.kind, launch.task) == ("agent", "a1")


class TestWork:
    MOVED = 'MCP tool "ci/build" is still running after 1s. It was moved to the background as task k1 and keeps running'

    @pytest.mark.parametrize(
        ("lines", "launched"),
        [
            (tool("mcp__ci__build", text=MOVED), [("task", "k1")]),
            (tool("Bash", {"stdout": MOVED}, MOVED), []),
            (tool("Monitor", {"taskId": "m1"}), [("monitor", "m1")]),
            (tool("TaskUpdate", {"taskId": "1", "status": "async_launched", "backgroundTaskId": "b"}), []),
            (tool("Skill", {"status": "forked", "agentId": "a1", "background": True}), [("agent", "a1")]),
            (tool("ScheduleWakeup", {"scheduledFor": BEGAN * 1000}), [("wakeup", "wake-up")]),
            (tool("ScheduleWakeup", {"scheduledFor": 0, "stopped": True}), []),
            (tool("WebFetch", {"detachedToolCall": True}), [("task", "call")]),
        ],
    )
    def test_a_launch_is_known_by_its_tool_and_its_result(self, lines, launched):
        assert [(launch.kind, launch.task) for launch in read(*lines, kinds=Launch)] == launched

    @pytest.mark.parametrize(
        ("lines", "ended"),
        [
            ([enqueue("Later."), system("scheduled_task_fire")], ["c1"]),
            ([enqueue("Later."), user("Later.", isMeta=True, wakeupSource="schedule_wakeup")], ["c1"]),
            ([enqueue("Look."), system("scheduled_task_fire", taskId="its own")], ["wake-up"]),
            ([enqueue("Expanded."), system("scheduled_task_fire", taskId="its own")], ["wake-up"]),
            ([enqueue("Expanded."), user("Expanded.", isMeta=True, wakeupSource="loop_wakeup")], ["wake-up"]),
            ([enqueue("Look.") | {"at": -500}], []),
        ],
    )
    def test_which_one_has_fired_is_known_in_every_host_and_version(self, lines, ended):
        schedule = tool("CronCreate", {"id": "c1"}, given={"prompt": "Later."})
        wake_up = tool("ScheduleWakeup", {"scheduledFor": BEGAN * 1000}, given={"prompt": "Look."})
        assert [task for task, _ in receipts(*schedule, *wake_up, *lines)] == ended

    @pytest.mark.parametrize(("recurring", "ended"), [(False, [("c1", "completed")]), (True, [])])
    def test_a_schedule_ends_when_it_fires_unless_it_recurs(self, recurring, ended):
        created = tool("CronCreate", {"id": "c1", "recurring": recurring})
        assert receipts(*created, system("scheduled_task_fire", taskId="c1")) == ended

    @pytest.mark.parametrize(
        ("lines", "ended"),
        [
            (tool("CronDelete", given={"id": "c1"}), ("c1", "completed")),
            (tool("KillShell", text='{"shell_id":"b1"}'), ("b1", "stopped")),
            (
                tool(
                    "TaskOutput", text="<task_id>b1</task_id><task_type>local_bash</task_type><status>failed</status>"
                ),
                ("b1", "failed"),
            ),
            ([enqueue(notice("<task-id>m1</task-id><event>[Monitor expired after 5s.]</event>"))], ("m1", "completed")),
            ([enqueue(notice("<task-id>m1</task-id><event>[WebSocket closed: 1000]</event>"))], ("m1", "completed")),
        ],
    )
    def test_the_other_ways_in_which_work_ends(self, lines, ended):
        assert receipts(*lines) == [ended]

    @pytest.mark.parametrize(
        "end",
        [
            user("Go on.", isMeta=True, origin={"kind": "auto-continuation"}),
            user("Something else."),
            system("informational", "Automatic continue cancelled"),
        ],
    )
    def test_the_wait_for_a_usage_limit(self, end):
        error = said(isApiErrorMessage=True, error="rate_limit", quotaLimits={"resetsAt": BEGAN + 60})
        will = system("informational", "Usage limit reached · set to continue automatically at 3pm")
        does = system("informational", "Usage limit reset · Continuing automatically")
        failed, launch, receipt, *_ = read(error, will, does, end)
        assert (failed.error.resets_at.timestamp(), launch.due_at, receipt.task) == (
            BEGAN + 60,
            BEGAN + 60,
            launch.task,
        )

    def test_a_wake_up_that_ends_the_turn_has_the_text_before_it_for_an_answer(self):
        lines = tool("ScheduleWakeup", {"endsTurnWhenAlone": True}, remark=[{"type": "text", "text": "Later."}])
        assert [result.answer for result in read(*lines, kinds=ToolResult)] == ["Later."]

    def test_one_notice_can_name_several_tasks(self):
        body = "<task-id>a</task-id><task-id>b</task-id><status>stopped</status><summary>The previous session</summary>"
        assert receipts(enqueue(notice(body))) == [("a", "lost"), ("b", "lost")]

    @pytest.mark.parametrize(
        "body",
        [
            "<summary>Stop hook feedback</summary>",
            "<task-id>a</task-id><status>blocked</status>",
            "<task-id>a</task-id><event><status>completed</status></event>",
        ],
    )
    def test_an_ordinary_notice_ends_nothing_and_breaks_no_pin(self, body):
        assert receipts(user(notice(body), origin={"kind": "task-notification"})) == []


@pytest.mark.parametrize(
    ("fields", "denied"),
    [
        ({"toolDenialKind": "permission-rule"}, True),
        ({"toolDenialKind": "interrupted"}, False),
        ({"toolDenialKind": "user-rejected", "toolCallEnded": "stopped_during_run"}, False),
    ],
)
def test_a_call_that_was_cut_off_was_not_denied(fields, denied):
    assert [result.denied for result in read(*tool("Bash", **fields), kinds=ToolResult)] == [denied]


def test_the_result_that_a_later_process_makes_up_is_not_the_turns():
    assert [type(each) for each in read(*tool("Bash", toolCallEnded="end_unknown"))] == [Reply, Resumed]


def test_nor_is_the_note_that_an_older_version_adds_to_an_unfinished_turn():
    note = user("Continue from where you left off.")
    assert [type(each) for each in read(note | {"isMeta": True})] == [Resumed]
    assert [type(each) for each in read(note)] == [Prompt]


LAST_PROMPT = {"type": "last-prompt", "lastPrompt": "Go."}
MODE = {"type": "permission-mode", "permissionMode": "default"}


class TestResumeWithNoNote:
    def after_a_turn(self, *lines):
        found = read(MODE, user("Go."), said(), *lines, user("Go on."), said(), user("And on."))
        return [type(each) for each in found if isinstance(each, Prompt | Resumed)][1:]

    @pytest.mark.parametrize("exit_lines", [(), (LAST_PROMPT, MODE)], ids=["killed", "exited"])
    def test_the_mode_restated_alone_shows_a_new_process(self, exit_lines):
        assert self.after_a_turn(*exit_lines, MODE) == [Resumed, Prompt, Prompt]

    @pytest.mark.parametrize(
        "lines",
        [(LAST_PROMPT, MODE), (MODE | {"permissionMode": "plan"},), (MODE, said())],
        ids=["with the last prompt", "another mode", "the turn goes on"],
    )
    def test_the_same_process_may_state_it_too(self, lines):
        assert self.after_a_turn(*lines) == [Prompt, Prompt]

    def test_nothing_is_resumed_before_the_first_prompt(self):
        assert read(MODE, MODE, user("Go."), kinds=Resumed) == []


@pytest.mark.parametrize(("started", "at", "later"), [(-5, 0, False), (5, 5, True)])
def test_totals_take_the_time_of_the_line_before_or_of_their_process(started, at, later):
    line = {"type": "cost-state", "totalCostUSD": 0, "startTime": (BEGAN + started) * 1000}
    [totals] = read(said(), line, kinds=Totals)
    assert (totals.place.at, totals.by_later_process, totals.cost_usd) == (BEGAN + at, later, 0)


def test_totals_are_of_the_entrypoint_that_wrote_last():
    found = read(said("Ours.", entrypoint="cli"), said("Theirs.", entrypoint="sdk-cli"), {"type": "cost-state"})
    assert [each.place.entrypoint for each in found] == ["cli", "sdk-cli", "sdk-cli"]


def test_a_forks_copy_of_its_parents_reply_uses_no_tokens():
    replies = read({"type": "fork-context-ref"}, said(), user("Go."), said(), subagent=True, kinds=Reply)
    assert [reply.usage.input_tokens for reply in replies] == [0, 5]


def test_a_name_and_a_teammate_are_found_without_reading_through(tmp_path):
    titles = [{"type": "custom-title", "customTitle": name} for name in ("old", "new")]
    data = b"\n".join(map(encode, [*titles, user("Go.", teamName="crew", agentName="checker")])) + b"\n"
    transcript = tmp_path / "transcript.jsonl"
    transcript.write_bytes(data)
    assert (title_in(data), read_opening(str(transcript)).teammate) == ("new", "checker@crew")
    transcript.write_bytes(b"{}\n")
    assert title_in(b"{}\n") is read_opening(str(transcript)) is None


class TestCostlyLines:
    @pytest.fixture
    def parsed(self, monkeypatch):
        sizes, loads = [], json.loads
        monkeypatch.setattr(values.json, "loads", lambda text: sizes.append(len(text)) or loads(text))
        return sizes

    def test_a_torn_line_is_parsed_at_most_twice(self, parsed):
        torn = b'{"parentUuid":null,"content":[' + b'{"type":"text"},' * 100
        assert values.decode_line(torn * 10 + b'{"parentUuid":1}') == {"parentUuid": 1}
        assert len(parsed) == 2

    @pytest.mark.parametrize("item", [b"{},", b"1,", b'"",'])
    def test_a_line_of_too_many_values_is_not_parsed(self, parsed, item):
        assert values.decode_line(b'{"a":[' + item * values.MOST_STRUCTURE + b"0]}") == {}
        assert parsed == []

    def test_text_that_looks_like_values_is_read(self):
        text = '{"a":"\\"},' * values.MOST_STRUCTURE
        assert values.decode_line(encode({"text": text})) == {"text": text}


@pytest.mark.parametrize(
    "lines",
    [
        [system("informational", "UserPromptSubmit operation blocked by hook:\nNo.\n\nOriginal prompt: Go.")],
        [user("Go."), user("Operation stopped by hook: No.")],
    ],
    ids=["blocked", "stopped"],
)
def test_the_oldest_versions_tell_of_a_refused_prompt_only_in_words(lines):
    prompt, halt = read(*lines)
    assert (prompt.text, type(halt)) == ("Go.", Halt)


def test_a_person_can_type_those_words():
    assert prompts(user("Operation stopped by hook: why?", promptSource="typed")) == [
        ("request", "Operation stopped by hook: why?")
    ]


class TestCallingOffAWakeUp:
    PLANNED = tool("ScheduleWakeup", {"scheduledFor": (BEGAN + 600) * 1000})

    @staticmethod
    def plans(at, **fields):
        return {"type": "attachment", "at": at, "attachment": {"type": "session_cron_carry", "tasks": [], **fields}}

    def is_open(self, *lines):
        return isinstance(read(*self.PLANNED, *lines, kinds=Launch | Receipt)[-1], Launch)

    @pytest.mark.parametrize(("entrypoint", "is_open"), [("cli", False), ("sdk-py", True)])
    def test_only_the_terminals_interrupt_does(self, entrypoint, is_open):
        assert self.is_open(user("[Request interrupted by user]", entrypoint=entrypoint)) == is_open

    def test_a_list_of_plans_does_unless_it_has_the_wake_up(self):
        assert not self.is_open(self.plans(9))
        assert self.is_open(self.plans(9, wakeup={"prompt": "Again"}))

    def test_an_exit_finds_it_open(self):
        assert self.is_open(self.plans(9), self.plans(9.01, ended=["8ac87cd2"]))
        assert not self.is_open(self.plans(9), self.plans(60, ended=["8ac87cd2"]))


@pytest.mark.parametrize(("given", "answer"), [("Clean.", "Clean."), ("Skill execution completed", None)])
def test_what_older_versions_put_in_place_of_a_skills_answer_is_none(given, answer):
    [receipt] = read(*tool("Skill", {"status": "forked", "agentId": "a1", "result": given}), kinds=Receipt)
    assert receipt.text == answer
