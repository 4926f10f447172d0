from dataclasses import dataclass, fields


@dataclass(frozen=True, slots=True, kw_only=True)
class Windows:
    """How long subwatch waits, in seconds of awake time from when it saw a change."""

    idle: float = 0.3
    """`idle` must hold this long to outlast the flashes between turns."""
    last_lines: float = 0.4
    """A receipt can land before the subagent's last lines."""
    flush: float = 1.0
    """The same, after a sign that is written sooner and says less: a meta flag, or a record's removal."""
    wake: float = 2.0
    """A subagent whose background work has ended wakes within this time, or never."""
    api_error: float = 3.0
    """An API error with no receipt stands after this."""
    handover: float = 10.0
    """A session that is sent to the background reappears in another process within this time."""
    no_receipt: float = 30.0
    """An answer with no receipt stands after this in an idle session; so does a turn with no status."""
    overdue: float = 300.0
    """A wake-up that is this late is given up."""
    stop_hook: float = 600.0
    """The longest that a stop hook may run before the answer that it checks stands."""
    stall: float = 600.0
    tick: float = 5.0
    """The settle tick: how often everything is looked at while anything is unsettled."""

    def __post_init__(self) -> None:
        for window in fields(self):
            if not getattr(self, window.name) > 0:
                raise ValueError(f"the `{window.name}` window must be above zero")
