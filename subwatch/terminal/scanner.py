"""Keep what a program has told its terminal, and the status that follows from it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from subwatch.signals import Signal, Status, strongest
from subwatch.system.time import Clock
from subwatch.terminal import payloads
from subwatch.terminal.escapes import Splitter, is_typing
from subwatch.terminal.programs import program_of, summary, title_signal
from subwatch.text import plain

STEADY_AFTER = 2.0
"""Seconds for which a guess must hold before it counts."""
TITLE_KEPT = 80

_AT_PROMPT = Signal("idle", "stated")


@dataclass(frozen=True, slots=True)
class _Guess:
    """The host's latest guess, and the one that stands until that has held steady."""

    latest: Signal | None = None
    standing: Signal | None = None
    steady_at: float = -math.inf

    def at(self, now: float) -> Signal | None:
        return self.latest if now >= self.steady_at else self.standing


class Scanner:
    """Reads the output of the terminal in which `command` (its words, as for `subprocess`) was started.

    Call `feed`, `typed` and `guess` from one thread; listeners are called on it. Any thread may read
    `signal` and `steady_in`.
    """

    command: str | None
    """A short form of the command that runs: empty if it is not known, and None at a shell's prompt."""
    program: str | None
    """The name of a known agent CLI, whose rules its titles are read by."""
    since: float
    """When the command, or the prompt, began. Like the other times, it is in seconds since 1970."""
    title: str | None
    progress: Signal | None
    reports: dict[str, Signal]
    """What OSC 7501 has stated, by subagent id. The program's own id is empty."""
    attention_at: float | None
    fullscreen: bool
    _guess: _Guess

    def __init__(self, command: Sequence[str] = (), *, clock: Clock | None = None) -> None:
        if isinstance(command, str):
            raise TypeError(f"Give the command as a list of words, such as {command.split()!r}")
        self.output_at: float | None = None
        self.last_exit: int | None = None
        self._clock = clock or Clock()
        self._splitter = Splitter()
        self._listeners: list[Callable[[], None]] = []
        self._marked = False
        self._begin(command)
        # An agent is no shell: marks that it prints come from its own layout, or from a tool's output.
        self._may_be_shell = self.program is None
        self._state: tuple[Signal | None, _Guess] = (None, self._guess)

    @property
    def signal(self) -> Signal | None:
        """The strongest signal now."""
        firm, guess = self._state
        return strongest(firm, guess.at(self._clock.now()))

    @property
    def steady_in(self) -> float | None:
        """Seconds until a pending guess starts to count."""
        left = self._state[1].steady_at - self._clock.now()
        return left if left > 0 else None

    def listen(self, changed: Callable[[], None]) -> Callable[[], None]:
        """Call `changed` whenever input alters the two above. Returns the function that stops this."""
        self._listeners.append(changed)

        def stop() -> None:
            if changed in self._listeners:
                self._listeners.remove(changed)

        return stop

    def feed(self, output: bytes) -> None:
        """Read bytes that the program wrote."""
        if output:
            self.output_at = self._clock.wall()
        for kind, payload in self._splitter.split(output):
            if kind == "osc":
                self._read_osc(payload.decode(errors="replace"))
            elif kind == "bell":
                self._call_for_attention()
            else:
                self.fullscreen = kind == "fullscreen"

    def typed(self, keys: bytes | None = None) -> None:
        """Someone typed. Pass the input as `keys`, and what the terminal sent by itself does not count."""
        if self.attention_at is not None and (keys is None or is_typing(keys)):
            self.attention_at = None

    def guess(self, status: Status) -> None:
        """Offer a status read off the screen. `unknown` withdraws it."""
        latest = None if status == "unknown" else Signal(status, "guess")
        if latest != self._guess.latest:
            now = self._clock.now()
            self._guess = _Guess(latest, self._guess.at(now), now + STEADY_AFTER)
            self._announce()

    def _read_osc(self, payload: str) -> None:
        code, separator, text = payload.partition(";")
        if not separator:
            return
        if payloads.is_notification(code, text):
            self._call_for_attention()
        elif code in ("0", "2"):
            self.title = plain(text).strip()[:TITLE_KEPT] or None
        elif code == "9" and text.startswith("4"):
            self.progress = payloads.progress(text)
        elif code == "7501":
            self.reports = payloads.after_report(self.reports, text)
        elif code == "133" and self._may_be_shell:
            self._read_mark(text)
        else:
            return
        # After each sequence and not each chunk, so that no edge depends on where the output was cut.
        self._announce()

    def _read_mark(self, text: str) -> None:
        mark, _, options = text.partition(";")
        if mark == "C":
            self._begin(payloads.command_words(options))
            self._marked, self.last_exit = True, None
        elif mark in ("A", "D") and self.command is not None:
            # Shells also send D before their first prompt, when no command has run.
            self.last_exit = payloads.exit_status(options) if mark == "D" and self._marked else None
            self._begin(None)
        elif mark == "A":
            self._forget()

    def _begin(self, words: Sequence[str] | None) -> None:
        self.command = None if words is None else summary(words)
        self.program = program_of(words or ())
        self.since = self._clock.wall()
        self._forget()

    def _forget(self) -> None:
        self.title = self.progress = self.attention_at = None
        self.reports = {}
        self.fullscreen = False
        self._guess = _Guess()

    def _call_for_attention(self) -> None:
        if self.command is not None and self.attention_at is None:
            self.attention_at = self._clock.wall()

    def _announce(self) -> None:
        prompt = _AT_PROMPT if self.command is None else None
        title = title_signal(self.program, self.title)
        # Between equals the first wins, and the program's own report has the better reason.
        state = strongest(self.reports.get(""), *self.reports.values(), prompt, title, self.progress), self._guess
        if state != self._state:
            # One assignment, so that another thread never sees half of a change.
            self._state = state
            for changed in self._listeners.copy():
                changed()
