"""Text from models and studies, made safe for a terminal or a page, in any encoding."""

import codecs
import html
import io
import re
from collections.abc import Sequence
from typing import TextIO

CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
HANDLER = "octopus_check.spell_out"
SPELLINGS = {"→": "->", "←": "<-", "≥": ">=", "≤": "<=", "−": "-", "≈": "~", "≠": "!=", "∞": "inf", "█": "#"}


def printable(text: str) -> str:
    """A model's or a study's text cannot move the cursor or recolour the terminal."""
    return CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def _escaped(text: str) -> str:
    return html.escape(printable(text))


def html_text(text: str) -> str:
    return f'<p style="white-space: pre-wrap">{_escaped(text)}</p>'


def html_table(rows: Sequence[Sequence[str]], title: str = "", note: str = "") -> str:
    """The first of `rows` is the header."""
    lines = [f"<caption>{_escaped(title)}</caption>"] if title else []
    for number, row in enumerate(rows):
        tag = "td" if number else "th"
        cells = (f'<{tag} style="text-align: left; white-space: pre-wrap">{_escaped(each)}</{tag}>' for each in row)
        lines.append(f"<tr>{''.join(cells)}</tr>")
    return f"<table>{''.join(lines)}</table>{html_text(note) if note else ''}"


def html_block(title: str, *parts: str) -> str:
    """Without these classes, Jupyter would typeset the text between two dollar signs as mathematics."""
    return f'<div class="tex2jax_ignore mathjax_ignore"><h4>{_escaped(title)}</h4>{"".join(parts)}</div>'


def _spell_out(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    lacking = error.object[error.start : error.end]
    return "".join(SPELLINGS.get(character) or ascii(character)[1:-1] for character in lacking), error.end


codecs.register_error(HANDLER, _spell_out)


def tolerate_any_text(*streams: TextIO | None) -> None:
    """Characters that a stream cannot encode are spelt in ASCII, or escaped."""
    for stream in streams:
        if isinstance(stream, io.TextIOWrapper) and codecs.lookup(stream.encoding).name != "utf-8":
            stream.reconfigure(errors=HANDLER)
