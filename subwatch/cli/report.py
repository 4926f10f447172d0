"""Sessions' endings as a table with totals."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import astuple
from typing import get_args

from rich.text import Text

from subwatch.cli import render
from subwatch.events import Outcome, SessionSettled, Tally
from subwatch.text import age

_Row = dict[str, Text]

_COLUMNS = ("when", "name", "folder", "prompt", "outcome", "took", "agents", "tokens", "cost")
_NUMBERS = ("tokens", "agents", "took", "cost")
"""In the order in which they go as the terminal narrows."""
_GAP = "  "
_WIDEST_FOLDER, _LEAST_PROMPT, _WIDEST_PROMPT, _LEAST_NAME = 24, 24, 100, 8


def lines(endings: Sequence[SessionSettled], width: int) -> Iterator[Text]:
    """`endings` are oldest first. Where one line has no room for all, the folder and the prompt get a second."""
    # A cost is its session's running total, so only the latest counts.
    costed = {ending.session_id: ending for ending in endings if ending.cost_usd is not None}
    rows = [_row(ending, counts=costed.get(ending.session_id) is ending) for ending in endings]
    titles = {column: Text(column, "bold") for column in _COLUMNS}
    widths = _widths([titles, *rows], width)
    days = render.Days()
    yield _line(titles, widths)
    for ending, row in zip(endings, rows, strict=True):
        yield from days.heading(ending.ended_at)
        yield _line(row, widths)
        if "prompt" not in widths:
            folder = render.folder(ending.cwd, min(_WIDEST_FOLDER, width // 3))
            yield render.one_line(_GAP, (folder, "dim"), _GAP, render.short(ending.prompt, width - 4 - len(folder)))
    yield Text()
    yield from _totals(endings, costed)


def _row(ending: SessionSettled, *, counts: bool) -> _Row:
    cost = "" if ending.cost_usd is None else render.dollars(ending.cost_usd)
    return {
        "when": Text(ending.ended_at.astimezone().strftime("%H:%M")),
        "name": Text(render.session_label(ending.key, ending.name, ending.session_id), "bold"),
        "folder": Text(render.folder(ending.cwd, _WIDEST_FOLDER), "dim"),
        "prompt": Text(render.short(ending.prompt, _WIDEST_PROMPT)),
        "outcome": render.outcome(ending),
        "took": Text("" if ending.duration is None else age(ending.duration)),
        "agents": _agents(ending.subagents),
        "tokens": Text(render.rounded(ending.usage.total) if ending.usage.total else ""),
        "cost": Text(cost) if counts or not cost else Text(f"({cost})", "dim"),
    }


def _agents(tally: Tally) -> Text:
    """`3`, or `2/3` if only two succeeded."""
    runs = sum(astuple(tally))
    return Text(str(runs or "")) if tally.success == runs else Text(f"{tally.success}/{runs}", "yellow")


def _widths(rows: list[_Row], width: int) -> dict[str, int]:
    """The columns that fit, each with its width."""
    widths = {column: max(row[column].cell_len for row in rows) for column in _COLUMNS}

    def shrink(column: str, least: int) -> None:
        widths[column] = max(widths[column] - excess(), min(widths[column], least))

    def excess() -> int:
        return max(0, sum(widths.values()) + len(_GAP) * (len(widths) - 1) - width)

    shrink("prompt", _LEAST_PROMPT)
    if excess():
        del widths["folder"], widths["prompt"]
    shrink("name", 2 * _LEAST_NAME)
    for column in _NUMBERS:
        if excess():
            del widths[column]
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


def _totals(endings: Sequence[SessionSettled], costed: dict[str, SessionSettled]) -> Iterator[Text]:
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
    if costed:
        cost = render.dollars(sum(ending.cost_usd or 0 for ending in costed.values()))
        unknown = sessions - len(costed)
        sums.append(f"{cost} (no cost is known for {render.count(unknown, 'session')})" if unknown else cost)
    yield Text(", ".join(sums))
