"""A feature's activations on a text's own tokens, in windows no longer than the SAE's training texts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

from octopus_check.backend.queries import Query, QueryReader
from octopus_check.backend.texts import Texts
from octopus_check.core.data.encoded_text import EncodedText, Firing, Span, firings
from octopus_check.core.data.models import SaeSource
from octopus_check.core.data.passages import Passage
from octopus_check.core.data.requests import Edit, Exchange
from octopus_check.core.data.sae_measurements import Window


class Activations:
    """Of one SAE on one model. The first position, special tokens and attention sinks are left out."""

    def __init__(self, texts: Texts, sae: SaeSource) -> None:
        self.texts, self.sae, self.model, self.backend = texts, sae, texts.model, texts.backend
        self.facts = self.backend.sae_facts(sae)

    def firings(self, texts: Sequence[EncodedText], feature: int) -> list[list[Firing]]:
        """The tokens of each text on which the feature is active, in the unsteered model."""
        queries = [self.queries(text, feature) for text in texts]
        values = iter(QueryReader(self.backend).values([query for own in queries for query in own]))
        return [firings(text.spans, [next(values) for _ in own]) for text, own in zip(texts, queries, strict=True)]

    def queries(self, text: EncodedText, feature: int, edits: tuple[Edit, ...] = ()) -> list[Query]:
        """Their values, end to end, are those of the text's own tokens, less one that is in the first position."""
        self.backend.encoder_weights(self.model, self.sae)
        queries = []
        for shift, (tokens, own) in self.windows(text):
            prompt_length = min(max(text.prompt_length + shift, 0), len(tokens))
            passage = Passage(self.model, tokens, prompt_length, own[0], edits)
            queries.append(Query("activation", passage, own, self.sae, feature))
        return queries

    def require_one_window(self, text: EncodedText) -> None:
        self.backend.require_context(self.sae, len(text.tokens), f"with its intervention, {text.text[:60]!r} has")

    def completion(self, text: str, exchange: Exchange) -> EncodedText:
        """A generated completion in its own tokens, which tokenising its text might not give again."""
        tokens, start = exchange.prompt + exchange.completion, len(exchange.prompt)
        own = [position for position in range(start, len(tokens)) if tokens[position] not in self.texts.special_tokens]
        return EncodedText(text, tokens, start, tuple(own))

    def with_spans(self, completions: Sequence[EncodedText]) -> list[EncodedText]:
        pieces = self.texts.pieces([tuple(each.tokens[position] for position in each.own) for each in completions])
        return [replace(each, spans=_spans(each.text, own)) for each, own in zip(completions, pieces, strict=True)]

    def windows(self, text: EncodedText, longest: int | None = None) -> Iterator[tuple[int, Window]]:
        size = min(filter(None, (self.facts.context_size, longest)), default=None)
        return self.backend.windows(self.model, text.tokens, text.own, size)


def _spans(text: str, pieces: list[str]) -> tuple[Span, ...]:
    """Decoding may have dropped white space from the start of the text."""
    joined = "".join(pieces)
    shift = (len(text) - len(text.lstrip())) - (len(joined) - len(joined.lstrip()))
    ends = [min(max(end + shift, 0), len(text)) for end in accumulate(map(len, pieces), initial=0)]
    # A token that is part of a character adds no text, and is marked on that character.
    return tuple((start, min(max(end, start + 1), len(text))) for start, end in pairwise(ends))
