"""What a verdict on templates and rewordings is about, and what counts as a unit in it."""

from collections.abc import Iterable, Mapping

from octopus_check.claims.claim import ClaimCheck, could_be_census
from octopus_check.claims.prompts.spaces import PromptSet, PromptSpace
from octopus_check.claims.rounds import UnitsOf
from octopus_check.claims.signatures import sets_read
from octopus_check.core import limits
from octopus_check.core.digests import digest


def _is_mixed(sets: Iterable[PromptSet]) -> bool:
    return len({prompts.space.template is None for prompts in sets}) > 1


def counts_templates_once(claim_check: ClaimCheck) -> bool:
    """Beside other prompts the verdict is about prompts in general, of which a template's fillings are one kind."""
    check = claim_check.check
    is_by_prompt = check.judges_features and not check.pooled
    return is_by_prompt and any(_is_mixed(sets.values()) for sets in sets_read(claim_check))


def units_for(claim_check: ClaimCheck, units_of: UnitsOf) -> UnitsOf:
    """The units of a set in this check."""

    def with_a_template_as_one(prompts: PromptSet) -> Mapping[str, str]:
        template = prompts.space.template
        return dict.fromkeys(units_of(prompts), digest(template.text)[:12]) if template else units_of(prompts)

    return with_a_template_as_one if counts_templates_once(claim_check) else units_of


def templates_of(claim_check: ClaimCheck) -> list[str]:
    """The text of each template that the verdict is about."""
    if counts_templates_once(claim_check):
        alone = [sets for sets in sets_read(claim_check) if not _is_mixed(sets.values())]
    else:
        alone = sets_read(claim_check)
    found = (prompts.space.template for sets in alone for prompts in sets.values())
    return list(dict.fromkeys(template.text for template in found if template))


def _named_sets(claim_check: ClaimCheck) -> dict[str, PromptSet]:
    return {name: prompts for sets in sets_read(claim_check) for name, prompts in sets.items()}


def template_scopes(claim_check: ClaimCheck) -> list[str]:
    """For each template, what of it the verdict is about."""
    if not claim_check.check.is_census:
        return [f'the template "{text}"' for text in templates_of(claim_check)]
    fillings: dict[str, set[str]] = {}
    for space in _spaces(claim_check):
        assert space.template
        fillings.setdefault(space.template.text, set()).update(prompt.id for prompt in space.as_written.drawn(0).listed)
    return [f'these {len(own):,} fillings of the template "{text}"' for text, own in fillings.items()]


def _spaces(claim_check: ClaimCheck) -> list[PromptSpace]:
    """Those of a check that reads nothing but templates."""
    sets = _named_sets(claim_check).values()
    spaces = [each.space for each in sets if each.space.template]
    return spaces if len(spaces) == len(sets) else []


def _largest_sample(space: PromptSpace) -> int:
    return min(space.as_written.size, limits.SWEEP_CELLS // (1 + len(space.rewordings)))


def room_to_sample(claim_check: ClaimCheck) -> float | None:
    """How many times as many prompts a higher `sample` can give, if the check reads samples of templates."""
    return min(
        (_largest_sample(space) / space.sample for space in _spaces(claim_check) if space.is_sampled), default=None
    )


def how_to_get_fillings(claim_check: ClaimCheck) -> str | None:
    """Where more prompts can come from, for a check that reads nothing but templates."""
    spaces = _spaces(claim_check)
    sampled = [space for space in spaces if space.is_sampled]
    if not sampled:
        return "Every filling is read already, so more prompts take more values in the slots." if spaces else None
    sizes = " and ".join(f"{_largest_sample(space):,}" for space in sampled)
    can_be_whole = all(
        space.template and space.template.has_own_words and _largest_sample(space) == space.as_written.size
        for space in spaces
    )
    whole = " That is every filling, which leaves no uncertainty from the choice of prompts."
    return f"For more fillings, raise `sample`, at most to {sizes}." + whole * (
        can_be_whole and could_be_census(claim_check.check, claim_check.claim)
    )


def _extent(claim_check: ClaimCheck, space: PromptSpace) -> str:
    if space.is_sampled:
        return f"The set is a sample of {space.sample:,} of its {space.size:,} fillings."
    if claim_check.check.pooled:
        return f"The set is all its {space.size:,} fillings."
    return f"The limits treat its {space.size:,} fillings as a sample of others like them."


def template_notes(claim_check: ClaimCheck) -> list[str]:
    notes, about = [], templates_of(claim_check)
    for name, prompts in _named_sets(claim_check).items():
        if prompts.space.template and prompts.space.template.text in about:
            size = f" {_extent(claim_check, prompts.space.as_written)}" if claim_check.check.judges_features else ""
            notes.append(
                f"On {name}, this verdict is about the template {prompts.space.template.text!r} with the listed "
                f"values, and no other wording.{size}"
            )
    return notes


def unit_notes(claim_check: ClaimCheck) -> list[str]:
    """Where several prompts count as one."""
    notes = []
    for name, prompts in _named_sets(claim_check).items():
        if prompts.space.template and counts_templates_once(claim_check):
            notes.append(f"Beside other prompts, all fillings of the template of {name} count as one prompt.")
        elif rewordings := prompts.rewordings:
            notes.append(f"Each prompt of {name} counts as one with its rewordings ({', '.join(rewordings)}).")
    return notes
