"""What a verdict on templates and rewordings is about, and what counts as a unit in it."""

from collections.abc import Iterable, Mapping

from octopus_check.common.digests import digest
from octopus_check.studies.claims import ClaimCheck
from octopus_check.studies.prompt_resolving import DerivedFile
from octopus_check.studies.reach import sets_read
from octopus_check.studies.resolved_sweeps import Prompts
from octopus_check.studies.rounds import UnitsOf
from octopus_check.studies.spaces import DrawnSet
from octopus_check.studies.templates import Template


def _template_of(prompts: Prompts) -> Template | None:
    return prompts.space.template if isinstance(prompts, DrawnSet) else None


def _is_mixed(sets: Iterable[Prompts]) -> bool:
    return len({_template_of(prompts) is None for prompts in sets}) > 1


def counts_templates_once(bound: ClaimCheck) -> bool:
    """Beside other prompts the verdict is about prompts in general, of which a template's fillings are one kind."""
    check = bound.check
    is_by_prompt = check.judges_features and not check.pooled
    return is_by_prompt and any(_is_mixed(sets.values()) for sets in sets_read(bound))


def units_for(bound: ClaimCheck, units_of: UnitsOf) -> UnitsOf:
    """The units of a set in this check."""

    def with_a_template_as_one(prompts: Prompts) -> Mapping[str, str]:
        template = _template_of(prompts)
        return dict.fromkeys(units_of(prompts), digest(template.text)[:12]) if template else units_of(prompts)

    return with_a_template_as_one if counts_templates_once(bound) else units_of


def templates_of(bound: ClaimCheck) -> list[str]:
    """The text of each template that the verdict is about."""
    if counts_templates_once(bound):
        alone = [sets for sets in sets_read(bound) if not _is_mixed(sets.values())]
    else:
        alone = sets_read(bound)
    found = (_template_of(prompts) for sets in alone for prompts in sets.values())
    return list(dict.fromkeys(template.text for template in found if template))


def _named_sets(bound: ClaimCheck) -> dict[str, Prompts]:
    return {name: prompts for sets in sets_read(bound) for name, prompts in sets.items()}


def template_notes(bound: ClaimCheck) -> list[str]:
    notes, about = [], templates_of(bound)
    for name, prompts in _named_sets(bound).items():
        if isinstance(prompts, DrawnSet) and prompts.space.template and prompts.space.template.text in about:
            space = prompts.space.as_written
            extent = f"a sample of {space.sample:,} of its" if space.is_sampled else "all its"
            size = f" The set is {extent} {space.size:,} fillings." if bound.check.judges_features else ""
            notes.append(
                f"On {name}, this verdict is about the template {prompts.space.template.text!r} with the listed "
                f"values, and no other wording.{size}"
            )
    return notes


def unit_notes(bound: ClaimCheck) -> list[str]:
    """Where several prompts count as one."""
    notes = []
    for name, prompts in _named_sets(bound).items():
        if _template_of(prompts) and counts_templates_once(bound):
            notes.append(f"Beside other prompts, all fillings of the template of {name} count as one prompt.")
        elif rewordings := _rewordings_of(prompts):
            notes.append(f"Each prompt of {name} counts as one with its rewordings ({', '.join(rewordings)}).")
    return notes


def _rewordings_of(prompts: Prompts) -> tuple[str, ...]:
    if isinstance(prompts, DerivedFile):
        return prompts.rewordings
    return prompts.space.rewordings if isinstance(prompts, DrawnSet) else ()
