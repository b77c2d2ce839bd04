"""Which engine fixes bear on a sweep, from its claim alone, so that a lock is checked with no model."""

from collections.abc import Sequence

from octopus_check.backend.cached import ENCODING_REVISION
from octopus_check.datatypes.revisions import Recipe
from octopus_check.parsing.settings import Setup
from octopus_check.studies.claims import Sweep


def sweep_revision(sweep: Sweep, layers: Sequence[int]) -> int:
    """The revision of samples that are generated today, for a sweep that steers after the blocks `layers`."""
    interventions, model = [each.spec for each in sweep.interventions], sweep.setup.model
    if model is None:
        return 0
    modes = [each.mode for each in interventions]
    # Only an SAE's files tell its layer, but with fewer layers than edits some edits share one.
    edits = sum(len(each.layers) if each.layers else 1 for each in interventions)
    stacked = modes.count("ablate") > 1 and len(layers) < edits
    return Recipe(model.dtype, model.trust_remote_code, frozenset(modes), stacked).revision


def ranking_revision(setup: Setup) -> tuple[int, int]:
    """The revisions of the encoding and of the unsteered samples that a ranking rests on."""
    model = setup.model
    return ENCODING_REVISION, Recipe(model.dtype, model.trust_remote_code).revision if model else 0
