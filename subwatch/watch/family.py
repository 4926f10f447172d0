"""The ids that one session had in turn, through a /clear or a move to the background.

Only the subagents that ran through the change tie its two sides together.
"""

import os
from collections.abc import Iterator
from typing import NamedTuple

from subwatch.claude import paths
from subwatch.claude.paths import Home
from subwatch.system.files import modified_at
from subwatch.watch.homes import agents_of, names, opening_of
from subwatch.watch.tenure import Tenure

_NEIGHBOURS = 200
_OVERLAP = 1.0


class _Change(NamedTuple):
    before: Home
    after: Home
    at: float
    to_background: bool


def tenures(home: Home, since: float, *, later: bool) -> list[Tenure]:
    """Those of the process that began at `since` and held this home. With `later`, also the ids that followed."""
    chain, changes = [home], list[_Change]()
    # A change from before the process began was another's: this one merely resumed what came of it.
    while (change := _origin(chain[0])) and change.before not in chain and change.at >= since:
        chain.insert(0, change.before)
        changes.insert(0, change)
        since = 0 if change.to_background else since  # An heir takes on the work of a process before it.
    while later and (change := _sequel(chain[-1])) and change.after not in chain and change.at >= since:
        chain.append(change.after)
        changes.append(change)
    found = [Tenure(chain[0].session_id, since)]
    for change in changes:
        if change.to_background:
            found[-1].handed_over_at = change.at
        else:
            found[-1].until = change.at + _OVERLAP
        found.append(Tenure(change.after.session_id, change.at))
    return found


def _origin(home: Home) -> _Change | None:
    return _by_link(home) or _by_clear(home)


def _by_link(home: Home) -> _Change | None:
    for name in names(home.subagents):
        if os.path.islink(path := f"{home.subagents}/{name}") and not paths.is_meta(name):
            target = paths.home_of_agent(os.path.realpath(path))
            if target and os.path.dirname(target.project) == os.path.realpath(os.path.dirname(home.project)):
                return _Change(_holder_before(home, name) or target, home, os.lstat(path).st_mtime, to_background=True)
    return None


def _holder_before(home: Home, name: str) -> Home | None:
    """Where a subagent has moved more than once, the session that linked to its file last before this one."""
    real, made = os.path.realpath(f"{home.subagents}/{name}"), os.lstat(f"{home.subagents}/{name}").st_mtime
    earlier = [
        (at, other)
        for other in _sharing_agents(home, around=made)
        if os.path.islink(path := f"{other.subagents}/{name}")
        and os.path.realpath(path) == real
        and (at := os.lstat(path).st_mtime) < made
    ]
    return max(earlier, key=lambda pair: pair[0])[1] if earlier else None


def _by_clear(home: Home) -> _Change | None:
    if not (opening := opening_of(home.transcript)) or not opening.after_clear:
        return None
    earlier = [
        (max(theirs.at, _linked_at(other)), other)
        for other in _sharing_agents(home, around=opening.at)
        if (theirs := opening_of(other.transcript))
    ]
    _, before = max((pair for pair in earlier if pair[0] < opening.at), key=lambda pair: pair[0], default=(0, None))
    return _Change(before, home, opening.at, to_background=False) if before else None


def _linked_at(home: Home) -> float:
    return change.at if (change := _by_link(home)) else 0.0


def _sequel(home: Home) -> _Change | None:
    changes = map(_origin, _sharing_agents(home, around=modified_at(home.transcript)))
    return next((change for change in changes if change and change.before.session_id == home.session_id), None)


def _sharing_agents(home: Home, around: float) -> Iterator[Home]:
    """Among the project's sessions that were last written nearest to that time."""
    if agents := agents_of(home):
        others = {Home(home.project, name) for name in names(home.project) if not name.endswith(".jsonl")} - {home}
        for other in sorted(others, key=lambda other: abs(_written_at(other) - around))[:_NEIGHBOURS]:
            if agents & agents_of(other):
                yield other


def _written_at(home: Home) -> float:
    return modified_at(home.transcript) or modified_at(home.subagents)
