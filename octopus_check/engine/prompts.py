"""Prompts to tokens, and tokens to text."""

import datetime
import re
from collections.abc import Sequence
from typing import Any

from transformers import AutoTokenizer

from octopus_check.common.errors import ClaimError, explained
from octopus_check.datatypes.models import Messages, ModelSource, PromptFormat, Tokens

# Some templates print today's date, which would change every prompt daily. This is Llama 3's own default.
TEMPLATE_DATE = datetime.datetime(2024, 7, 26)
TODAY = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")


class Tokenizer:
    def __init__(self, source: ModelSource) -> None:
        self.name = source.name
        with explained(f"cannot load the tokenizer of model {source.name}"):
            self.backend: Any = AutoTokenizer.from_pretrained(source.folder, trust_remote_code=source.trust_remote_code)
        self.eos: int | None = self.backend.eos_token_id

    def prompt(self, messages: Messages, form: PromptFormat) -> Tokens:
        chat = bool(self.backend.chat_template) if form.chat is None else form.chat
        text = self._render(messages, form) if chat else self._raw(messages)
        # A rendered chat already holds its special tokens; adding them again doubles BOS.
        special = not chat if form.add_special_tokens is None else form.add_special_tokens
        tokens = tuple(self.backend.encode(text, add_special_tokens=special, verbose=False))
        if not tokens:
            raise ClaimError(f"the tokenizer of model {self.name} makes no tokens of the prompt {text!r}")
        return tokens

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
        with explained(f"the chat template of model {self.name} refuses the prompt"):
            template = TODAY.sub(lambda call: repr(TEMPLATE_DATE.strftime(call[2])), self.backend.get_chat_template())
            if unused := [name for name in arguments if name not in template]:
                raise ClaimError(f"the chat template of {self.name} does not use the `chat` argument {unused[0]!r}")
            return str(
                self.backend.apply_chat_template(
                    conversation, chat_template=template, tokenize=False, add_generation_prompt=True, **arguments
                )
            )

    def _raw(self, messages: Messages) -> str:
        if len(messages) > 1:
            raise ClaimError(f"a system message or several turns need a chat template, and {self.name} runs without")
        return messages[0][1]
