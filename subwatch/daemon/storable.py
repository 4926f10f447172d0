"""Only what can be read back goes into the journal, and what cannot be read never stops a reader."""

from dataclasses import replace

from subwatch.events import Ending, Event, SessionBlocked, WatcherWarning, moment, parse_event

DEEPEST = 100
"""How far a model's JSON may nest. Python, SQLite and `jq` each have a limit, and Python's depends on the caller."""


def storable(event: Event) -> tuple[Event, str]:
    """The event as it will be read back, and its JSON."""
    assert event.seq
    try:
        line = _without_deep_values(event).to_json()
        read_back = parse_event(line)
        return (event if read_back == event else read_back), line  # Keeping a copy would double its memory.
    except (TypeError, ValueError, AttributeError):
        warning = stand_in(event.seq, event.id, event.time.timestamp(), event.type)
        return warning, warning.to_json()


def stand_in(seq: int, event_id: str, time: float, kind: str) -> WatcherWarning:
    """Takes the place of an event that cannot be read, so that those after it are still delivered."""
    return WatcherWarning(
        id=event_id,
        time=moment(time),
        seq=seq,
        kind="unreadable_event",
        message=f"Event {seq}, a {kind}, cannot be read.",
        remedy="`subwatch history` reads endings from the CLI's own files. If a later release wrote it, upgrade.",
    )


def _without_deep_values(event: Event) -> Event:
    if isinstance(event, Ending) and _is_too_deep(event.structured):
        return replace(event, structured=None)
    if isinstance(event, SessionBlocked):
        calls = (replace(call, input=None) if _is_too_deep(call.input) else call for call in event.calls)
        return replace(event, calls=tuple(calls))
    return event


def _is_too_deep(value: object, room: int = DEEPEST) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return room == 0 or any(_is_too_deep(item, room - 1) for item in items)
