"""What a turn's replies have used and cost."""

from dataclasses import dataclass

from subwatch.events import Usage
from subwatch.sources.claude.lines.evidence import Reply
from subwatch.sources.claude.lines.fields import Tokens
from subwatch.spending import Spending, price_of


@dataclass(slots=True)
class Meter:
    """Running sums. They are plain numbers, since a long transcript adds to them many thousands of times."""

    input: int = 0
    output: int = 0
    cache_creation: int = 0
    cache_read: int = 0
    cost_usd: float | None = 0.0

    def add_reply(self, reply: Reply) -> None:
        self.add(reply.model, reply.usage, reply.place.at)

    def add(self, model: str | None, tokens: Tokens, at: float) -> None:
        """The server may have made several requests for one reply, and each has its own price."""
        self._count(tokens)
        if not tokens.iterations or len(tokens.iterations) == 1:
            self._charge(model, tokens, at)
            return
        for request in tokens.iterations:
            if request.type == "advisor_message":  # The reply's own counts leave it out.
                self._count(request)
            self._charge(request.model or model, request, at)

    def _count(self, tokens: Tokens) -> None:
        self.input += tokens.input_tokens
        self.output += tokens.output_tokens
        self.cache_creation += tokens.cache_creation_input_tokens
        self.cache_read += tokens.cache_read_input_tokens

    def _charge(self, model: str | None, tokens: Tokens, at: float) -> None:
        hour_cache_tokens = tokens.cache_creation.ephemeral_1h_input_tokens if tokens.cache_creation else 0
        price = price_of(model, tokens, hour_cache_tokens, at)
        self.cost_usd = None if price is None or self.cost_usd is None else self.cost_usd + price

    def spending(self, last: Reply | None) -> Spending:
        """With the reply that is still being written, each of whose lines restates what it has used."""
        total = Meter(self.input, self.output, self.cache_creation, self.cache_read, self.cost_usd)
        if last:
            total.add_reply(last)
        return Spending(Usage(total.input, total.output, total.cache_creation, total.cache_read), total.cost_usd)
