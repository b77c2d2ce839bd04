"""Results that are worked out once and then read from the cache."""

import json
import logging
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TextIO, TypeVar

from octopus_check.backend.cache import Cache
from octopus_check.core.digests import digest
from octopus_check.core.progress import progress_bar

ItemT = TypeVar("ItemT")
ValueT = TypeVar("ValueT")
SAVE_SECONDS = 1.0
MOST_REMEMBERED = 2**17
logger = logging.getLogger(__name__)


class Memo:
    def __init__(self, cache: Cache, progress: TextIO | None) -> None:
        self.cache, self.progress = cache, progress
        self.computed: Counter[str] = Counter()  # the items that the cache lacked, by label
        self._values: dict[str, Any] = {}
        self._remembered: dict[Hashable, Any] = {}

    def forget(self) -> None:
        self._remembered = {}

    def remembered(
        self, key: Hashable, items: Sequence[ItemT], compute: Callable[[list[ItemT]], Iterable[ValueT]]
    ) -> list[ValueT]:
        """A value for each item, kept in memory for this run: checks, guards and reports ask about the same texts."""
        if len(self._remembered) > MOST_REMEMBERED:
            self.forget()
        known = self._remembered
        if missing := [item for item in dict.fromkeys(items) if (key, item) not in known]:
            known.update(zip([(key, item) for item in missing], compute(missing), strict=True))
        return [known[key, item] for item in items]

    def once(self, key: Hashable, compute: Callable[[], ValueT]) -> ValueT:
        """One value, remembered likewise."""
        return self.remembered(key, [None], lambda _: [compute()])[0]

    def value(self, owner: str, parts: tuple[object, ...], compute: Callable[[], Any]) -> Any:
        """A JSON value that depends on `parts` alone. Pruning the cache of `owner` removes it."""
        key = digest(*parts)
        if key not in self._values:
            if not (stored := self.cache.memos([key])):
                self.cache.add_memos(owner, {key: json.dumps(compute()).encode()})
                stored = self.cache.memos([key])
            self._values[key] = json.loads(stored[key])
        return self._values[key]

    def each(
        self,
        owner: str,
        label: str,
        items: Sequence[ItemT],
        parts: Callable[[ItemT], tuple[object, ...]],
        compute: Callable[[list[ItemT]], Iterable[tuple[int, bytes]]],
        unit: str = "texts",
    ) -> list[bytes]:
        """A value for each item. `compute` gets the missing ones, and what it yields is saved as it comes."""
        keys = [digest(*parts(item)) for item in items]
        known = self.cache.memos(set(keys))
        missing = {key: item for key, item in zip(keys, items, strict=True) if key not in known}
        if missing:
            logger.info("%s %d %s with %s; %d were cached", label, len(missing), unit, owner, len(known))
            missing_keys, unsaved, saved_at = list(missing), {}, time.monotonic()
            with progress_bar(self.progress, label, len(missing), unit) as bar:
                try:
                    for index, value in compute(list(missing.values())):
                        known[missing_keys[index]] = unsaved[missing_keys[index]] = value
                        self.computed[label] += 1
                        bar.update()
                        if time.monotonic() - saved_at > SAVE_SECONDS:
                            self.cache.add_memos(owner, unsaved)
                            unsaved, saved_at = {}, time.monotonic()
                finally:
                    self.cache.add_memos(owner, unsaved)
        return [known[key] for key in keys]
