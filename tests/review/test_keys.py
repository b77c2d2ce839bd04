"""Fail safe: a change to any key of the schema reaches the review, unless it is named here as cosmetic."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, get_args, get_origin

import pytest
from pydantic import BaseModel

from octopus_check import Options, Session
from octopus_check.checks.base import CHECKS
from octopus_check.checks.selections import Choose, Selection
from octopus_check.claims.documents import ClaimFile
from octopus_check.claims.sweeps.interventions import Intervention
from octopus_check.claims.sweeps.spec import SweepSpec
from octopus_check.core.parsing.references import LocalFile, PublishedFile
from octopus_check.core.parsing.settings import Setup
from octopus_check.metrics.base import BUILT_IN, KINDS
from octopus_check.review import terms
from octopus_check.review.strictness import ruling_on
from octopus_check.review.terms import Terms
from octopus_check.review.trees import Trees, differences
from tests.support.repositories import commit, edit
from tests.support.studies import cli

COSMETIC = {"name", "reason", "unit_name", "source", "title"}
CLAIM = """
claim: A claim
model: an/absent-model
sae: {release: a, id: b}
published: {url: "http://localhost/a", files: {rows.json: PIN}}
correction: bonferroni
prompts: {own: [a, b]}
metrics: {says: {regex: a}}
tags: one
meanings: {one: {text: A tag, role: stricter}}
vary: {temperature: [0.5, 1]}
sweeps:
  dose: {features: [7], coefficients: [1, 2], prompts: own, samples: 4}
  twice: {features: [7], coefficients: [2, 4], prompts: own, samples: 4}
  control: {random: 20, match: dose, prompts: own, samples: 4}
  other: {prompts: own, recorded: rows.json}
checks:
  - rate: {metric: says, sweep: dose, above: 0.5}
  - rate: {metric: says, sweep: control, below: 0.5}
  - rate: {metric: says, sweep: other, below: 0.5}
