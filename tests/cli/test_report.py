"""The table that `history` shows."""

import pytest
from rich.cells import cell_len

from subwatch.cli.report import lines
from subwatch.events import Error, Tally, Usage
from tests.cli.made import ODD, later, settled, shown

NIGHT = [
    settled(
        ended_at=later(hours=-13),
        prompt="Tag it.\nShip it.",
        duration=754,
        subagents=Tally(success=2, lost=1),
        usage=Usage(1_000_000, 200_000),
        cost_usd=1.5,
    ),
    settled(ended_at=later(hours=-9), prompt="Go on.", duration=30, subagents=Tally(success=1), cost_usd=2.0),
    settled(
        ended_at=later(hours=-8),
        session_id="0b7d2c44-0000",
        name=None,
        cwd="/src/billing",
        prompt="Migrate.",
        outcome="stopped",
        cause="exited",
        duration=4,
        usage=Usage(900),
    ),
]


def table(endings, width):
    return shown(lines(endings, width), width)


def test_a_wide_table_has_a_line_for_each_and_counts_a_running_cost_once():
    assert table(NIGHT, 140) == [
        "when   name      folder        prompt            outcome               took  agents  tokens     cost",
        "Sun 2026-06-14",
        "23:00  shop      /src/shop     Tag it. Ship it.  success                12m     2/3    1.2M  ($1.50)",
        "Mon 2026-06-15",
        "03:00  shop      /src/shop     Go on.            success                30s       1            $2.00",
        "04:00  0b7d2c44  /src/billing  Migrate.          stopped (CLI exited)    4s             900",
        "",
        "3 endings in 2 sessions: 2 success, 1 stopped",
        "13m of work, 4 subagents, 1.2M tokens, $2.00 (no cost is known for 1 session)",
    ]


def test_at_80_columns_nothing_is_left_out():
    assert table(NIGHT, 80)[:4] == [
        "when   name      outcome               took  agents  tokens     cost",
        "Sun 2026-06-14",
        "23:00  shop      success                12m     2/3    1.2M  ($1.50)",
        "  /src/shop  Tag it. Ship it.",
    ]


def test_in_a_narrow_one_the_numbers_go_and_the_outcome_stays():
    assert "04:00  0b7d2c44  stopped (CLI exited)" in table(NIGHT, 40)


@pytest.mark.parametrize("width", [1, 20, 40, 80, 120, 300])
def test_any_text_stays_text_and_fits(width):
    rows = table([*NIGHT, settled(name=ODD, cwd=ODD, prompt=ODD, outcome="error", error=Error(ODD))], width)
    assert all(row.isprintable() and cell_len(row) <= width for row in rows)
    assert width < 40 or any("[bold]日" in row or "[bold]…" in row for row in rows)
