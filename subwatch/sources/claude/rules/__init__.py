"""The stability clock: evidence and `now` go in, events and the next deadline come out. No I/O.

`ledger` and `session_log` keep what the evidence has shown. `run_rules` and `session_rules` are the verdict tables,
`runs` and `stretches` apply them, and `stability` is the one way in. Only the names below are for other packages.
"""

from subwatch.clock.windows import Windows
from subwatch.sources.claude.rules.common import MEANINGS
from subwatch.sources.claude.rules.findings import Assessment, Finding, Judgement, Presence, Stamp, in_order
from subwatch.sources.claude.rules.stability import StabilityClock

__all__ = [
    "MEANINGS",
    "Assessment",
    "Finding",
    "Judgement",
    "Presence",
    "StabilityClock",
    "Stamp",
    "Windows",
    "in_order",
]
