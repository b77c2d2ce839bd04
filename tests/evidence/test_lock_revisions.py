"""Raising a revision makes stale the lock entries that rest on it, and no others."""

import numpy as np

from octopus_check.backend.saes import fit
from octopus_check.core.data.revisions import REVISIONS
from tests.support import tiny_models
from tests.support.studies import PROMPTS, rows

WRITES = {"prompts": "one", "samples": 1}
DOSE = WRITES | {"coefficients": [1]}
READS = {"prompts": "all", "generate": False}
FITTED = {"mean_difference": {"of": "pets", "over": "places"}}
SWEEPS = {
    "plain": WRITES,
    "feature": DOSE | {"features": [7]},
    "random": DOSE | {"random": 1, "layers": [1]},
    "placed": DOSE | {"random": 1},
    "vector": DOSE | {"vector": "vector.npy", "layers": [1]},
    "also": DOSE | {"features": [7], "also": [{"vector": "vector.npy"}]},
    "matched": WRITES | {"random": 1, "match": "vector"},
    "fitted": DOSE | {"vector": FITTED, "layers": [1]},
    "clamp": DOSE | {"features": [7], "mode": "clamp"},
    "scaled": DOSE | {"features": [7], "scale": "activation"},
    "drawn": DOSE | {"random_features": 1},
}
OTHER_SWEEPS = {"read": READS, "recorded": {"prompts": "all", "coefficients": [0], "recorded": "rows.json"}}
ANYWAY = {"allow_incoherent": "a random model", "below": 0.99}
CHECKS = {name: {"rate": {"sweep": name, "metric": "never", **ANYWAY}} for name in (*SWEEPS, "recorded")} | {
    "geometry": {"mean": {"sweep": "read", "metric": "cosine", "below": 2}},
    "activation": {"mean": {"sweep": "recorded", "metric": "seven", "below": 99}},
    "detector": {"rate": {"sweep": "recorded", "metric": "degenerate", "below": 0.9}},
    "search": {"for_all": {"sweep": "read", "metric": "loss", "below": 99}},
    "ranking": {
        "ranks": {
            "feature": 7,
            "metric": "disclaimer",
            "top": 5,
            "target": {"sweep": "recorded", "prompts": "first"},
            "control": {"sweep": "recorded", "prompts": "second"},
        }
    },
    "cosines": {"orthogonal": {"features": [3, 7], "below": 0.9}},
    "fit": {"reconstructs": {"prompts": "all", "variance_explained": {"above": 0.1}}},
    "losses": {"reconstructs": {"prompts": "all", "loss_recovered": {"above": 0.1}}},
    "lens": {"promotes": {"feature": 7, "tokens": [" cat"], "top": 5}},
    "counterpart": {"matches": {"feature": 7, "other": "other", "above": 0.1}},
    "recurrence": {"matches": {"share": 0.1, "other": "other", "above": 0.1}},
    "label": {"explains": {"feature": 7, "as": {"metric": "never"}}},
}
READ, ON_A_CORPUS = {"geometry", "search"}, {"scaled", "drawn", "fit", "losses", "label"}
ENCODED = ON_A_CORPUS | {"clamp", "activation", "ranking"}
RESTING_ON = {
    "answers": set(SWEEPS),
    "encoding": ENCODED,
    "corpus": ON_A_CORPUS,
    "documents": {"label"},  # and a sweep that rests on a study's own corpus, which test_corpus.py has
    "labels": {"label"},
    "decoders": {"lens", "counterpart", "recurrence"},
    "matching": {"counterpart", "recurrence"},
    "judges": set(),  # it needs a server, which tests/backend/test_judges.py has
    "readings": READ | {"fitted", "activation", "losses"},
    "texts": READ | ON_A_CORPUS | {"fitted", "activation"},
    "sae": ENCODED | {"feature", "placed", "also", "cosines", "lens", "counterpart", "recurrence"},
    "mean difference": {"fitted"},
    "search": {"search"},
    "vectors": {"vector", "also", "matched"},
    "detectors": {"detector", "search", "activation", "ranking"},  # a search names its guard
}


def test_every_revision_is_listed():
    assert REVISIONS.keys() == RESTING_ON.keys()


def test_each_revision_reaches_the_entries_that_rest_on_it(live, monkeypatch):
    sets = {"pets": ["a cat", "a dog"], "places": ["a city", "a school"], "first": PROMPTS[:4], "second": PROMPTS[4:]}
    metrics = {"never": {"regex": "zzz"}, "seven": {"activation": 7}}
    live.configure(prompts=live.settings["prompts"] | sets, metrics=metrics)
    live.write("rows.json", rows({0: 2}, samples=4))
    np.save(live.folder / "vector.npy", np.ones(tiny_models.WIDTH))
    tiny_models.save_sae(live.folder / "other", seed=1)
    checks = [{kind: keys | {"name": name}} for name, check in CHECKS.items() for kind, keys in check.items()]
    losses = fit.losses  # zeros do a random model no harm, which would be an error
    monkeypatch.setattr(fit, "losses", lambda corpus: losses(corpus) * [1, 1, 1, 2])
    live.claim(SWEEPS | OTHER_SWEEPS, *checks)

    def errors(**options):
        return {check.name: check.grounds[0] for check in live.run(**options).checks if check.verdict == "error"}

    assert errors(update_lock=True) == errors(evidence="lock") == {}
    stale = {}
    for revision in RESTING_ON:
        with monkeypatch.context() as patch:
            patch.setitem(REVISIONS, revision, REVISIONS[revision] + 1)
            stale[revision] = errors(evidence="lock")
    assert {revision: set(own) for revision, own in stale.items()} == RESTING_ON
    assert all("is stale" in ground for own in stale.values() for ground in own.values())
