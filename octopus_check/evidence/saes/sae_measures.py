"""Answers checks' questions about a claim's SAE, each as a fact that the lock can hold."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from octopus_check.backend import reference_text
from octopus_check.backend.files.model_names import ModelName, are_one_model
from octopus_check.backend.saes import fit
from octopus_check.backend.saes.corpus import Corpus
from octopus_check.backend.saes.decoders import Decoders
from octopus_check.backend.saes.fit import SumsByText
from octopus_check.checks.protocols import Counterparts, Fit, Lens, Losses, Near, Recurrence
from octopus_check.claims.claim import Claim, named_sets
from octopus_check.claims.prompts.rewordings import unit_id
from octopus_check.core.data.models import ModelSource, SaeFacts, SaeSource
from octopus_check.core.data.revisions import REVISIONS, Code, raised
from octopus_check.core.data.sae_measurements import Neighbours, respaced
from octopus_check.core.data.samples import Prompt
from octopus_check.core.digests import digest
from octopus_check.core.errors import ClaimError
from octopus_check.core.parsing.sae_spec import SaeSpec
from octopus_check.core.parsing.settings import FORMAT_KEYS, Setup
from octopus_check.evidence.steering.edits import sae_of
from octopus_check.evidence.steering.places import require_fit
from octopus_check.evidence.store import Store
from octopus_check.stats.matching import FEWEST, NEAREST, Background, Recurring, background_of, recurring

DIGITS = 7  # float32's
SHOWN_TOKENS = 10
# `View._fact`: what the answer depends on, the setups whose local files it rests on, whether it is recorded, its work.
FactLookup = Callable[[tuple[object, ...], list[Setup], bool, Callable[[], Any]], Any]


class SaeMeasures:
    """It implements `checks.protocols.SaeEvidence`."""

    def __init__(self, claim: Claim, store: Store, fact: FactLookup) -> None:
        self.claim, self.setup, self.store, self._view_fact = claim, claim.setup.without_corpus, store, fact
        self.runtime, self.backend = store.runtime, store.runtime.backend

    def _fact(self, parts: tuple[object, ...], setups: list[Setup], compute: Callable[[], Any], *code: Code) -> Any:
        return self._view_fact((*parts, *raised("sae", *code)), setups, False, compute)

    def text_count(self, prompts: Sequence[str]) -> int:
        if not prompts:
            return len(reference_text.reference_text())
        sets = named_sets(prompts, self.claim.prompt_sets).values()
        return len({unit for each in sets for unit in self.store.prompt_units(self.claim, each).values()})

    def fit(self, prompts: Sequence[str]) -> Fit:
        found: Fit = self._by_text(("tokens", "error", "deviation", "active"), prompts, fit.errors)
        return found

    def losses(self, prompts: Sequence[str]) -> Losses:
        found: Losses = self._by_text(("tokens", "plain", "spliced", "zeroed"), prompts, fit.losses, "readings")
        return found

    def _by_text(
        self, columns: tuple[str, ...], names: Sequence[str], measure: Callable[[Corpus], SumsByText], *code: Code
    ) -> Any:
        """The measure's columns. A text's spellings are added up as one, and a text with no token is dropped."""

        def compute() -> dict[str, list[float]]:
            corpus, units = self._corpus(names)
            _, rows = np.unique(units, return_inverse=True)
            sums = np.zeros((rows.max() + 1, len(columns)))
            np.add.at(sums, rows, measure(corpus))
            kept = zip(columns, sums[sums[:, 0] > 0].T, strict=True)
            return {name: [float(f"{value:.{DIGITS}g}") for value in column] for name, column in kept}

        parts = (columns, REVISIONS["corpus"], self._stated("model", "sae"), self._contents(names))
        return self._fact(parts, [self.setup], compute, "texts", "encoding", *code)

    def _corpus(self, names: Sequence[str]) -> tuple[Corpus, list[str]]:
        """With the unit of each text. The SAE need only have the model's shape: how well it fits is the question."""
        model, sae = self._model(), sae_of(self.setup, self.runtime)
        require_fit(self.backend.sae_facts(sae), sae.name, model, self.runtime)
        if not names:
            corpus = Corpus.reference(self.backend, model, sae)
            return corpus, [text.text for text in corpus.texts]
        sets = named_sets(names, self.claim.prompt_sets).values()
        prompts = list(
            {_content(prompt): prompt for each in sets for prompt in self.store.inputs.prompts(each)}.values()
        )
        return Corpus.of(self.backend, model, sae, self.setup, prompts), list(map(unit_id, prompts))

    def _contents(self, names: Sequence[str]) -> object:
        """Of the texts and their format, whatever the sets' names and order."""
        if not names:
            return reference_text.identity()
        found = set()
        for prompts in named_sets(names, self.claim.prompt_sets).values():
            if prompts.published:  # it is not fetched to judge from the lock
                found.add(prompts.published.sha256)
            else:
                found.update(map(_content, self.store.inputs.prompts(prompts)))
        return sorted(found), self._stated(*FORMAT_KEYS)

    def _stated(self, *keys: str) -> dict[str, Any]:
        return self.setup.model_dump(mode="json", include=set(keys), exclude_defaults=True)

    def _model(self) -> ModelSource:
        assert self.setup.model is not None  # loading has checked
        return self.runtime.sources.model_of(self.setup.model)

    def lens(self, feature: int, tokens: Sequence[str]) -> Lens:
        def compute() -> Lens:
            model = self._model()
            own = Decoders(self.backend, sae_of(self.setup, self.runtime, model))
            ranks, size = own.lens_ranks(model, feature, sorted({*tokens, *map(respaced, tokens)}))
            for token in tokens:
                if token not in ranks:
                    raise ClaimError(self._not_a_token(model, token, ranks))
            [ends] = own.lens_ends(model, [feature])
            return Lens(top=[text for text, _ in ends.raised[:SHOWN_TOKENS]], vocabulary=size, ranks=ranks)

        parts = ("lens", REVISIONS["decoders"], self._stated("model", "sae"), feature, sorted(tokens))
        found: Lens = self._fact(parts, [self.setup], compute)
        return found

    def _not_a_token(self, model: ModelSource, text: str, ranks: dict[str, int]) -> str:
        problem = f"{text!r} is not one token of model {model.name}"
        if respaced(text) in ranks:
            return f'{problem}, but "{respaced(text)}" is. Write that, with its quotes'
        tokenizer = self.backend.inner.tokenizer(model)
        pieces = ", ".join(map(repr, tokenizer.pieces(tokenizer.completion(text))))
        return (
            f"{problem}, which splits it into {pieces}. The lens ranks single tokens; `answer_logprob` scores any text"
        )

    def counterparts(self, feature: int, other: SaeSpec, named: int | None) -> Counterparts:
        def summary(found: Neighbours) -> Background:
            return background_of(_enough(found, other))

        def compute(own: Decoders, theirs: Decoders) -> Counterparts:
            nearest = [Near(feature=index, cosine=round(each, 6)) for index, each in own.nearest(feature, theirs)[:2]]
            cosine = None
            if named is not None:
                direction = self.backend.direction
                cosine = round(float(direction(own.sae, feature) @ direction(theirs.sae, named)), 6)
            return Counterparts(
                nearest=nearest,
                named=cosine,
                background=own.from_neighbours(feature, theirs, NEAREST, summary),
                differences=_differences(own.facts, theirs.facts),
            )

        found: Counterparts = self._compared(other, compute, "counterparts", feature, named)
        return found

    def recurrence(self, other: SaeSpec, above: float) -> Recurrence:
        def compute(own: Decoders, theirs: Decoders) -> Recurrence:
            def summary(found: Neighbours) -> Recurring:
                return recurring(_enough(found, other), own.facts.features, above)

            counts = own.from_neighbours(None, theirs, NEAREST, summary, above)
            return Recurrence(counts=counts, differences=_differences(own.facts, theirs.facts))

        found: Recurrence = self._compared(other, compute, "recurrence", above)
        return found

    def _compared(self, other: SaeSpec, measure: Callable[[Decoders, Decoders], object], *question: object) -> Any:
        """A fact about the claim's SAE and another one of the same space."""
        setups = [Setup().model_copy(update={"sae": each}) for each in (self.setup.sae, other)]

        def compute() -> object:
            own, theirs = (Decoders(self.backend, sae_of(each, self.runtime)) for each in setups)
            _require_one_space(own.sae, own.facts, theirs.sae, theirs.facts)
            if own.has_directions_of(theirs):
                raise ClaimError(f"{other.name} has the claim's own SAE's directions, so every feature matches itself")
            return measure(own, theirs)

        names = [each.sae and each.sae.name for each in setups]
        return self._fact((*question, REVISIONS["decoders"], REVISIONS["matching"], names), setups, compute)