""".replace("PIN", "a" * 64)
# Keys that count through what they resolve to. Each needs an edit here that shows it.
EDITS = {
    "prompts": ("own: [a, b]", "own: [a, {user: b, answer: c}]"),
    "metrics": ("regex: a", "regex: b"),
    "published": ("a" * 64, "b" * 64),
    "sweeps": ("features: [7]", "features: [8]"),
    "checks": ("above: 0.5", "above: 0.4"),
    "tags": ("tags: one", "tags: [one, two]"),
    "meanings": ("role: stricter", "role: aside"),
    "correction": ("bonferroni", "none"),
    "vary": ("[0.5, 1]", "[0.6, 1]"),
    "coefficients": ("[1, 2]", "[1]"),
    "match": ("match: dose", "match: twice"),
}
SELECTING = set(Selection.model_fields) - {"metric"}  # tests/review/test_diff.py and the test of selections cover these


def models_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    arguments = get_args(annotation)
    arguments = arguments[:1] if get_origin(annotation) is Annotated else arguments
    return [model for each in arguments for model in models_in(each)]


def every_model():
    found = [ClaimFile, *CHECKS.values(), *KINDS.values(), *BUILT_IN.values()]
    for model in found:
        inner = (each for field in model.model_fields.values() for each in models_in(field.annotation))
        found += [each for each in dict.fromkeys(inner) if each not in found]
    return [model for model in found if model is not PublishedFile]  # its hash stands for it


def loaded(study, text=CLAIM):
    study.write("claim.yaml", text)
    with Session(Options()) as session:
        [claim], broken = session.claims(study.folder)
    assert not broken
    return claim.checks, Terms(session.loader, study.folder, ())


def is_listed(check, before, after):
    return any(ruling_on(check, *each).effect in ("easier", "unknown") for each in differences(before, after))


def test_every_key_of_every_mapping_is_compared():
    models = every_model()
    assert len(models) > 50
    for model in models:
        unset = dict.fromkeys(model.model_fields)
        for name in model.model_fields:
            one, other = (model.model_construct(**unset | {name: value}) for value in ("one", "other"))
            assert len(list(differences(Trees().of(one), Trees().of(other)))) == 1, (model, name)


def test_only_these_keys_are_left_out_of_the_terms():
    assert terms.COSMETIC_IN_A_CHECK | terms.COSMETIC_IN_A_SWEEP | terms.COSMETIC_IN_A_FILE == COSMETIC
    assert (terms.RESOLVED_IN_A_FILE | terms.RESOLVED_IN_A_SWEEP) - set(Setup.model_fields) == set(EDITS)


@pytest.mark.parametrize("key", EDITS)
def test_keys_that_are_resolved(study, key):
    sides = []
    for text in (CLAIM, CLAIM.replace(*EDITS[key])):
        checks, own = loaded(study, text)
        sides.append(list(map(own.of, checks)))
    assert any(is_listed(claim_check.check, *pair) for claim_check, *pair in zip(checks, *sides, strict=True))


def test_every_key_of_a_check_a_sweep_and_a_file_reaches_the_terms(study, monkeypatch):
    [claim_check, *_], own = loaded(study)
    before, claim = own.of(claim_check), claim_check.claim
    sweep, picked = claim.sweeps["dose"], claim.pick(claim_check.check.selection)

    def is_seen(changed):
        return is_listed(changed.check, before, own.of(changed))

    def in_sweep(**parts):
        with monkeypatch.context() as patch:
            patch.setitem(claim.sweeps, "dose", replace(sweep, **parts))
            patch.setattr(type(sweep), "coefficients", sweep.coefficients)
            patch.setattr(type(claim_check), "metrics", claim_check.metrics)
            patch.setattr(type(claim), "pick", lambda *_: picked)
            return is_seen(claim_check)

    for key in set(type(claim_check.check).model_fields) - COSMETIC - SELECTING - {"metric", "coherence"}:
        value = 0.01 if key in ("above", "below", "confidence") else ("other",)
        changed = replace(claim_check, check=claim_check.check.model_copy(update={key: value}))
        assert own.of(changed) != before, key
    resolved = {"mode": "ablate", "also": (Intervention(features=[3]),)}
    for key in set(SweepSpec.model_fields) - COSMETIC - terms.RESOLVED_IN_A_SWEEP:
        assert in_sweep(spec=sweep.spec.model_copy(update={key: resolved.get(key, "other")})), key
    for key in Setup.model_fields:
        assert in_sweep(setup=sweep.setup.model_copy(update={key: "other"})), key
    for key in set(ClaimFile.model_fields) - COSMETIC - terms.RESOLVED_IN_A_FILE:
        monkeypatch.setattr(claim, "document", claim.document.model_copy(update={key: "other"}))
        assert is_seen(claim_check), key
        monkeypatch.undo()


@pytest.mark.parametrize(
    "change", [{"at": (1.0,)}, {"sweep": "twice"}, {"prompts": ("one",)}, {"choose": Choose(prompts=("one",))}], ids=str
)
def test_every_key_of_a_selection_reaches_the_terms(study, change):
    assert {"at", "sweep", "prompts", "choose"} == SELECTING
    [claim_check, *_], own = loaded(study)
    changed = replace(claim_check, check=claim_check.check.model_copy(update=change))
    assert is_listed(changed.check, own.of(claim_check), own.of(changed))


def test_no_rule_calls_an_unknown_key_or_both_directions_harmless():
    for kind in CHECKS.values():
        check = kind.model_construct()
        assert ruling_on(check, ("check", "a_new_key"), 1, 2).effect == "unknown"
        for key in set(kind.valid_keys()) - {"allow_incoherent", "differs", "features", "lemmas", "tokens"}:
            effects = {ruling_on(check, ("check", key), *values).effect for values in ((0, 1), (1, 0))}
            assert effects & {"easier", "unknown"}, (kind, key)
    assert ruling_on(check, ("sweeps", 0, "chat", "missing"), "a", "b").effect == "unknown"


def test_files_count_by_their_content(tmp_path):
    for name, text in {"a/weights": "1", "b/weights": "1", "c/weights": "2"}.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)
    a, b, c = (Trees().of(LocalFile(name, tmp_path / name)) for name in "abc")
    assert a == b != c
    assert Trees().of(LocalFile("hub/one", Path("hub/one"))) != Trees().of(LocalFile("hub/two", Path("hub/two")))


PROVIDER = """
from octopus_check.checks.ranges import Rate

class Inverted(Rate):
    key = "inverted"
    texts: str = "one"
"""


@pytest.mark.slow
def test_another_packages_check_is_never_taken_for_stricter(study, tmp_path, monkeypatch):
    (tmp_path / "their_checks.py").write_text(PROVIDER)
    info = tmp_path / "their_checks-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: their-checks\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[octopus_check]\ntheirs = their_checks\n")
    claim = study.dose()
    edit(claim, "exceeds: {metric: disclaimer, of: {at: 500}, over: {at: 0}}", "inverted: {metric: loops, above: 0.5}")
    commit(tmp_path)
    edit(claim, "above: 0.5", "above: 0.6")
    edit(tmp_path / "their_checks.py", '"inverted"', '"inverted"\n    guarded = False')
    study.configure(prompts=study.settings["prompts"] | {"one": ["another"]})
    monkeypatch.setenv("PYTHONPATH", ":".join([str(tmp_path), *sys.path]))
    done = cli("diff", "--base=HEAD", "study")
    assert done.returncode == 1, done.text
    assert "Stricter" not in done.stdout
    assert all(text in done.stdout for text in ("above: 0.5 -> 0.6", "package.their_checks.py", "prompts.one"))
