"""Output in an encoding that lacks some characters, as a file redirected on Windows has."""

import codecs
import io
from typing import TextIO

HANDLER = "octopus_check.spell_out"
SPELLINGS = {"→": "->", "←": "<-", "≥": ">=", "≤": "<=", "−": "-", "≈": "~", "≠": "!=", "∞": "inf"}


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
