"""What a reader should know of a verdict on a variant, on new samples or on a template."""

from octopus_check.studies.claims import ClaimCheck
from octopus_check.studies.reach import is_new
from octopus_check.studies.scope import template_notes


def variant_notes(bound: ClaimCheck) -> list[str]:
    return [*template_notes(bound), *bound.unvaried, *_rerun_notes(bound)]


def _rerun_notes(bound: ClaimCheck) -> list[str]:
    rerun = bound.claim.variation.rerun
    if rerun is None:
        return []
    old = [each for each in bound.check.selections().values() if not is_new(bound, each)]
    labels = dict.fromkeys(bound.claim.pick(each).label for each in old)
    return [
        f"Judged on new samples, with --claims-seed {rerun}.",
        *(f"The evidence {label} is not new: it is recorded, only read, or greedy." for label in labels),
    ]
