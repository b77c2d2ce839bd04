"""Lets `-k` name variants as their ids do. pytest's own expressions have no `=` or `,`."""

import re

PART = r"\w+=[\w.+/-]+"
VARIANT = re.compile(rf"(?P<name>[\w.:+/-]*)\[(?P<parts>{PART}(?:,{PART})*)\]|(?P<bare>{PART}(?:,{PART})*)")


def keyword(part: str) -> str:
    """In brackets, so that `seed=1` does not also match `seed=10`."""
    return f"[{part.replace('=', ':')}]"


def translated(expression: str) -> str:
    def all_of(found: re.Match[str]) -> str:
        words = [found["name"], *map(keyword, (found["parts"] or found["bare"]).split(","))]
        return f"({' and '.join(filter(None, words))})"

    return VARIANT.sub(all_of, expression)
