"""The words for two levels that are compared, with what their labels share said once."""

import re
from typing import NamedTuple, Self

# A level's label is its metric, and then phrases such as `in dose`, `at 500`, `on control` and `(unbroken)`.
PHRASE_START = re.compile(r" (?=in |at |on |\()")
PREPOSITION = re.compile(r"^(in|at|on) ")


class Contrast(NamedTuple):
    metric: str  # empty if each level has its own
    where: str  # the phrases that both have
    first: str
    second: str

    @classmethod
    def of(cls, first: str, second: str) -> Self:
        (metric, *one), (other_metric, *other) = PHRASE_START.split(first), PHRASE_START.split(second)
        shared = [phrase for phrase in one if phrase in other]
        own = [" ".join(phrase for phrase in side if phrase not in shared) for side in (one, other)]
        if metric == other_metric and all(own):
            return cls(metric, " ".join(shared), *own)
        if metric == other_metric:  # one is a part of the other, so nothing can be left out
            return cls(metric, "", " ".join(one), " ".join(other))
        return cls("", " ".join(shared), f"{metric} {own[0]}".strip(), f"{other_metric} {own[1]}".strip())

    def named(self, quantity: str, times: float = 1.0) -> str:
        """As in `the difference in disclaimer between 500 and 0`, where `quantity` is `the difference in`."""
        first, second = (PREPOSITION.sub("", side) for side in (self.first, self.second))
        sides = f"between {first} and {f'{times:g} times ' * (times != 1)}{second}"
        parts = (quantity, self.metric, self.where, sides)
        return " ".join(filter(None, parts if self.metric else (quantity.rpartition(" ")[0], sides, self.where)))

    def stating(self, first: str, second: str) -> str:
        """With each level's value."""
        if not self.metric:
            return f"{self.first} is {first} and {self.second} is {second} {self.where}".rstrip()
        return f"{f'{self.metric} {self.where}'.rstrip()} is {first} {self.first} and {second} {self.second}"
