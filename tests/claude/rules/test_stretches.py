"""Which turns make one stretch, and how it ends. `Script.endings` also holds a late reader to the same answer."""

import gc
import sys
from dataclasses import replace

import pytest

from subwatch import Tally
from subwatch.sources.claude.lines.evidence import (
    FORKED_SKILL,
    Command,
    Halt,
    Interrupt,
    Place,
    Prompt,
    Receipt,
    Resumed,
    Shortfall,
    Structured,
    Submitted,
    ToolResult,
    Totals,
)
from tests.claude.rules.script import NO_WITNESS, START, USAGE, Script, causes

HOSTS = pytest.mark.parametrize("entrypoint", ["cli", "sdk-py", "claude-desktop", None])
DONE = "answered", "Done."


@pytest.fixture
def script():
    script = Script()
    script.prompt()
    return script


@pytest.fixture
def hosted():
    script = Script("sdk-cli")
    script.prompt()
    return script


class TestEveryPromptGetsAnEnding:
    @pytest.mark.parametrize("gap", [None, 0, 0.2, 60])
    def test_whatever_the_gap(self, script, gap):
        for end in (lambda: script.answer("First."), script.fail):
            end()
            if gap is not None:
                script.wait(gap)
            script.prompt()
        script.answer()
        script.wait()
        assert script.endings() == [("answered", "First."), ("api_error", None), DONE]

    def test_no_earlier_stretch_settles_without_a_look_and_nothing_overtakes_it(self, script):
        script.answer()
        script.prompt()
        script.spawn("a")
        judgement = script.reader.judge(script.process, script.now, has_looked=False)
        assert (judgement.findings, judgement.deadline <= script.now) == ([], True)
        script.wait(0)
        assert [event.type for event in script.events] == ["session.settled", "subagent.started"]

    def test_a_queued_prompt_joins_the_turn(self, script):
        script.say("First.")
        script.prompt("More.", "queued")
        script.answer()
        script.wait()
        assert script.endings() == [DONE]
        assert (script.events[0].prompt, script.events[0].usage) == ("Go.", USAGE + USAGE)

    @pytest.mark.parametrize("work", ["agent", "task"])
    def test_a_prompt_while_finite_work_is_open_joins_it(self, hosted, work):
        hosted.spawn("a") if work == "agent" else hosted.launch("a", "task")
        hosted.answer("Started.")
        hosted.wait()
        hosted.prompt()
        hosted.answer("Still going.")
        hosted.wait()
        hosted.finish("a") if work == "agent" else hosted.receipt("a")
        hosted.prompt(kind="report")
        hosted.answer()
        hosted.wait()
        assert hosted.endings() == [DONE]

    def test_a_notice_that_a_slow_stop_hook_held_up_joins_its_turn(self, script):
        script.spawn("a")
        script.say("Started.")
        script.finish("a")
        script.wait(100)
        script.prompt(kind="report")
        script.answer()
        script.wait()
        assert script.endings() == [DONE]

    @pytest.mark.parametrize("kind", ["alert", "aside", "message"])
    def test_a_turn_that_none_of_its_work_caused_is_a_stretch_of_its_own(self, script, kind):
        script.answer("First.")
        script.wait()
        script.prompt(kind=kind)
        script.answer()
        script.wait()
        assert script.endings() == [("answered", "First."), DONE]

    def test_a_prompt_that_is_turned_away_or_escaped_is_stopped(self, script):
        script.write(Halt)
        script.prompt()
        script.prompt()
        script.answer()
        script.wait()
        assert script.endings() == [("hook", None), ("interrupted", None), DONE]

    def test_a_prompt_that_is_written_after_its_first_reply_is_that_turns(self):
        script = Script()
        prompt = Prompt(script.place(), "request", "Go.")
        call = script.call()
        script.add(prompt)
        script.write(ToolResult, call)
        script.say("Done.")
        script.exit()
        assert (script.endings(), script.events[0].prompt) == ([DONE], "Go.")

    def test_a_command_and_its_note_replace_no_answer(self, script):
        script.answer()
        script.wait()
        script.write(Command, "/context")
        script.prompt(kind="aside")
        script.exit()
        assert script.endings() == [DONE]
        assert [command.name for command in script.reader.ledger.take_commands()] == ["/context"]

    @pytest.mark.parametrize(("fails", "ending"), [(False, DONE), (True, ("interrupted", None))])
    def test_a_skill_that_serves_a_prompt_gives_it_its_outcome(self, script, fails, ending):
        script.say("First.")
        script.spawn("a", description=None)
        script.wait(1)
        script.write(Interrupt, agent="a") if fails else script.say("Done.", agent="a")
        script.prompt("/audit", "skill")
        script.receipt(FORKED_SKILL)
        script.write(ToolResult, answer="Done.")
        script.status("idle")
        script.wait()
        assert (script.endings(), script.runs()) == ([("answered", "First."), ending], [ending])

    def test_a_skill_that_is_cut_off_before_the_session_has_a_line(self):
        script = Script()
        script.spawn("a", description=None)
        script.call(agent="a")
        script.go("killed")
        assert script.endings() == [("died", None)]


