"""What a turn's requests have used and cost. It is added to for every reply, so it keeps plain sums."""

from dataclasses import dataclass

from subwatch.events import Usage
from subwatch.sources.codex.lines import Tokens
from subwatch.spending import Spending, price_of


@dataclass(slots=True)
class Meter:
    input: int = 0
    output: int = 0
    cache_creation: int = 0
    cache_read: int = 0
    cost_usd: float | None = 0.0
    last_request: int | None = None
    """Its size in tokens."""
    has_records: bool = False
    """This Codex writes a record for each reply, so its running totals are not needed."""

    def add(self, tokens: Tokens, model: str | None, at: float) -> None:
        self.input += tokens.input_tokens
        self.output += tokens.output_tokens
        self.cache_creation += tokens.cache_creation_input_tokens
        self.cache_read += tokens.cache_read_input_tokens
        self.last_request = tokens.whole_input
        price = price_of(model, tokens, 0, at)
        self.cost_usd = None if price is None or self.cost_usd is None else self.cost_usd + price

    @property
    def spending(self) -> Spending:
        return Spending(Usage(self.input, self.output, self.cache_creation, self.cache_read), self.cost_usd)
