"""Answers and foils as they are written: a text, a token's id, or several of those."""

import ast
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any

from pydantic import BeforeValidator, PlainValidator

from octopus_check.core.data.samples import token_answer
from octopus_check.core.errors import ClaimError
from octopus_check.core.parsing.closed import Closed, Invalid, refuse_repeats
from octopus_check.core.parsing.records import parse_json
from octopus_check.core.parsing.values import Index, Several, prose

TOKEN_KEY = "token_id"
DIGITS = re.compile(r"\s*([0-9]{1,9})(?:\.0)?\s*")  # pandas writes 52.0 in a column with a blank
EMPTY_ANSWER = "is empty, so there would be nothing to score or to look for"


class TokenId(Closed):
    """An answer or a foil that is one token of the model."""

    token_id: Index
    """Its id in the model's tokenizer."""


def is_nan(value: Any) -> bool:
    """As a blank in a pandas column is."""
    return isinstance(value, float) and math.isnan(value)


def _token(written: Any) -> str:
    if not (found := DIGITS.fullmatch(str(written))):
        raise ValueError(f"{written!r} is not a token id")
    return token_answer(int(found[1]))


def _answer(value: Any) -> str:
    if isinstance(value, dict) and value.keys() == {TOKEN_KEY}:
        return _token(value[TOKEN_KEY])
    if value is None or is_nan(value) or not str(value).strip(" "):
        raise ValueError(EMPTY_ANSWER)
    if str(value).startswith("\xa0"):
        raise ValueError("starts with a no-break space, which has other tokens; replace it with an ordinary one")
    if isinstance(value, str) and value.isspace():  # a line break can be the next token
        return str(value)
    return str(prose(value))


def _answers(value: Any) -> tuple[str, ...]:
    answers = tuple(map(_answer, value if isinstance(value, list | tuple) else [value]))
    if not answers:
        raise ValueError(EMPTY_ANSWER)
    refuse_repeats(answers, "the answer")
    return answers


Answers = Annotated[
    tuple[str, ...], PlainValidator(_answers, json_schema_input_type=str | TokenId | list[str | TokenId])
]
Foils = Several[Annotated[str, BeforeValidator(_answer, json_schema_input_type=str | TokenId)]]


def require_an_answer(answers: Sequence[str], foils: Sequence[str]) -> None:
    if foils and not answers:
        raise Invalid("foils need an `answer` to stand against", "foils")


def foil_among(answers: Sequence[str], foils: Sequence[str]) -> str | None:
    return next(filter(set(answers).__contains__, foils), None)


def list_in(value: Any) -> list[Any] | None:
    """A list, or the text of one as JSON or pandas writes it."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        with suppress(ClaimError):
            return list(parse_json(value, ""))
        with suppress(ValueError, SyntaxError, RecursionError):
            value = ast.literal_eval(value.strip())
    return value if isinstance(value, list) else None
