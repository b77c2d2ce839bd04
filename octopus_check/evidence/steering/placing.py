"""Places a sweep's edits on each prompt: at its own tokens, and with its source or the prompts of a mean."""

import itertools
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar, cast

from octopus_check.claims.prompts.first_words import REMEDY
from octopus_check.claims.prompts.pairs import field_span, field_words, source_of
from octopus_check.claims.prompts.rewordings import unit_id
from octopus_check.claims.sweeps.interventions import BY_POSITION, Intervention
from octopus_check.claims.sweeps.positions import FieldTokens, TokenChoice, in_words, is_named, span_of
from octopus_check.claims.sweeps.sweep import Sweep
from octopus_check.core.data.encoded_text import EncodedText
from octopus_check.core.data.hook_points import HookPoint, Sinks
from octopus_check.core.data.models import Tokens, shared_length
from octopus_check.core.data.requests import Donors, Edit
from octopus_check.core.data.samples import Prompt
from octopus_check.core.digests import digest
from octopus_check.core.errors import ClaimError
from octopus_check.evidence.inputs import Inputs
from octopus_check.modes.replace import Mean, Patch

FoundT = TypeVar("FoundT")
Encoding = Callable[[Sequence[Prompt]], list[EncodedText]]  # as a sweep gives prompts to the model
MOST_OWN = 0.1  # a prompt's share of its own mean. With more, the mean would keep what it should remove


class Misplaced(ClaimError):
    """An edit has no place on one prompt."""


class PlacedEdit(NamedTuple):
    """An edit, and what it takes to place it on a prompt."""

    edit: Edit
    spec: Intervention
    where: TokenChoice
    spared: tuple[tuple[int, TokenChoice], ...] = ()  # by a complement: heads or neurons, each with where it is
    units: int = 0  # that its place has in all

    @property
    def depends_on_prompt(self) -> bool:
        return bool(is_named(self.where) or self.spared) or isinstance(self.spec.how, Mean | Patch)

    def sparing(self, units: Collection[int]) -> list[Edit]:
        """Its edit, unless nothing is left."""
        assert self.edit.part is not None
        part = self.edit.part._replace(units=tuple(sorted(units)))
        return [replace(self.edit, part=part)] if len(units) < self.units else []

    def simplified(self) -> list["PlacedEdit"]:
        """What is spared everywhere needs no prompt."""
        if any(where != "all" for _, where in self.spared):
            return [self]
        return [self._replace(edit=edit, spared=()) for edit in self.sparing({unit for unit, _ in self.spared})]


class Place(NamedTuple):
    """Some tokens of a prompt, or with None all of an edit's span, and where their values come from."""

    tokens: tuple[int, ...] | None
    donors: Donors | None = None
    shift: int = 0


