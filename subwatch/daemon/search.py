"""Find in a journal, by its indexes, the few events that a filter may want.

It only narrows, and errs towards more. The caller's own rules then judge each event.

Most of these indexes have keys of two parts, such as a name and the pid that bore it. A search hops from one distinct
key to the next, so its cost does not grow with the number of events that share a key.
"""

import json
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol


def _field(name: str) -> str:
    """Version 0.2.0 could store `Infinity`, on which SQLite would raise. Every search returns those events."""
    return f"CASE WHEN json_valid(json) THEN json_extract(json, '$.{name}') END"


class _Pair(NamedTuple):
    """Two SQL expressions that are indexed as one key. An event that lacks the first has no key."""

    first: str
    second: str

    @property
    def key(self) -> str:
        return f"{self.first} || char(1) || ifnull({self.second}, '')"


_PID = _field("pid")
_KIND = _Pair("type", _field("outcome"))
_SESSION = _Pair("lower(session_id)", _PID)
_NAME = _Pair(_field("name"), _PID)
_KEY = _Pair(_field("key"), _PID)
_LAUNCH = _Pair(_field("tool_use_id"), "agent_id")
_NOT_JSON = "NOT json_valid(json)"

DEFINITIONS = {
    "search_not_json": f"(seq) WHERE {_NOT_JSON}",
    **{
        f"search_by_{name}": f"({key}) WHERE {key} IS NOT NULL"
        for name, key in {
            "kind": _KIND.key,
            "session": _SESSION.key,
            "name": _NAME.key,
            "key": _KEY.key,
            "launch": _LAUNCH.key,
            "pid": _PID,
        }.items()
    },
}


class _Rows(Protocol):
    def __call__(self, query: str, *values: object) -> list[Any]: ...


class Search:
    """Each method returns `seq`s, for a reader who wants the events after `cursor`."""

    def __init__(self, rows: _Rows, cursor: int) -> None:
        self._rows = rows
        self._cursor = cursor

    def is_possible(self) -> bool:
        """A journal from an earlier release lacks the indexes until a daemon has opened it."""
        return DEFINITIONS.keys() <= {name for (name,) in self._rows("SELECT name FROM sqlite_master")}

    def of_kinds(self, is_wanted: Callable[[str, str | None], bool]) -> set[int]:
        """The events whose type and outcome are wanted."""
        found = self._not_json()
        for seq in self._one_for_each_key(_KIND, ""):
            if any(
                is_wanted(*kind) for kind in self._rows(f"SELECT {', '.join(_KIND)} FROM events WHERE seq = ?", seq)
            ):
                found |= self._alike(_KIND.key, seq, self._cursor + 1)
        return found

    def about(self, target: str) -> set[int]:
        """The events that name the target, and the later ones of the same process or subagent.

        For each of those, the last naming before the cursor is included, since it tells whose the later events are.
        """
        found = self._not_json()
        exactly = target + "\x01"
        for pair, start in ((_SESSION, target.lower()), (_NAME, exactly), (_KEY, exactly), (_LAUNCH, exactly)):
            for seq in self._one_for_each_key(pair, start):
                naming = self._last_before_cursor(pair.key, seq)
                found |= self._alike(pair.key, seq, naming) | self._alike(pair.second, seq, naming)
        # An agent id or a pid is in every event that it means. A pid is stored as a number.
        is_number = target.isascii() and target.isdigit() and len(target) < 10
        for column, value in (("agent_id", target), (_PID, int(target) if is_number else None)):
            query = f"SELECT seq FROM events WHERE {column} = json_extract(?, '$') LIMIT 1"
            for (seq,) in self._rows(query, json.dumps(value)):
                found |= self._alike(column, seq, self._last_before_cursor(column, seq))
        return found

    def _one_for_each_key(self, pair: _Pair, start: str) -> list[int]:
        """The first event of each key that begins with `start`."""
        # The text goes in as JSON, since SQLite cannot be handed half an emoji. No UTF-8 has the byte ff.
        start_sql = "json_extract(?1, '$')"
        in_range = f"{pair.key} < {start_sql} || CAST(x'ff' AS TEXT) ORDER BY {pair.key}, seq LIMIT 1"
        query = f"""
            WITH RECURSIVE hops(found) AS (
                SELECT (SELECT seq FROM events WHERE {pair.key} >= {start_sql} AND {in_range})
                UNION ALL
                SELECT (SELECT seq FROM events WHERE {pair.key} > {_value_at(pair.key, "found")} AND {in_range})
                FROM hops WHERE found IS NOT NULL
            )
            SELECT found FROM hops WHERE found IS NOT NULL
        """
        return [seq for (seq,) in self._rows(query, json.dumps(start))]

    def _last_before_cursor(self, key: str, seq: int) -> int:
        """The last event before the cursor that has the same key as event `seq`. If there is none, that event."""
        query = f"SELECT ifnull(max(seq), ?1) FROM events WHERE {key} = {_value_at(key, '?1')} AND seq <= ?2"
        [(last,)] = self._rows(query, seq, self._cursor)
        return int(last)

    def _alike(self, key: str, seq: int, first: int) -> set[int]:
        """The events from `first` on that have the same key as event `seq`."""
        query = f"SELECT seq FROM events WHERE {key} = {_value_at(key, '?1')} AND seq >= ?2"
        return {found for (found,) in self._rows(query, seq, first)}

    def _not_json(self) -> set[int]:
        return {seq for (seq,) in self._rows(f"SELECT seq FROM events WHERE {_NOT_JSON}")}


def _value_at(key: str, seq: str) -> str:
    return f"(SELECT {key} FROM events WHERE seq = {seq})"
