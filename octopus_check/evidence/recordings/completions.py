"""The answer and the thinking in each row of a recording."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from octopus_check.backend.thinking import Reply, closes_unopened, split_thinking
from octopus_check.core.parsing.settings import Setup
from octopus_check.evidence.recordings.echoes import Recorded, without_echoes
from octopus_check.evidence.recordings.rows import NO_NUMBER, Row, is_blank
from octopus_check.evidence.recordings.tables import FORMAT_COLUMN

STAND_IN_COLUMN = "stands_for_no_text"
SPECIAL_TOKENS = re.compile(
    r"(?:\s|<[|｜][^<>]{1,40}[|｜]>|</?(?:s|[be]os|pad|unk|mask|unused\d+|(?:start|end)_of_turn)>|\[(?:PAD|UNK|[BE]OS|SEP)\])++"
)


class TextRows(NamedTuple):
    """The rows of one file that have text, and the prompt of each."""

    rows: Sequence[Row]
    prompts: Sequence[str]


def changed_replies(tables: Sequence[TextRows], setup: Setup) -> dict[int, Reply]:
    """The replies that are not just their row's completion, by the row's `id`.

    All rows count towards what is taken for an echo, whichever of them a sweep uses.
    """
    foreign = [each for number, table in enumerate(tables) for each in _recorded(table, number)]
    trimmed = zip(foreign, without_echoes(foreign, setup.prompt_template), strict=True)
    generated = {id(each.row): text for each, text in trimmed if text != each.completion}
    del foreign
    rows = [row for table in tables for row in table.rows]
    texts = [generated.get(id(row), row["completion"]) for row in rows]
    unsplit = [text for row, text in zip(rows, texts, strict=True) if not _is_split(row)]
    opened = _template_opens_thinking(unsplit, setup.thinks)
    replies = ((row, _reply(text, row, opened)) for row, text in zip(rows, texts, strict=True))
    return {id(row): reply for row, reply in replies if reply != Reply(None, row["completion"])}


def is_stand_in(text: str, row: Row) -> bool:
    """What a table, or a decoder that keeps special tokens, writes for no text. An export says where it has one."""
    is_marker = text.strip().lower() in NO_NUMBER or SPECIAL_TOKENS.fullmatch(text)
    return bool(is_marker and text.strip()) and (FORMAT_COLUMN not in row or not is_blank(row.get(STAND_IN_COLUMN)))


def _recorded(table: TextRows, file: int) -> Iterator[Recorded]:
    group = cache(lambda *parts: parts)  # one tuple for all the rows of an arm or a cell
    for row, prompt in zip(table.rows, table.prompts, strict=True):
        if FORMAT_COLUMN not in row:
            coefficient, direction = str(row.get("coefficient")), str(row.get("direction_idx"))
            yield Recorded(
                row, prompt, row["completion"], group(file, coefficient), group(coefficient, direction, prompt)
            )


def _is_split(row: Row) -> bool:
    """From format 2 on, an export's `completion` is the answer alone."""
    return str(row.get(FORMAT_COLUMN, 1)) != "1"


def _own_thinking(row: Row) -> str | None:
    thinking = row.get("thinking")
    return thinking if isinstance(thinking, str) and thinking.lower() not in ("true", "false") else None


def _template_opens_thinking(texts: Sequence[str], thinks: bool | None) -> bool | None:
    """If it does, a text with no tag at all ends inside the thinking. None leaves it to each text."""
    only_closed = sum(map(closes_unopened, texts))
    with_both = sum(split_thinking(text, opened=None).thinking is not None for text in texts) - only_closed
    if thinks is False:  # so a few closing tags are a steered model's strays
        return only_closed > len(texts) / 2
    if only_closed > with_both or (thinks and not with_both):
        return True
    return None


def _reply(text: str, row: Row, opened: bool | None) -> Reply:
    thinking = _own_thinking(row)
    if _is_split(row):
        return Reply(thinking, text)
    reply = split_thinking(text, opened if thinking is None else None)
    if reply.thinking is None:
        reply = Reply(thinking, text)
    # A recording does not say why a text ended, so thinking with no answer is taken to have been cut off.
    return reply._replace(finished=False) if reply.thinking and not reply.answer.strip() else reply
