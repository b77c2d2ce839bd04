"""The unsteered activations that patches and means take from other texts."""

from collections import Counter
from collections.abc import Callable, Iterable
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.models import SaeSource, Tokens
from octopus_check.core.data.requests import Donors, Edit
from octopus_check.core.errors import ClaimError
from octopus_check.engine.loading.cores import inference
from octopus_check.engine.model.network import Model
from octopus_check.engine.model.taps import States, ordinary_tokens, states_at
from octopus_check.engine.saes.sae import Sae

KEPT_VALUES = 2**27  # of the means that a model holds between batches
# A donors' key, a hook point, and whether each text is kept, as an SAE must encode them before they are averaged.
Wanted = tuple[str, HookPoint, bool]
_MEANS: WeakKeyDictionary[Model, dict[Wanted, Tensor]] = WeakKeyDictionary()


class DonorStates:
    """Those of some edits. A source is held only as long as this is, so memory does not grow with the pairs."""

    def __init__(self, model: Model, edits: Iterable[Edit], saes: Callable[[SaeSource], Sae]) -> None:
        self.model, self.saes, self._states = model, saes, dict[Wanted, Tensor]()
        means, lacking = _MEANS.setdefault(model, {}), dict[Wanted, Donors]()
        for edit in edits:
            for wanted in self._wanted(edit):
                if wanted in means:
                    self._states[wanted] = means[wanted]
                elif edit.donors:
                    lacking[wanted] = edit.donors
        if lacking:
            self._read(lacking)
        if sum(each.numel() for each in means.values()) > KEPT_VALUES:
            means.clear()
        means |= {wanted: self._states[wanted] for wanted, donors in lacking.items() if donors.texts[1:]}

    def of(self, edit: Edit) -> tuple[Tensor, Tensor]:
        """What its SAE would encode, and the activations: [values to average, positions or 1, width]."""
        inputs, states = self._wanted(edit)
        return self._states[inputs], self._states[states]

    def _wanted(self, edit: Edit) -> list[Wanted]:
        if edit.donors is None:
            return []
        reads = self.saes(edit.sae).hook if edit.sae else edit.hook
        return [(edit.donors.key, hook, edit.sae is not None) for hook in (reads, edit.hook)]

    @inference()
    def _read(self, lacking: dict[Wanted, Donors]) -> None:
        """Each text is read once, whichever donors it belongs to."""
        places: dict[Tokens, list[tuple[Wanted, int]]] = {}
        for wanted, donors in lacking.items():
            for index, text in enumerate(donors.texts):
                places.setdefault(text, []).append((wanted, index))
        hooks = {hook for _, hook, _ in lacking} | {hook for donors in lacking.values() for hook, _ in donors.sinks}
        texts, counts = list(places), Counter[Wanted]()
        found: dict[Wanted, list[Tensor]] = {wanted: [] for wanted in lacking}
        for number, states in states_at(self.model, texts, hooks):
            for wanted, index in places[texts[number]]:
                values, own = _values(states, wanted[1], lacking[wanted], index), found[wanted]
                counts[wanted] += len(values)
                own[:] = [*own, values.clone()] if wanted[2] else [torch.cat([*own, values]).sum(0, keepdim=True)]
        for wanted, own in found.items():
            if not counts[wanted]:
                raise ClaimError(f"the prompts of a mean have no token but attention sinks {wanted[1]}")
            self._states[wanted] = torch.cat(own) if wanted[2] else own[0] / counts[wanted]


def _values(states: States, hook: HookPoint, donors: Donors, index: int) -> Tensor:
    """What one text adds to the mean."""
    if not donors.pooled:
        return states[hook][None]
    tokens = list(donors.pooled[index])
    return states[hook][tokens][ordinary_tokens(states, donors.sinks)[tokens]][:, None]
