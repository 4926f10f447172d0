"""Whose lines they are. Pure: the known processes and the links between ids go in, and spans of files come out.

A process can hold several session ids in turn, and several processes can hold one id, in turn or at once.

1. Links add the ids that a process held unseen. The two sides of a /clear are one process's. After a move to the
   background the successor holds all that its predecessor held, and the predecessor holds nothing.
2. Lines name their entrypoint, so processes with different entrypoints never compete.
3. Those with the same one take turns, in the order in which they last worked. Each span ends where the next begins.
4. A process whose work falls within another's gets no span. The other reads those lines with its own.
5. A process that has never worked gets only what the others have left.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from subwatch.sources.claude.files.glance import JUST_AFTER
from subwatch.sources.claude.files.links import Link

_ROUNDING = 0.001


@dataclass(frozen=True, slots=True)
class Span:
    """One entrypoint's lines in one session's files, between two times by the CLI's clock."""

    session_id: str
    since: float
    until: float = math.inf
    entrypoint: str | None = None
    handed_over: bool = False
    """It ends with a move to the background."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Holder:
    """What is known of a process."""

    began: float | None
    """None if it is known only by its lines."""
    claims: tuple[Span, ...]
    """The ids that it has held, oldest first."""
    work: tuple[float, float] | None = None
    """From when until when it last worked, as far as we know. Work that is going on lasts until infinity."""
    at_rest: bool = True
    """That work came to an end, and was not cut off by the death of the process."""
    gone: bool = False
    has_record: bool = True
    """Without one, it may have changed its id unseen."""
    next_prompt_at: float = 0.0
    """If it was killed at work, when its session was next prompted. Its subagents may have written until then."""


class Share(NamedTuple):
    claims: tuple[Span, ...]
    """Its claims, with what the links add."""
    spans: tuple[Span, ...]
    """The parts of them that it reads."""


def share_out(holders: Sequence[Holder], links: Iterable[Link]) -> list[Share]:
    """One share for each holder, in the same order."""
    claims = _follow(holders, sorted(links, key=lambda link: link.at))
    rivals: dict[tuple[str, str | None], list[_Bid]] = defaultdict(list)
    for index, (holder, held) in enumerate(zip(holders, claims, strict=True)):
        for claim in held:
            rivals[claim.session_id, claim.entrypoint].append(_bid(index, holder, claim, is_last=claim is held[-1]))
    won = {(index, span.session_id): span for bids in rivals.values() for index, span in _take_turns(bids)}
    return [
        Share(tuple(held), tuple(won[index, claim.session_id] for claim in held if (index, claim.session_id) in won))
        for index, held in enumerate(claims)
    ]


def unowned(wanted: Span, spans: Iterable[Span]) -> list[Span]:
    """The parts of `wanted` that none of these spans holds, oldest first."""
    gaps, since = [], wanted.since
    for span in sorted((span for span in spans if compete(span, wanted)), key=lambda span: span.since):
        gaps.append(replace(wanted, since=since, until=min(span.since, wanted.until)))
        since = max(since, span.until)
    gaps.append(replace(wanted, since=since))
    return [gap for gap in gaps if gap.since < gap.until]


def compete(one: Span, other: Span) -> bool:
    same_kind = one.entrypoint == other.entrypoint or None in (one.entrypoint, other.entrypoint)
    return one.session_id == other.session_id and same_kind


# Following links


def _follow(holders: Sequence[Holder], links: list[Link]) -> list[list[Span]]:
    claims = [list(holder.claims) for holder in holders]
    for link in reversed(links):  # Backwards, from each id that a process is known to have reached by a /clear.
        if not link.to_background and (found := _successor(link, holders, claims)):
            held, position = found
            if position == 0 or held[position - 1].session_id != link.before:
                began = holders[_index_of(held, claims)].began
                since = held[position - 1].since if position else link.held_since if began is None else began
                if began is None:  # It cannot have had the new id before the /clear.
                    held[position] = replace(held[position], since=max(held[position].since, link.at - link.lag))
                _insert(held, position, replace(held[position], session_id=link.before, since=since, until=link.at))
    for link in links:  # Then forwards, from each id that a process is known to have held.
        _leave_to_resumer(link, holders, claims)
        successor, predecessor = _successor(link, holders, claims), _predecessor(link, holders, claims)
        if successor is None:
            if predecessor:
                _go_on(*predecessor, link)
        elif (position := successor[1]) > 0:
            held = successor[0]
            held[position - 1] = replace(held[position - 1], until=min(held[position - 1].until, link.at))
            if link.to_background:
                for taken in held[:position]:
                    _drop_handed_over(held, taken, holders, claims)
        elif link.to_background:
            _take_over(successor[0], predecessor[0] if predecessor else [], link, links)
    return claims


_Position = tuple[list[Span], int]
"""A holder's claims, and one of them."""


def _index_of(held: list[Span], claims: list[list[Span]]) -> int:
    return next(index for index, other in enumerate(claims) if other is held)


def _claims_on(
    session_id: str, holders: Sequence[Holder], claims: list[list[Span]]
) -> Iterator[tuple[Holder, _Position]]:
    for holder, held in zip(holders, claims, strict=True):
        yield from ((holder, (held, n)) for n, claim in enumerate(held) if claim.session_id == session_id)


def _successor(link: Link, holders: Sequence[Holder], claims: list[list[Span]]) -> _Position | None:
    """The claim on the new id that began with this link, and not with a later resume."""
    latest = link.at + link.delay
    found = [(held, n) for _, (held, n) in _claims_on(link.after, holders, claims) if held[n].since <= latest]
    return min(found, key=lambda position: (position[1] == 0, position[0][position[1]].since), default=None)


