"""Prompts and their answers as tokens to read, with the prompt's own words told apart from any template's."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial

from octopus_check.backend.cached import CachedBackend
from octopus_check.backend.cells import messages_of
from octopus_check.backend.protocol import Tokenizer
from octopus_check.backend.thinking import TAGS
from octopus_check.core.data.encoded_text import EncodedText, Span
from octopus_check.core.data.models import Messages, ModelSource, Tokens
from octopus_check.core.data.revisions import REVISIONS
from octopus_check.core.data.samples import Prompt, token_id
from octopus_check.core.errors import ClaimError
from octopus_check.core.parsing.settings import Setup

# These stand for a message while a template is rendered, to show where the template puts it.
MARKER, MARKERS, ANSWER_MARKER = "OCTOPUSTEXT{}END", re.compile(r"OCTOPUSTEXT(\d+)END"), "OCTOPUSANSWER"
# An answer that would merge with the prompt's last token is tokenised after one of these. On its own, SentencePiece
# would give it a leading space.
ANCHORS = ("\n", "=", "0")


class Texts:
    """Tokenises for one model and prompt format. What is cached needs no tokenizer."""

    def __init__(self, backend: CachedBackend, model: ModelSource, setup: Setup, system: str | None = None) -> None:
        self.backend, self.model, self.setup, self.system = backend, model, setup, system
        self.form = backend.prompt_format(model, setup)

    def encoded(self, prompts: Sequence[Prompt]) -> list[EncodedText]:
        """Each prompt, followed by its answer if it has one."""
        form = REVISIONS["texts"], self.model.files, self.form.key, self.setup.prompt_template, self.system

        def key(prompt: Prompt) -> tuple[object, ...]:
            more = [prompt.other_answers] if prompt.other_answers else []
            return "encoded text", *form, prompt.messages, prompt.answer, prompt.foils, *more

        def compute(missing: list[Prompt]) -> Iterator[tuple[int, bytes]]:
            return enumerate(json.dumps(vars(self._encode(prompt))).encode() for prompt in missing)

        stored = self.backend.memo.each(self.model.name, "tokenising", prompts, key, compute)
        return [EncodedText.from_json(json.loads(value)) for value in stored]

    def pieces(self, texts: Sequence[Tokens], keep_special: bool = False) -> list[list[str]]:
        """The characters that each token of each text adds."""

        def compute(missing: list[Tokens]) -> Iterator[tuple[int, bytes]]:
            return enumerate(json.dumps(self._tokenizer.pieces(tokens, keep_special)).encode() for tokens in missing)

        kind = "all pieces" if keep_special else "pieces"
        stored = self.backend.memo.each(
            self.model.name, "decoding", texts, lambda tokens: (kind, self.model.files, tokens), compute
        )
        return [json.loads(value) for value in stored]

    @cached_property
    def special_tokens(self) -> frozenset[int]:
        parts = ("special tokens", self.model.files)
        return frozenset(
            self.backend.memo.value(self.model.name, parts, lambda: sorted(self._tokenizer.special_tokens()))
        )

    @cached_property
    def is_chat(self) -> bool:
        parts = ("is a chat", self.model.files, self.form.chat)
        return bool(self.backend.memo.value(self.model.name, parts, lambda: self._tokenizer.is_chat(self.form)))

    @property
    def _tokenizer(self) -> Tokenizer:
        return self.backend.inner.tokenizer(self.model)

    def _messages(self, prompt: Prompt) -> Messages:
        return messages_of(self.backend, self.model, self.setup, prompt, self.system)

    def _encode(self, prompt: Prompt) -> EncodedText:
        messages = self._messages(prompt)
        rendered = self._tokenizer.render(messages, self.form)
        parts = list(self._own_parts(prompt, rendered))
        if prompt.answer is None:
            tokens, spans = self._tokenizer.located(rendered, self.form)
            return self._located(rendered, parts, tokens, spans, len(tokens))
        before = self._before_the_answer(messages, rendered)
        # Tokenizers join a space to the word after it, so the spaces that end a prompt belong to its answer.
        # A token that is given by its id cannot take them.
        context = before if prompt.has_token_ids else before.rstrip(" ")
        head, spans = self._tokenizer.located(context, self.form)
        following = partial(self._following, prompt, context, head, before[len(context) :])
        answer, tail, later = following(prompt.answer)
        parts = [(start, min(end, len(context))) for start, end in parts] + [(len(context), len(context + answer))]
        spans += [(len(context) + start, len(context) + end) for start, end in later]
        foils, others = (tuple(following(each)[1] for each in own) for own in (prompt.foils, prompt.other_answers))
        text = self._located(context + answer, parts, head + tail, spans, len(head))
        return replace(text, foils=foils, other_answers=others)

    def _following(
        self, prompt: Prompt, context: str, head: Tokens, spaces: str, written: str
    ) -> tuple[str, Tokens, list[Span]]:
        """An answer or a foil after `context`, whose tokens are `head`: its text, its tokens and their spans."""
        if (token := token_id(written)) is None:
            text = _after(spaces, written)
            return text, *self._continuation(context, head, text)
        # Part of a character adds no text, and on its own SentencePiece's space has none.
        text = self._tokenizer.pieces((*head, token), True)[-1] or self._tokenizer.text([token], True)
        if not text:
            raise ClaimError(
                f"the tokenizer of model {self.model.name} has no token {token}, which {prompt.row} gives as an answer "
                "or a foil. Ids belong to one tokenizer"
            )
        return text, (token,), [(0, len(text))]

    def _own_parts(self, prompt: Prompt, rendered: str) -> Iterator[Span]:
        """Where the prompt's turns are. Its system message is context, like a template's words."""
        turns = enumerate(prompt.messages)
        masked = tuple((role, text if role == "system" else MARKER.format(index)) for index, (role, text) in turns)
        between = MARKERS.split(self._tokenizer.render(self._messages(Prompt(masked)), self.form))
        end = 0
        for template, index in zip(between[::2], between[1::2], strict=False):
            text = prompt.messages[int(index)][1]
            start = end + len(template)
            if not rendered.startswith(text, start):  # many templates trim a message
                text = text.strip()
                start = rendered.find(text, end + len(template.strip()))
            if start < 0:
                raise ClaimError(f"the chat template of model {self.model.name} rewrites the message {text[:80]!r}")
            end = start + len(text)
            yield start, end

    def _before_the_answer(self, messages: Messages, rendered: str) -> str:
        """In a chat, all that the template writes before a reply's first word, with any thinking left empty."""
        if not self.is_chat:
            return rendered
        replied = self._tokenizer.render((*messages, ("assistant", ANSWER_MARKER)), self.form)
        before, found, _ = replied.rpartition(ANSWER_MARKER)
        return _with_thinking_closed(before if found and before.startswith(rendered) else rendered)

    def _continuation(self, context: str, known: Tokens, text: str) -> tuple[Tokens, list[Span]]:
        """The tokens of `text` after those of `context`, which stay as the model would get them to generate from."""
        for before in (context, *ANCHORS):
            head = known if before == context else self._tokenizer.located(before, self.form)[0]
            tokens, spans = self._tokenizer.located(before + text, self.form)
            own = [(max(start - len(before), 0), end - len(before)) for start, end in spans[len(head) :]]
            if own and tokens[: len(head)] == head:
                return tokens[len(head) :], own
        if not (tokens := self._tokenizer.completion(text)):
            raise ClaimError(f"the tokenizer of model {self.model.name} makes no tokens of the answer {text!r}")
        return tokens, [(0, len(text))] * len(tokens)

    def _located(
        self, rendered: str, parts: list[Span], tokens: Tokens, spans: list[Span], prompt_length: int
    ) -> EncodedText:
        """The `parts` of the rendered text are joined as its own text, with a line break where a template was."""
        text, own, last_end = "", {}, None
        for start, end in parts:
            text += "" if last_end in (None, start) else "\n"
            shift = len(text) - start
            for position, (first, last) in enumerate(spans):
                if first < end and last > start and tokens[position] not in self.special_tokens:
                    own[position] = max(first, start) + shift, min(last, end) + shift
            text, last_end = text + rendered[start:end], end
        return EncodedText(text, tokens, prompt_length, tuple(own), tuple(own.values()))


def _after(spaces: str, answer: str) -> str:
    """A prompt that ends with a space, and an answer that starts with one, mean the same space."""
    return answer if spaces == " " and answer.startswith(" ") else spaces + answer


def _with_thinking_closed(rendered: str) -> str:
    """Some templates leave the model inside its thinking, where no answer belongs."""
    closing = next((closing for opening, closing in TAGS.items() if rendered.rstrip().endswith(opening)), None)
    return rendered if closing is None else f"{rendered}\n{closing}\n\n"
