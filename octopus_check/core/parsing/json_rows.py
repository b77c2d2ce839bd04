"""The rows at a path in a JSON file, decoded one at a time, so that a large file is never in memory whole.

Streaming parsers refuse the NaN that Python writes for a missing score, so each row goes through `json` itself.
"""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, TextIO

from octopus_check.core.errors import ClaimError, unknown

EVERY = "*"
KEY_COLUMN = "key"  # holds the key that `*` stood for; a second one is `key_2`
CHUNK_CHARACTERS = 2**20
LONGEST_NUMBER = 64  # a value that ends nearer than this to the end of a chunk may be a number that was cut
SPACE = re.compile(r"[ \t\n\r]*")
DECODER = json.JSONDecoder()
JsonObject = dict[str, Any]


class NoRows(ClaimError):
    """The file is JSON, but the path does not lead to rows."""


class JsonStream:
    def __init__(self, file: TextIO, name: str) -> None:
        self.file, self.name = file, name
        self._text, self._position, self._lines_before = "", 0, 0

    def _read_more(self) -> bool:
        more = self.file.read(max(CHUNK_CHARACTERS, len(self._text) - self._position))
        if more:
            self._lines_before += self._text.count("\n", 0, self._position)
            self._text, self._position = self._text[self._position :] + more, 0
        return bool(more)

    def _invalid(self, problem: str, position: int) -> ClaimError:
        line = self._lines_before + self._text.count("\n", 0, position) + 1
        return ClaimError(f"{self.name}: not valid JSON: {problem} (line {line})")

    def peek(self) -> str:
        """The next character that is not white space, or nothing at the end."""
        while True:
            space = SPACE.match(self._text, self._position)
            assert space is not None
            self._position = space.end()
            if self._position < len(self._text) or not self._read_more():
                return self._text[self._position : self._position + 1]

    def _take(self, expected: str) -> str:
        found = self.peek()
        if not found or found not in expected:
            raise self._invalid(f"expected {' or '.join(map(repr, expected))}", self._position)
        self._position += 1
        return found

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = DECODER.raw_decode(self._text, self._position)
            except json.JSONDecodeError as error:
                if self._read_more():
                    continue
                raise self._invalid(error.msg, error.pos) from error
            except ValueError as error:
                raise self._invalid(str(error), self._position) from error
            if len(self._text) - end > LONGEST_NUMBER or not self._read_more():
                self._position = end
                return value

    def is_at_container(self) -> bool:
        return self.peek() in ("[", "{")

    def members(self) -> Iterator[str | int]:
        """Each key of an object, or index of a list. The caller reads its value before asking for the next."""
        closing = "]" if self._take("[{") == "[" else "}"
        if self.peek() == closing:
            self._take(closing)
            return
        index = 0
        while True:
            yield index if closing == "]" else self._key()
            if self._take(f",{closing}") == closing:
                return
            index += 1

    def _key(self) -> str:
        if self.peek() != '"':
            raise self._invalid("expected a key in double quotes", self._position)
        key: str = self.value()
        self._take(":")
        return key

    def skip(self) -> None:
        if not self.is_at_container():
            self.value()
            return
        for key in self.members():
            if isinstance(key, str):
                self.skip()
            else:
                self.value()

    def require_end(self) -> None:
        if self.peek():
            raise self._invalid("more follows the first value; the name of JSON Lines ends in .jsonl", self._position)


def records(stream: JsonStream, path: str | None, is_line: bool = False) -> Iterator[JsonObject]:
    """`is_line` is for one line of JSON Lines, which is itself an item of a list."""
    steps = path.strip("/").split("/") if path else []
    try:
        yield from _walk(stream, steps, "value", keys=0, is_nested=is_line)
    except RecursionError as error:
        raise ClaimError(f"{stream.name}: not valid JSON: it is nested too deeply") from error
    stream.require_end()


def _walk(stream: JsonStream, steps: Sequence[str], name: str, keys: int, is_nested: bool) -> Iterator[JsonObject]:
    """`name` is the last key on the path. `keys` counts the keys that `*` has stood for so far."""
    if not steps:
        yield from _rows_here(stream, name, is_nested)
    elif not stream.is_at_container():
        raise NoRows(f"{stream.name}: `rows` goes on to {steps[0]!r} after a single value")
    elif steps[0] == EVERY:
        yield from _in_every_member(stream, steps[1:], name, keys)
    else:
        yield from _in_one_member(stream, steps, keys, is_nested)


def _in_every_member(stream: JsonStream, steps: Sequence[str], name: str, keys: int) -> Iterator[JsonObject]:
    column = f"{KEY_COLUMN}_{keys + 1}" if keys else KEY_COLUMN
    for key in stream.members():
        own = {column: key} if isinstance(key, str) else {}
        for record in _walk(stream, steps, name, keys + len(own), is_nested=True):
            yield own | record


def _in_one_member(stream: JsonStream, steps: Sequence[str], keys: int, is_nested: bool) -> Iterator[JsonObject]:
    """Within an item of a list, the item's other fields are columns of each row, such as the prompt of its samples."""
    seen: list[str] = []
    beside: JsonObject = {}
    nested: list[JsonObject] = []
    for key in map(str, stream.members()):
        seen.append(key)
        if key == steps[0] and is_nested:
            nested = list(_walk(stream, steps[1:], key, keys, is_nested))
        elif key == steps[0]:
            yield from _walk(stream, steps[1:], key, keys, is_nested)
        elif is_nested:
            beside[key] = stream.value()
        else:
            stream.skip()
    if steps[0] not in seen:
        raise NoRows(f"{stream.name}: in `rows`, {unknown('step', steps[0], seen[:30])}")
    yield from (beside | record for record in nested)


def _rows_here(stream: JsonStream, name: str, is_nested: bool) -> Iterator[JsonObject]:
    if stream.peek() == "[":
        for _ in stream.members():
            yield _record(stream.value(), name, is_nested, stream.name)
    elif is_nested:
        yield _record(stream.value(), name, is_nested, stream.name)
    else:
        yield from _from_columns(stream.value(), stream.name)


def _record(value: Any, name: str, is_nested: bool, file: str) -> JsonObject:
    if isinstance(value, dict):
        return value
    if not is_nested or isinstance(value, list):
        raise NoRows(f"{file}: expected each row to be an object, and found {json.dumps(value)[:40]}")
    return {name: value}


def is_columns(value: Any) -> bool:
    """Whether it is an object of equally long lists of single values."""
    if not isinstance(value, dict) or not all(isinstance(each, list) for each in value.values()):
        return False
    is_flat = not any(isinstance(item, dict | list) for each in value.values() for item in each)
    return is_flat and len(set(map(len, value.values()))) == 1


def _from_columns(value: Any, file: str) -> Iterator[JsonObject]:
    if not is_columns(value):
        raise NoRows(f"{file}: a JSON recording is a list of rows, or has one at the path that `rows` gives")
    return (dict(zip(value, fields, strict=True)) for fields in zip(*value.values(), strict=True))
