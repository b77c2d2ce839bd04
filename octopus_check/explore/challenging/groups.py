"""A check's prompts, split into those that are explored and those that are held out, and their named groups."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from octopus_check.checks.selections import Selection
from octopus_check.claims.claim import ClaimCheck
from octopus_check.claims.prompts.rewordings import WORD, unit_id
from octopus_check.claims.prompts.templates import value_label
from octopus_check.core.data.samples import Prompt
from octopus_check.core.digests import digest
from octopus_check.session import Session

MOST_PROMPTS = 1024
FEWEST_EXPLORED, FEWEST_HELD_OUT = 2, 6  # members of a group; fewer could seldom refute anything
SHORTEST_WORD = 4  # letters, which leaves out most words of grammar
SetNames = tuple[str, ...]  # the prompt sets of a selection


@dataclass(frozen=True)
class Member:
    prompt: Prompt
    sides: frozenset[SetNames]
    sets: tuple[str, ...]


@dataclass(frozen=True)
class Group:
    words: str
    explored: tuple[int, ...]
    held_out: tuple[Member, ...]


@dataclass(frozen=True)
class Split:
    explored: Sequence[Member]
    held_out: Sequence[Member]
    groups: Sequence[Group]  # the first is all prompts


def side_of(claim_check: ClaimCheck, selection: Selection) -> SetNames:
    return tuple(sorted(claim_check.claim.sets_of(selection)))


def members_of(session: Session, claim_check: ClaimCheck, seed: int) -> list[Member]:
    """In an order that the seed shuffles, with the spellings of one prompt as one. A template gives new fillings."""
    members: dict[str, Member] = {}
    for selection in claim_check.check.selections().values():
        side, run = side_of(claim_check, selection), session.prompts_of(claim_check.claim.sweep_of(selection))
        for name, prompts in claim_check.claim.sets_of(selection).items():
            for drawn in replace(session.space_of(prompts).as_written, sample=MOST_PROMPTS).drawn(seed).listed:
                known = members.get(unit_id(drawn), Member(run.get(drawn.id, drawn), frozenset(), ()))
                sets = tuple(dict.fromkeys((*known.sets, name)))
                members[unit_id(drawn)] = Member(known.prompt, known.sides | {side}, sets)
    return [members[unit] for unit in sorted(members, key=lambda unit: digest(seed, unit))[: 2 * MOST_PROMPTS]]


def in_halves(members: Sequence[Member], grouped: bool) -> Split:
    """Each side of a comparison is halved on its own, so that neither half lacks one."""
    explored, held_out = [], []
    for sides in dict.fromkeys(member.sides for member in members):
        own = [member for member in members if member.sides == sides]
        explored += own[::2]
        held_out += own[1::2] or own
    explored, held_out = ([each for each in members if each in half] for half in (set(explored), set(held_out)))
    everything = Group("", tuple(range(len(explored))), tuple(held_out))
    return Split(explored, held_out, [everything, *(_groups(explored, held_out) if grouped else ())])


def whole(members: Sequence[Member], one_by_one: bool) -> Split:
    """For a check about these very prompts, where only samples can be fresh."""
    groups = [Group("", tuple(range(len(members))), tuple(members))]
    if one_by_one:
        groups += _groups(members, members)  # they tell the search which prompts are alike
        groups += [Group(f"on {each.prompt.text!r}", (number,), (each,)) for number, each in enumerate(members)]
    return Split(members, members, groups)


def _groups(explored: Sequence[Member], held_out: Sequence[Member]) -> list[Group]:
    everyone = [*explored, *held_out]
    lengths = sorted(len(each.prompt.text.split()) for each in everyone)
    cuts, has_sides = (lengths[len(lengths) // 3], lengths[-len(lengths) // 3]), len({m.sides for m in everyone}) > 1
    found: dict[str, tuple[list[int], list[Member]]] = {}
    for number, member in enumerate(everyone):
        for words in _descriptions(member, cuts, has_sides):
            inside, outside = found.setdefault(words, ([], []))
            if number < len(explored):
                inside.append(number)
            else:
                outside.append(member)
    return [
        Group(words, tuple(inside), tuple(outside))
        for words, (inside, outside) in found.items()
        if FEWEST_EXPLORED <= len(inside) < len(explored) and len(outside) >= FEWEST_HELD_OUT
    ]


def _descriptions(member: Member, cuts: tuple[int, int], has_sides: bool) -> Iterator[str]:
    yield from (f"on {name}" for name in member.sets if not has_sides)
    prompts = f"on prompts of {' and '.join(member.sets)}" if has_sides else "on prompts"
    yield from dict.fromkeys(f"{prompts} {trait}" for trait in _traits(member.prompt, cuts))


def _traits(prompt: Prompt, cuts: tuple[int, int]) -> Iterator[str]:
    if prompt.template:
        yield from (f"whose {slot} is {value_label(value)!r}" for slot, value in prompt.fields.items())
        return
    yield from (f"whose {name} is {value!r}" for name, value in prompt.fields.items() if isinstance(value, str | int))
    words, length = WORD.findall(prompt.messages[-1][1]), len(prompt.text.split())
    yield from (f"that start with {word!r}" for word in words[:1])
    yield from (f"that have the word {word.casefold()!r}" for word in words[1:] if len(word) >= SHORTEST_WORD)
    if length <= cuts[0]:
        yield f"with at most {cuts[0]} words"
    elif length >= cuts[1]:
        yield f"with at least {cuts[1]} words"
