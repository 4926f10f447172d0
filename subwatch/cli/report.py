"""Sessions' endings as a table with totals."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import astuple
from typing import get_args

from rich.cells import cell_len
from rich.text import Text

from subwatch.cli import render
from subwatch.events import Outcome, SessionSettled, Tally
from subwatch.text import age, plain

_Row = dict[str, Text]

_COLUMNS = ("when", "name", "cli", "outcome", "took", "agents", "tokens", "est. cost", "folder", "id")
_NUMBERS = ("tokens", "agents", "took", "est. cost")
"""In the order in which they go as the terminal narrows."""
_GAP = "  "
_WIDEST_FOLDER = 24
_LEAST_NAME = 8
_ROOM_FOR_BOTH = 72
"""From this width on, the prompt and the answer share a line."""


def lines(endings: Sequence[SessionSettled], width: int) -> Iterator[Text]:
    """`endings` are oldest first. Each gets a row, and under it what was asked and what was said."""
    rows = list(map(_row, endings))
    titles = {column: Text(column, "bold") for column in _COLUMNS}
    widths = _widths(rows, width)
    days = render.Days()
    yield _line(titles, widths)
    for ending, row in zip(endings, rows, strict=True):
        yield from days.heading(ending.ended_at)
        if row["outcome"].cell_len <= widths["outcome"]:
            yield _line(row, widths)
        else:  # A cut would hide a note such as `unconfirmed`.
            yield _line(row | {"outcome": render.state(ending.outcome)}, widths)
            yield render.one_line(_GAP, row["outcome"][len(ending.outcome) + 1 :])
        yield from (render.one_line(_GAP, line) for line in _exchange(ending, width - len(_GAP)))
        if "id" not in widths:
            yield from (render.one_line(_GAP, (line, "dim")) for line in _whereabouts(ending, width - len(_GAP)))
    yield Text()
    yield from _totals(endings)


def _row(ending: SessionSettled) -> _Row:
    return {
        "when": Text(ending.ended_at.astimezone().strftime("%H:%M")),
        "name": Text(render.session_label(ending.key, ending.name, ending.session_id), "bold"),
        "cli": Text(ending.cli, "dim"),
        "outcome": render.outcome(ending),
        "took": Text("" if ending.duration is None else age(ending.duration)),
        "agents": _agents(ending.subagents),
        "tokens": Text(render.rounded(ending.usage.total) if ending.usage.total else ""),
        "est. cost": Text(render.estimate(ending.estimated_cost_usd)),
        "folder": Text(render.folder(ending.cwd, _WIDEST_FOLDER), "dim"),
        "id": Text(plain(ending.session_id), "dim"),
    }


def _exchange(ending: SessionSettled, width: int) -> Iterator[Text]:
    """As in `Tag it. → "Tagged."`, and then the CLI's own message if it failed."""
    said = render.last_words(ending)
    if ending.prompt and said and width >= _ROOM_FOR_BOTH:
        asked = render.short(ending.prompt, max(width * 2 // 5, width - cell_len(said[:width]) - 5))
        yield Text.assemble((f"{asked} → ", "dim"), render.quoted(said, width - cell_len(asked) - 3))
    else:
        if ending.prompt:
            yield Text(render.short(ending.prompt, width), "dim")
        if said:
            yield Text.assemble(("→ ", "dim"), render.quoted(said, width - 2))
    if message := render.error_message(ending):
        yield Text(render.short(message, width))


def _whereabouts(ending: SessionSettled, width: int) -> list[str]:
    """What a resume needs: the whole id, and the folder."""
    session_id = plain(ending.session_id)
    room = width - len(session_id) - len(_GAP)
    if room >= _WIDEST_FOLDER // 2:
        return [f"{session_id}{_GAP}{render.folder(ending.cwd, room)}"]
    return [session_id, render.folder(ending.cwd, width)] if ending.cwd else [session_id]


def _agents(tally: Tally) -> Text:
    """`3`, or `2/3` if only two succeeded."""
    runs = sum(astuple(tally))
    return Text(str(runs or "")) if tally.success == runs else Text(f"{tally.success}/{runs}", "yellow")


def _widths(rows: list[_Row], width: int) -> dict[str, int]:
    """The columns that fit and are not empty, each with its width."""
    filled = [column for column in _COLUMNS if column not in _NUMBERS or any(row[column] for row in rows)]
    widths = {column: max([len(column), *(row[column].cell_len for row in rows)]) for column in filled}

    def shrink(column: str, least: int) -> None:
        widths[column] = max(widths[column] - excess(), min(widths[column], least))

    def excess() -> int:
        return max(0, sum(widths.values()) + len(_GAP) * (len(widths) - 1) - width)

    if excess():
        del widths["folder"], widths["id"]
    shrink("name", 2 * _LEAST_NAME)
    for column in _NUMBERS:
        if excess():
            widths.pop(column, None)
    shrink("name", _LEAST_NAME)
    shrink("outcome", 1)
    return widths


def _line(row: _Row, widths: dict[str, int]) -> Text:
    cells = []
    for column, width in widths.items():
        cell = row[column].copy()
        cell.truncate(width, overflow="ellipsis")
        cell.align("right" if column in _NUMBERS else "left", width)
        cells.append(cell)
    return render.one_line(Text(_GAP).join(cells))


def _totals(endings: Sequence[SessionSettled]) -> Iterator[Text]:
    outcomes = Counter(ending.outcome for ending in endings)
    sessions = len({ending.session_id for ending in endings})
    each = [Text.assemble(f"{outcomes[word]:,} ", render.state(word)) for word in get_args(Outcome) if outcomes[word]]
    summary = f"{render.count(len(endings), 'ending')} in {render.count(sessions, 'session')}: "
    yield Text.assemble((summary, "bold"), Text(", ").join(each))
    sums = [
        f"{age(sum(ending.duration or 0 for ending in endings))} of work",
        render.count(sum(sum(astuple(ending.subagents)) for ending in endings), "subagent"),
        f"{render.rounded(sum(ending.usage.total for ending in endings))} tokens",
    ]
    costs = [ending.estimated_cost_usd for ending in endings if ending.estimated_cost_usd is not None]
    if cost := render.estimate(sum(costs)):
        sums.append(f"{cost} at list prices")
    if unpriced := len(endings) - len(costs):
        sums.append(f"no price for {render.count(unpriced, 'ending')}")
    yield Text(", ".join(sums))
