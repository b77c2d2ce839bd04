"""What a column seems to hold, by its name and its values. For refusals, hints and `import`, never for measuring."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from octopus_check.evidence.recordings.rows import Row, as_number, column_names, is_blank_number
from octopus_check.metrics.model.numeric import YES_NO


def with_words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?:^|[_.])(?:{pattern})(?:[_.]|$)")


DOSE_NAME = re.compile(
    with_words(
        "co_?ef+[a-z]*|alpha|lambda|strength|dose|dosage|scale|scaling|mult|multiplier|factor|magnitude|intensity"
        "|steer[a-z]*|clamp[a-z]*|ablat[a-z]*|perturbation"
    ).pattern
    + "|^(?:c|α|λ|beta|gamma|weight|level|amount|gain)$"
)
INDEX_NAME = re.compile(r"idx|index|seed|sample|repeat|trial|(?:^|_)(?:id|i|run|rep|batch)(?:_|$)")
DESIGN_NAME = with_words("condition|arm|group|setting|variant|type|method|intervention|treatment|key")
PROMPT_NAME = with_words("prompts?|instructions?|questions?|quer(?:y|ies)|inputs?|requests?|messages|context|goal")
COMPLETION_NAME = with_words(
    "completions?|responses?|resps|outputs?|generations?|generated|gens?|texts?|answers?|repl(?:y|ies)|continuations?"
)
OTHER_AUTHOR_NAME = with_words("judge[a-z]*|grader|gold|truth|reference|expected|label")
ABOUT_NAME = with_words(
    "judge[a-z]*|reason[a-z]*|rationale|explanation|description|comments?|notes?|system|label|concept|category|title"
    "|thinking|target"
)
STEERED_WORD = re.compile(r"(?<![a-z])(?<!no[_ -])(?<!non[_ -])(?<!not[_ -])(?:steer|clamp|ablat|amplif|suppress)")
PROSE_CHARACTERS = 30
CHOICE_CHARACTERS = 3
LOOKED_AT = 200  # rows, spread over the file


def some_values(rows: Sequence[Row], column: str) -> list[Any]:
    values = (row.get(column) for row in rows[:: len(rows) // LOOKED_AT + 1])
    return [value for value in values if not is_blank_number(value)]


def is_yes_or_no(value: Any) -> bool:
    return str(value).strip().lower() in YES_NO


def _is_text(value: Any) -> bool:
    if isinstance(value, list):
        return any(isinstance(item, str | dict) for item in value)
    return isinstance(value, str) and as_number(value) is None and not is_yes_or_no(value)


def _holds_text(rows: Sequence[Row], column: str) -> bool:
    return any(map(_is_text, some_values(rows, column)))


def _holds_replies(rows: Sequence[Row], column: str) -> bool:
    """A choice such as " (A)" is no reply that could be broken."""
    return any(_is_text(value) and len(str(value).strip()) > CHOICE_CHARACTERS for value in some_values(rows, column))


def holds_prose(rows: Sequence[Row], column: str) -> bool:
    """Long texts that differ. A broken completion need not have a space in it."""
    texts = {value for value in some_values(rows, column) if isinstance(value, str)}
    is_long = sum(map(len, texts)) > PROSE_CHARACTERS * len(texts)
    return is_long and any(" " in text.strip() for text in texts)


def like_prompts(rows: Sequence[Row]) -> list[str]:
    named = [column for column in column_names(rows) if PROMPT_NAME.search(column) and not ABOUT_NAME.search(column)]
    likely = [column for column in named if not INDEX_NAME.search(column) and _holds_text(rows, column)]
    return sorted(likely, key=lambda column: (column != "prompt", not holds_prose(rows, column)))


def like_completions(rows: Sequence[Row], known: Collection[str] = ()) -> list[str]:
    """The columns, other than `known` ones, that may hold what a model wrote. The likeliest come first."""
    columns = [column for column in column_names(rows) if column not in known and not OTHER_AUTHOR_NAME.search(column)]
    named = [column for column in columns if COMPLETION_NAME.search(column) and _holds_replies(rows, column)]
    unnamed = [
        column for column in columns if not (column in named or PROMPT_NAME.search(column) or ABOUT_NAME.search(column))
    ]
    named.sort(key=lambda column: (column != "completion", bool(PROMPT_NAME.search(column))))
    return named + [column for column in unnamed if holds_prose(rows, column)]


def like_doses(rows: Sequence[Row]) -> list[str]:
    named = [column for column in column_names(rows) if DOSE_NAME.search(column)]
    return [column for column in named if any(as_number(value) is not None for value in some_values(rows, column))]