class TestOpenWork:
    @HOSTS
    @pytest.mark.parametrize("kind", ["task", "wakeup"])
    def test_what_no_status_tells_of_holds_every_session(self, entrypoint, kind):
        script = Script(entrypoint)
        script.prompt()
        script.launch("t", kind, description="Build", due_at=START + 100)
        script.answer("Soon.")
        script.wait(100)
        [answered] = script.events
        assert [(work.kind, work.id, work.description) for work in answered.pending] == [(kind, "t", "Build")]
        assert script.open_stretch.pending == answered.pending
        script.receipt("t")
        script.wait(1)
        script.prompt(kind="aside")
        script.answer()
        script.wait(0)
        assert script.open_stretch.pending == ()
        script.wait()
        assert script.endings() == [DONE]

    @HOSTS
    def test_only_the_terminals_idle_says_that_no_shell_runs(self, entrypoint):
        script = Script(entrypoint)
        script.prompt()
        script.launch("t", "shell")
        script.answer()
        script.wait()
        assert [event.type for event in script.events] == [
            "session." + ("settled" if entrypoint == "cli" else "answered")
        ]

    def test_a_subagent_that_waits_for_its_shell_leaves_the_session_answered(self, hosted):
        hosted.spawn("a")
        hosted.launch("t", "shell", agent="a")
        hosted.say("Running.", agent="a")
        hosted.receipt("a", "waiting")
        hosted.answer("Noted.")
        hosted.wait(500)
        assert [event.type for event in hosted.events] == ["subagent.started", "session.answered"]
        assert [work.id for work in hosted.events[1].pending] == ["t"]

    def test_an_overdue_wake_up_is_given_up(self, script):
        script.launch("t", "wakeup", due_at=START + 60)
        script.answer()
        script.wait(359)
        assert not script.of("session.settled")
        script.wait(2)
        script.receipt("t")
        script.prompt(kind="aside")
        script.answer("Late.")
        script.wait()
        assert script.endings() == [DONE, ("answered", "Late.")]
        assert [event.confirmed for event in script.of("session.settled")] == [False, True]

    @pytest.mark.parametrize(("status", "cause"), [("stopped", "interrupted"), ("failed", "failed")])
    @pytest.mark.parametrize("work", ["agent", "shell"])
    @pytest.mark.parametrize("then", ["exit", "prompt"])
    def test_an_interim_answer_is_as_good_as_its_work(self, hosted, work, status, cause, then):
        hosted.spawn("a") if work == "agent" else hosted.launch("a", "shell")
        hosted.answer("I started it.")
        hosted.wait()
        hosted.receipt("a", status)
        hosted.wait()
        getattr(hosted, then)()
        assert hosted.endings() == [(cause, None)]


def test_a_reply_to_the_notice_of_a_stop_stands_though_the_marker_is_later(script):
    script.spawn("a")
    script.say("Started.")
    script.receipt("a", "stopped")
    script.prompt(kind="report")
    script.answer()
    script.write(Interrupt, agent="a")
    script.wait()
    assert script.endings() == [DONE]


class TestNoAnswer:
    def test_a_halt_outlasts_the_results_that_follow_it(self, script):
        call = script.call(remark="Deploying.")
        script.write(Halt)
        script.write(ToolResult, call)
        script.exit()
        assert script.endings() == [("hook", None)]

    def test_an_empty_reply(self, hosted):
        hosted.write(Shortfall, "empty")
        hosted.exit()
        assert hosted.endings() == [("no_answer", None)]

    @pytest.mark.parametrize("met", [False, True])
    def test_a_schema_must_be_met_somewhere_in_the_stretch(self, hosted, met):
        if met:
            hosted.write(Structured, {"ok": True})
        hosted.say("First.")
        hosted.prompt(kind="queued")
        hosted.write(Shortfall, "schema")
        hosted.say("Done.")
        hosted.exit()
        assert hosted.endings() == [DONE if met else ("no_answer", None)]
        assert hosted.events[0].structured == ({"ok": True} if met else None)

    def test_an_answer_that_a_stop_hook_turned_down_does_not_stand(self, script):
        script.say("Done.")
        script.prompt(kind="objection")
        script.status("idle")
        script.wait()
        assert script.endings() == [("interrupted", None)]

    @pytest.mark.parametrize("idles", [0, 1, 60])
    def test_a_spent_budget_is_an_exit_however_long_the_process_lingers(self, hosted, idles):
        hosted.call()
        hosted.status("idle")
        hosted.wait(idles)
        hosted.exit()
        assert hosted.endings() == [("exited", None)]


