"""What a check on the SAE itself needs of its claim."""

from octopus_check.checks.saes import SaeCheck
from octopus_check.parsing.closed import Invalid
from octopus_check.studies.claims import Claim, named_sets


def verify_sae_check(claim: Claim, check: SaeCheck) -> None:
    if not claim.setup.has_sae:
        raise Invalid("this check needs an `sae`, in the claim or in octopus.yaml")
    if check.needs_model and claim.setup.model is None:
        raise Invalid("this check needs a `model`, in the claim or in octopus.yaml")
    named_sets(check.prompt_sets, claim.prompt_sets)
