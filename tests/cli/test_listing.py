"""What `list` shows of a snapshot."""

import pytest
from rich.cells import cell_len

from subwatch.cli.listing import lines
from subwatch.events import Error, OpenCall, Pending
from subwatch.signals import Signal
from tests.cli.made import ODD, later, session, settled, shown, snapshot, subagent, terminal

LIMITED = settled(outcome="error", error=Error("rate_limit", 429, "Limit reached.", later(hours=3)))


def listed(*sessions, width=100, height=None, terminals=()):
    return shown(lines(snapshot(*sessions, terminals=terminals), width, height), width)


def test_what_needs_a_person_comes_first():
    rows = listed(
        session("fine", "idle", last=settled()),
        session("busy", "working", last=LIMITED),
        session("failed", "idle", last=settled(outcome="stopped")),
        session("stuck", "working", subagent("Tests", "stalled")),
        session("asking", "blocked"),
        terminals=(
            terminal(1, signal=Signal("idle", "stated")),
            terminal(2),
            terminal(3, exit_status=1),
            terminal(4, signal=Signal("idle", "stated", "error")),
            terminal(5, signal=Signal("blocked", "title")),
        ),
    )
    names = [row.split("  ")[0].removeprefix("terminal ") for row in rows if row[0].isalpha()]
    assert names == ["asking", "5", "failed", "stuck", "3", "4", "busy", "2", "fine", "1"]


def test_a_blocked_session_shows_the_question_who_asks_and_the_pane():
    calls = (
        OpenCall(tool="Bash", input={"description": "Push", "command": "git push"}, agent_id="a1", description="Ship"),
        OpenCall(tool="AskUserQuestion", input={"questions": [{"question": "Which?"}, {"question": "When?"}]}),
        OpenCall(tool="mcp__db__drop", input={"table": "café"}),
    )
    assert listed(session("shop", "blocked", reason="permission prompt", calls=calls, tmux="work:@2.%5")) == [
        "shop  blocked 3m (permission prompt)  /src/shop  5e551011",
        "  Ship may be asking: Bash git push",
        "  may be asking: AskUserQuestion Which? When?",
        '  may be asking: mcp__db__drop {"table": "café"}',
        "  in tmux work:@2.%5",
    ]
    assert listed(session("shop", "blocked", calls=calls[:1]))[1:] == ["  Ship asks: Bash git push"]
    assert listed(session("shop", "blocked", calls=calls * 3))[3:] == ["  and 7 more"]


def test_an_idle_session_shows_how_its_last_turn_went():
    assert listed(session("shop", "idle", last=LIMITED)) == [
        "shop  idle 3m · last turn: error (rate_limit)  /src/shop  5e551011",
        "  limit resets 15:00 · Limit reached.",
    ]
    assert listed(session("shop", "idle", last=settled()))[0].startswith("shop  idle 3m · last turn: success  ")
    assert listed(session("shop", "idle", last=LIMITED), width=40)[:2] == [
        "shop  idle 3m  /src/shop",
        "  last turn: error (rate_limit)",
    ]


def test_a_working_session_shows_its_tool_and_not_an_earlier_failure():
    assert listed(session("shop", "working", tool="Edit", last=LIMITED)) == [
        "shop  working 3m · Edit  /src/shop  5e551011"
    ]


def test_a_session_with_no_status_shows_its_last_turn_unless_it_is_seen_at_work():
    assert "last turn: error" in listed(session("shop", "unknown", last=LIMITED))[0]
    assert "last turn" not in listed(session("shop", "unknown", subagent("Review", "running"), last=LIMITED))[0]


def test_a_held_session_says_what_for_and_until_when():
    pending = (
        Pending(kind="shell", description="npm test"),
        Pending(kind="wakeup", due_at=later(minutes=30)),
        Pending(kind="monitor", due_at=later(days=1)),
    )
    assert listed(session("shop", "background", pending=pending))[1:] == [
        '  waiting for shell "npm test"',
        "  waiting for wake-up at 12:30",
        "  waiting for monitor until Jun 16 12:00",
    ]


@pytest.mark.parametrize("width", [1, 20, 40, 60, 80, 200])
def test_any_text_stays_text_on_its_own_line(width):
    call = OpenCall(tool=ODD, input={"command": ODD}, agent_id=ODD, description=ODD)
    view = snapshot(
        session(ODD, "blocked", subagent(ODD, "running"), reason=ODD, calls=(call,), tmux=ODD, cwd=ODD),
        session(ODD, "idle", last=settled(outcome="error", error=Error(ODD, message=ODD))),
        session(ODD, "working", tool=ODD, pending=(Pending(kind="shell", description=ODD),)),
    )
    rows = shown(lines(view, width), width)
    assert len(rows) == len(lines(view, width))
    assert all(row.isprintable() and cell_len(row) <= width for row in rows)
    assert width < 40 or all("[bold]" in row for row in rows)


class TestAShortScreen:
    SESSIONS = (
        session(
            "shop",
            "working",
            subagent("Failed", "error"),
            subagent("Parent", "success", subagent("Child", "running")),
            subagent("Done", "success", subagent("Found", "success")),
        ),
        session("docs", "idle"),
        session("api", "idle"),
    )

    def fitted(self, height):
        *rows, last = listed(*self.SESSIONS, height=height)
        return [row.strip("├└│─ ").split()[0] for row in rows], last

    def test_what_fits_is_left_alone(self):
        assert listed(*self.SESSIONS, height=8) == listed(*self.SESSIONS)

    def test_successes_fold_first_but_not_from_above_a_running_child(self):
        names = ["shop", "Failed", "Parent", "Child", "docs", "api"]
        assert self.fitted(7) == (names, "2 rows hidden: 2 finished subagents")

    def test_then_failures_then_those_at_work_then_sessions(self):
        assert self.fitted(6) == (
            ["shop", "Parent", "Child", "docs", "api"],
            "3 rows hidden: 3 finished subagents (1 with no success)",
        )
        assert self.fitted(3) == (
            ["shop", "docs"],
            "6 rows hidden: 1 session, 1 unfinished subagent, 4 finished subagents (1 with no success)",
        )

    def test_a_question_that_is_out_of_sight_is_counted_as_one(self):
        asking = terminal(1, signal=Signal("blocked", "title"))
        last = listed(*[session("shop", "blocked")] * 3, session("docs", "idle"), terminals=(asking,), height=2)[-1]
        assert last == "4 rows hidden: 2 blocked sessions, 1 blocked terminal, 1 session"

    @pytest.mark.parametrize("height", range(1, 8))
    def test_every_row_is_shown_or_counted(self, height):
        rows, last = self.fitted(height)
        assert (len(rows) + 1, len(rows) + int(last.split()[0])) == (height, 8)
