"""YAML on one line, in which other people's text stays text."""

import re
import sys
from typing import Any

import yaml

from octopus_check.core.display import printable
from octopus_check.core.parsing.yaml_file import NULLS

PLAIN = re.compile(r"[\w./](?:[\w./ ()+-]*[\w.)])?", re.ASCII)


def flow(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{flow(key)}: {flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(flow, value)) + "]"
    if isinstance(value, int | float):
        return repr(value).removesuffix(".0")
    if PLAIN.fullmatch(value) and value not in NULLS:
        return str(value)
    return yaml.safe_dump(str(value), default_style='"', allow_unicode=True, width=sys.maxsize).strip()


def commented(line: str, comment: str) -> str:
    words = " ".join(printable(comment).split())
    readable = "".join(character if character.isprintable() else "?" for character in words)
    return f"{line}  # {readable}" if comment else line
