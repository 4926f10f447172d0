"""A stretch of one conversation, boiled down to what the rules ask of it."""

from dataclasses import dataclass, field, replace

from subwatch.events import Citation, Error, Usage
from subwatch.evidence import ApiError, Interrupt, Launch, Line, Place, Prompt, Reply, ToolResult, TurnLimit

_NO_USAGE = Usage()


@dataclass(slots=True, kw_only=True)
class Turn:
    """Names that end in `at` are the CLI's timestamps. `seen` is our awake time."""

    first: Place
    last: Place
    seen: float
    inherited: bool
    """It was written before this process started."""
    news: bool = False
    """Some of it was written since we began to watch."""
    prompted_at: float = 0.0
    replied_at: float | None = None
    owed: bool = True
    """The model has not replied since the last prompt."""
    answer: str | None = None
    """The text that ends it, which may yet prove to be a remark before a tool call."""
    final: bool = False
    remark: str | None = None
    tool: str | None = None
    error: Error | None = None
    interrupted: bool = False
    limited: bool = False
    picked_up: bool = False
    """The model went on after an interrupt with no prompt: another process has taken the turn over."""
    launches: dict[str, Launch] = field(default_factory=dict)
    """Background work of whose end it has not been told."""
    left_waiting: bool = False
    """A child of its own was still to report when the next message came, so it was no ending."""
    _message_id: str | None = None
    _earlier_usage: Usage = _NO_USAGE
    _message_usage: Usage = _NO_USAGE

    @property
    def finished(self) -> bool:
        return self.answer is not None or self.error is not None or self.interrupted or self.limited

    @property
    def usage(self) -> Usage:
        return self._earlier_usage + self._message_usage

    def cite(self) -> Citation:
        if self.interrupted or self.error:
            return self.last.cite("an interrupt" if self.interrupted else "an API error")
        if self.answer is not None:
            return self.last.cite("an answer that ends the turn" if self.final else "text that may be an answer")
        return self.last.cite(f"an open call of {self.tool}" if self.tool else "the last line, which is no answer")

    def add(self, line: Line, now: float) -> None:
        said = self.answer
        self.picked_up |= self.interrupted and isinstance(line, Reply)
        self.last, self.seen, self.limited = line.place, now, isinstance(line, TurnLimit)
        self.answer, self.final, self.tool, self.error, self.interrupted = None, False, None, None, False
        match line:
            case Prompt():
                self.prompted_at, self.owed = line.place.at, True
            case Reply():
                self._reply(line, said)
            case ToolResult():
                self.answer, self.final, self.tool = line.answer, line.answer is not None, line.waiting
            case ApiError():
                self.error, self.owed = line.error, False
            case Interrupt():
                self.interrupted = True
        # The file's order outranks its timestamps, which go back when the wall clock is set back.
        self.prompted_at = min(self.prompted_at, line.place.at)

    def _reply(self, reply: Reply, said: str | None) -> None:
        if reply.message_id is None or reply.message_id != self._message_id:
            self._message_id, self._earlier_usage, said = reply.message_id, self.usage, None
        self._message_usage = reply.usage  # Each line of a reply repeats it.
        self.replied_at, self.owed = reply.place.at, False
        texts = [text for text in (said, reply.text) if text is not None]
        text = "\n".join(texts) if texts else None
        if reply.tool:
            self.tool, self.remark = reply.tool, text or self.remark
        else:
            self.answer, self.final = text, reply.final and text is not None

    def joined_to(self, earlier: "Turn") -> "Turn":
        """One turn made of the one before and this."""
        return replace(
            self,
            first=earlier.first,
            news=self.news or earlier.news,
            launches=earlier.launches | self.launches,
            _earlier_usage=self._earlier_usage + earlier.usage,
        )
