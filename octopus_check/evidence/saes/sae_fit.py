"""How well each SAE that encodes for a check fits its model. Reports show it, and the lock keeps it for them."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from pydantic import BaseModel, ConfigDict

from octopus_check.backend.cells import tokens_of
from octopus_check.backend.runtime import Runtime
from octopus_check.backend.texts import Texts
from octopus_check.claims.rounds import sweeps_of
from octopus_check.core.data.revisions import REVISIONS, raised
from octopus_check.core.data.samples import Prompt
from octopus_check.core.parsing.settings import FORMAT_KEYS, Setup
from octopus_check.metrics.model.activations import OfFeature

if TYPE_CHECKING:
    from octopus_check.evidence.view import View


class SaeFit(BaseModel):
    """On the fixed text of the test of an SAE."""

    model_config = ConfigDict(frozen=True)
    sae: str
    variance_explained: float
    l0: float
    live: int  # features that fire
    features: int
    tokens: int
    beyond_skip: float | None = None  # of the median token's variance, what its features add to a skip connection
    bos_in_training: bool | None = None  # only where the raw prompts differ from that

    @classmethod
    def of(cls, setup: Setup, runtime: Runtime) -> "SaeFit":
        assert setup.model is not None
        assert setup.sae is not None
        backend, model, sae = runtime.backend, runtime.sources.model_of(setup.model), runtime.sources.sae_of(setup.sae)
        found, trained = backend.reconstruction(model, sae), backend.bos_in_training(model, sae)
        if trained is not None:
            first = tokens_of(backend, model, setup, Prompt.of("a"))[0]
            if Texts(backend, model, setup).is_chat or (first == backend.bos(model)) == trained:
                trained = None
        return cls(
            sae=setup.sae.name,
            variance_explained=round(found.explained, 2),
            l0=float(f"{found.l0:.3g}"),
            live=found.live,
            features=found.features,
            tokens=found.tokens,
            beyond_skip=None if found.skip_alone is None else round(found.typical - found.skip_alone, 2),
            bos_in_training=trained,
        )

    @property
    def figures(self) -> str:
        skip = "" if self.beyond_skip is None else f"; its features add {self.beyond_skip:.0%} to its skip connection"
        return (
            f"explains {self.variance_explained:.0%} of the variance with an L0 of {self.l0:g}, and "
            f"{self.live / self.features:.0%} of its features fire ({self.live:,} of {self.features:,}), "
            f"on {self.tokens:,} tokens of fixed text{skip}"
        )


def encoding_setups(view: "View") -> Iterator[Setup]:
    """Each with an SAE that encodes for the check: to steer, to measure or to rank."""
    claim_check, check = view.claim_check, view.claim_check.check
    if check.encodes and not check.selections():
        yield view.claim.setup.without_corpus
    for sweep in sweeps_of(claim_check):
        is_recorded = view.store.is_recorded(sweep)
        yield from () if is_recorded else sweep.encoding_setups
        if check.encodes:
            yield sweep.setup
        if sweep.generates or not is_recorded:  # or else its values are in a column
            leaves = (leaf for metric in claim_check.metrics for leaf in view.registry.leaves(metric))
            for leaf in (leaf for leaf in leaves if isinstance(leaf, OfFeature)):
                yield sweep.setup.with_sae(leaf.sae or sweep.setup.sae)


def sae_fits(view: "View") -> list[SaeFit]:
    recorded = all(map(view.store.is_recorded, sweeps_of(view.claim_check)))
    fits = []
    for setup in (each for each in encoding_setups(view) if each.model and each.has_sae):
        stated = setup.model_dump(mode="json", include={"model", "sae", *FORMAT_KEYS}, exclude_defaults=True)
        opener = setup.sae_deciding_bos
        parts = ("SAE fit", REVISIONS["encoding"], stated, opener and opener.name, *raised("sae"))
        fits.append(SaeFit(**view.aside(parts, [setup], recorded, partial(_measured, setup, view.store.runtime))))
    return list(dict.fromkeys(fits))


def _measured(setup: Setup, runtime: Runtime) -> dict[str, object]:
    return SaeFit.of(setup, runtime).model_dump(exclude_none=True)
