"""Whose lines they are. No process and no disk."""

import itertools
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from subwatch.sessions.ownership import Holder, Span, share_out, unowned
from subwatch.sources.claude.files.links import Link

NOW = math.inf


def process(began, *claims, entrypoint="cli", **facts):
    claims = claims or [("x", began)]
    return Holder(began=began, claims=tuple(Span(*claim, entrypoint=entrypoint) for claim in claims), **facts)


def working(began, since, *claims, **facts):
    return process(began, *claims, work=(since, NOW), at_rest=False, **facts)


def killed(began, work, *claims):
    return process(began, *claims, work=work, at_rest=False, gone=True)


def exited(began, work, *claims, **facts):
    return process(began, *claims, work=work, gone=True, has_record=False, **facts)


def clear(before, after, at):
    return Link(before, after, at, to_background=False)


def move(before, after, at, delay=0):
    return Link(before, after, at, to_background=True, delay=delay)


def spans(*holders, links=()):
    shares = share_out(holders, links)
    return [[(s.session_id, round(s.since, 2), round(s.until, 2)) for s in share.spans] for share in shares]


class TestOneId:
    def test_a_process_alone_has_all_from_its_start(self):
        assert spans(process(10)) == [[("x", 10, NOW)]]

    def test_a_resume_ends_the_span_of_the_process_before(self):
        assert spans(killed(10, (11, 12)), working(20, 21)) == [[("x", 10, 20)], [("x", 20, NOW)]]

    def test_one_that_has_never_worked_leaves_the_lines_to_one_that_has(self):
        assert spans(killed(10, (11, 12)), process(20)) == [[("x", 10, NOW)], []]

    def test_it_gets_them_when_the_other_goes_on_under_a_new_id(self):
        first = working(10, 11, ("x", 10, 30), ("y", 30))
        assert spans(first, process(20)) == [[("x", 10, 30), ("y", 30, NOW)], [("x", 30, NOW)]]

    def test_the_one_that_works_takes_over_from_an_idle_one(self):
        assert spans(process(10, work=(11, 25)), working(20, 30)) == [[("x", 10, 25)], [("x", 25, NOW)]]

    def test_the_older_one_takes_all_back_when_it_works_again(self):
        assert spans(working(10, 40), process(20, work=(30, 35))) == [[("x", 10, NOW)], []]

    def test_but_not_the_turn_of_one_that_was_killed_in_it(self):
        assert spans(working(10, 40), killed(20, (30, 35))) == [[("x", 35, NOW)], [("x", 10, 35)]]

    def test_of_two_that_work_at_once_the_first_reads_for_both(self):
        assert spans(working(10, 11), working(20, 21)) == [[("x", 10, NOW)], []]

    def test_if_the_first_then_rests_the_other_does(self):
        assert spans(process(10, work=(11, 25)), working(20, 21)) == [[], [("x", 10, NOW)]]

    def test_different_entrypoints_do_not_compete(self):
        assert spans(working(10, 11), working(20, 21, entrypoint="sdk-cli")) == [[("x", 10, NOW)], [("x", 20, NOW)]]


class TestClear:
    def test_a_process_gets_the_ids_that_it_had_before(self):
        found = spans(working(10, 11, ("z", 30)), links=[clear("x", "y", 20), clear("y", "z", 30)])
        assert found == [[("x", 10, 20), ("y", 10, 30), ("z", 30, NOW)]]

    def test_one_that_resumed_the_new_id_does_not(self):
        assert spans(working(30, 31, ("y", 30)), links=[clear("x", "y", 20)]) == [[("y", 30, NOW)]]

    def test_one_that_exited_unseen_gets_the_ids_that_followed(self):
        assert spans(exited(10, (11, 12)), links=[clear("x", "y", 20)]) == [[("x", 10, 20), ("y", 20, NOW)]]

    @pytest.mark.parametrize("holder", [process(10, work=(11, 12)), killed(10, (11, 12))])
    def test_one_whose_record_still_names_the_old_id_does_not(self, holder):
        assert spans(holder, links=[clear("x", "y", 20)]) == [[("x", 10, NOW)]]

    def test_the_process_that_resumed_and_cleared_is_told_from_the_one_before(self):
        found = spans(exited(10, (11, 12)), working(20, 21, ("y", 30)), links=[clear("x", "y", 30)])
        assert found == [[("x", 10, 20)], [("x", 20, 30), ("y", 30, NOW)]]


class TestBackground:
    def test_the_successor_gets_all_that_its_predecessor_held(self):
        before = exited(10, (11, 25), ("x", 10, 20), ("y", 20))
        [gone, successor] = share_out([before, working(29, 31, ("z", 29))], [move("y", "z", 30)])
        assert gone.spans == gone.claims == ()
        assert [(s.session_id, s.handed_over) for s in successor.spans] == [("x", False), ("y", True), ("z", False)]

    def test_it_may_start_a_little_after_the_line_that_names_it(self):
        found = spans(exited(10, (11, 25)), working(31, 32, ("y", 31)), links=[move("x", "y", 30, delay=10)])
        assert found == [[], [("x", 10, 30), ("y", 31, NOW)]]

    def test_with_no_known_predecessor_it_gets_all_that_led_to_it(self):
        found = spans(working(29, 31, ("z", 29)), links=[clear("x", "y", 20), move("y", "z", 30)])
        assert found == [[("x", 0, 20), ("y", 20, 30), ("z", 29, NOW)]]

    def test_a_second_cli_on_the_old_id_gets_only_what_comes_after(self):
        found = spans(working(29, 31, ("y", 29)), working(40, 41), links=[move("x", "y", 30)])
        assert found == [[("x", 0, 30), ("y", 29, NOW)], [("x", 40, NOW)]]


def test_what_no_span_holds_is_unowned():
    owned = [
        Span("x", 10, 20, "cli"),
        Span("x", 30, NOW, "cli"),
        Span("x", 0, NOW, "sdk-cli"),
        Span("y", 0, NOW, "cli"),
    ]
    assert [(gap.since, gap.until) for gap in unowned(Span("x", 0, NOW, "cli"), owned)] == [(0, 10), (20, 30)]


@st.composite
def holders(draw):
    began, work_from, work_until = sorted(draw(st.lists(st.integers(0, 1000), min_size=3, max_size=3, unique=True)))
    session_id = draw(st.sampled_from("xyz"))
    return draw(
        st.sampled_from(
            [
                process(began, (session_id, began)),
                process(began, (session_id, began), work=(work_from, work_until)),
                working(began, work_from, (session_id, began)),
                killed(began, (work_from, work_until), (session_id, began)),
                exited(began, (work_from, work_until), (session_id, began)),
            ]
        )
    )


links = st.lists(st.builds(Link, st.just("x"), st.sampled_from("yz"), st.integers(0, 1000), st.booleans()), max_size=2)


@given(st.lists(holders(), min_size=1, max_size=4), links)
def test_no_line_has_two_owners(holders, links):
    owned = [span for share in share_out(holders, links) for span in share.spans]
    for one, other in itertools.combinations(owned, 2):
        assert one.session_id != other.session_id or max(one.since, other.since) >= min(one.until, other.until)
