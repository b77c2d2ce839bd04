"""Writes a counterexample as a claim beside the original, where the names of its files mean the same."""

import re
from pathlib import Path

import yaml

from octopus_check.discovery.findings import ClaimData, ClaimDumper, write_new
from octopus_check.parsing.settings import BOOLEANS
from octopus_check.parsing.yaml_file import NULLS, Scalar
from octopus_check.run.importing.yaml_text import commented
from octopus_check.studies.claims import Claim, ClaimCheck
from octopus_check.studies.rounds import sweeps_of

NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)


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
    claim = f"{claim_check.claim.document.claim}, also {where}"
    written = document | {"claim": claim, "seed": trial.setup.seed, "sweeps": sweeps, "checks": [{kind: check}]}
    heading = commented("", f"A counterexample to {claim_check.lock_key}, with the evidence that confirmed it.").strip()
    text = yaml.dump(written, Dumper=_Dumper, sort_keys=False, default_flow_style=None, allow_unicode=True, width=116)
    original = claim_check.claim.file.path
    return write_new(original.parent, f"{original.stem}_counterexample", f"{heading}\n{text}")
