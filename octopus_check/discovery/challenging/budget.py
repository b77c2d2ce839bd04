"""What trials cost. Cached work counts too, or a search that is resumed would go another way."""

from collections.abc import Iterable

from octopus_check.evidence.needs import Need
from octopus_check.evidence.store import Store

Price = dict[object, int]  # tokens, by cell


class Budget:
    def __init__(self, store: Store, tokens: int) -> None:
        self.store, self.tokens, self.spent = store, tokens, 0
        self._paid: Price = {}

    def price(self, needs: Iterable[Need]) -> Price:
        """The most tokens that each cell generates, or those that it reads."""
        price: Price = {}
        for need in needs:
            source = self.store.source(need.sweep)
            price |= {source.key(point): source.cost(point, need.size) for point in need.points}
        return price

    def owed(self, price: Price) -> int:
        """Trials share cells, such as an unsteered one at every dose."""
        return sum(max(tokens - self._paid.get(cell, 0), 0) for cell, tokens in price.items())

    def left(self, share: float = 1.0) -> int:
        return int(share * self.tokens) - self.spent

    def pay(self, price: Price, share: float = 1.0) -> bool:
        """If that keeps all that has been spent within this share of the budget."""
        if (owed := self.owed(price)) > self.left(share):
            return False
        self.spent += owed
        self._paid |= {cell: max(tokens, self._paid.get(cell, 0)) for cell, tokens in price.items()}
        return True
