"""Lasting trouble is said once for each kind, as `watcher.warning`."""

from subwatch.events import WatcherWarning, warning
from subwatch.sources.pins import Broken
from subwatch.sources.values import MOST_STRUCTURE
from subwatch.system.tail import LONGEST_LINE
from subwatch.system.time import Clock


class Warnings:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.version: str | None = None
        """Of the CLI whose files are being read. A meta file or a workflow journal does not say."""
        self._said: set[str] = set()
        self._fresh: list[WatcherWarning] = []

    def say(self, kind: str, message: str, remedy: str, *, about: str = "") -> None:
        if kind + about not in self._said:
            self._said.add(kind + about)
            self._fresh.append(warning(kind, message, remedy, self._clock.wall()))

    def take(self) -> list[WatcherWarning]:
        fresh, self._fresh = self._fresh, []
        return fresh

    def broken(self, broken: Broken, version: str | None) -> None:
        self.say(broken.pin.kind, broken.message(version or self.version), broken.pin.remedy)

    def unreadable(self, path: str, error: OSError) -> None:
        remedy = "Make it a file or folder that this user can read. It is tried again every few seconds."
        self.say("unreadable", f"Cannot read {path}: {error.strerror}.", remedy)

    def line_too_large(self, path: str) -> None:
        limits = f"{LONGEST_LINE >> 20} MB in all, or {MOST_STRUCTURE >> 20} MB outside its strings"
        message = f"Skipped a line in {path} that has more than {limits}."
        self.say("line_too_long", message, "If it held an answer, read that from the file.", about=path)

    def crashed(self, what: str, error: Exception) -> None:
        from subwatch.logs import log

        log.exception("scan failed", subject=what)
        message = f"Scanning {what} failed with {type(error).__name__}. It is tried again every few seconds."
        self.say("scan_failed", message, "This is a fault in subwatch. Report it, with the logged traceback.")
