"""When were two processes in one conversation at once? This goes by records and totals alone, and by no guess."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from subwatch.sources.claude.rules.breaks import Span
from subwatch.sources.claude.rules.presence import Presence


class _Stay(NamedTuple):
    known: Span
    """A process was here for all of this time."""
    left_by: float


def overlaps(witnesses: Iterable[Presence], counted: Sequence[Span]) -> tuple[Span, ...]:
    """Each runs from when the second came until both had gone. `counted` has what each of the totals covers."""
    # One that has left in good order is among the totals too, and would seem to have met itself.
    seen = [_stay_of(each) for each in witnesses if each.came_at and each.gone in (None, "killed")]
    if len(seen) + len(counted) < 2:
        return ()
    first_ends = dict(reversed(counted))
    # A resume goes on from the totals that it finds, so its own do not say when it came.
    spans = (each if first_ends[each.since] == each.until else Span(each.until, each.until) for each in counted)
    stays = sorted([*seen, *(_Stay(span, span.until) for span in spans)])
    return tuple(
        Span(later.known.since, max(earlier.left_by, later.left_by))
        for earlier, later in zip(itertools.accumulate(stays, _longer), stays[1:], strict=False)
        if later.known.since < earlier.known.until
    )


def _longer(one: _Stay, other: _Stay) -> _Stay:
    return one if one.known.until > other.known.until else other


def _stay_of(process: Presence) -> _Stay:
    last_sign = max(process.came_at, process.status_at or 0) if process.gone else math.inf
    return _Stay(Span(process.came_at, last_sign), process.gone_at or math.inf)
