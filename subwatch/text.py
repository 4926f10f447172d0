"""Small pieces of text for people to read."""

import re

LONGEST_LAST_TEXT = 500

_BREAKS = re.compile(r"[\t-\r\x85\u2028\u2029]+")
# Controls, the marks that reorder text, and lone surrogates, which cannot be encoded.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    """Make any text safe to print on one terminal line. Line breaks and tabs become a space."""
    return _UNPRINTABLE.sub("", _BREAKS.sub(" ", text))


def age(seconds: float) -> str:
    """A length of time, as in `8s`, `3m`, `2h 5m` or `4d 1h`."""
    minutes, seconds = divmod(max(0, int(seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d {hours}h"
    if hours:
        return f"{hours}h {minutes}m"
    return f"{minutes}m" if minutes else f"{seconds}s"


def start_of(text: str | None) -> str | None:
    """As much of the model's latest text as an ending or a view carries."""
    return text and text.strip()[:LONGEST_LAST_TEXT]
