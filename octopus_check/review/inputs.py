"""All the files that judging a claim reads, cosmetic parts too. Where both sides' are equal, so are the verdicts."""

from pathlib import Path

from octopus_check.backend.files.model_files import ADAPTER_CONFIG
from octopus_check.checks.for_all import ForAll
from octopus_check.claims.claim import Claim
from octopus_check.core.data.sae_folders import SPARSIFY_WEIGHTS
from octopus_check.core.parsing.providers import providers_of
from octopus_check.core.study_files import LOCK_FILE, study_files
from octopus_check.metrics.text.user_code import Python
from octopus_check.review.terms import Terms, kinds_in
from octopus_check.review.trees import Tree, texts_in


class Inputs:
    def __init__(self, terms: Terms) -> None:
        self._terms = terms
        self._studies: dict[Path, Tree | None] = {}

    def of(self, claim: Claim) -> Tree | None:
        """None if it may read more than it names: code may open any file, and a search has kept counterexamples."""
        kinds = (kind for claim_check in claim.checks for kind in kinds_in(claim_check))
        if any(providers_of(kind) or issubclass(kind, Python | ForAll) for kind in kinds):
            return None
        if (folder := claim.file.path.parent) not in self._studies:
            documents = self._terms.study_documents(folder)
            self._studies[folder] = self._named(*study_files(folder), claim.study / LOCK_FILE, *documents)
        study, own = self._studies[folder], self._named(claim.file.path, claim.document)
        return study and own and {"study": study, claim.name: own, "correction": self._terms.family_size(claim)}

    def _named(self, *parts: object) -> Tree | None:
        """None with a folder that leads to others: an adapter names its base, and sparsify's run lies above its SAE."""
        tree: Tree = self._terms.trees.of(dict(enumerate(parts)))
        return None if any(text.endswith((ADAPTER_CONFIG, SPARSIFY_WEIGHTS)) for text in texts_in(tree)) else tree
