"""What a subagent's success needs. `Script.runs` also holds a late reader to the same answer."""

import pytest

from subwatch.sources.claude.lines.evidence import Halt, Interrupt, Launch, Meta, Prompt, Receipt, Shortfall
from tests.claude.rules.script import Script


@pytest.fixture
def script():
    script = Script("sdk-py")
    script.prompt()
    script.spawn("a")
    return script


@pytest.mark.parametrize("text", ["", " \n"])
def test_a_blank_result_in_a_receipt_is_no_answer(script, text):
    script.use_tool(agent="a")
    script.wait(1)
    script.receipt("a", text=text)
    script.wait()
    assert script.runs() == [("no_answer", None)]


def test_an_answer_that_is_flushed_after_its_flag_stands_at_once(script):
    script.add(Meta(place=script.place("a"), transcript="a", description="Job", flag="completed"), "a")
    script.wait(0.05)
    script.say("Done.", agent="a")
    script.wait(0)
    assert script.runs() == [("answered", "Done.")]


def test_the_flag_can_overtake_the_line_of_a_stop_hook_that_halts(script):
    script.say("Done.", agent="a")
    script.add(Meta(place=script.place("a"), transcript="a", description="Job", flag="completed"), "a")
    script.wait(0.1)
    script.write(Halt, agent="a")
    script.receipt("a", text="Done.")
    script.wait()
    assert script.runs() == [("hook", None)]


@pytest.mark.parametrize(
    ("note", "cause"),
    [((Halt,), "hook"), ((Shortfall, "empty"), "no_answer"), ((Prompt, "aside"), "no_answer")],
)
@pytest.mark.parametrize("quoted", ["Deploying.", "[A frame]\n  Deploying."])
def test_a_remark_is_no_result_though_the_receipt_quotes_it(script, note, cause, quoted):
    script.use_tool(remark="Deploying.", agent="a")
    script.write(*note, agent="a")
    script.wait(1)
    script.receipt("a", text=quoted)
    script.wait()
    assert script.runs() == [(cause, None)]


def test_an_answer_that_was_never_flushed_is_taken_from_the_receipt(script):
    script.use_tool(remark="Deploying.", agent="a")
    script.receipt("a", text="Deployed.")
    script.wait()
    assert script.runs() == [("answered", "Deployed.")]


@pytest.mark.parametrize(("status", "cause"), [("failed", "failed"), ("errored", "interrupted")])
def test_a_notice_of_failure_outranks_an_interrupt_that_was_read_first(script, status, cause):
    script.write(Interrupt, agent="a")
    script.wait(0.2)
    script.receipt("a", status, "It stalled.")
    script.wait()
    assert script.runs() == [(cause, None)]


@pytest.mark.parametrize(
    ("said", "ending"), [(True, ("answered", "API Error: 5 in the log")), (False, ("failed", None))]
)
def test_a_result_that_reads_like_an_error_is_one_unless_the_model_said_it(script, said, ending):
    if said:
        script.say("API Error: 5 in the log", agent="a")
    script.receipt("a", "doubtful", "API Error: 5 in the log")
    script.wait()
    assert script.runs() == [ending]


def test_the_last_lines_of_a_stopped_run_count_though_they_follow_its_receipt(script):
    script.receipt("a", "stopped")
    script.wait(0.2)
    script.call(agent="a")
    script.wait()
    assert script.runs() == [("interrupted", None)]


def test_a_child_holds_its_parent_however_it_was_launched(script):
    script.spawn("b", parent_agent_id="a")
    script.finish("a", "I started it.")
    script.wait(100)
    assert not script.of("subagent.completed")
    script.finish("b")
    script.wait()
    assert sorted(script.runs()) == [("answered", "Found."), ("answered", "I started it.")]


@pytest.mark.parametrize(
    ("status", "ending"),
    [("completed", ("answered", "Running.")), ("stopped", ("interrupted", None)), ("failed", ("failed", None))],
)
def test_an_answer_that_nothing_wakes_is_as_good_as_its_shell(script, status, ending):
    script.launch("t", "shell", agent="a")
    script.finish("a", "Running.")
    script.wait()
    script.receipt("t", status)
    script.wait()
    assert script.runs() == [ending]


def test_a_foreground_subagents_shell_ends_with_it(script):
    script.launch("t", "shell", agent="a")
    script.say("Done.", agent="a")
    script.receipt("a", kind="tool result")
    script.wait(0)
    assert script.runs() == [("answered", "Done.")]


def test_a_receipt_that_is_delivered_late_does_not_end_the_next_run(script):
    script.finish("a")
    [(receipt, _)] = script.written[-1:]
    script.wait()
    script.write(Prompt, "message", agent="a")
    script.call(agent="a")
    script.add(Receipt(place=script.place(), task="a", kind="", status="completed", mark=receipt.mark, delivery=True))
    script.wait()
    assert script.runs() == [("answered", "Found.")]


def test_a_teammate_in_a_pane_is_known_by_its_leads_lines_alone():
    script = Script()
    script.prompt()
    script.write(Launch, "checker", "teammate", pane_agent_id="checker@team")
    script.say("Started.")
    script.wait()
    script.receipt("checker", text="Checked.")
    script.prompt(kind="message")
    script.say("Noted.")
    script.wait()
    assert script.reader.ledger.pane_teammates == {"checker@team"}
    assert (script.runs(), script.endings()) == ([("answered", "Checked.")], [("answered", "Noted.")])
    assert [event.confirmed for event in script.of("session.settled")] == [False]
