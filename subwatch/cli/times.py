"""The times that `--since` takes."""

import contextlib
import re
from datetime import UTC, datetime, time, timedelta
from typing import Any

import click

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_AMOUNT = re.compile(r"([0-9]+(?:\.[0-9]+)?)([smhdw]) ?")
_TIME_OF_DAY = re.compile(r"[0-9]{1,2}:.*")
_EPOCH = datetime.fromtimestamp(0, UTC)


def read_time(text: str, now: datetime) -> datetime:
    """A length of time before `now`, a date, a time of day, or both. With no zone, it is local."""
    if re.fullmatch(f"(?:{_AMOUNT.pattern})+", text):
        seconds = sum(float(number) * _UNITS[unit] for number, unit in _AMOUNT.findall(text))
        return now - timedelta(seconds=min(seconds, now.timestamp()))
    with contextlib.suppress(ValueError, OverflowError, OSError):
        if _TIME_OF_DAY.fullmatch(text):
            return _latest(time.fromisoformat("0" + text if text[1] == ":" else text), now)
        if "-" in text:  # Python would also take a bare number for a date.
            given = datetime.fromisoformat(text)
            return given.astimezone() if given.year > _EPOCH.year else _EPOCH  # Windows has no local time for those.
    raise ValueError(f"{text!r} is not a time. Give one such as 30m, 12h, 7d, 22:00, 2026-12-31 or '2026-12-31 22:00'")


def _latest(time_of_day: time, now: datetime) -> datetime:
    """The last moment at which the clock read so: in the morning, 22:00 means last night."""
    today = now.astimezone(time_of_day.tzinfo).date()
    moments = (datetime.combine(today - timedelta(days=back), time_of_day).astimezone() for back in (0, 1))
    return next(moment for moment in moments if moment <= now)


class Since(click.ParamType):  # type: ignore[type-arg]
    """A time in the past. With `or_seq`, a bare number is an event's `seq`."""

    name = "time"

    def __init__(self, *, or_seq: bool = False) -> None:
        self._or_seq = or_seq

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> datetime | int:
        if self._or_seq and re.fullmatch(r"[0-9]{1,18}", value):
            return int(value)
        now = datetime.now(UTC)
        try:
            since = read_time(value, now)
        except ValueError as error:
            self.fail(str(error), param, ctx)
        if since > now:
            self.fail(f"{value!r} is in the future", param, ctx)
        return since
