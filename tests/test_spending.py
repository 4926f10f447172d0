import random
import subprocess
import sys
from datetime import UTC, datetime

import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot

from subwatch import Usage
from subwatch.spending import Spending, spending_of

NOW = datetime(2026, 9, 1, 12, tzinfo=UTC)
RESOLD = [
    ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", "aws"),
    ("global.anthropic.claude-sonnet-4-5-20250929-v1:0", "aws"),
    ("arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-sonnet-4-20250514-v1:0", "aws"),
    ("openai.gpt-5.4", "aws"),
    ("claude-sonnet-4-5@20250929", "google"),
    ("claude-opus-4-1@20250805", "google"),
]


def their_price(model, usage, *, hour=0, at=NOW, provider=None):
    theirs = genai_prices.Usage(
        input_tokens=usage.total - usage.output_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_input_tokens,
        cache_write_tokens=usage.cache_creation_input_tokens,
        cache_write_1h_tokens=hour,
    )
    price = genai_prices.calc_price(theirs, model, provider_id=provider, genai_request_timestamp=at).total_price
    return pytest.approx(float(price), rel=1e-12)


def our_price(model, usage, *, hour=0, at=NOW):
    return spending_of(model, usage, hour_cache_tokens=hour, at=at.timestamp()).cost_usd


def test_every_claude_and_gpt_model_costs_what_genai_prices_says():
    makers = [provider for provider in get_snapshot().providers if provider.id in ("anthropic", "openai")]
    names = [model.id for maker in makers for model in maker.models if model.is_match(model.id)]
    own = [(name, None) for name in names if name.startswith(("claude", "gpt", "o3", "o4"))]
    assert len(own) > 40
    chance = random.Random(0)
    for model, provider in [*own, *RESOLD]:
        for largest in (1_000, 100_000, 400_000):
            usage = Usage(*(chance.randrange(largest) for _ in range(4)))
            hour = chance.randint(0, usage.cache_creation_input_tokens)
            assert our_price(model, usage, hour=hour) == their_price(model, usage, hour=hour, provider=provider), model


def test_cached_tokens_count_towards_the_size_at_which_the_rate_rises():
    at_the_limit = Usage(input_tokens=10, cache_read_input_tokens=199_990, output_tokens=1000)
    beyond = at_the_limit + Usage(cache_creation_input_tokens=1)
    assert our_price("claude-sonnet-4-5", at_the_limit) == their_price("claude-sonnet-4-5", at_the_limit)
    assert our_price("claude-sonnet-4-5", beyond) == their_price("claude-sonnet-4-5", beyond)
    assert our_price("claude-sonnet-4-5", beyond) > 1.5 * our_price("claude-sonnet-4-5", at_the_limit)


@pytest.mark.parametrize(
    ("model", "before", "after"),
    [
        ("o3", "2025-06-09T23:59:59Z", "2025-06-10T00:00:00Z"),
        ("deepseek-chat", "2025-06-01T16:29:59Z", "2025-06-01T16:30Z"),
    ],
)
def test_a_reply_pays_the_price_of_its_own_time(model, before, after):
    usage = Usage(1000, 1000)
    times = [datetime.fromisoformat(time) for time in (before, after)]
    ours = [our_price(model, usage, at=time) for time in times]
    assert ours == [their_price(model, usage, at=time) for time in times]
    assert ours[0] != ours[1]


@pytest.mark.parametrize("model", [None, "", "<synthetic>", "our-own-model", "claude-unheard-of"])
def test_an_unknown_model_has_no_price_unless_it_used_nothing(model):
    assert spending_of(model, Usage(1, 2), at=0) == Spending(Usage(1, 2), None)
    assert spending_of(model, Usage(), at=0) == Spending(Usage(), 0)


def test_one_unknown_price_makes_the_sum_unknown():
    known = Spending(Usage(1, 2), 0.5)
    assert known.plus(known) == Spending(Usage(2, 4), 1.0)
    assert known.plus(Spending(Usage(1), None)) == Spending(Usage(2, 2), None)


def test_prices_are_loaded_only_when_there_is_something_to_price():
    program = (
        "import sys, subwatch.spending as s; s.spending_of('o3', s.Usage(), at=0); print('genai_prices' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
