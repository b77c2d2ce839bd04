"""Spellings of one prompt: those that differ only in case, spacing or punctuation are one unit of evidence."""

import unicodedata
from functools import lru_cache

import regex

from octopus_check.common.digests import digest
from octopus_check.datatypes.samples import Prompt
from octopus_check.studies.rewordings import original_of

INVISIBLE = regex.compile(r"[\p{Cf}\p{Variation_Selector}]")
DASH = regex.compile(r"[\p{Pd}−]")
# Unicode's compatibility form would turn 2² into 22.
FOLDABLE = regex.compile(r"\P{No}+")
SEPARATOR = r"[\s\p{P}`]"
VARIABLE = r"(?<!\p{L}['’]?)[a-z](?!\p{L})"
# Punctuation is dropped, except where it is notation.
NOTATION = (
    rf"(?<=\d){SEPARATOR}++(?=\d)",  # 2-2, 2.2 and 2 2 are not 22
    r"(?<![\p{L}\p{N}.-])[-.](?=\d)",  # -5 and .5
    r"(?<=\d\s?)[%‰]",
    rf"(?<={VARIABLE})#",  # C#
    rf"(?<=(?:{VARIABLE}|\d)\s?)[-*/&](?=\s?(?:{VARIABLE}|\d))",  # a-b and x/2
    r"!(?==)",
)
PIECE = regex.compile(rf"(?P<notation>{'|'.join(NOTATION)})|{SEPARATOR}")


def _kept(piece: "regex.Match[str]") -> str:
    if piece["notation"] is None:
        return ""
    return "".join(piece["notation"].split()) or " "


def wording(text: str) -> str:
    """The text without its case, spacing and punctuation."""
    visible = INVISIBLE.sub("", text.replace("´", "'"))
    folded = FOLDABLE.sub(lambda run: unicodedata.normalize("NFKC", run[0]), visible).casefold()
    return PIECE.sub(_kept, " ".join(DASH.sub("-", folded).split()))


@lru_cache(maxsize=4096)
def unit_id(prompt: Prompt) -> str:
    """Equal for the spellings and rewordings of one prompt. Each keeps its own `Prompt.id`, and its own samples."""
    return digest([(role, wording(content)) for role, content in original_of(prompt).messages])[:12]
