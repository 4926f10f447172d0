"""The lines of a transcript, a session's or a subagent's. This is the way in; each kind of line has its reader."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from subwatch.events import Error, moment
from subwatch.sources.claude.lines import receipts, routine
from subwatch.sources.claude.lines.chain import Chain
from subwatch.sources.claude.lines.evidence import (
    ApiError,
    Evidence,
    Halt,
    Moved,
    Named,
    Place,
    Prompt,
    Queued,
    Resumed,
    Routine,
    Structured,
    Totals,
    TurnLimit,
)
from subwatch.sources.claude.lines.exchange import Exchange
from subwatch.sources.claude.lines.fields import Block, Fields, Message, fields_of
from subwatch.sources.claude.lines.pins import Broken, Pin, Report, word
from subwatch.sources.claude.lines.prompts import FORK_BRIEF, INTERRUPTED, Prompts
from subwatch.sources.claude.lines.resumes import RESUME_REPLY, SETTINGS
from subwatch.sources.claude.lines.session_lines import SessionLines
from subwatch.sources.values import (
    Json,
    amount,
    count,
    decode_line,
    duration,
    epoch,
    mapping,
    pruned,
    string,
    text_of,
    timestamp,
)

_ROLES = ("user", "assistant")
_KINDS = frozenset({*_ROLES, "queue-operation", "attachment", "system", "continued-in", "cost-state", "custom-title"})
_HALTS = ("hook_stopped_continuation", "hook_deferred_tool")
_ATTACHMENTS = frozenset(
    {*_HALTS, "goal_status", "max_turns_reached", "queued_command", "session_cron_carry", "structured_output"}
)
_FORK = "fork-context-ref"
_OUT_OF_ORDER = 2.0
_MOST_TIMES = 50_000


class TranscriptReader:
    """Reads one conversation in order, even if it spans files. It remembers the calls that are open."""

    __slots__ = (
        "_at",
        "_chains",
        "_exchange",
        "_prompts",
        "_report",
        "_session",
        "_times",
        "_writer",
        "refused",
        "version",
    )

    def __init__(self, report: Report, *, subagent: bool) -> None:
        self.version: str | None = None
        self.refused = 0
        """How many lines were too dense to parse."""
        self._report = report
        self._session = None if subagent else SessionLines(report)
        self._exchange = Exchange(report, self._session)
        self._prompts = Prompts(report, self._session)
        self._writer: str | None = None
        """The entrypoint of the last line that named one."""
        self._at = -math.inf
        """The time of the last line that had one."""
        self._chains: defaultdict[tuple[str, str | None], Chain] = defaultdict(Chain)
        """By file, and by entrypoint, since that already tells processes apart."""
        self._times = None if subagent else _Times()

    def read(self, data: bytes, file: str, number: int, written_at: float) -> Sequence[Evidence]:
        """`written_at` stands in for a timestamp that is missing."""
        return self._read_line(fields_of(data), data, file, number, written_at)

    def skip_copied(self, line: Fields, file: str) -> None:
        self._chains[file, line.entrypoint].add_copied(line)

    def read_many(self, lines: Sequence[tuple[int, bytes]], file: str, written_at: float) -> list[Evidence]:
        """The same for several lines, each with its number, but with routine work summed up."""
        decoded = [fields_of(data) for _, data in lines]
        found: list[Evidence] = []

        def read_in_full(start: int, stop: int) -> None:
            for line, (number, data) in zip(decoded[start:stop], lines[start:stop], strict=True):
                found.extend(self._read_line(line, data, file, number, written_at))

        done = 0
        for row in routine.rows(decoded, _is_ignored):
            read_in_full(done, row[1].start)
            done = row[1].start
            if self._may_sum_up(row, list(filter(None, decoded[row[0].start : row[-1].start + 1])), file):
                found.append(self._sum_up(row[1:-1], Place(file, None, row[-2].times[-1], entrypoint=self._writer)))
                done = row[-1].start
        read_in_full(done, len(lines))
        return found

    def _may_sum_up(self, row: list[routine.Step], lines: list[Fields], file: str) -> bool:
        """Is it all one process's own new work? Its first step has just been read."""
        if self._exchange.is_copy or not {line.entrypoint for line in lines} <= {None, self._writer}:
            return False
        if not (self._session and self._times):
            return True
        if self._session.goal.is_set or any(line.is_sidechain for line in lines):
            return False
        if self._chains[file, self._writer].may_cross(lines):
            return False
        return self._times.are_in_order([at for step in row[1:] for at in step.times])

    def _sum_up(self, steps: list[routine.Step], place: Place) -> Routine:
        times = [at for step in steps for at in step.times]
        if self._session and self._times:
            self._times.add(times)
            self._session.left_no_work(call for step in steps for call in step.tools.items())
        return Routine(place, steps, len(times))

    def _read_line(
        self, line: Fields | None, data: bytes, file: str, number: int, written_at: float
    ) -> Sequence[Evidence]:
        if line is None:
            self.refused += 1
            return ()
        found = self._read(line, data, file, number, written_at)
        is_in_chain = self._session and line.uuid and not line.is_sidechain
        crossing = self._chains[file, line.entrypoint].add(line, found) if is_in_chain else None
        return [*found, crossing] if crossing else found

    def _read(self, line: Fields, data: bytes, file: str, number: int, written_at: float) -> Sequence[Evidence]:
        kind = line.type
        if kind not in _KINDS:
            self._skip(line, file)
            return ()
        self.version = line.version or self.version
        self._writer = line.entrypoint or self._writer
        if line.is_sidechain and self._session:
            return ()
        at = timestamp(line.timestamp)
        self._at = at or self._at
        if kind == "attachment" and _is_ignored(line):
            return ()
        place = Place(file, number, at or written_at, line.uuid or f"{file}:{number}", self._writer)
        if kind not in _ROLES:
            return list(self._aside(decode_line(data), place))

        message = line.message
        if message is None or (content := _blocks(message)) is None:
            self._report(Broken(Pin.LINE_SHAPE, "no text or typed blocks in `message.content`", file))
            return ()
        if at is None:
            self._report(Broken(Pin.LINE_SHAPE, "no valid `timestamp`", file))
        elif self._times and self._times.repeats(at):
            return ()
        if kind == "user":
            return self._user(line, content, place, data)
        if line.is_api_error_message or message.model == "<synthetic>":
            return list(self._from_cli(decode_line(data), _text_in(content), place))
        found = self._exchange.reply(line, message, content, place)
        if self._session:
            self._session.replied(found, place, message.stop_reason is None and line.request_ref is not None)
        return found

    def _skip(self, line: Fields, file: str) -> None:
        if line.type == _FORK:
            self._exchange.is_copy = True
        elif self._session and line.type in SETTINGS:
            self._session.resume_sign.restated(line)
        elif line.uuid and line.message and line.message.role in _ROLES:
            self._report(Broken(Pin.LINE_SHAPE, f"a message in a line of type {word(line.type)}", file))

    def _user(self, line: Fields, content: list[Block], place: Place, data: bytes) -> list[Evidence]:
        self._exchange.is_copy = False
        found: list[Evidence] = []
        has_text = False
        for block in content:
            if block.type != "tool_result":
                has_text = True
            elif self._session and line.tool_call_ended == "end_unknown":
                found.append(Resumed(place))
            else:
                found += self._exchange.result(line, block, place, data)
                if self._session:
                    self._session.worked(place.at)
        if found and not has_text:
            return found
        text = _text_in(content) or ""
        if found and not text.startswith((INTERRUPTED, FORK_BRIEF)):  # Other text beside a result only explains it.
            return found
        whole = decode_line(data)
        for evidence in self._prompts.read(whole, text, place, self._writer):
            if isinstance(evidence, Prompt):
                evidence = evidence._replace(branch=line.git_branch, session_id=string(whole.get("sessionId")))
                self._exchange.prompted(evidence)
            found.append(evidence)
        return found

    def _from_cli(self, line: Json, text: str | None, place: Place) -> Iterator[Evidence]:
        """An `assistant` line that the CLI wrote in the model's place."""
        session = self._session
        if line.get("isApiErrorMessage") is not True:
            if (text or "").startswith("API Error"):
                self._report(Broken(Pin.API_ERROR, "an API error without that flag", place.file))
                yield ApiError(place, Error("unknown", None, text))
            elif text == RESUME_REPLY and session:
                yield Resumed(place)
            return
        if session:
            session.worked(place.at)
        if mapping(line.get("message")).get("stop_reason") == "tool_use":
            return  # The reply broke off after a call. The CLI runs the call, and the turn goes on.
        resets_at = epoch(mapping(line.get("quotaLimits")).get("resetsAt"))
        if session:
            session.resets_at = resets_at
            session.turn_ended()
        kind = string(line.get("error")) or "unknown"
        status = count(line.get("apiErrorStatus")) or None
        yield ApiError(place, Error(kind, status, text, moment(resets_at) if resets_at else None))

    def _aside(self, line: Json, place: Place) -> Iterator[Evidence]:
        kind = line.get("type")
        session = self._session
        if kind == "attachment":
            yield from self._attachment(mapping(line.get("attachment")), place)
        elif kind == "queue-operation":
            yield from self._queue_operation(line.get("operation"), text_of(line.get("content")) or "", place)
        elif session is None:
            return
        elif kind == "system":
            yield from session.system(line, place)
        elif kind == "cost-state":
            began = epoch(line.get("startTime"), 1000) or 0.0
            cost = amount(line.get("totalCostUSD"))
            written_after = began + duration(line.get("totalDuration"), 1000)
            dated = place._replace(at=max(self._at, began))
            yield from session.summed_up(Totals(dated, cost, began > self._at, written_after, began, place.at))
        elif title := string(line.get("customTitle")):
            yield Named(place._replace(at=self._at if self._at > 0 else place.at), title)
        elif successor := string(line.get("continuedInSessionId")):
            yield Moved(place, successor)

    def _queue_operation(self, operation: object, text: str, place: Place) -> Iterator[Evidence]:
        if self._session:
            yield Queued(place, "added" if operation == "enqueue" else "taken" if operation == "dequeue" else "removed")
        if operation != "enqueue":
            if self._session and text and operation != "dequeue":
                self._session.queue.withdraw(text)
        elif text.startswith(receipts.ENVELOPE):  # A person's prompt is queued too, and may quote one.
            yield from receipts.notifications(text, place, self._report, delivery=False)
        elif self._session:
            yield from self._session.enqueued(text, place)

    def _attachment(self, attachment: Json, place: Place) -> Iterator[Evidence]:
        kind = attachment.get("type")
        if kind in _HALTS:
            yield Halt(place)
        elif kind == "structured_output":
            yield Structured(place, pruned(attachment.get("data")))
        elif kind == "queued_command":
            yield from self._prompts.absorbed(attachment, place)
        elif self._session is None:
            return
        elif kind == "goal_status":
            yield from self._session.goal.status(attachment, place)
        elif kind == "max_turns_reached":
            yield TurnLimit(place)
        elif kind == "session_cron_carry":
            yield from self._session.schedules.listed(attachment, place)