def _predecessor(link: Link, holders: Sequence[Holder], claims: list[list[Span]]) -> _Position | None:
    """The claim on the old id that ended with this link."""

    def may_have_left(holder: Holder, held: list[Span], n: int) -> bool:
        """A record that still names that id shows no /clear, and a move only if it was killed as it left."""
        was_moving = link.to_background and holder.gone and held[n].since >= link.held_since
        return n + 1 < len(held) or not holder.has_record or was_moving

    found = [
        (held, n)
        for holder, (held, n) in _claims_on(link.before, holders, claims)
        if held[n].since - _ROUNDING / 2 <= link.at - link.lag <= held[n].until and may_have_left(holder, held, n)
        if compete(held[n], Span(link.before, link.at, entrypoint=link.entrypoint))
    ]
    return min(found, key=lambda position: abs(position[0][position[1]].since - link.held_since), default=None)


def _leave_to_resumer(link: Link, holders: Sequence[Holder], claims: list[list[Span]]) -> None:
    """A process that exited, and was last heard of before the one that left by this link began, is not that one."""
    for holder, (held, n) in _claims_on(link.before, holders, claims):
        last_sign = max(held[n].since, holder.work[1] if holder.work else 0)
        is_rival = compete(held[n], Span(link.before, link.at, entrypoint=link.entrypoint))
        if is_rival and holder.gone and n + 1 == len(held) and last_sign < link.held_since - _ROUNDING:
            held[n] = replace(held[n], until=min(held[n].until, link.held_since))


def _drop_handed_over(successor: list[Span], taken: Span, holders: Sequence[Holder], claims: list[list[Span]]) -> None:
    """A watcher that stopped in the middle of a move may have stored the same claim for both processes."""
    for holder, (held, n) in list(_claims_on(taken.session_id, holders, claims)):
        if held is not successor and holder.gone and holder.began is not None and held[n].since == taken.since:
            held.clear()


def _insert(held: list[Span], position: int, claim: Span) -> None:
    """A process that comes back to an id has one claim on it, the last."""
    if all(other.session_id != claim.session_id for other in held):
        held.insert(position, claim)


def _go_on(held: list[Span], position: int, link: Link) -> None:
    left = held[position]
    held[position] = replace(left, until=link.at, handed_over=link.to_background)
    until = left.until if position + 1 < len(held) else math.inf
    _insert(held, position + 1, Span(link.after, link.at, until, left.entrypoint))


def _take_over(held: list[Span], predecessors: list[Span], link: Link, links: list[Link]) -> None:
    taken = predecessors.copy() or _ancestry(link, links, held[0].entrypoint)
    taken[-1] = replace(taken[-1], until=link.at, handed_over=True)
    predecessors.clear()
    for claim in reversed(taken):
        _insert(held, 0, claim)


def _ancestry(link: Link, links: list[Link], entrypoint: str | None) -> list[Span]:
    """What the process before this link held, where that is none that we know of."""
    earlier = next((other for other in links if other.after == link.before and other.at < link.at), None)
    if earlier and link.held_since <= earlier.at + earlier.delay:
        claim = Span(link.before, earlier.at, link.at, entrypoint, link.to_background)
        return [*_ancestry(earlier, links, entrypoint), claim]
    return [Span(link.before, link.held_since, link.at, entrypoint, link.to_background)]


# Taking turns on one id


@dataclass(slots=True)
class _Bid:
    holder: int
    claim: Span
    since: float
    has_worked: bool
    work_from: float
    work_until: float
    at_rest: bool
    gone: bool
    next_prompt_at: float = 0.0


def _bid(index: int, holder: Holder, claim: Span, *, is_last: bool) -> _Bid:
    if not is_last:  # It may have worked under this id right up to the change.
        has_worked = holder.work is not None or claim.handed_over
        return _Bid(index, claim, claim.since, has_worked, claim.until, claim.until, True, holder.gone)
    work_from, work_until = (min(at, claim.until) for at in holder.work or (claim.since, claim.since))
    has_worked, next_prompt_at = holder.work is not None, holder.next_prompt_at
    return _Bid(
        index, claim, claim.since, has_worked, work_from, work_until, holder.at_rest, holder.gone, next_prompt_at
    )


def _contains(outer: _Bid, inner: _Bid) -> bool:
    """`outer` is known to have worked last. Do the lines of `inner` lie among its own?"""
    if inner.at_rest:
        return outer.claim.since <= inner.claim.since or outer.work_from <= inner.work_until
    return outer.work_from <= inner.work_from


def _take_turns(bids: list[_Bid]) -> Iterator[tuple[int, Span]]:
    owners: list[_Bid] = []
    for bid in sorted((bid for bid in bids if bid.has_worked), key=lambda bid: (-bid.work_until, bid.work_from)):
        if outer := next((owner for owner in owners if _contains(owner, bid)), None):
            outer.since = min(outer.since, bid.since)
        else:
            owners.append(bid)
    owners.reverse()
    held_until = owners[-1].claim.until if owners else -math.inf
    if waiting := [bid for bid in bids if not bid.has_worked and bid.claim.until > held_until]:
        owners.append(min(waiting, key=lambda bid: (bool(owners) and bid.gone, bid.since)))
        owners[-1].since = max(owners[-1].since, held_until)
    starts = [min(later.since for later in owners[n:]) for n in range(len(owners))]
    for n, (before, bid) in enumerate(itertools.pairwise(owners), 1):
        starts[n] = max(starts[n], before.work_until + JUST_AFTER, min(before.next_prompt_at, bid.work_from))
    for bid, since, until in zip(owners, starts, [*starts[1:], math.inf], strict=False):
        yield bid.holder, replace(bid.claim, since=since, until=min(until, bid.claim.until))
