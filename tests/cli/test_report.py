"""The table that `history` shows."""

import pytest
from rich.cells import cell_len

from subwatch.cli.report import lines
from subwatch.events import Error, Tally, Usage
from tests.cli.made import ODD, WHO, later, settled, shown

SHOP = WHO["session_id"]
BILLING = "0b7d2c44-0000-4000-8000-000000000000"
NIGHT = [
    settled(
        ended_at=later(hours=-13),
        prompt="Tag it.\nShip it.",
        duration=754,
        subagents=Tally(success=2, lost=1),
        usage=Usage(1_000_000, 200_000),
        result="Tagged. Which registry, A or B?",
        estimated_cost_usd=1.5,
    ),
    settled(
        ended_at=later(hours=-9),
        prompt="Go on.",
        duration=30,
        subagents=Tally(success=1),
        denials=1,
        estimated_cost_usd=2.0,
        cost_usd=3.5,
    ),
    settled(
        ended_at=later(hours=-8),
        session_id=BILLING,
        cli="codex",
        last_text="Halfway.",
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


def test_a_wide_table_has_a_row_for_each_and_sums_the_estimates():
    assert table(NIGHT, 140) == [
        "when   name      cli     outcome                   took  agents  tokens  est. cost  folder        id",
        "Sun 2026-06-14",
        f"23:00  shop      claude  success                    12m     2/3    1.2M     ~$1.50  /src/shop     {SHOP}",
        '  Tag it. Ship it. → "Tagged. Which registry, A or B?"',
        "Mon 2026-06-15",
        f"03:00  shop      claude  success (1 call refused)   30s       1             ~$2.00  /src/shop     {SHOP}",
        "  Go on.",
        f"04:00  0b7d2c44  codex   stopped (CLI exited)        4s             900             /src/billing  {BILLING}",
        '  Migrate. → "Halfway."',
        "",
        "3 endings in 2 sessions: 2 success, 1 stopped",
        "13m of work, 4 subagents, 1.2M tokens, ~$3.50 at list prices, no price for 1 ending",
    ]


def test_at_80_columns_the_id_and_folder_get_a_line():
    assert table(NIGHT[:1], 80)[:5] == [
        "when   name  cli     outcome  took  agents  tokens  est. cost",
        "Sun 2026-06-14",
        "23:00  shop  claude  success   12m     2/3    1.2M     ~$1.50",
        '  Tag it. Ship it. → "Tagged. Which registry, A or B?"',
        f"  {SHOP}  /src/shop",
    ]


def test_a_long_prompt_leaves_room_for_the_answer():
    line = table([settled(prompt="p" * 200, result="a" * 200)], 80)[3]
    assert line == f'  {"p" * 30}… → "{"a" * 41}…"'


def test_in_a_narrow_one_the_numbers_go_and_the_outcome_and_the_whole_id_stay():
    assert table(NIGHT[2:], 44)[2:7] == [
        "04:00  0b7d2c44  codex  stopped (CLI exited)",
        "  Migrate.",
        '  → "Halfway."',
        f"  {BILLING}",
        "  /src/billing",
    ]


def test_an_outcomes_notes_get_a_line_rather_than_be_cut():
    assert table(NIGHT[1:2], 36)[2:4] == ["03:00  shop  claude  success", "  (1 call refused)"]


def test_a_column_with_nothing_in_it_is_left_out():
    assert table(NIGHT[2:], 80)[0].split() == ["when", "name", "cli", "outcome", "took", "tokens"]


@pytest.mark.parametrize("width", [1, 20, 40, 80, 120, 300])
def test_any_text_stays_text_and_fits(width):
    rows = table(
        [
            *NIGHT,
            settled(name=ODD, cwd=ODD, prompt=ODD, last_text=ODD, outcome="error", error=Error(ODD, message=ODD + ".")),
        ],
        width,
    )
    assert all(row.isprintable() and cell_len(row) <= width for row in rows)
    assert width < 40 or any("[bold]日" in row or "[bold]…" in row for row in rows)