def _enough(found: Neighbours, other: SaeSpec) -> Neighbours:
    if found.directions < FEWEST:
        raise ClaimError(f"a chance level takes {FEWEST} decoder directions, and {other.name} has {found.directions}")
    return found


def _content(prompt: Prompt) -> str:
    return digest(prompt.messages, prompt.answer)


def _require_one_space(first: SaeSource, one: SaeFacts, second: SaeSource, other: SaeFacts) -> None:
    problem = f"SAEs {first.name} and {second.name} are of different spaces, where a cosine means nothing"
    if one.output_width != other.output_width:
        raise ClaimError(f"{problem}: their widths are {one.output_width} and {other.output_width}")
    hooks = one.output_hook, other.output_hook
    if hooks[0] != hooks[1] and not all(hook.in_stream for hook in hooks):
        raise ClaimError(f"{problem}: one is {hooks[0]}, and the other {hooks[1]}")


def _differences(one: SaeFacts, other: SaeFacts) -> list[str]:
    """Those that a claim may excuse. All layers write to one residual stream, and a tuned model keeps its base's."""
    found = []
    if one.output_hook != other.output_hook:
        found.append(f"one is {one.output_hook}, and the other {other.output_hook}")
    if one.model_name and other.model_name and one.model_name != other.model_name:
        names = ModelName.parse(one.model_name), ModelName.parse(other.model_name)
        if not (are_one_model(*names) or are_one_model(*reversed(names))):
            found.append(f"one was made for {one.model_name}, and the other for {other.model_name}")
    return found
