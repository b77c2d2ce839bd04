"""The tokens that an intervention acts on, as they are written."""

from typing import Annotated, Any, Literal, cast, get_args

from pydantic import PlainSerializer, PlainValidator

from octopus_check.core.data.requests import Positions
from octopus_check.core.parsing.closed import Closed, refuse_repeats
from octopus_check.core.parsing.values import Count, Text, whole

SPANS = get_args(Positions)  # these need no knowledge of a prompt
FORMS = "all, prompt, completion, last, indices such as [2, -3], or {field: NAME}"


class FieldTokens(Closed):
    """The tokens of the words that a field of the prompt holds."""

    field: Text
    """A field of the prompt, or a slot of its template."""
    occurrence: Count | None = None
    """Which one, from 1, where the prompt has these words more than once."""
    token: Literal["all", "first", "last", "before", "after"] = "all"
    """All their tokens, their `first` or `last`, or the one token `before` or `after` them."""

    def __str__(self) -> str:
        which = f"occurrence {self.occurrence} of " if self.occurrence else ""
        token = {"all": "", "first": "the first token of ", "last": "the last token of "}
        return f"{token.get(self.token, f'the token {self.token} ')}{which}the field {self.field}"


Named = Literal["last"] | tuple[int, ...] | FieldTokens
TokenChoice = Positions | Named


def _choice(value: Any) -> Any:
    if isinstance(value, dict | FieldTokens):
        return FieldTokens.model_validate(value)
    if value in (*SPANS, "last"):
        return str(value)
    try:
        indices = [whole(each) for each in (value if isinstance(value, list | tuple) else [value])]
    except ValueError:
        indices = []
    if not indices:
        raise ValueError(f"unknown value {value!r}. Valid choices: {FORMS}")
    refuse_repeats(indices, "the position")
    return "last" if indices == [-1] else tuple(sorted(indices))


def _dumped(choice: TokenChoice) -> Any:
    return choice.model_dump(exclude_defaults=True) if isinstance(choice, FieldTokens) else choice


WrittenTokens = Annotated[
    TokenChoice,
    PlainValidator(_choice, json_schema_input_type=Literal[Positions, "last"] | int | list[int] | FieldTokens),
    PlainSerializer(_dumped),
]


def is_named(choice: TokenChoice) -> bool:
    """Whether it names tokens of the prompt, which then differ from prompt to prompt."""
    return choice not in SPANS


def span_of(choice: TokenChoice) -> Positions:
    return "prompt" if is_named(choice) else cast("Positions", choice)


def in_words(choice: TokenChoice) -> str:
    """Also as a recording's column `positions` has it."""
    return " ".join(map(str, choice)) if isinstance(choice, tuple) else str(choice)