class Placer:
    def __init__(
        self,
        sweep: Sweep,
        prompts: Collection[Prompt],
        encode: Encoding,
        inputs: Inputs,
        sinks: Callable[[HookPoint], Sinks],
    ) -> None:
        self.sweep, self.prompts, self.encode, self.inputs, self.sinks = sweep, prompts, encode, inputs, sinks
        self._texts: dict[Prompt, EncodedText] = {}
        self._known: dict[Hashable, Any] = {}

    def edits(self, placed: PlacedEdit, prompt: Prompt) -> list[Edit]:
        if not placed.depends_on_prompt:
            return [placed.edit]
        hook = placed.edit.hook if isinstance(placed.spec.how, Mean) else None  # only a mean leaves out sinks
        places = self._once((id(placed.spec), placed.where, hook, prompt.id), partial(self._places, placed, prompt))
        return [edit for place in places for edit in self._at(placed, prompt, place)]

    def _once(self, key: Hashable, find: Callable[[], FoundT]) -> FoundT:
        if key not in self._known:
            self._known[key] = find()
        return cast("FoundT", self._known[key])

    def _at(self, placed: PlacedEdit, prompt: Prompt, place: Place) -> Iterator[Edit]:
        def at(edit: Edit, tokens: Sequence[int] | None) -> Edit:
            span = "prompt" if tokens else edit.positions
            return replace(
                edit, positions=span, tokens=tuple(tokens or ()) or None, donors=place.donors, shift=place.shift
            )

        if not placed.spared:
            yield at(placed.edit, place.tokens)
            return
        own = place.tokens or self._tokens("prompt", prompt)[0] * (placed.where != "completion")
        kept = [(unit, set(itertools.chain(*self._tokens(where, prompt)))) for unit, where in placed.spared]
        by_units: dict[frozenset[int], list[int]] = {}
        for token in own:
            by_units.setdefault(frozenset(unit for unit, tokens in kept if token in tokens), []).append(token)
        yield from (at(edit, tokens) for units, tokens in by_units.items() for edit in placed.sparing(units))
        if place.tokens is None and placed.where != "prompt":
            later = placed.sparing({unit for unit, where in placed.spared if span_of(where) != "prompt"})
            yield from (replace(at(edit, None), positions="completion") for edit in later)

    # Tokens

    def _text(self, prompt: Prompt) -> EncodedText:
        if prompt not in self._texts:  # all at once, since each write to the cache takes a while
            self._load([prompt, *self.prompts] if not self._texts else [prompt])
        return self._texts[prompt]

    def _load(self, prompts: Iterable[Prompt]) -> None:
        lacking = [prompt for prompt in prompts if prompt not in self._texts]
        self._texts |= zip(lacking, self.encode(lacking), strict=True)

    def _tokens(self, where: TokenChoice, prompt: Prompt) -> list[tuple[int, ...]]:
        """Each index stands alone, since it has a mean of its own. A span is without the first position."""
        text = self._text(prompt)
        length = text.prompt_length
        if isinstance(where, FieldTokens):
            return [self._once((where, prompt, prompt.details), lambda: _field_tokens(where, prompt, text))]
        if not is_named(where):
            return [tuple(range(1, length)) * (where != "completion")]
        indices = where if isinstance(where, tuple) else (-1,)
        if not all(-length <= at < length for at in indices) or len({at % length for at in indices}) < len(indices):
            raise Misplaced(
                f"the positions {list(indices)} are not different tokens of {prompt.row}, which has {length}"
            )
        return [(at % length,) for at in indices]

    def _places(self, placed: PlacedEdit, prompt: Prompt) -> list[Place]:
        spec, where = placed.spec, placed.where
        groups = self._tokens(where, prompt)
        if not spec.how.adds and (any(0 in tokens for tokens in groups) or (where != "completion" and groups == [()])):
            raise Misplaced(
                f"`positions: {in_words(where)}` is the first token of {prompt.row}, an attention sink that only `add` "
                f"acts on. {REMEDY}"
            )
        if isinstance(spec.how, Patch):
            return self._from_source(spec, where, prompt, groups)
        if isinstance(spec.how, Mean):
            return self._from_mean(placed, prompt, groups)
        return [Place(tuple(sorted(itertools.chain(*groups))) if is_named(where) else None)]

    def _donor_prompts(self, spec: Intervention, like: Prompt) -> list[Prompt]:
        """In an order of their own, and encoded as `like` is: in a chat, an answer can change what comes before it."""

        def listed() -> list[Prompt]:
            sets = (self.inputs.prompts(self.sweep.fitting_sets[name]) for name in spec.donor_sets)
            by_id = {each.id: replace(each, answer=answer, other_answers=(), foils=()) for own in sets for each in own}
            self._load(by_id.values())
            return [by_id[key] for key in sorted(by_id)]

        answer = None if like.answer is None else " a"
        return self._once((spec.donor_sets, answer), listed)

    # Patches

    def _from_source(
        self, spec: Intervention, where: TokenChoice, prompt: Prompt, groups: list[tuple[int, ...]]
    ) -> list[Place]:
        if not spec.source_from:
            self._once("sources", lambda: self._load(map(source_of, self.prompts)))
        source = self._drawn_source(spec, prompt) if spec.source_from else source_of(prompt)
        own, other = self._text(prompt).prompt, self._text(source).prompt
        if own == other:
            raise Misplaced(
                f"the `source` of {prompt.row} has the prompt's own tokens, so a patch would change nothing"
            )
        if not is_named(where) and len(own) == len(other) and own[0] != other[0]:
            raise Misplaced(
                f"{prompt.row} differs from its source in its first token, an attention sink that is not patched. "
                + REMEDY
            )
        donors = self._once(other, lambda: Donors((other,)))
        shifts = _shifts(where, groups, own, other)
        if shifts is None:
            raise Misplaced(
                f"{prompt.row} has {len(own)} tokens and its source has {len(other)}, so they do not line up at "
                f"`positions: {in_words(where)}`. Make them equally long, or patch `last` or negative indices"
            )
        return [Place(tokens, donors, shift) for tokens, shift in zip(groups, shifts, strict=True)]

    def _drawn_source(self, spec: Intervention, prompt: Prompt) -> Prompt:
        """Sweeps with one seed draw the same source for a prompt, wherever it fits them all."""
        own, others = self._text(prompt).prompt, self._donor_prompts(spec, prompt)
        places = [(where, self._tokens(where, prompt)) for where in spec.all_positions]

        def fits(other: Prompt) -> bool:
            tokens = self._text(other).prompt
            lines_up = all(_shifts(where, groups, own, tokens) is not None for where, groups in places)
            return lines_up and tokens != own and unit_id(other) != unit_id(prompt)

        if not any(map(fits, others)):
            raise Misplaced(
                f"no other prompt of {', '.join(spec.donor_sets)} lines up with the {len(own)} tokens of {prompt.row}"
            )
        draws = (digest("source", self.sweep.setup.seed, prompt.id, draw) for draw in itertools.count())
        return next(filter(fits, (others[int(draw, 16) % len(others)] for draw in draws)))

    # Means

    def _from_mean(self, placed: PlacedEdit, prompt: Prompt, groups: list[tuple[int, ...]]) -> list[Place]:
        spec, where, group = placed.spec, placed.where, self._group_of(placed.spec, prompt)
        members = self._groups(spec, prompt).get(group, [])
        shared = " and ".join("number of tokens" if key == BY_POSITION else key for key in spec.mean_by)
        if not members:
            raise Misplaced(f"no prompt of {', '.join(spec.donor_sets)} has the same {shared} as {prompt.row}")
        if len(members) * MOST_OWN < 1 and any(unit_id(each) == unit_id(prompt) for each in members):
            raise Misplaced(
                f"{prompt.row} is one of only {len(members)} prompts in its own mean, which would keep much of it. "
                "Give `mean_of` more prompts, or other ones"
            )
        key, texts = (id(spec), prompt.answer is None, group), [self._text(each).prompt for each in members]
        if BY_POSITION in spec.mean_by:
            return [Place(tuple(sorted(itertools.chain(*groups))), self._once(key, lambda: Donors(tuple(texts))))]
        sinks = () if is_named(where) else self.sinks(placed.edit.hook)

        def pooled(index: int) -> Donors:
            tokens = [self._tokens(where if is_named(where) else "prompt", each)[index] for each in members]
            if first := next((each for each, own in zip(members, tokens, strict=True) if 0 in own), None):
                raise Misplaced(f"the mean would take the first token of {first.row}, an attention sink. {REMEDY}")
            return Donors(tuple(texts), tuple(tokens), sinks)

        return [
            Place(tokens if is_named(where) else None, self._once((key, where, index, sinks), partial(pooled, index)))
            for index, tokens in enumerate(groups)
        ]

    def _group_of(self, spec: Intervention, prompt: Prompt) -> Hashable:
        return tuple(
            self._text(prompt).prompt_length if key == BY_POSITION else field_words(prompt, key) for key in spec.mean_by
        )

    def _groups(self, spec: Intervention, like: Prompt) -> dict[Hashable, list[Prompt]]:
        def grouped() -> dict[Hashable, list[Prompt]]:
            groups: dict[Hashable, list[Prompt]] = {}
            for each in self._donor_prompts(spec, like):
                groups.setdefault(self._group_of(spec, each), []).append(each)
            return groups

        return self._once(("groups", id(spec), like.answer is None), grouped)


