"""Claude's rules: evidence and the witnesses go in, and rulings go to the clock. No I/O.

`ledger` and `session_log` keep what the evidence has shown, and `presence` says how the process behind a turn stands.
`run_rules` and `session_rules` are the verdict tables, and `runs` and `stretches` apply them. `departures` finds the
work that a process left open as it went, in case that goes on in another conversation.
"""
