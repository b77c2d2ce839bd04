"""One prompt as it is written: its text or turns, and perhaps an answer, foils and other fields."""

import difflib
import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, JsonValue, model_validator

from octopus_check.datatypes.samples import Prompt
from octopus_check.parsing.closed import Closed, Invalid
from octopus_check.parsing.settings import typed
from octopus_check.parsing.values import Several, Text, prose

TEXT_KEYS = ("user", "prompt", "text")  # names for the user's message; the first that is given counts
LIKE_A_KEY = 0.75  # a name this similar to a key is taken for a slip, and not for a field


def _answer(value: Any) -> str:
    if value is None or _is_nan(value) or not str(value).strip(" "):
        raise ValueError("is empty, so there would be nothing to score or to look for")
    if str(value).startswith("\xa0"):
        raise ValueError("starts with a no-break space, which has other tokens; replace it with an ordinary one")
    if isinstance(value, str) and value.isspace():  # a line break can be the next token
        return str(value)
    return str(prose(value))


def _is_nan(value: Any) -> bool:
    """As a blank in a pandas column is."""
    return isinstance(value, float) and math.isnan(value)


Answer = Annotated[str, BeforeValidator(_answer)]


class Message(Closed):
    """One turn of a conversation."""

    role: Literal["system", "user", "assistant"]
    """Who speaks."""
    content: Text
    """What they say."""


class Conversation(Closed):
    """A prompt with more than its text: a system message, several turns, an answer or fields of your own."""

    model_config = ConfigDict(json_schema_extra={"additionalProperties": True})
    system: Text | None = None
    """The system message."""
    user: Text | None = None
    """The user's message, or the whole of a raw prompt. `prompt` and `text` are other names for it."""
    messages: tuple[Message, ...] = Field((), min_length=1)
    """Every turn, ending with the user's."""
    answer: Answer | None = None
    """The right continuation, exactly as it follows the prompt: a leading space counts."""
    foils: Several[Answer] = ()
    """Wrong continuations, to compare the answer with."""
    fields: dict[str, JsonValue] = Field(default_factory=dict)
    """Values for Python metrics to read. Any other key of the prompt is one too."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        text_key = next((key for key in TEXT_KEYS if key in value), None)
        keys = {"user" if key == text_key else key: item for key, item in value.items()}
        if "answer" in keys and keys["answer"] is None:
            keys["answer"] = ""
        # A key with no value stays, and is refused: it is what YAML makes of the text after a comma.
        others = {key: keys.pop(key) for key in list(keys) if keys[key] is not None and cls._is_a_field(key)}
        fields = keys.get("fields", {})
        return keys | {"fields": typed(others | fields)} if (others or fields) and isinstance(fields, dict) else keys

    @classmethod
    def _is_a_field(cls, key: object) -> bool:
        return not difflib.get_close_matches(str(key).lower(), cls.valid_keys(), 1, LIKE_A_KEY)

    @model_validator(mode="after")
    def _complete(self) -> Self:
        turns = self.given("system", "user", "messages")
        if turns not in (["system", "user"], ["user"], ["messages"]) or self.model_fields_set == {"user"}:
            raise Invalid(
                "give `user` with `system`, `answer` or a field, or give `messages`; "
                "a prompt that only has `: ` in it needs quotes"
            )
        if self.messages and self.messages[-1].role != "user":
            raise Invalid("the last message must be the user's", "messages")
        if self.foils and self.answer is None:
            raise Invalid("foils need an `answer` to stand against", "foils")
        if self.answer in self.foils:
            raise Invalid(f"the foil {self.answer!r} is the answer itself, so the answer could never lead", "foils")
        return self

    @property
    def prompt(self) -> Prompt:
        turns: list[tuple[str, str]] = [(message.role, message.content) for message in self.messages]
        turns += [(role, text) for role, text in (("system", self.system), ("user", self.user)) if text]
        return Prompt(tuple(turns), self.answer, self.foils, self.fields)


def as_prompt(written: Any) -> Prompt:
    if _is_nan(written):
        raise Invalid("has no value")
    if isinstance(written, dict) and (len(written) > 1 or written.keys() & Conversation.model_fields.keys()):
        return Conversation.model_validate(written).prompt
    return Prompt.of(str(prose(written)))


def first_repeat(prompts: Sequence[Prompt]) -> int | None:
    first: dict[str, int] = {}
    return next((index for index, prompt in enumerate(prompts) if first.setdefault(prompt.id, index) != index), None)