class TestHowItsProcessWent:
    @pytest.mark.parametrize(
        ("totals", "gone", "cause", "confirmed"),
        [
            ({}, "exited", "exited", True),
            ({}, "vanished", "exited", False),
            (None, "killed", "died", True),
            ({}, "killed", "died", False),
            ({"by_later_process": True}, "vanished", "died", False),
            (None, "exited", "exited", True),
            (None, "vanished", "died", False),
        ],
    )
    def test_with_work_open(self, script, totals, gone, cause, confirmed):
        script.spawn("a")
        script.say("Started.")
        if totals is not None:
            script.totals(**totals)
        script.go(gone)
        script.wait()
        assert [(event.cause, event.confirmed) for event in script.events[1:]] == [(cause, confirmed)] * 2

    @pytest.mark.parametrize(("unawaited", "ending"), [(True, DONE), (False, ("exited", None))])
    def test_a_headless_run_drops_only_what_it_does_not_wait_for(self, hosted, unawaited, ending):
        hosted.launch("t", "wakeup", due_at=START + 60, unawaited=unawaited)
        hosted.say("Done.")
        hosted.exit()
        assert hosted.endings() == [ending]
        assert hosted.events[0].confirmed is not unawaited

    @pytest.mark.parametrize("resumed", [False, True])
    def test_an_exit_that_nobody_saw_is_dated_by_the_totals(self, script, resumed):
        script.spawn("a")
        script.totals(written_after=START + 50)
        script.now += 100
        if resumed:
            script.prompt()
        late = script.read_late(NO_WITNESS)
        assert [event.ended_at.timestamp() for event in late[1:3]] == [START + 50] * 2

    @pytest.mark.parametrize("notice_given", [False, True])
    def test_a_hosts_last_idle_does_not_vouch_for_an_interim_answer(self, hosted, notice_given):
        hosted.spawn("a")
        hosted.say("Started.")
        hosted.finish("a")
        if notice_given:
            hosted.prompt(kind="report")
        hosted.status("idle")
        hosted.exit()
        assert hosted.endings() == [("exited", None)]

    def test_a_turn_that_a_notice_began_is_cut_off_though_the_one_before_failed(self, script):
        script.spawn("a")
        script.fail()
        script.finish("a")
        script.prompt(kind="report")
        script.go("killed")
        assert script.endings() == [("died", None)]

    def test_an_idle_from_before_the_prompt_is_not_believed(self, script):
        script.process = replace(script.process, status="idle", status_at=START)
        script.exit()
        assert script.endings() == [("exited", None)]

    def test_a_stop_that_follows_the_totals_is_the_exits(self, script):
        script.spawn("a")
        script.say("Started.")
        script.totals()
        script.receipt("a", "stopped")
        script.go("exited")
        assert script.runs() == script.endings() == [("exited", None)]

    def test_totals_that_work_follows_are_a_second_clis(self, script):
        script.spawn("a")
        script.say("Started.")
        script.totals()
        script.say("More.")
        script.go("vanished")
        script.wait()
        assert script.endings() == [("died", None)]

    @pytest.mark.parametrize(
        ("sign", "cause"),
        [
            (Script.totals, "exited"),
            (lambda script: script.receipt("a", "lost"), "died"),
            (lambda script: script.write(Resumed), "died"),
        ],
    )
    def test_a_later_process_begins_a_stretch_of_its_own(self, script, sign, cause):
        script.spawn("a")
        script.call(agent="a")
        script.say("Started.")
        sign(script)
        script.prompt()
        script.answer()
        script.totals(0.75)
        late = script.read_late(NO_WITNESS)[1:]
        assert causes(late) == [(cause, None), (cause, None), DONE]
        assert [event.subagents for event in late[1:]] == [Tally(**{late[0].outcome: 1}), Tally()]
        assert late[2].cost_usd == 0.75

    @pytest.mark.parametrize("sign", ["notice", "filler"])
    def test_what_it_says_of_the_process_before_it_is_no_sign_of_a_later_one(self, sign):
        script = Script()
        script.write(Command, "/clear")
        if sign == "filler":
            script.write(Resumed)
        script.prompt()
        if sign == "notice":
            script.add(Receipt(place=script.place(), task="a", kind="", status="lost", delivery=True))
        script.call()
        script.go("killed")
        [event] = script.of("session.settled")
        assert (event.cause, event.confirmed, event.pid) == ("died", True, 1)

    def test_a_second_clis_exit_ends_nothing_of_a_live_ones(self, script):
        script.spawn("a")
        script.call(agent="a")
        script.say("Started.")
        script.totals()
        script.prompt()
        script.say("Still going.")
        script.wait()
        assert [event.type for event in script.events] == ["subagent.started"]


