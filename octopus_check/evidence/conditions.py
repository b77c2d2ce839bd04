"""An arm's conditions, with all that its model or its recording has told of them."""

from collections.abc import Sequence
from dataclasses import replace

from octopus_check.checks.base import Conditions
from octopus_check.evidence.origin import Origin
from octopus_check.studies.conditions import applied, settings_by_excuse
from octopus_check.studies.resolved_sweeps import Sweep


def measured_conditions(
    sweep: Sweep, coefficients: Sequence[float], prompts: tuple[str, ...], origin: Origin
) -> Conditions:
    stated = applied(sweep, coefficients)
    return Conditions(
        prompts=prompts,
        settings=settings_by_excuse(origin.model, origin.sampling, sweep.generates, origin.prompts),
        norms=origin.norms and tuple(origin.norms[sweep.coefficients.index(at)] for at in coefficients),
        norm_is_guess=origin.norm_is_guess,
        site=sweep.site(coefficients) + ", in residual norms" * origin.norms_are_relative,
        layers=origin.layers,
        applied=replace(stated, hooks=origin.hook_names, system=stated.system or origin.system),
    )
