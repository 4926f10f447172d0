"""What can be told of a transcript from a glance at one end, without reading it through."""

import contextlib
import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from subwatch.sources.claude.lines.evidence import ApiError, Evidence, Interrupt, Prompt, Receipt, Reply, Resumed
from subwatch.sources.claude.lines.transcript import TranscriptReader, teammate_in, title_in
from subwatch.sources.values import Json, count, decode_line, entrypoint_in, mapping, string, text_of, timestamp
from subwatch.system.files import modified_at, read_at, read_start

JUST_AFTER = 1e-4
"""Puts a time just past a line's timestamp, which has whole milliseconds."""

_PROMPT_LAG = 0.1
"""A prompt is stamped within this time of the status that it makes busy."""
_OPENING_LINES = 4
_START_SIZES = (16 << 10, 4 << 20)
_END_SIZES = (256 << 10, 16 << 20)
_ENTRYPOINT = re.compile(rb'"entrypoint": ?"([^"\\]*)"')
_WRITER = re.compile(rb'"session_id": ?"([^"\\]*)"')
_UID = re.compile(rb'"uuid": ?"([^"\\]*)"')
_TIMESTAMP = re.compile(rb'"timestamp": ?"([^"\\]*)"')


@dataclass(frozen=True, slots=True)
class Opening:
    """How a session's transcript begins. A fork begins with a copy, so it has the same `uid`."""

    uid: str
    at: float
    cwd: str | None
    entrypoint: str | None
    cleared: tuple[float, float] | None
    """If it began with a /clear, the two times between which the id changed."""
    started_as: str | None
    """The id with which the process that wrote these lines started. Older versions do not say."""
    is_original: bool
    """The first reply was written under this very id, so it is no fork."""
    teammate: str | None
    """Set if it is no session, but the transcript of a teammate in a pane of its own."""


def opening_of(transcript: str) -> Opening | None:
    """None until it has been given a prompt."""
    for size in _START_SIZES:
        with contextlib.suppress(OSError):
            start = read_start(transcript, size)
            if opening := parse_opening(start, is_whole=len(start) < size):
                return opening
    return None


def parse_opening(start: bytes, *, is_whole: bool = True) -> Opening | None:
    # A prompt that a hook turned away leaves only a system line.
    lines = _first_lines(start, "user", "assistant") or (_first_lines(start, "system") if is_whole else [])
    if not lines:
        return None
    opening, first = _opening(lines, teammate_in(start)), next(_lines(start, "user", "assistant", "system"))
    return replace(opening, at=_time_of(first)) if first.get("preventContinuation") else opening


def _first_lines(data: bytes, *types: str) -> list[Json]:
    return list(itertools.islice(_lines(data, *types), _OPENING_LINES))


def _lines(data: bytes, *types: str) -> Iterator[Json]:
    return (line for raw in data.split(b"\n")[:-1] if (line := decode_line(raw)).get("type") in types)


def _opening(lines: list[Json], teammate: str | None) -> Opening:
    times = [_time_of(line) for line in lines]
    texts = (text_of(mapping(line.get("message")).get("content")) or "" for line in lines[:2])
    # The command's own line is stamped just before the change, and a caveat, which stands first, just after it.
    command = next((n for n, text in enumerate(texts) if text.startswith("<command-name>/clear<")), None)
    return Opening(
        uid=string(lines[0].get("uuid")) or "",
        at=times[0],
        cwd=string(lines[0].get("cwd")),
        entrypoint=string(lines[0].get("entrypoint")),
        cleared=None if command is None else (times[command], max(times[: command + 1])),
        started_as=next(filter(None, (string(line.get("session_id")) for line in lines)), None),
        is_original=any(map(_is_own_reply, lines[1:2])),
        teammate=teammate,
    )


def _is_own_reply(line: Json) -> bool:
    is_models = line.get("type") == "assistant" and mapping(line.get("message")).get("model") != "<synthetic>"
    return is_models and line.get("session_id", "") == line.get("sessionId")


