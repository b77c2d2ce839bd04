"""What a checkpoint's JSON files say about generating. No tokenizer is loaded, so cached runs and locks need none."""

import json
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import ijson

from octopus_check.core.data.models import ModelSource
from octopus_check.core.errors import explained


def read_json(path: Path) -> dict[str, Any]:
    """Its keys that have a value. A file that is absent has none."""
    with explained(f"cannot read {path}"):
        stated = json.loads(path.read_bytes()) if path.is_file() else {}
        return {key: value for key, value in stated.items() if value is not None}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


class Checkpoint:
    def __init__(self, weights_folder: Path, tokenizer_folder: Path) -> None:
        self._weights, self._tokenizer = weights_folder, tokenizer_folder

    @cached_property
    def generation(self) -> dict[str, Any]:
        """The generation config, which older checkpoints keep inside their config.json."""
        for folder in (self._tokenizer, self._weights):
            if (path := folder / "generation_config.json").is_file():
                return read_json(path)
        config = read_json(self._weights / "config.json")
        return {key: value for key, value in config.get("text_config", {}).items() if value is not None} | config

    @cached_property
    def _tokenizer_config(self) -> dict[str, Any]:
        older, newer = (self._tokenizer / name for name in ("special_tokens_map.json", "tokenizer_config.json"))
        return read_json(older) | read_json(newer)

    def _special_token(self, role: str) -> str | None:
        token = self._tokenizer_config.get(role)
        return token.get("content") if isinstance(token, dict) else token

    def _tokenizer_part(self, key: str) -> Any:
        """A key of tokenizer.json. Those that we need come before its vocabulary, which is not read."""
        if not (path := self._tokenizer / "tokenizer.json").is_file():
            return None
        with explained(f"cannot read {path}"), path.open("rb") as file:
            return next(ijson.items(file, key), None)

    @property
    def special_tokens(self) -> dict[str, str]:
        """By the names under which a chat template knows them."""
        roles = (f"{role}_token" for role in ("bos", "eos", "unk", "sep", "pad", "cls", "mask"))
        return {role: token for role in roles if (token := self._special_token(role))}

    @cached_property
    def bos(self) -> str | None:
        return self._special_token("bos_token")

    @cached_property
    def eos(self) -> int | None:
        """The tokenizer's, which the generation config may lack."""
        listed = self._tokenizer_config.get("added_tokens_decoder", {})
        ids = {token["content"]: int(index) for index, token in listed.items()}
        ids |= {token["content"]: token["id"] for token in self._tokenizer_part("added_tokens") or ()}
        return ids.get(self._special_token("eos_token"))

    @property
    def adds_bos(self) -> bool:
        added = json.dumps(self._tokenizer_part("post_processor"), ensure_ascii=False)
        return self.bos is not None and (self.bos in added or self._tokenizer_config.get("add_bos_token", False))

    @property
    def has_chat_template(self) -> bool:
        return "chat_template" in self._tokenizer_config or (self._tokenizer / "chat_template.jinja").is_file()

    @property
    def chat_template(self) -> Any:
        path = self._tokenizer / "chat_template.jinja"
        return path.read_text(encoding="utf-8") if path.is_file() else self._tokenizer_config.get("chat_template")

    def starts_with_bos(self, text: str) -> bool:
        return bool(self.bos and text.startswith(self.bos))


@cache
def checkpoint_of(model: ModelSource) -> Checkpoint:
    return Checkpoint(Path(model.weights_folder), Path(model.folder))
