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
        "shop  claude  blocked 3m (permission prompt)  /src/shop  5e551011",
        "  Ship may be asking: Bash git push",
        "  may be asking: AskUserQuestion Which? When?",
        '  may be asking: mcp__db__drop {"table": "café"}',
        "  in tmux work:@2.%5",
    ]
    assert listed(session("shop", "blocked", calls=calls[:1]))[1:] == ["  Ship asks: Bash git push"]
    assert listed(session("shop", "blocked", calls=calls * 3))[3:] == ["  and 7 more"]


def test_an_idle_session_shows_how_its_last_turn_went():
    assert listed(session("shop", "idle", last=LIMITED)) == [
        "shop  claude  idle 3m · last turn: error (rate_limit)  /src/shop  5e551011",
        "  limit resets 15:00 · Limit reached.",
    ]
    assert listed(session("shop", "idle", last=settled()))[0].startswith("shop  claude  idle 3m · last turn: success  ")
    assert listed(session("shop", "idle", last=LIMITED), width=40)[:2] == [
        "shop  claude  idle 3m  /src/shop",
        "  last turn: error (rate_limit)",
    ]


def test_a_working_session_shows_its_tool_and_not_an_earlier_failure():
    assert listed(session("shop", "working", tool="Edit", last=LIMITED)) == [
        "shop  claude  working 3m · Edit  /src/shop  5e551011"
    ]


def test_an_idle_session_shows_what_it_said_last_whatever_the_outcome():
    asks = settled(result="Which do you want,\nA or B?")
    cut_off = settled(outcome="error", error=Error("overloaded", message="Try later."), last_text="Next, the tests.")
    assert listed(session("shop", "idle", last=asks))[1:] == ['  "Which do you want, A or B?"']
    assert listed(session("shop", "idle", last=cut_off))[1:] == ["  Try later.", '  "Next, the tests."']


def test_a_success_with_refused_calls_says_so_and_comes_before_work():
    rows = listed(session("busy", "working"), session("shop", "idle", last=settled(denials=1)))
    assert rows[0].startswith("shop  claude  idle 3m · last turn: success (1 call refused)")


def test_a_busy_session_shows_its_call_context_and_cost_as_far_as_there_is_room():
    call = OpenCall(tool="Edit", input={"file_path": "orders/checkout.py"})
    work = {"context_tokens": 54_000, "estimated_cost_usd": 0.31, "last_text": "Now the form."}
    busy = session("shop", "working", tool="Edit", call=call, **work)
    assert listed(busy) == [
        "shop  claude  working 3m · Edit orders/checkout.py  /src/shop  5e551011  54k context  ~$0.31",
        '  "Now the form."',
    ]
    assert listed(busy, width=80)[0] == "shop  claude  working 3m · Edit  /src/shop  5e551011  54k context  ~$0.31"
    assert listed(busy, width=50)[0] == "shop  claude  working 3m · Edit  /src/shop"


@pytest.mark.parametrize(
    ("width", "running", "finished"),
    [
        (100, "Bash make test 5s 31k context ~$0.12", '"Looks good." 5s <$0.01'),
        (70, "Bash make test 5s ~$0.12", '"Looks good." 5s <$0.01'),
        (60, "Bash make test 5s", '"Looks good." 5s'),
        (40, "5s", "5s"),
    ],
)
def test_a_subagent_shows_its_call_context_and_cost_as_far_as_there_is_room(width, running, finished):
    call = OpenCall(tool="Bash", input={"command": "make test"})
    tests = subagent("Tests", "running", tool="Bash", call=call, context_tokens=31_000, estimated_cost_usd=0.12)
    review = subagent("Review", "success", last_text="Looks good.", estimated_cost_usd=0.001)
    rows = [" ".join(row.split()) for row in listed(session("shop", "working", tests, review), width=width)]
    assert rows[1:] == [f"├─ Tests running {running}", f"└─ Review success {finished}"]


def test_unnamed_codex_sessions_of_one_minute_can_be_told_apart():
    ids = ("019b7c4e-12aa-7c31-9f0e-5d1c2b3a4e5f", "019b7c4e-8f03-7a10-8b2d-0a1b2c3d4e5f")
    assert listed(*(session(None, "idle", cli="codex", session_id=each) for each in ids)) == [
        "019b7c4e-12aa  codex  idle 3m  /src/shop",
        "019b7c4e-8f03  codex  idle 3m  /src/shop",
    ]


def test_a_long_name_gives_way_to_the_status():
    assert listed(session("a-rather-long-session-name", "blocked"), width=32) == ["a-rather-lo…  claude  blocked 3m"]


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
        session(ODD, "blocked", subagent(ODD, "running", call=call), reason=ODD, calls=(call,), tmux=ODD, cwd=ODD),
        session(ODD, "idle", last=settled(outcome="error", error=Error(ODD, message=ODD), last_text=ODD + ".")),
        session(ODD, "working", tool=ODD, call=call, last_text=ODD, pending=(Pending(kind="shell", description=ODD),)),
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
