"""Prompts to tokens, and tokens to text."""

import datetime
import re
from collections.abc import Sequence
from typing import Any

from tokenizers.decoders import DecodeStream

from octopus_check.core.data.encoded_text import Span
from octopus_check.core.data.models import Messages, PromptFormat, Tokens
from octopus_check.core.errors import ClaimError, explained

# Some templates print today's date, which would change every prompt daily. This is Llama 3's own default.
TEMPLATE_DATE = datetime.datetime(2024, 7, 26)
TODAY = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")


class PromptTokenizer:
    def __init__(self, name: str, backend: Any) -> None:
        """`backend` is transformers' tokenizer of the model with this name, or acts as one."""
        self.name, self.backend = name, backend
        self.eos: int | None = self.backend.eos_token_id
        self.bos: int | None = self.backend.bos_token_id

    def prompt(self, messages: Messages, form: PromptFormat) -> Tokens:
        text = self.render(messages, form)
        tokens = tuple(
            self.backend.encode(text, add_special_tokens=self._adds_special_tokens(text, form), verbose=False)
        )
        if not tokens:
            raise ClaimError(f"the tokenizer of model {self.name} makes no tokens of the prompt {text!r}")
        return self._opening(tokens, form) + tokens

    def _opening(self, tokens: Tokens, form: PromptFormat) -> Tokens:
        """The BOS that `form` asks for, where neither the text nor the tokenizer has put it."""
        is_lacking = form.bos and not self.is_chat(form) and tokens[:1] != (self.bos,)
        return (self.bos,) if is_lacking and self.bos is not None else ()

    def is_chat(self, form: PromptFormat) -> bool:
        return bool(self.backend.chat_template) if form.chat is None else form.chat

    def _adds_special_tokens(self, text: str, form: PromptFormat) -> bool:
        if form.bos is not None and not self.is_chat(form):
            return False
        if form.add_special_tokens is not None:
            return form.add_special_tokens
        # A rendered chat already holds its special tokens, as does a raw text that starts with BOS.
        return not (self.is_chat(form) or (self.bos is not None and text.startswith(self.backend.bos_token)))

    def render(self, messages: Messages, form: PromptFormat) -> str:
        """The text that the model is given. A chat that ends with the user's turn opens the assistant's."""
        return self._render(messages, form) if self.is_chat(form) else self._raw(messages)

    def located(self, text: str, form: PromptFormat) -> tuple[Tokens, list[Span]]:
        """A rendered text's tokens, and the characters of each. An EOS that the tokenizer appends is left out."""
        with explained(f"the tokenizer of model {self.name} cannot locate its tokens in a text"):
            found = self.backend(
                text,
                add_special_tokens=self._adds_special_tokens(text, form),
                return_offsets_mapping=True,
                verbose=False,
            )
            tokens, spans = found["input_ids"], list(found["offset_mapping"])
        while len(spans) > 1 and spans[-1] == (0, 0):
            spans.pop()
        own = tuple(tokens[: len(spans)])
        opening = self._opening(own, form)
        return opening + own, [(0, 0)] * len(opening) + spans

    def pieces(self, tokens: Sequence[int], keep_special: bool = False) -> list[str]:
        """The text that each token adds. A character of several tokens comes with the last of them."""
        stream, backend = DecodeStream(skip_special_tokens=not keep_special), self.backend.backend_tokenizer
        return [stream.step(backend, token) or "" for token in tokens]

    def completion(self, text: str) -> Tokens:
        return tuple(self.backend.encode(text, add_special_tokens=False, verbose=False))

    def special_tokens(self) -> dict[int, str]:
        added = {index for index, token in self.backend.added_tokens_decoder.items() if token.special}
        return {index: self.backend.convert_ids_to_tokens(index) for index in added | {*self.backend.all_special_ids}}

    def text(self, tokens: Sequence[int], keep_special: bool = False) -> str:
        return str(self.backend.decode(list(tokens), skip_special_tokens=not keep_special))

    def _render(self, messages: Messages, form: PromptFormat) -> str:
        if not self.backend.chat_template:
            raise ClaimError(f"model {self.name} has no chat template; set `chat: false`")
        conversation = [{"role": role, "content": content} for role, content in messages]
        arguments = form.template_arguments
        opens_a_turn = messages[-1][0] != "assistant"
        with explained(f"the chat template of model {self.name} refuses the prompt"):
            template = TODAY.sub(lambda call: repr(TEMPLATE_DATE.strftime(call[2])), self.backend.get_chat_template())
            if unused := [name for name in arguments if name not in template]:
                raise ClaimError(f"the chat template of {self.name} does not use the `chat` argument {unused[0]!r}")
            return str(
                self.backend.apply_chat_template(
                    conversation,
                    chat_template=template,
                    tokenize=False,
                    add_generation_prompt=opens_a_turn,
                    **arguments,
                )
            )

    def _raw(self, messages: Messages) -> str:
        if len(messages) > 1:
            raise ClaimError(f"a system message or several turns need a chat template, and {self.name} runs without")
        return messages[0][1]
