"""Events in words, and the status that `wait` gives each."""

import pytest

from subwatch import events
from subwatch.cli import render
from subwatch.cli.standings import in_full
from subwatch.cli.wait import exit_status
from subwatch.events import Error, OpenCall, Pending
from tests.cli.made import NOW, ODD, blocked, completed, event, later, settled

PUSH = OpenCall(tool="Bash", input={"command": "git push"}, agent_id="a1", description="Ship")
COMPACTED = event(events.SessionCommand, command="/compact", ended_at=NOW)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (settled(result="Done.", duration=75, estimated_cost_usd=1.5), "settled: success after 1m, ~$1.50  Done."),
        (settled(denials=2), "settled: success (2 calls refused)"),
        (settled(outcome="lost", last_text="Halfway."), "settled: lost  Halfway."),
        (settled(outcome="stopped", cause="hook", confirmed=False), "settled: stopped (by a hook, unconfirmed)"),
        (
            settled(outcome="error", cause="api_error", error=Error("rate_limit", 429, "No more.", later(hours=2))),
            "settled: error (rate_limit), limit resets 14:00  No more.",
        ),
        (
            settled(events.SessionAnswered, pending=(Pending(kind="shell", description="make"), Pending(kind="task"))),
            'answered: success; waiting for shell "make"; waiting for task',
        ),
        (completed(outcome="incomplete", cause="turn_limit"), "  Review: incomplete (turn limit) after 5s"),
        (
            blocked(PUSH, tmux="work:@2.%5"),
            "needs you (permission prompt) in tmux work:@2.%5; Ship asks: Bash git push",
        ),
        (blocked(reason="dialog open"), "needs you (dialog open)"),
        (COMPACTED, "ran /compact; no turn ran, so there is no new result"),
        (event(events.SessionEnded, cost_usd=0.001), "ended, <$0.01 in all"),
    ],
)
def test_an_event_in_words(given, words):
    assert render.event_line(given).plain == f"12:00:00 claude shop       {words}"


@pytest.mark.parametrize(
    "given",
    [
        blocked(OpenCall(tool=ODD, input={ODD: ODD}, agent_id=ODD), reason=ODD, tmux=ODD, name=ODD),
        settled(events.SessionAnswered, pending=(Pending(kind="shell", description=ODD),), result=ODD),
        completed(outcome="error", error=Error(ODD, message=ODD), description=ODD),
        event(events.SessionCommand, command=ODD, ended_at=NOW),
    ],
)
def test_any_text_stays_text(given):
    words = render.event_line(given).plain
    assert words.isprintable()
    assert "[bold]日本語" in words


def test_wait_gives_the_whole_answer_or_else_what_was_said_last():
    def words(ending):
        return [line.plain for line in in_full(ending)[1:]]

    assert words(settled(result="Done.\nShip it.", last_text="Done.")) == ["  Done.", "  Ship it."]
    failed = settled(outcome="error", error=Error("overloaded", message="Try later."), last_text="Halfway.")
    assert words(failed) == ["  Try later.", "  last said: Halfway."]


def test_a_cut_shows_even_where_only_spaces_come_before_it():
    assert render.short("ls" + " " * 1000 + "; rm -r src", 20) == "ls…"


@pytest.mark.parametrize(
    ("endings", "status"),
    [
        ([COMPACTED], 5),
        ([COMPACTED, settled(), settled(confirmed=False)], 5),
        ([COMPACTED, settled(outcome="lost")], 1),
        ([blocked(PUSH), settled(outcome="lost")], 4),
    ],
)
def test_wait_exits_with_the_status_that_most_needs_attention(endings, status):
    assert exit_status(endings) == status
