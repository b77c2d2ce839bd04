"""What makes cached results and lock entries stale when our own code changes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

Code = Literal[
    "answers", "corpus", "decoders", "detectors", "documents", "encoding", "judges", "labels", "matching",
    "mean difference", "readings", "sae", "search", "texts", "vectors",
]  # fmt: skip

# Each is part of the cache keys and the lock's fingerprints that rest on it. Raise it when a fix changes:
REVISIONS: dict[Code, int] = {
    "answers": 1,  # where a live sample's thinking ends
    "corpus": 1,  # features' statistics on the same windows
    "decoders": 1,  # the logit lens, or the nearest features
    "detectors": 5,  # a rule, symptom or weight of the detectors of broken text
    "documents": 1,  # which texts the files of a corpus give, and how they are cut
    "encoding": 2,  # activations, or the test of an SAE
    "judges": 2,  # which replies of an endpoint count as whole
    "labels": 1,  # which excerpts test a label, or what it is compared with
    "matching": 1,  # the chance level of a counterpart, or which features recur
    "mean difference": 2,  # the direction that the same prompts give
    "readings": 1,  # a passage's values
    "sae": 4,  # what is known of an SAE from the same files
    "search": 1,  # what a search can show
    "texts": 1,  # the tokens of a prompt or an answer
    "vectors": 1,  # which row of a vector's file is taken
}


@dataclass(frozen=True)
class Recipe:
    """What decides which engine fixes bear on samples. A cell tells it, and so does a claim with no model at hand."""

    dtype: str
    remote_code: bool
    modes: frozenset[str] = frozenset()
    stacked_ablations: bool = False  # several interventions may ablate at one layer
    unstated_format: bool = False  # an SAE may decide on BOS, or a base model's template may have been used unasked

    @property
    def revision(self) -> int:
        """The number of the latest fix that changed such samples, or 0."""
        return max((number for number, changed in FIXES.items() if changed(self)), default=0)


# Each fix that changed samples, and which ones. The cache and locks stop serving those that were made before it.
# Only ever append.
FIXES: dict[int, Callable[[Recipe], bool]] = {
    1: lambda recipe: "clamp" in recipe.modes,  # the first position was clamped too, and the SAE was not checked
    2: lambda recipe: recipe.stacked_ablations,  # what their directions shared was removed twice
    3: lambda recipe: "ablate" in recipe.modes,  # the first position was ablated too
    4: lambda recipe: recipe.unstated_format,  # only activations were read with the SAE's BOS
}


def raised(*code: Code) -> list[tuple[str, int]]:
    """For a fingerprint: the revisions that are not what they were when locks left them out, so those stay fresh."""
    return [(name, REVISIONS[name]) for name in sorted(code) if REVISIONS[name] != (4 if name == "sae" else 1)]
