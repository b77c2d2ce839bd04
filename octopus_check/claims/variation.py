"""How one reading of a claim differs from its file: by options of `vary`, and by a run's new seed."""

from dataclasses import dataclass

from octopus_check.claims.sweeps.spec import SweepSpec
from octopus_check.core.digests import digest
from octopus_check.core.parsing.settings import Setup
from octopus_check.core.parsing.variations import Option


@dataclass(frozen=True)
class Variation:
    options: tuple[Option, ...] = ()
    rerun: int | None = None  # the run's `--claims-seed`
    replaces_recordings: bool = False  # whether a rerun generates in their place

    @property
    def parts(self) -> list[str]:
        return [part for option in self.options for part in option.parts]

    @property
    def suffix(self) -> str:
        """What follows the name of a check or a sweep, in ids and in the lock."""
        return f"[{','.join(self.parts)}]" if self.options else ""

    def reaches(self, spec: SweepSpec) -> bool:
        """A recording was made as it was made, so no other setting may be said of it."""
        return not spec.recorded or self.replaces_recordings

    def sweep(self, spec: SweepSpec) -> SweepSpec:
        for ablation in (option.ablation for option in self.options if option.ablation and self.reaches(spec)):
            spec = spec.ablating_by(ablation)
        return spec

    def setup(self, claimed: Setup, spec: SweepSpec | None = None) -> Setup:
        """That of the claim or of one of its sweeps. Options stand in for the claim's keys, under a sweep's own."""
        if spec and not self.reaches(spec):
            return claimed.overridden(spec)
        setup = claimed
        for override in (*(option.setup for option in self.options), spec or Setup()):
            setup = setup.overridden(override)
        return setup if self.rerun is None else setup.model_copy(update={"seed": new_seed(setup.seed, self.rerun)})


def new_seed(seed: int, rerun: int) -> int:
    """Not `rerun` itself, which may be a seed of the study. Seeds that were equal stay equal, and others differ."""
    return int(digest("rerun", seed, rerun)[:12], 16)
