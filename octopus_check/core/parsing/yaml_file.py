"""YAML as mappings, lists and text. The schema types each value, so `no`, `1e3` and `1.10` stay as written."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from octopus_check.core import limits
from octopus_check.core.errors import ClaimError
from octopus_check.core.files import shown

KeyPath = tuple[str | int, ...]
NULLS = ("", "~", "null", "Null", "NULL")
LINE_BREAKS = re.compile("[\n\x85\u2028\u2029]")
# Two spaces before and one after is how people write a comment. Anything else may be part of the text.
DOUBTFUL_COMMENT = re.compile(r"[ \t]#|[ \t]+#[^\s#]")
SYNTAX_HINTS = (
    ("\t", "YAML is indented with spaces, not tabs."),
    ("<<<<<<<", "The file has an unresolved merge conflict."),
    ("\xa0", "The file has no-break spaces; replace them with ordinary ones."),
    ("[#", 'A `#` starts a comment; write 26221 or "#26221".'),
)
QUOTE_HINT = "Text with `: `, `#` or brackets in it needs quotes; inside [...], so do `?` and `,`."


class Scalar(str):
    """A value's text. `doubt` says how YAML may have changed it from what was meant, if it is prose."""

    plain = False
    doubt: str | None = None


@dataclass
class YamlFile:
    path: Path
    data: Any = None
    lines: dict[KeyPath, int] = field(default_factory=dict)

    def line(self, keys: KeyPath) -> int:
        return next((self.lines[keys[:n]] for n in range(len(keys), 0, -1) if keys[:n] in self.lines), 1)

    def problem(self, keys: KeyPath, message: str) -> str:
        name = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys).removeprefix(".")
        return f"{shown(self.path)}:{self.line(keys)}: {name + ': ' if name else ''}{message}"


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


class _Reader:
    def __init__(self, path: Path, text: str) -> None:
        self.file, self.text_lines = YamlFile(path), LINE_BREAKS.split(text)
        # libyaml, unlike PyYAML's own parser, accepts the `?` of an unquoted question inside [...].
        self.events: Iterator[Any] = yaml.parse(text, yaml.CSafeLoader)
        self.anchors: dict[str, tuple[Any, int]] = {}
        self.size = 0

    def fail(self, event: Any, message: str) -> ClaimError:
        return ClaimError(f"{shown(self.file.path)}:{_line(event)}: {message}")

    def read(self) -> YamlFile:
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                data = self.value(next(self.events), ())
                if data is not None and self.file.data is not None:
                    raise self.fail(event, "a second YAML document starts here; give each claim its own file")
                self.file.data = self.file.data if data is None else data
        return self.file

    def value(self, event: Any, keys: KeyPath) -> Any:
        self.file.lines.setdefault(keys, _line(event))
        if len(keys) > limits.YAML_DEPTH:
            raise self.fail(event, f"nested deeper than the limit of {limits.YAML_DEPTH} levels")
        size_before, self.size = self.size, self.size + 1
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self.fail(event, f"*{event.anchor} names no earlier anchor; text that starts with * needs quotes")
            value, size = self.anchors[event.anchor]
            self.size += size
        elif event.tag:
            raise self.fail(event, f"YAML tags ({event.tag}) are not allowed; text that starts with ! needs quotes")
        else:
            kinds = {yaml.ScalarEvent: self.scalar, yaml.SequenceStartEvent: self.sequence}
            value = kinds.get(type(event), self.mapping)(event, keys)
            if event.anchor:
                self.anchors[event.anchor] = value, self.size - size_before
        if self.size > limits.YAML_VALUES:
            raise self.fail(event, f"more than the limit of {limits.YAML_VALUES:,} values, with aliases expanded")
        return value

    def scalar(self, event: Any, _keys: KeyPath) -> Scalar | None:
        if not event.style and event.value in NULLS:
            return None
        scalar = Scalar(event.value)
        scalar.plain = not event.style
        self.size += len(scalar) // 100  # so that aliases cannot multiply a long text either
        if scalar.plain and DOUBTFUL_COMMENT.match(self.text_lines[event.end_mark.line], event.end_mark.column):
            scalar.doubt = "YAML drops the text from `#` on; put it in quotes, or two spaces before a `# comment`"
        elif scalar.plain and event.anchor:
            scalar.doubt = f"YAML drops the leading `&{event.anchor}`; put the text in quotes"
        return scalar

    def sequence(self, start: Any, keys: KeyPath) -> list[Any]:
        items: list[Any] = []
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            items.append(self.value(event, (*keys, len(items))))
            if start.flow_style and len(items) > 1 and _looks_split(items[-2], items[-1]):
                items[-1].doubt = f"a comma splits {items[-2] + ', ' + items[-1]!r} in two; put each text in quotes"
        return items

    def mapping(self, _start: Any, keys: KeyPath) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self.fail(event, f"a key must be plain text. {QUOTE_HINT}")
            own = (*keys, event.value)
            if event.value in entries:
                raise self.fail(event, f"key {event.value!r} is repeated (first on line {self.file.lines[own]})")
            self.file.lines[own] = _line(event)
            value = self.value(next(self.events), own)
            if event.value == "<<" and isinstance(value, dict):
                merged = value | merged
            else:
                entries[event.value] = value
        return merged | entries


def _looks_split(first: object, second: object) -> bool:
    """Whether two items of a [...] list read like one sentence with a comma in it."""
    if not (isinstance(first, Scalar) and isinstance(second, Scalar) and first.plain and second.plain):
        return False
    return first[-1].isalnum() and (second[-1] in ".?!" or (first[0].isupper() and not second[0].isupper()))


def parse(path: Path, text: str) -> YamlFile:
    try:
        return _Reader(path, text).read()
    except yaml.MarkedYAMLError as error:
        marks = [getattr(mark, "line", 0) + 1 for mark in (error.problem_mark, error.context_mark)]
        context = f" ({error.context} from line {marks[-1]})" if error.context else ""
        hint = next((hint for sign, hint in SYNTAX_HINTS if sign in text), QUOTE_HINT)
        raise ClaimError(f"{shown(path)}:{marks[0]}: not valid YAML: {error.problem}{context}. {hint}") from error
    except (yaml.YAMLError, UnicodeError) as error:
        raise ClaimError(f"{shown(path)}: not valid YAML: {error}") from error
