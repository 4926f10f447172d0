"""The stability clock: evidence and `now` go in, events and the next deadline come out. No I/O.

`ledger` keeps what the evidence has shown, `rules` holds the verdict tables, and `stability` applies them.
"""