class TestAfterARestart:
    async def test_only_what_follows_the_last_settling_is_sent(self, rig):
        await rig.restart()
        session = rig.claude.start()
        session.prompt()
        session.spawn().answer("Part.")
        session.answer("First.")
        await rig.step(3)
        await rig.close()
        session.prompt()
        session.spawn().answer("Part.")
        session.answer("Second.")
        await rig.restart()
        assert rig.settled == [("success", "First."), ("success", "Second.")]
        first, second = rig.of("session.settled")
        assert (second.subagents, second.usage) == (Tally(success=1), first.usage)

    async def test_of_old_stretches_only_the_one_that_was_being_watched_is_sent(self, rig):
        session = rig.claude.start()
        await rig.turn(session, "First.")
        session.prompt()
        session.call()
        await rig.restart()
        await rig.step(60)
        await rig.close()
        session.kill()
        await rig.restart()
        assert rig.settled == [("lost", None)]


def test_a_stretch_sums_up_its_subagents(script):
    script.use_tool(denied=True)
    script.spawn("a")
    script.use_tool(agent="a", denied=True)
    script.finish("a")
    script.answer()
    script.exit()
    [event] = script.of("session.settled")
    assert (event.denials, event.usage.total, event.model, event.cost_usd) == (2, 4 * USAGE.total, "model", 0.5)
    assert event.duration == pytest.approx(event.ended_at.timestamp() - event.started_at.timestamp())


def test_open_calls_come_oldest_first_without_those_that_wait_for_a_subagent(script):
    script.spawn("a", tool_use_id=script.call("Agent"))
    script.spawn("b")
    script.call("Write", agent="b")
    script.call("Bash", agent="a")
    questions = script.reader.rules.questions("cli", asked_at=None)
    assert [(call.agent_id, call.tool) for call in questions] == [("b", "Write"), ("a", "Bash")]
    script.wait(0)
    assert [call.tool for call in script.open_stretch.calls] == ["Agent"]


@pytest.mark.parametrize("between", ["settling", "a tool call", "nothing, in a workflow"])
def test_a_turn_takes_no_more_steps_after_many_runs(script, between):
    if "workflow" in between:
        script.launch("w", "workflow")
        script.say("Started.")
        script.spawn("slow")

    def turn(agent):
        script.spawn(agent)
        script.finish(agent)
        if between == "a tool call":
            script.use_tool()
        elif between == "settling":
            script.answer()
        script.wait(1)
        if between == "settling":
            script.prompt()

    def steps(agent):
        traced, earlier = [], sys.gettrace()

        def trace(frame, event, argument):
            traced.append(event)
            return trace

        gc.collect()  # Or else other tests' finalizers might be counted.
        gc.disable()
        sys.settrace(trace)
        try:
            turn(agent)
        finally:
            sys.settrace(earlier)
            gc.enable()
        return len(traced)

    turn("first")
    early = steps("early")
    for number in range(300):
        turn(str(number))
    assert steps("late") <= early * 1.1


def test_totals_with_no_line_before_them_are_this_processs_if_it_had_begun_by_then():
    script = Script()
    script.spawn("skill", description=None)
    script.call(agent="skill")
    script.add(Totals(Place("session", None, START - 1), 0.5, True, written_after=script.now))
    script.go("vanished")
    script.wait()
    assert script.runs() == [("exited", None)]


@pytest.mark.parametrize("text", [None, " \n"], ids=["only thinking", "only white space"])
def test_two_replies_with_nothing_to_see_are_no_answer(text):
    script = Script("sdk-cli")
    script.prompt()
    script.say(text)
    script.write(Shortfall, "empty")
    script.say(text)
    script.exit()
    assert script.endings() == [("no_answer", None)]


@pytest.mark.parametrize("exits", [False, True])
def test_an_interim_answer_does_not_stand_when_the_model_is_woken_and_says_nothing(exits):
    script = Script("sdk-py")
    script.prompt()
    script.spawn("a")
    script.say("Started.")
    script.finish("a")
    script.prompt(kind="report")
    script.write(Shortfall, "empty")
    script.exit() if exits else script.status("idle")
    script.wait()
    assert script.endings() == [("no_answer", None)]


@pytest.mark.parametrize(("pause", "prompt"), [(0, "/goal Pass the tests"), (60, None)])
def test_a_command_that_sets_the_model_to_work_at_once_is_the_prompt(pause, prompt):
    script = Script("sdk-cli")
    script.write(Submitted, "/goal Pass the tests")
    script.wait(pause)
    script.prompt(kind="aside")
    script.answer()
    script.wait()
    assert [settled.prompt for settled in script.of("session.settled")] == [prompt]
