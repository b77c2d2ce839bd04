"""A claim with its sweeps resolved, as it is written and under each variant's options."""

from dataclasses import replace
from functools import partial

from octopus_check.common.errors import ClaimError
from octopus_check.parsing.closed import Invalid, located
from octopus_check.parsing.variations import Option
from octopus_check.studies.claims import Claim
from octopus_check.studies.resolving import SweepResolver
from octopus_check.studies.variation import Variation


class VariantClaims:
    """`stated` has the file's own settings and prompt sets, and as yet no sweeps."""

    def __init__(self, stated: Claim) -> None:
        self._stated = stated
        self.written = self._resolved(stated.variation, None)
        self._by_suffix = {"": self.written}

    def under(self, options: tuple[Option, ...]) -> Claim:
        """Checks that vary alike share a variant, and so its sweeps and their lock entries."""
        variation = replace(self._stated.variation, options=options)
        if variation.suffix not in self._by_suffix:
            try:
                self._by_suffix[variation.suffix] = self._resolved(variation, self.written)
            except ClaimError as error:
                raise ClaimError(f"{error} (in the variant {variation.suffix})") from error
        claim = self._by_suffix[variation.suffix]
        if [each.setup for each in claim.variation.options] != [each.setup for each in options]:
            raise Invalid(f"{variation.suffix} stands for other settings in another check; name them apart", "vary")
        return claim

    def _resolved(self, variation: Variation, written: Claim | None) -> Claim:
        stated, specs = self._stated, self._stated.document.sweeps
        resolver = SweepResolver(specs, stated.setup, stated.prompt_sets, stated.registry, variation)
        sweeps = {}
        for name in sorted(specs, key=lambda name: bool(specs[name].match)):
            if written and not variation.reaches(specs[name]):
                sweeps[name] = written.sweeps[name]
            else:
                sweeps[name] = located(stated.file, ("sweeps", name), partial(resolver.sweep, name))
        return replace(
            stated,
            setup=variation.setup(stated.setup),
            prompt_sets=resolver.sets,
            sweeps=sweeps,
            checks=[],
            variation=variation,
            variant_of=written,
        )
