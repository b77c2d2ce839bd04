"""Refuses to judge a column by which rows were chosen: the best of several equal runs looks better than any."""

from octopus_check.checks.base import Check
from octopus_check.metrics.numeric import columns_read
from octopus_check.parsing.closed import Invalid
from octopus_check.parsing.records import column_name
from octopus_check.studies.claims import Claim
from octopus_check.studies.resolved_sweeps import Sweep


def verify_unbiased(claim: Claim, check: Check) -> None:
    if check.compares_figures:  # a printed figure may be of the best rows, and has no confidence limits
        return
    for selection, metric in check.leading_reads():
        sweep = claim.sweep_of(selection)
        if sweep.spec.allow_biased:
            continue
        for column in (column for part in sweep.spec.recorded or () for column in part.where):
            if _chooses_by(sweep, column, metric):
                raise Invalid(
                    f"sweep {sweep.name!r} keeps rows by their {column!r} in `where`, which {metric!r} also reads, so "
                    "the choice would decide the verdict. If the claim is about such rows only, give the sweep "
                    "`allow_biased: REASON`"
                )
        if sweep.spec.best and _chooses_by(sweep, sweep.spec.best.column, metric):
            raise Invalid(
                f"sweep {sweep.name!r} keeps its best rows by {sweep.spec.best.column!r}, which {metric!r} also reads, "
                "so chance would count in their favour. Choose them by a validation score. If the claim is about the "
                "best of several, give the sweep `allow_biased: REASON`"
            )


def _chooses_by(sweep: Sweep, column: str, metric: str) -> bool:
    """Under our name for the column, or the file's."""
    spec, read = sweep.spec, columns_read(sweep.registry.leaves(metric), sweep.generates)
    for part in spec.recorded or ():
        renamed = {column_name(ours): column_name(theirs) for ours, theirs in (spec.columns | part.columns).items()}
        if renamed.get(column_name(column), column_name(column)) in {renamed.get(each, each) for each in read}:
            return True
    return False
