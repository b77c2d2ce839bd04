"""Decoding that keeps some special tokens, such as those that mark a model's thinking."""

from collections.abc import Sequence

from octopus_check.engine.prompts import Tokenizer


class MarkerDecoder:
    def __init__(self, tokenizer: Tokenizer, markers: Sequence[str]) -> None:
        self.backend = tokenizer.backend
        added = {index for index, token in self.backend.added_tokens_decoder.items() if token.special}
        special = added | set(self.backend.all_special_ids)
        self.kept = {index for index in special if self.backend.convert_ids_to_tokens(index) in markers}
        self.dropped = special - self.kept

    def text(self, tokens: Sequence[int]) -> str:
        shown = [token for token in tokens if token not in self.dropped]
        return str(self.backend.decode(shown, skip_special_tokens=False))
