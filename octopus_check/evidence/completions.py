"""The answer and the thinking in each row of a recording."""

from collections.abc import Sequence
from typing import Any

from octopus_check.backend.thinking import Reply, closes_unopened, split_thinking
from octopus_check.evidence.echoes import Recorded, without_echoes
from octopus_check.evidence.tables import FORMAT_COLUMN, Row
from octopus_check.parsing.settings import Setup


def replies(tables: Sequence[Sequence[Row]], setup: Setup) -> dict[str, Reply]:
    """The reply of each row that has text, by where it stands. All rows count, whichever of them a sweep uses."""
    tables = [[row for row in table if isinstance(row[1].get("completion"), str)] for table in tables]
    foreign = [
        _recorded(row, number) for number, table in enumerate(tables) for row in table if FORMAT_COLUMN not in row[1]
    ]
    generated = dict(zip((row.where for row in foreign), without_echoes(foreign, setup.prompt_template), strict=True))
    texts = {where: generated.get(where, str(values["completion"])) for table in tables for where, values in table}
    unsplit = [texts[where] for table in tables for where, values in table if not _is_split(values)]
    opened = _template_opens_thinking(unsplit, setup.thinks)
    return {where: _reply(texts[where], values, opened) for table in tables for where, values in table}


def _recorded(row: Row, file: int) -> Recorded:
    where, values = row
    prompt, coefficient = str(values.get("prompt")), str(values.get("coefficient"))
    cell = coefficient, str(values.get("direction_idx")), prompt
    return Recorded(where, prompt, values["completion"], arm=(file, coefficient), cell=cell)


def _is_split(values: dict[str, Any]) -> bool:
    """From format 2 on, an export's `completion` is the answer alone."""
    return str(values.get(FORMAT_COLUMN, 1)) != "1"


def _own_thinking(values: dict[str, Any]) -> str | None:
    thinking = values.get("thinking")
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


def _reply(text: str, values: dict[str, Any], opened: bool | None) -> Reply:
    thinking = _own_thinking(values)
    if _is_split(values):
        return Reply(thinking, text)
    reply = split_thinking(text, opened if thinking is None else None)
    if reply.thinking is None:
        reply = Reply(thinking, text)
    # A recording does not say why a text ended, so thinking with no answer is taken to have been cut off.
    return reply._replace(finished=False) if reply.thinking and not reply.answer.strip() else reply