def _field_tokens(where: FieldTokens, prompt: Prompt, text: EncodedText) -> tuple[int, ...]:
    start, end = field_span(prompt, where.field, where.occurrence)
    spans = {at: span for at, span in zip(text.own, text.spans, strict=True) if at < text.prompt_length}
    message = prompt.messages[-1][1]
    offset = text.text.rfind(message.strip(), 0, max(last for _, last in spans.values()))
    offset -= len(message) - len(message.lstrip())
    own = [at for at, (first, last) in spans.items() if first < end + offset and start + offset < last]
    chosen = {"all": own, "first": own[:1], "last": own[-1:]}.get(where.token)
    if chosen is None:
        chosen = [at - 1 for at in own[:1]] if where.token == "before" else [at + 1 for at in own[-1:]]
    if not chosen or not 0 <= chosen[0] < text.prompt_length:
        raise Misplaced(f"{prompt.row} has no token at {where}")
    return tuple(chosen)


def _shifts(where: TokenChoice, groups: Sequence[Sequence[int]], own: Tokens, other: Tokens) -> list[int] | None:
    """From each group of a prompt's tokens to their counterparts in another text, if they all have some."""
    longer = len(other) - len(own)
    if where == "last" or isinstance(where, tuple):
        shifts = [longer * (at < 0) for at in (where if isinstance(where, tuple) else (-1,))]
        return shifts if all(0 < at + shift < len(other) for (at,), shift in zip(groups, shifts, strict=True)) else None
    [tokens] = groups
    if not longer or (is_named(where) and tokens[-1] < shared_length(own, other)):
        return [0]
    is_in_common_ending = tokens[0] >= len(own) - shared_length(own[::-1], other[::-1])
    return [longer] if is_named(where) and is_in_common_ending and tokens[0] + longer > 0 else None
