"""A generated sample's thinking and answer, found from its tokens. Cached text lacks tags that are special tokens."""

import bisect
import json
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from pathlib import Path

from octopus_check.backend.files import model_files
from octopus_check.backend.runtime import Runtime
from octopus_check.backend.thinking import CHANNEL, MARKERS, TAGS, Reply, opens_thinking, split_thinking
from octopus_check.core.data.models import ModelSource, Tokens
from octopus_check.core.data.requests import Cell, Generated
from octopus_check.core.data.revisions import REVISIONS

TOKENIZER_FILES = ("tokenizer*", "chat_template.*", "*_tokens*.json", "tekken.json")
SplitReply = tuple[Reply, int]  # with the index of the answer's first token


def has_thinking_tags(folder: Path) -> bool:
    """Whether a model's tokenizer or chat template names one."""
    tags = [tag.encode() for tag in (*TAGS, *TAGS.values(), CHANNEL)]
    contents = (path.read_bytes() for path in model_files.matching(folder, TOKENIZER_FILES))
    return any(tag in content for content in contents for tag in tags)


@cache
def _reasons(model: ModelSource) -> bool:
    return has_thinking_tags(Path(model.folder))


class Replies:
    """Splits one model's samples. A model with no tags is spared the loading of its tokenizer."""

    def __init__(self, model: ModelSource, runtime: Runtime, prompts_open_thinking: bool = False) -> None:
        self.model, self.runtime = model, runtime
        self.reasons = prompts_open_thinking or _reasons(model)

    def of(self, cell: Cell, sample: Generated) -> Reply:
        return self.splits(cell, [sample])[0][0]

    def splits(self, cell: Cell, samples: Sequence[Generated]) -> list[SplitReply]:
        opened = self.reasons and self._opened(cell.prompt)
        thinking = {
            sample.index: sample.tokens[:-1] if sample.tokens[-1] in cell.sampling.stop else sample.tokens
            for sample in samples
            if opened or self._has_tag(sample)
        }
        found = dict(zip(thinking, self._stored_splits(list(thinking.values()), opened), strict=True))
        return [found.get(sample.index) or (Reply(None, sample.text), 0) for sample in samples]

    def _has_tag(self, sample: Generated) -> bool:
        if split_thinking(sample.text, opened=False).thinking is not None:
            return True
        return self.reasons and not self._special_markers.isdisjoint(sample.tokens)

    @cached_property
    def _special_tokens(self) -> dict[int, str]:
        return self.runtime.engine.tokenizer(self.model).special_tokens()

    @cached_property
    def _special_markers(self) -> set[int]:
        def compute() -> list[int]:
            return sorted(token for token, text in self._special_tokens.items() if text in MARKERS)

        return set(self.runtime.memo.value(self.model.name, ("special markers", self.model.files, MARKERS), compute))

    def _text(self, tokens: Tokens) -> str:
        """With no special tokens but the markers."""
        shown = [token for token in tokens if token in self._special_markers or token not in self._special_tokens]
        return self.runtime.engine.tokenizer(self.model).text(shown, keep_special=True)

    def _opened(self, prompt: Tokens) -> bool:
        parts = ("opens thinking", REVISIONS["answers"], self.model.files, prompt)
        return bool(self.runtime.memo.value(self.model.name, parts, lambda: opens_thinking(self._text(prompt))))

    def _stored_splits(self, completions: list[Tokens], opened: bool) -> list[SplitReply]:
        def parts(tokens: Tokens) -> tuple[object, ...]:
            return "split", REVISIONS["answers"], self.model.files, opened, tokens

        def compute(missing: list[Tokens]) -> Iterator[tuple[int, bytes]]:
            return enumerate(json.dumps(self._split(tokens, opened)).encode() for tokens in missing)

        if not completions:
            return []
        stored = self.runtime.memo.each(self.model.name, "finding answers", completions, parts, compute)
        return [(Reply(*reply), start) for reply, start in map(json.loads, stored)]

    def _split(self, tokens: Tokens, opened: bool) -> SplitReply:
        whole = split_thinking(self._text(tokens), opened)
        if whole.thinking is None:
            return whole, 0

        def is_in_answer(index: int) -> bool:
            so_far = split_thinking(self._text(tokens[: index + 1]), opened)
            return so_far.thinking == whole.thinking and bool(so_far.answer)

        return whole, bisect.bisect_left(range(len(tokens)), True, key=is_in_answer)
