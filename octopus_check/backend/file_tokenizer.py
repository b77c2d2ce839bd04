"""A tokenizer straight from a checkpoint's files, since transformers takes seconds to import. Only plans use it."""

import functools
from pathlib import Path
from typing import Any, NoReturn

import tokenizers
from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from octopus_check.backend.files.checkpoint import checkpoint_of
from octopus_check.core.data.models import ModelSource


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)


class FileTokenizer:
    """The part of transformers' interface that `PromptTokenizer` uses."""

    def __init__(self, model: ModelSource) -> None:
        checkpoint = checkpoint_of(model)
        self.backend_tokenizer = own = tokenizers.Tokenizer.from_file(str(Path(model.folder) / "tokenizer.json"))
        own.no_truncation()
        own.no_padding()
        self._roles = checkpoint.special_tokens
        self.bos_token, self.eos_token_id = checkpoint.bos, checkpoint.eos
        self.bos_token_id = own.token_to_id(self.bos_token) if self.bos_token else None
        self.all_special_ids = {own.token_to_id(token) for token in self._roles.values()} - {None}
        self.added_tokens_decoder, self.convert_ids_to_tokens = own.get_added_tokens_decoder(), own.id_to_token
        self.decode, self.chat_template = own.decode, checkpoint.chat_template
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.globals["raise_exception"] = _refuse
        self._compiled = functools.cache(environment.from_string)
        self._compiled(self.chat_template or "")  # fails now, if it needs more than this

    def __call__(self, text: str, add_special_tokens: bool, **_: object) -> dict[str, Any]:
        encoding = self.backend_tokenizer.encode(text, add_special_tokens=add_special_tokens)
        return {"input_ids": encoding.ids, "offset_mapping": encoding.offsets}

    def encode(self, text: str, add_special_tokens: bool, **_: object) -> Any:
        return self(text, add_special_tokens)["input_ids"]

    def get_chat_template(self) -> Any:
        return self.chat_template

    def apply_chat_template(self, conversation: list[dict[str, str]], chat_template: str, **arguments: Any) -> str:
        given = {"messages": conversation, "tools": None, "documents": None}
        return self._compiled(chat_template).render(given | self._roles | arguments)