def _time_of(line: Json) -> float:
    return timestamp(line.get("timestamp")) or 0.0


class Totals(NamedTuple):
    """A `cost-state` line. A process that resumes a session keeps its start, and adds to its duration."""

    offset: int
    start: float
    duration: float

    @property
    def at(self) -> float:
        """When it was written. After a resume this is early, by the time that no process ran."""
        return self.start + self.duration

    def held_since(self, written_at: float, earlier: "list[Totals]") -> float:
        """When the process that wrote it took up the session."""
        inherited = next((totals.duration for totals in reversed(earlier) if totals.start == self.start), 0.0)
        return written_at - (self.duration - inherited)


class Closing:
    """A transcript's last lines: at least those written since a given time, as far as 16 MB reach."""

    def __init__(self, transcript: str, since: float) -> None:
        self._transcript, self._data = transcript, b""
        self.written_at = modified_at(transcript)
        self._reaches_back = True
        for size in _END_SIZES:
            with contextlib.suppress(OSError):
                self._data = read_at(transcript, -size, size)
            if len(self._data) < size or next(self._times(), (0, since))[1] < since:
                return
        self._reaches_back = False

    @property
    def title(self) -> str | None:
        return title_in(self._data)

    def entrypoints(self, *, but: str | None) -> Iterator[tuple[str | None, float]]:
        """Each other one that wrote here, and when it first did; zero if that may be earlier than we can see."""
        for name in dict.fromkeys(_ENTRYPOINT.findall(self._data)):
            line = next(self._lines_with(b'"%s"' % name, "entrypoint"), {})
            if line.get("entrypoint", but) != but:
                yield string(line["entrypoint"]), _time_of(line) if self._reaches_back else 0.0

    def has_line(self, entrypoint: str | None, since: float, until: float) -> bool:
        """Did that entrypoint write between those times? Yes, where we cannot see."""
        starts = (self._data.rfind(b"\n", 0, offset) + 1 for offset, at in self._times() if since <= at < until)
        lines = (self._data[start : self._data.find(b"\n", start)] for start in starts)
        return not self._reaches_back or any(entrypoint_in(line) == entrypoint for line in lines)

    def left_to_another(self, entrypoint: str | None) -> float:
        """If it ends with other entrypoints' lines, when those begin. Notices that follow are not for this one."""
        names = list(_ENTRYPOINT.finditer(self._data))
        others = list(itertools.takewhile(lambda found: found[1].decode("latin-1") != entrypoint, reversed(names)))
        if not others or entrypoint is None or any(self.moves()):
            return math.inf
        return last_time(self._data[: self._data.find(b"\n", others[-1].end())]) or math.inf

    def writers(self) -> set[str]:
        """The ids with which the processes that wrote here started."""
        return {found.decode("latin-1") for found in _WRITER.findall(self._data)}

    def totals(self) -> list[Totals]:
        found = ((start, decode_line(raw)) for start, raw in lines_with(self._data, b'"cost-state"'))
        return [
            Totals(start, count(line.get("startTime")) / 1000, count(line.get("totalDuration")) / 1000)
            for start, line in found
            if line.get("type") == "cost-state"
        ]

    def moves(self) -> Iterator[tuple[str, float, float]]:
        """The ids under which it went on in the background, when, and since when the process that left had held it."""
        for start, raw in lines_with(self._data, b'"continuedInSessionId"'):
            if session_id := string((line := decode_line(raw)).get("continuedInSessionId")):
                # That process wrote its totals once before this line, and once after it, as it exited.
                before = [totals for totals in self.totals() if totals.offset < start]
                after = next((totals for totals in self.totals() if totals.offset > start), None)
                yield session_id, _time_of(line), after.held_since(_time_of(line), before[:-1]) if after else 0.0

    def shared_until(self, other: "Closing") -> float:
        """When the last line was written that both hold, as a fork and its original do."""
        theirs = set(_UID.findall(other._data))
        last = next((found for found in reversed(list(_UID.finditer(self._data))) if found[1] in theirs), None)
        return (last_time(self._data[: self._data.find(b"\n", last.end())]) or 0.0) if last else 0.0

    def taken_up_at(self, began: float, entrypoint: str | None) -> float:
        """From when on the lines can be those of a process that resumed the session at `began`.

        If the model replied after that with no new prompt, or to news of work from before, another process was still
        at work. Then it is from the next prompt on, and infinity if there has been none.
        """
        is_anothers = False
        for evidence in self._evidence(began, entrypoint):
            if is_anothers and _is_asked(evidence):
                return evidence.place.at
            is_wake_up = isinstance(evidence, Prompt) and evidence.kind == "aside"
            if not is_anothers and (_is_asked(evidence) or is_wake_up or _shows_resume(evidence)):
                return began
            is_anothers |= isinstance(evidence, Reply | ApiError | Interrupt)
        return math.inf if is_anothers else began

    def next_prompt_at(self, after: float, entrypoint: str | None) -> float:
        later = (each for each in self._evidence(after, entrypoint) if _is_asked(each) or _shows_resume(each))
        return next((evidence.place.at for evidence in later), math.inf)

    def last_of_turn(self, busy_at: float, entrypoint: str | None) -> float:
        """The time of the last prompt or reply of the turn with which a process became busy, or was busy, then."""
        last, has_begun = busy_at, False
        for evidence in self._evidence(busy_at, entrypoint):
            is_first_prompt = not has_begun and evidence.place.at < busy_at + _PROMPT_LAG
            if (_is_asked(evidence) and not is_first_prompt) or (has_begun and _shows_resume(evidence)):
                break
            if _is_asked(evidence) or isinstance(evidence, Reply | ApiError):
                last, has_begun = max(last, evidence.place.at), True
        return last

    def _evidence(self, since: float, entrypoint: str | None) -> Iterator[Evidence]:
        first = next((offset for offset, at in self._times() if at >= since), len(self._data))
        lines = self._data[self._data.rfind(b"\n", 0, first) + 1 :].split(b"\n")[:-1] if self._reaches_back else []
        reader = TranscriptReader(lambda broken: None, subagent=False, entrypoint=entrypoint)
        found = (each for line in lines for each in reader.read(line, self._transcript, 0, self.written_at))
        return (evidence for evidence in found if evidence.place.at >= since)

    def _times(self) -> Iterator[tuple[int, float]]:
        """Each timestamp, and where it stands."""
        return (
            (found.start(), timestamp(found[1].decode("latin-1")) or 0.0) for found in _TIMESTAMP.finditer(self._data)
        )

    def _lines_with(self, needle: bytes, field: str) -> Iterator[Json]:
        return (line for _, raw in lines_with(self._data, needle) if field in (line := decode_line(raw)))


def _is_asked(evidence: Evidence) -> bool:
    return isinstance(evidence, Prompt) and evidence.kind in ("request", "queued", "skill")


def _shows_resume(evidence: Evidence) -> bool:
    return isinstance(evidence, Resumed) or (isinstance(evidence, Receipt) and evidence.status == "lost")


def lines_with(data: bytes, needle: bytes) -> Iterator[tuple[int, bytes]]:
    """Each whole line that holds these bytes, and where it starts."""
    end = 0
    while (found := data.find(needle, end)) >= 0 and (end := data.find(b"\n", found)) >= 0:
        start = data.rfind(b"\n", 0, found) + 1
        yield start, data[start:end]


def last_time(data: bytes) -> float | None:
    """Of many whole lines, the timestamp of the last that has one."""
    if (found := data.rfind(b'"timestamp"')) < 0:
        return None
    line = data[data.rfind(b"\n", 0, found) + 1 :].partition(b"\n")[0]
    return timestamp(decode_line(line).get("timestamp"))


def has_reply(data: bytes) -> bool:
    return data.rfind(b'"type":"assistant"') >= 0
