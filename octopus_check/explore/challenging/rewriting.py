"""A check's claim file, rewritten for other prompts and settings."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from octopus_check.checks.selections import Selection
from octopus_check.claims.claim import Claim, ClaimCheck
from octopus_check.claims.prompts.pairs import written_prompt
from octopus_check.claims.prompts.rewordings import reworded
from octopus_check.claims.rounds import sweeps_of
from octopus_check.claims.sweeps.recording_keys import RecordingKeys
from octopus_check.claims.sweeps.sweep import Sweep
from octopus_check.core.data.samples import Prompt
from octopus_check.core.parsing.settings import BOOLEANS
from octopus_check.core.parsing.yaml_file import NULLS, Scalar
from octopus_check.explore.challenging.groups import SetNames, side_of
from octopus_check.explore.challenging.perturbations import Perturbation
from octopus_check.explore.importing.yaml_text import commented
from octopus_check.explore.trials import ClaimData, ClaimDumper, write_new

OF_THE_ORIGINAL = ("source", "vary", "prompts", "sweeps", "checks", "expect", "expect_for", "reason", "live_only")
RECORDING_KEYS = set(RecordingKeys.valid_keys())
NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)


@dataclass(frozen=True)
class Rewriting:
    prompts: Mapping[SetNames, Sequence[Prompt]]
    change: Perturbation
    samples: tuple[int, int]  # the fewest and the most for a cell; between them, a sweep keeps its own
    seed_offset: int


class Rewriter:
    """It works on the file's own text, so whatever the check does not change stays as its author wrote it."""

    def __init__(self, claim_check: ClaimCheck) -> None:
        self.claim_check, self.claim, self.data = claim_check, claim_check.claim, claim_check.claim.file.data
        self.selections = claim_check.check.selections()
        sides = dict.fromkeys(side_of(claim_check, each) for each in self.selections.values())
        self.set_names = {side: f"challenged_{'_'.join(side)}" for side in sides}

    def document(self, rewriting: Rewriting) -> ClaimData:
        document = _without(self.data, OF_THE_ORIGINAL) | {"correction": "none"}
        for option in self.claim.variation.options:
            document = _overridden(document, option.setup.model_dump(mode="json", exclude_unset=True, by_alias=True))
        return document | {
            "seed": self.claim.setup.seed + rewriting.seed_offset,
            "sweeps": {name: self._sweep(name, rewriting) for name in self._sweep_names()},
            "checks": [{self.claim_check.check.key: self._check(rewriting.change)}],
            "prompts": self._other_sets() | self._sets(rewriting),
        }

    def _name_of(self, sweep: Sweep) -> str:
        return next(name for name, each in self.claim.sweeps.items() if each is sweep)

    def _sweep_names(self) -> list[str]:
        read = [self.claim.sweep_of(each) for each in self.selections.values()]
        needed = {*map(self._name_of, read), *(sweep.spec.match for sweep in read)}
        return [name for name in self.claim.sweeps if name in needed]

    def _other_sets(self) -> ClaimData:
        """The file's own sets matter only for choosing a dose, or for fitting a direction."""
        is_fitted = any(self.claim.sweeps[name].fitting_sets for name in self._sweep_names())
        is_needed = is_fitted or any(each.choose for each in self.selections.values())
        return dict(self.data.get("prompts", {})) if is_needed else {}

    def _sets(self, rewriting: Rewriting) -> ClaimData:
        sets, rewording = {}, rewriting.change.rewording
        for side, prompts in rewriting.prompts.items():
            changed = [reworded(prompt, rewording) if rewording else prompt for prompt in prompts]
            sets[self.set_names[side]] = [written_prompt(each) for each in {each.id: each for each in changed}.values()]
        return sets

    def _sweep(self, name: str, rewriting: Rewriting) -> ClaimData:
        sweep, change = self.claim.sweeps[name], rewriting.change
        keys = _without(self.data["sweeps"][name], RECORDING_KEYS) | {"prompts": self._sets_run_by(sweep)}
        if sweep.spec.coefficients:
            keys["coefficients"] = _moved(sweep.spec.coefficients, change)
        if sweep.spec.given("seed"):
            keys["seed"] = sweep.setup.seed + rewriting.seed_offset
        if sweep.generates:
            fewest, most = rewriting.samples
            keys["samples"] = min(max(sweep.spec.samples.most if sweep.spec.samples else 1, fewest), most)
        return _overridden(keys, {"sampling": dict(change.sampling)}) if change.sampling else keys

    def _sets_run_by(self, sweep: Sweep) -> list[str]:
        """A sweep that is only matched is not run, so any set will do for it."""
        own = [each for each in self.selections.values() if self.claim.sweep_of(each) is sweep]
        judged = [self.set_names[side_of(self.claim_check, each)] for each in own] or list(self.set_names.values())[:1]
        return list(dict.fromkeys([*judged, *(name for each in own if each.choose for name in each.choose.prompts)]))

    def _check(self, change: Perturbation) -> ClaimData:
        _, index, kind = self.claim_check.keys
        keys: ClaimData = {"name": self.claim_check.name.partition("[")[0]}
        keys |= _without(self.data["checks"][index][kind], OF_THE_ORIGINAL)
        for role, selection in self.selections.items():
            if role:
                keys[role] = (keys[role] if isinstance(keys[role], dict) else {}) | self._selection(selection, change)
            else:
                keys |= self._selection(selection, change)
        return keys

    def _selection(self, selection: Selection, change: Perturbation) -> ClaimData:
        keys: ClaimData = {
            "sweep": self._name_of(self.claim.sweep_of(selection)),
            "prompts": self.set_names[side_of(self.claim_check, selection)],
        }
        return keys | {"at": _moved(selection.at, change)} if selection.at else keys


