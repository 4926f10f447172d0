"""What replies have used, and what that costs at list prices."""

from typing import NamedTuple

from subwatch.events import Usage


class Spending(NamedTuple):
    """Tokens, and their price. The price is None if any of them went to a model that has no known price."""

    usage: Usage = Usage()
    cost_usd: float | None = 0.0

    def plus(self, other: "Spending") -> "Spending":
        if self.cost_usd is None or other.cost_usd is None:
            return Spending(self.usage + other.usage, None)
        return Spending(self.usage + other.usage, self.cost_usd + other.cost_usd)
