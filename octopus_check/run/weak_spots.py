"""Where a check that holds does not: the prompt sets, slot values, rewordings or prompts that lack its effect.

It needs only the tallies, so the lock gives the same. A spot must stand out from chance, with the error rate shared
among all that were looked at. It is a description, and changes no verdict.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np

from octopus_check.checks.protocols import Evidence
from octopus_check.checks.selections import Selection
from octopus_check.claims.prompts.templates import slot_labels
from octopus_check.core.data.remark import SpotKind, WeakSpot
from octopus_check.evidence.units import Unit, arm_of
from octopus_check.evidence.view import View
from octopus_check.run.examples import shortened
from octopus_check.run.prompt_texts import plural, texts_at_hand, unit_name
from octopus_check.stats.arms import Arm, Array, Truth
from octopus_check.stats.estimates import Gap
from octopus_check.stats.profiles import Profile, concentration_p, profiles, sign_p
from octopus_check.stats.statements import Statement, format_value

ALPHA = 0.05  # the chance of any spot where all prompts are alike: half for groups, and half for single prompts
MOST_SPOTS = 3
MOST_PROMPTS = 3


@dataclass(frozen=True)
class PromptGroup:
    kind: SpotKind
    where: str
    members: frozenset[str]  # prompt ids


@dataclass(frozen=True)
class SuspectGroup:
    p: float
    group: PromptGroup
    profile: Profile
    inside: Array  # the value of each unit
    outside: Array


class _BySpelling:
    """Evidence whose arms have a row for each prompt, where the check's have one for each unit."""

    def __init__(self, view: View) -> None:
        self.view = view

    def __getattr__(self, name: str) -> Any:
        return getattr(self.view, name)

    def arm(self, selection: Selection, metric: str) -> Arm:
        view = self.view
        prompts = sorted(each for unit in view.units.read(selection) for each in unit.spellings)
        units = [Unit(each, (each,), is_read=True) for each in prompts]
        return arm_of(view.need(selection, metric), view.found(selection, metric), units, view.doses(selection))


def weak_spots(view: View, statement: Statement) -> list[WeakSpot]:
    """Of a check that holds. Groups come before single prompts, which are named only if no group has them."""
    check = view.claim_check.check
    if not check.judges_features or check.share_of_features:
        return []
    if any(unit.spellings[1:] for each in check.selections().values() for unit in view.units.read(each)):
        statement = check.statement(cast("Evidence", _BySpelling(view)))
    prompts, found = _Prompts(view), profiles(statement)
    candidates = [candidate for profile in found for candidate in prompts.candidates(profile)]
    standing_out = [
        each
        for each in sorted(candidates, key=lambda each: each.p)
        if each.p <= ALPHA / 2 / len(candidates) and each.profile.is_weak(float(each.inside.mean()))
    ]
    by_group: dict[PromptGroup, SuspectGroup] = {}
    for candidate in standing_out:
        by_group.setdefault(candidate.group, candidate)
    spots = [_group_spot(each, prompts) for each in list(by_group.values())[:MOST_SPOTS]]
    explained = {prompt for group in list(by_group)[:MOST_SPOTS] for prompt in group.members}
    return [*spots, *_single_prompts(found, explained, prompts)][:MOST_SPOTS]


