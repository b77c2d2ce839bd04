"""Finds where a JSON value holds rows, for messages and for `import`."""

from collections.abc import Iterator
from typing import Any

from octopus_check.evidence.column_roles import COMPLETION_NAME
from octopus_check.evidence.json_rows import EVERY, is_columns

MOST_CONDITIONS = 12  # an object with more keys, all of one shape, is keyed by unit
DEEPEST = 6


def row_paths(value: Any, is_line: bool = False) -> list[str]:
    """Each value of `rows` that would give rows. It is empty text for a file that needs none."""
    paths = _below_item(value, 0) if is_line else list(_paths(value, 0))
    return ["/".join(path) for path in paths]


def _is_rows(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


def _is_conversation(value: Any) -> bool:
    return _is_rows(value) and all("role" in item for item in value)


def _paths(value: Any, depth: int) -> Iterator[tuple[str, ...]]:
    if depth > DEEPEST:
        return
    if _is_rows(value):
        yield from ((EVERY, *path) if path else () for path in _below_item(value[0], depth))
    elif is_columns(value):
        yield ()
    elif isinstance(value, list) and value and all(map(_is_rows, value)):
        yield (EVERY,)
    elif _is_keyed_by_unit(value):
        yield from ((EVERY, *path) for path in _below_item(next(iter(value.values())), depth))
    elif isinstance(value, dict):
        yield from ((key, *path) for key, item in value.items() if "/" not in key for path in _paths(item, depth + 1))


def _is_keyed_by_unit(value: Any) -> bool:
    is_large = isinstance(value, dict) and len(value) > MOST_CONDITIONS
    return is_large and len({type(item) for item in value.values()}) == 1


def _below_item(item: Any, depth: int) -> list[tuple[str, ...]]:
    """The paths to the samples within an item. The empty path says that it is itself a row."""
    paths: list[tuple[str, ...]] = []
    for key, value in item.items() if isinstance(item, dict) else ():
        is_texts = isinstance(value, list) and bool(value) and all(isinstance(each, str) for each in value)
        if is_texts and COMPLETION_NAME.search(key.lower()):
            paths.append((key,))
        elif _is_rows(value) and not _is_conversation(value):
            paths += [(key, *path) for path in _paths(value, depth + 1)]
    return paths or [()]
