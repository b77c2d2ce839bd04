"""`inspect`: what one feature fires on and points at, or which features fire on a text."""

from collections.abc import Sequence
from pathlib import Path

from octopus_check.backend.saes.corpus import Corpus
from octopus_check.backend.saes.scan import no_tokens
from octopus_check.checks.labels import DEFAULT_AUROC
from octopus_check.claims.claim import named_sets
from octopus_check.claims.prompts.prompt_files import read_prompts
from octopus_check.claims.prompts.spaces import PromptSet
from octopus_check.core.data.samples import Prompt
from octopus_check.core.errors import ClaimError
from octopus_check.core.files import Where, absolute, shown
from octopus_check.core.parsing.closed import Invalid
from octopus_check.core.parsing.python_values import takes_python_values
from octopus_check.evidence.corpus.scanning import corpus_name
from octopus_check.evidence.saes.sae_features import SaeFeatures
from octopus_check.explore.feature_profile import FeatureProfile, feature_profile
from octopus_check.explore.text_profile import TextProfile, text_profile
from octopus_check.explore.trials import ClaimData, judged, trial, write_claim
from octopus_check.session import Session
from octopus_check.stats.labels import TOP_TEXTS

ORIGIN = "The label has been tried on the texts of another seed."


@takes_python_values
def inspect(
    session: Session,
    study: Where,
    feature: int | None = None,
    *,
    text: Sequence[str] = (),
    prompts: Sequence[str] = (),
    files: Sequence[Where] = (),
    reference: bool = True,
    top: int | None = None,
    explain: str | None = None,
    above: float = DEFAULT_AUROC,
) -> FeatureProfile | TextProfile:
    """Describe a feature of the study's SAE, and mark it in each `text`. With no feature, list those that fire there.

    `prompts` (names of the study's sets) and `files` are searched beside its corpus, or else in its place.
    `explain` is a label to test, at an AUROC of `above`, and to write as a claim.
    """
    session.refresh()
    features, texts = session.features(study), list(text)
    _require_a_question(feature, texts, bool(prompts or files), reference, top)
    if explain is not None and (feature is None or not reference):
        raise ClaimError("--explain tests the label of one feature on the study's corpus, so it needs both")
    given = _given(features, texts)
    corpora = {corpus_name(features.setup): features.scan()} if reference else {}
    for name, own in _sets(session, study, prompts).items():
        corpora[f"prompt set {name}"] = features.corpus(session.prompts(own)).scan
    for path in map(absolute, files):
        corpora[shown(path)] = features.corpus(read_prompts(path)).scan
    if feature is not None:
        found = feature_profile(features, feature, corpora, given, top)
        if explain is not None:
            seen = [*texts, *(prompt.messages[-1][1] for path in files for prompt in read_prompts(absolute(path)))]
            _explain(session, absolute(study), found, _claim(feature, explain, above, top, prompts, seen))
        return found
    assert given is not None
    return text_profile(given, corpora, top, features.description())


def _claim(feature: int, label: str, above: float, top: int | None, sets: Sequence[str], texts: list[str]) -> ClaimData:
    """All that the command shows may have suggested the label."""
    own = {"inspected": list(dict.fromkeys(texts))} if texts else {}
    seen = {"seen_top": top if top and top > TOP_TEXTS else None, "suggested_by": [*sets, *own]}
    keys = {"feature": feature, "as": label, "above": above} | {key: value for key, value in seen.items() if value}
    return {
        "claim": f"Feature {feature} fires on {label}",
        "prompts": own,
        "sweeps": {},
        "checks": [{"explains": keys}],
    }


def _explain(session: Session, study: Path, found: FeatureProfile, document: ClaimData) -> None:
    name = f"label_{found.feature}"
    found.trials = [trial(session, study, name, document)]
    found.results = [found.explained] = list(judged(session, found.trials, advise=True).values())
    found.claims = [write_claim(session, study, name, document, document["checks"], ORIGIN)]


def _sets(session: Session, study: Where, names: Sequence[str]) -> dict[str, PromptSet]:
    try:
        return named_sets(names, session.study(study).prompts)
    except Invalid as error:
        raise ClaimError(str(error)) from error


def _require_a_question(feature: int | None, texts: list[str], has_own: bool, reference: bool, top: int | None) -> None:
    if feature is None and not texts:
        raise ClaimError("give a feature to describe, or --text to list the features that fire on a text")
    if feature is not None and (isinstance(feature, bool) or not isinstance(feature, int) or feature < 0):
        raise ClaimError(f"a feature is a whole number from 0 up, and {feature!r} is not")
    if not (reference or has_own or texts):
        raise ClaimError("without the corpus there is nothing to read; give --prompts, --file or --text")
    if not all(isinstance(text, str) and text.strip() for text in texts):
        raise ClaimError("a text is empty, or is not text")
    if top is not None and top < 1:
        raise ClaimError("`top` must be 1 or more")


def _given(features: SaeFeatures, texts: list[str]) -> Corpus | None:
    if not texts:
        return None
    corpus = features.corpus([Prompt.of(text) for text in texts])
    if len(set(corpus.owners)) < len(texts):
        raise no_tokens()
    return corpus