class _Prompts:
    """A check's prompts, and the groups that they fall into."""

    def __init__(self, view: View) -> None:
        self._view, self.unit, claim = view, unit_name(view), view.claim
        sets = {
            name: own
            for each in view.claim_check.check.selections().values()
            for name, own in claim.sets_of(each).items()
        }
        self._by_set = {name: view.store.prompt_units(claim, own) for name, own in sets.items()}
        self._units = {prompt: unit for own in self._by_set.values() for prompt, unit in own.items()}
        self._listed = {name: own.listed for name, own in sets.items()}
        self._known = {prompt.id: prompt for own in self._listed.values() for prompt in own}

    def text(self, prompt: str) -> str:
        return self._texts.get(prompt, f"{self.unit} {prompt}")

    @cached_property
    def _texts(self) -> dict[str, str]:
        return texts_at_hand(self._view)

    @cached_property
    def _groups(self) -> list[PromptGroup]:
        groups = [PromptGroup("set", f"the prompt set {name}", frozenset(own)) for name, own in self._by_set.items()]
        by_value: dict[str, set[str]] = {}
        for name, own in self._listed.items():
            for prompt in own:
                for slot, value in slot_labels(prompt).items():
                    by_value.setdefault(f"{name} with {{{slot}}} = {value!r}", set()).add(prompt.id)
        return groups + [PromptGroup("slot", where, frozenset(own)) for where, own in by_value.items()]

    @cached_property
    def _rewordings(self) -> dict[str, dict[str, str]]:
        """For each rewording, its prompts' ids with those of their originals."""
        pairs: dict[str, dict[str, str]] = {}
        for prompt in self._known.values():
            if prompt.rewording:
                pairs.setdefault(prompt.rewording, {})[prompt.id] = prompt.as_written.id
        return pairs

    def candidates(self, profile: Profile) -> Iterator[SuspectGroup]:
        if len(self._groups) > 1:
            yield from self._against_the_rest(profile)
        if self._rewordings:
            yield from self._against_originals(profile)

    def _against_the_rest(self, profile: Profile) -> Iterator[SuspectGroup]:
        """By unit, since a prompt and its rewordings tend to fail together."""
        _, unit_of = np.unique([self._units[each] for each in profile.prompts], return_inverse=True)
        values = np.bincount(unit_of, profile.values) / np.bincount(unit_of)
        places, weak = dict(zip(profile.prompts, unit_of, strict=True)), profile.is_weak(values)
        for group in self._groups:
            inside = np.zeros(len(values), bool)
            inside[[places[each] for each in group.members if each in places]] = True
            if inside.any() and not inside.all():
                p = concentration_p(int(weak[inside].sum()), int(inside.sum()), int(weak.sum()), len(values))
                yield SuspectGroup(p, group, profile, values[inside], values[~inside])

    def _against_originals(self, profile: Profile) -> Iterator[SuspectGroup]:
        values = dict(zip(profile.prompts, profile.values, strict=True))
        for name, originals in self._rewordings.items():
            pairs = {
                self._units[own]: (values[own], values[original])
                for own, original in originals.items()
                if own in values and original in values
            }
            if pairs:
                reworded, written = np.array(list(pairs.values())).T
                now, before = profile.is_weak(reworded), profile.is_weak(written)
                p = sign_p(int((now & ~before).sum()), int((before & ~now).sum()))
                group = PromptGroup("rewording", f"the rewording {name}", frozenset(originals))
                yield SuspectGroup(p, group, profile, reworded, written)


def _group_spot(candidate: SuspectGroup, prompts: _Prompts) -> WeakSpot:
    group, profile = candidate.group, candidate.profile
    rest = "as written" if group.kind == "rewording" else f"on the other {len(candidate.outside):,}"
    chosen = np.array([each in group.members for each in profile.prompts])
    return _spot(
        profile,
        kind=group.kind,
        where=f"{group.where} ({len(candidate.inside):,} prompts)",
        inside=candidate.inside,
        outside=candidate.outside,
        rest=rest,
        prompts=_weakest(profile, chosen, prompts),
    )


def _single_prompts(found: Sequence[Profile], explained: set[str], prompts: _Prompts) -> list[WeakSpot]:
    masks = [each.weak_alone(ALPHA / 2 / len(found)) for each in found]
    if explained:
        masks = [mask & ~np.isin(each.prompts, list(explained)) for mask, each in zip(masks, found, strict=True)]
    usable = [(mask, each) for mask, each in zip(masks, found, strict=True) if mask.any() and not mask.all()]
    if not usable:
        return []
    weak, profile = max(usable, key=lambda pair: pair[0].mean())
    texts = _weakest(profile, weak, prompts)
    such_as = "such as " if weak.sum() > len(texts) else ""
    named = ", ".join(repr(shortened(text)) for text in texts)
    where = f"{weak.sum():,} of {len(weak):,} {plural(prompts.unit)} ({such_as}{named})"
    inside, outside = profile.values[weak], profile.values[~weak]
    return [_spot(profile, "prompts", where, inside, outside, "on the others", texts)]


def _weakest(profile: Profile, chosen: Truth, prompts: _Prompts) -> list[str]:
    order = np.argsort(profile.claim.side * profile.values, kind="stable")
    return [prompts.text(profile.prompts[index]) for index in order[chosen[order]][:MOST_PROMPTS]]


def _spot(
    profile: Profile, kind: SpotKind, where: str, inside: Array, outside: Array, rest: str, prompts: list[str]
) -> WeakSpot:
    quantity, value, elsewhere = profile.claim.quantity, float(inside.mean()), float(outside.mean())
    here, there = (format_value(each, quantity.is_rate, isinstance(quantity, Gap)) for each in (value, elsewhere))
    return WeakSpot(
        kind=kind,
        text=f"On {where}, {quantity.label} is {here}, against {there} {rest}.",
        prompts=prompts,
        value=round(value, 6),
        elsewhere=round(elsewhere, 6),
    )