def _without(keys: Mapping[str, Any], left_out: Sequence[str] | set[str]) -> ClaimData:
    return {key: value for key, value in keys.items() if key not in left_out}


def _overridden(keys: ClaimData, settings: ClaimData) -> ClaimData:
    sampling = keys.get("sampling", {}) | settings.get("sampling", {})
    kept = _without(keys, ["layer"]) if "sae" in settings else keys  # a new SAE brings its own layer
    return kept | settings | ({"sampling": sampling} if sampling else {})


def _moved(coefficients: Sequence[float], change: Perturbation) -> list[float]:
    return list(dict.fromkeys(change.doses.get(at, at) for at in coefficients))


class _Dumper(ClaimDumper):
    """What had no quotes in the original has none here, since that decides its type. Other text gets them."""

    def text(self, text: str) -> yaml.ScalarNode:
        if isinstance(text, Scalar) and text.plain:
            return self.represent_scalar(self.resolve(yaml.ScalarNode, text, (True, False)), str(text))
        is_a_name = NAME.fullmatch(text) and text.lower() not in BOOLEANS and text not in NULLS
        return self.represent_scalar("tag:yaml.org,2002:str", str(text), None if is_a_name else '"')


_Dumper.add_representer(str, _Dumper.text)
_Dumper.add_representer(Scalar, _Dumper.text)


def write_counterexample(claim_check: ClaimCheck, trial: Claim, document: ClaimData, where: str) -> Path:
    """`document` is that of the trial that confirmed it, so pytest finds its samples in the cache."""
    [(kind, keys)] = document["checks"][0].items()
    reason = f"`octopus-check challenge` found that {claim_check.lock_key} fails {where}."
    check = keys | {"confidence": claim_check.check.confidence, "expect": "refuted", "reason": reason}
    if not claim_check.check.given("confidence"):
        del check["confidence"]
    if claim_check.check.live_only or any(sweep.spec.recorded for sweep in sweeps_of(claim_check)):
        check["live_only"] = True  # an ordinary run of this study needs no model for the original
    # A run's own seed has changed those that the trial states.
    sweeps = {
        name: keys | {"seed": trial.sweeps[name].setup.seed} if "seed" in keys else keys
        for name, keys in document["sweeps"].items()
    }
    written = document | {"seed": trial.setup.seed, "sweeps": sweeps, "checks": [{kind: check}]}
    heading = commented("", f"A counterexample to {claim_check.lock_key}, with the evidence that confirmed it.").strip()
    text = yaml.dump(written, Dumper=_Dumper, sort_keys=False, default_flow_style=None, allow_unicode=True, width=116)
    original = claim_check.claim.file.path
    return write_new(original.parent, f"{original.stem}_counterexample", f"{heading}\n{text}")