class _Times:
    """Tells history that has been appended again, by its timestamps: a copy may have fresh uuids."""

    def __init__(self) -> None:
        self._seen: set[float] = set()
        self._newest = -math.inf

    def repeats(self, at: float) -> bool:
        if at < self._newest - _OUT_OF_ORDER:
            return at in self._seen
        if len(self._seen) >= _MOST_TIMES:
            self._seen.clear()
        self._seen.add(at)
        if at > self._newest:
            self._newest = at
        return False

    def are_in_order(self, times: list[float]) -> bool:
        """Then none of them repeats."""
        newest = self._newest
        for at in times:
            if at > newest:
                newest = at
            elif at < newest - _OUT_OF_ORDER:
                return False
        return True

    def add(self, times: list[float]) -> None:
        self._seen.update(times)
        self._newest = max(self._newest, max(times))


def _is_ignored(line: Fields) -> bool:
    """For a line with no message."""
    if line.type == "attachment":
        return not (line.attachment and line.attachment.type in _ATTACHMENTS)
    return line.type not in _KINDS and line.type not in SETTINGS and line.type != _FORK


def _blocks(message: Message) -> list[Block] | None:
    """None if the content is neither text nor typed blocks."""
    content = message.content
    if isinstance(content, str):
        return [Block("text", content)]
    for block in content or ():
        if block.type is None:
            return None
    return content


def _text_in(content: list[Block]) -> str | None:
    texts = [block.text for block in content if block.type == "text" and block.text is not None]
    return "\n".join(texts) if texts else None


def title_in(data: bytes) -> str | None:
    """The last name that the session was given in these lines."""
    if (start := data.rfind(b'{"type":"custom-title"')) < 0:
        return None
    return string(decode_line(data[start:].partition(b"\n")[0]).get("customTitle"))
