"""What replies have used, and what that costs at list prices.

The prices are those that genai-prices ships, so no network is needed. Its `calc_price` takes 0.3 ms, and a long
transcript has thousands of replies. So we ask it for a model's rates, remember them, and multiply.
"""

import functools
from typing import TYPE_CHECKING, NamedTuple, Protocol

from subwatch.events import Usage, moment

if TYPE_CHECKING:
    from decimal import Decimal

    from genai_prices.types import ModelInfo, TieredPrices

_HALF_HOUR = 1800
"""Prices change at midnight, or on the half hour where there is an off-peak rate."""


class Spending(NamedTuple):
    """Tokens, and their price. The price is None if any of them went to a model that has no known price."""

    usage: Usage = Usage()
    cost_usd: float | None = 0.0

    def plus(self, other: "Spending") -> "Spending":
        if self.cost_usd is None or other.cost_usd is None:
            return Spending(self.usage + other.usage, None)
        return Spending(self.usage + other.usage, self.cost_usd + other.cost_usd)


def spending_of(model: str | None, usage: Usage, *, hour_cache_tokens: int = 0, at: float) -> Spending:
    """What one request cost, at the prices of time `at`.

    A large request may pay a higher rate for all its tokens, so never pass a sum of requests.
    `hour_cache_tokens` is the part of `usage.cache_creation_input_tokens` that was cached for an hour.
    """
    return Spending(usage, price_of(model, usage, hour_cache_tokens, at))


class Counts(Protocol):
    """A `Usage`, or a CLI's own record of one."""

    @property
    def input_tokens(self) -> int: ...
    @property
    def output_tokens(self) -> int: ...
    @property
    def cache_creation_input_tokens(self) -> int: ...
    @property
    def cache_read_input_tokens(self) -> int: ...


def price_of(model: str | None, usage: Counts, hour_cache_tokens: int, at: float) -> float | None:
    """The price alone, for a reader that keeps its own sums."""
    request_size = usage.input_tokens + usage.cache_creation_input_tokens + usage.cache_read_input_tokens
    if not request_size and not usage.output_tokens:
        return 0.0
    for tier in _tiers(model, at // _HALF_HOUR):
        if request_size > tier.above:
            hour_cache_tokens = min(hour_cache_tokens, usage.cache_creation_input_tokens)
            millionths = (
                tier.input * usage.input_tokens
                + tier.output * usage.output_tokens
                + tier.cache_read * usage.cache_read_input_tokens
                + tier.cache_write * (usage.cache_creation_input_tokens - hour_cache_tokens)
                + tier.hour_cache_write * hour_cache_tokens
            )
            return millionths / 1_000_000
    return None


def load_prices() -> None:
    """Loading takes some 50 ms. A program with time to spare calls this, so that its first verdict is not late."""
    _find("")


class _Tier(NamedTuple):
    """Dollars for a million tokens of each kind, in a request of more than `above` tokens."""

    above: int
    input: float
    output: float
    cache_read: float
    cache_write: float
    hour_cache_write: float


@functools.lru_cache(maxsize=256)
def _tiers(model: str | None, half_hour: float) -> tuple[_Tier, ...]:
    """A model's rates, for the largest requests first. A model that has no known price has none."""
    known = _find(model) if model else None
    if known is None:
        return ()
    prices = known.get_prices(moment(half_hour * _HALF_HOUR))

    def first_listed(*names: str) -> "Decimal | TieredPrices | None":
        return next((price for name in names if (price := getattr(prices, name)) is not None), None)

    # A kind of token that has no price of its own pays that of the wider kind.
    by_kind = (
        first_listed("input_mtok"),
        first_listed("output_mtok"),
        first_listed("cache_read_mtok", "input_mtok"),
        first_listed("cache_write_mtok", "input_mtok"),
        first_listed("cache_write_1h_mtok", "cache_write_mtok", "input_mtok"),
    )
    thresholds = {-1} | {tier.start for price in by_kind for tier in getattr(price, "tiers", ())}
    return tuple(
        _Tier(above, *(_rate(price, above) for price in by_kind)) for above in sorted(thresholds, reverse=True)
    )


def _rate(price: "Decimal | TieredPrices | None", above: int) -> float:
    from genai_prices.types import TieredPrices

    if not isinstance(price, TieredPrices):
        return float(price or 0)
    reached = [tier.price for tier in price.tiers if tier.start <= above]
    return float(reached[-1] if reached else price.base)


@functools.lru_cache(maxsize=256)
def _find(model: str) -> "ModelInfo | None":
    import genai_prices  # Its data takes a while to load, which a command that prices nothing need not pay.

    try:
        return genai_prices.calc_price(genai_prices.Usage(), model, provider_id=_reseller(model)).model
    except LookupError:
        return None


def _reseller(model: str) -> str | None:
    """Bedrock writes `us.anthropic.claude-…` and Vertex `claude-…@20250929`. Any other name is its maker's."""
    if "anthropic." in model or "openai." in model:
        return "aws"
    return "google" if "@" in model else None
