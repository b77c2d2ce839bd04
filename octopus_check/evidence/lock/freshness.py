"""Whether what a lock's entry rests on is still the same."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from octopus_check.backend.replies import has_thinking_tags
from octopus_check.backend.services import MetricServices
from octopus_check.claims.claim import Claim
from octopus_check.core.errors import ClaimError
from octopus_check.core.files import shown
from octopus_check.core.parsing.settings import Setup
from octopus_check.core.study_files import LOCK_FILE
from octopus_check.evidence.lock.file_format import mending_command
from octopus_check.evidence.origin import Origin
from octopus_check.metrics.base import Dependencies, Metric, MetricRegistry

REASONING_MODEL = re.compile(
    r"qwen3(?!.*(?:instruct|base|coder))|qwq|\br1\b|gpt-oss|think|reason|magistral|smollm3|glm-(?:4\.[5-9]|[5-9]|z1)"
    r"|nemotron|exaone-deep|seed-oss|minimax-m",
    re.IGNORECASE,
)


class Stale(ClaimError):
    def __init__(self, claim: Claim, what: str) -> None:
        path = claim.study / LOCK_FILE
        fault = what if path.exists() else "does not exist"
        super().__init__(f"{shown(path)} {fault}. To mend it, run: {mending_command(claim.study)}")


def require_same_folders(claim: Claim, locked: dict[str, str], present: dict[str, str]) -> None:
    for name, version in present.items():
        if locked.get(name) != version:
            raise Stale(claim, f"is stale: the files in {name} have changed")


def _dependent_parts(registry: MetricRegistry, metrics: Iterable[str]) -> dict[str, Metric]:
    leaves = (leaf for metric in metrics for leaf in registry.leaves(metric))
    return {registry.fingerprint(leaf): leaf for leaf in leaves if not leaf.is_self_contained()}


def dependencies(registry: MetricRegistry, metrics: Iterable[str], services: MetricServices) -> dict[str, Dependencies]:
    """What metrics that have just been measured rested on, as the lock keeps it."""
    return {key: part.dependencies(services) for key, part in _dependent_parts(registry, metrics).items()}


def require_same_dependencies(
    claim: Claim, metrics: Iterable[str], locked: Mapping[str, Dependencies], services: MetricServices
) -> None:
    for key, part in _dependent_parts(claim.registry, metrics).items():
        for name, version in locked.get(key, Dependencies()).versions.items():
            if part.version_of(name, services) not in (None, version):
                raise Stale(claim, f"is stale: a metric uses {name}, which has changed")


def are_dependencies_known(
    registry: MetricRegistry, metrics: Iterable[str], locked: Mapping[str, Dependencies], services: MetricServices
) -> bool:
    """Whether the lock lists all that the metrics used, and all of that is here to be compared."""
    for key, part in _dependent_parts(registry, metrics).items():
        if key not in locked or not locked[key].complete:
            return False
        if any(part.version_of(name, services) is None for name in locked[key].versions):
            return False
    return True


def may_think(setup: Setup, origin: Origin) -> bool:
    """For samples that are not at hand: by the claim, a local model's files, or else the model's name."""
    if setup.thinks is not None:
        return setup.thinks
    if setup.chat is False:
        return False
    folder = setup.model.location if setup.model else None
    if isinstance(folder, Path) and folder.is_dir():
        return has_thinking_tags(folder)
    return REASONING_MODEL.search(origin.model.get("id", "")) is not None
