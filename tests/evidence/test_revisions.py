"""A fix to the engine retires the samples that it changed, in the cache and in locks, and no others."""

import pytest

from octopus_check import Session
from octopus_check.core.data import revisions
from octopus_check.core.digests import digest

pytestmark = pytest.mark.slow

ONE = {"prompts": "first", "samples": 2}
STEERED = ONE | {"features": [3], "coefficients": [1]}
AGAIN = {"features": [9], "mode": "ablate"}
SWEEPS = {
    "unsteered": ONE,
    "add": STEERED,
    "ablate": STEERED | {"mode": "ablate"},
    "clamp": STEERED | {"mode": "clamp"},
    "ablate-two-layers": STEERED | {"mode": "ablate", "also": [AGAIN | {"layers": [0]}]},
    "ablate-one-layer": STEERED | {"mode": "ablate", "also": [AGAIN]},
}


@pytest.fixture
def every_kind(live):
    live.configure(chat=True)
    checks = [{"name": name, "sweep": name, "metric": "cosine", "above": 0, "unit": "sample"} for name in SWEEPS]
    live.claim(SWEEPS, *({"mean": check} for check in checks))
    return live


def stale(study):
    errors = [check for check in study.run(evidence="lock").checks if check.verdict == "error"]
    assert all("a fix to the engine" in check.grounds[0] for check in errors)
    return [check.name for check in errors]


def test_what_was_stored_before_any_fix_is_retired_only_where_it_was_wrong(every_kind, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(revisions, "FIXES", {})
        assert every_kind.run(update_lock=True).generated_samples == 8 * len(SWEEPS)
    assert stale(every_kind) == ["ablate", "clamp", "ablate-two-layers", "ablate-one-layer"]
    assert every_kind.run().generated_samples == 8 * 4
    every_kind.run(update_lock=True)
    assert stale(every_kind) == []


@pytest.mark.parametrize(
    ("settings", "is_stale"),
    [({}, True), ({"chat": False}, True), ({"chat": True}, False), ({"chat": False, "bos": True}, False)],
)
def test_entries_whose_bos_an_sae_may_now_decide_are_retired(live, monkeypatch, settings, is_stale):
    live.configure(**settings)
    live.claim({"s": ONE}, {"mean": {"name": "s", "metric": "cosine", "above": 0, "unit": "sample"}})
    with monkeypatch.context() as patch:
        patch.setattr(revisions, "FIXES", {})
        live.run(update_lock=True)
    assert stale(live) == ["s"] * is_stale
    assert live.run().generated_samples == 0


def test_a_later_fix_needs_nothing_of_users(every_kind, monkeypatch):
    before = every_kind.run(update_lock=True).checks
    monkeypatch.setitem(revisions.FIXES, 98, lambda recipe: recipe.remote_code)
    assert (stale(every_kind), every_kind.run().generated_samples) == ([], 0)
    monkeypatch.setitem(revisions.FIXES, 99, lambda recipe: recipe.dtype == "float32")
    assert stale(every_kind) == list(SWEEPS)
    after = every_kind.run()
    assert after.generated_samples == 8 * len(SWEEPS)
    # The random streams are kept, so a sample that the fix did not touch comes out the same.
    assert [check.cells[0].mean for check in after.checks] == pytest.approx([check.cells[0].mean for check in before])


PINNED = {
    "unsteered": (0, "091c6dcd"),
    "add": (0, "568c7366"),
    "ablate": (3, "e9932a3d"),
    "clamp": (1, "043ae4ed"),
    "ablate-two-layers": (3, "a1841254"),
    "ablate-one-layer": (3, "03246547"),
}


@pytest.mark.parametrize("name", SWEEPS)
def test_samples_change_only_with_their_revision(name, every_kind):
    """If this fails after a fix to the engine, append the fix to `revisions.FIXES`, and then pin the new samples."""
    with Session() as session:
        [claim], _ = session.claims(every_kind.folder)
        revision = session.store.origin(claim, claim.sweeps[name]).revision
    [texts] = every_kind.texts(**SWEEPS[name] | {"sampling": {"temperature": 0}}).values()
    assert (revision, digest(texts)[:8]) == PINNED[name]
