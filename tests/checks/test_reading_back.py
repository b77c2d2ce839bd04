"""An activation that only reads back what was steered at that very place is no evidence for a check."""

import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file

from tests.support import tiny_models
from tests.support.studies import PROMPTS

READ = {"generate": False, "prompts": "all"}
DOSE = READ | {"coefficients": [0, 1]}
SEVEN = DOSE | {"features": [7]}
METRICS = {"seven": {"activation": 7}, "on": {"fires": 7}, "high": {"metric": "seven", "above": 4}}
UNFAIR = "only reads back the direction that sweep 's' steers"


def claim(study, sweep, metric="seven", at=1):
    kind = "rate" if metric in ("on", "high", "fires") else "mean"
    like = {"like": DOSE | {"features": [3]}} if "match" in sweep else {}
    study.claim({"s": sweep} | like, {kind: {"metric": metric, "sweep": "s", "at": at, "above": 0.01}})


@pytest.mark.parametrize(
    ("sweep", "metric", "at"),
    [
        (SEVEN, "seven", 1),
        (SEVEN, "on", 1),
        (SEVEN, "high", 1),
        (SEVEN, "named", 1),
        (SEVEN | {"mode": "ablate"}, "seven", 1),
        (SEVEN | {"mode": "clamp"}, "seven", 0),
        (SEVEN | {"recorded": "rows.csv"}, "seven", 1),
        (SEVEN | {"layer": 1, "layers": [0, 1]}, "seven", 1),
        (DOSE | {"features": [3, 7, 9]}, "seven", 1),
        (DOSE | {"features": [3], "also": [{"features": [7]}]}, "seven", 1),
        (READ | {"features": [7], "match": "like"}, "seven", 1),
        (DOSE | {"each_feature": [3, 7]}, "seven", 1),
        (DOSE | {"each_feature": {"sample": 3}}, "activation", 1),
        (DOSE | {"each_feature": [3, 4]}, "fires", 1),
    ],
)
def test_what_the_claim_shows_is_refused_on_loading(study, sweep, metric, at):
    study.configure(model="absent/model", sae="sae", metrics=METRICS | {"named": {"activation": 7, "sae": "sae"}})
    claim(study, sweep, metric, at)
    assert study.result(evidence="lock").name == "file"
    assert UNFAIR in study.error(evidence="lock")
    assert "the `sae` of a later block" in study.error()


@pytest.fixture
def placed(live, tiny):
    """With a copy of the SAE, the same at a later block, one whose feature 8 is nearly its 7, and some vectors."""
    decoder = load_file(tiny / "sae" / "sae_weights.safetensors")["W_dec"]
    for name, vector in {
        "near": decoder[7] + decoder[3] / 3,
        "far": decoder[3],
        "rest": decoder[7] / 3 - decoder[3],
    }.items():
        np.save(live.folder / f"{name}.npy", vector)
    shutil.copytree(tiny / "sae", live.folder / "copy")
    tiny_models.save_sae(live.folder / "later", "blocks.2.hook_resid_post")
    tiny_models.save_sae(live.folder / "twins", change=lambda sae: sae.W_dec[8].mul_(0.2).add_(sae.W_dec[7]))
    live.configure(metrics=METRICS | {name: {"activation": 7, "sae": name} for name in ("copy", "later")})
    return live


@pytest.mark.parametrize(
    ("sweep", "metric"),
    [
        (SEVEN, "copy"),
        (SEVEN | {"layers": [1]}, "seven"),
        (SEVEN | {"hook": "blocks.2.hook_resid_pre"}, "seven"),
        (SEVEN | {"hook": "mlp_out", "layers": [1]}, "seven"),
        (DOSE | {"features": [2, 3, 4, 5, 7], "layers": [0, 1]}, "seven"),
        (DOSE | {"each_feature": [3, 4], "layers": [1]}, "activation"),
        (DOSE | {"vector": "near.npy"}, "seven"),
        (DOSE | {"vector": "near.npy", "mode": "ablate"}, "on"),
        (DOSE | {"vector": "far.npy", "also": [{"vector": "rest.npy"}]}, "seven"),
        (READ | {"vector": "near.npy", "match": "like"}, "seven"),
        (DOSE | {"features": [8], "sae": "twins"}, "seven"),
        (DOSE | {"features": [8], "sae": "twins", "mode": "clamp"}, "seven"),
    ],
)
def test_the_rest_is_refused_once_the_sae_is_known(placed, sweep, metric):
    claim(placed, sweep, metric)
    assert placed.result().name != "file"
    assert UNFAIR in placed.error()


@pytest.mark.parametrize(
    ("sweep", "metric", "at"),
    [
        (SEVEN, "seven", 0),
        (SEVEN, "later", 1),
        (SEVEN | {"layers": [0]}, "seven", 1),
        (DOSE | {"features": [3]}, "seven", 1),
        (DOSE | {"vector": "far.npy"}, "seven", 1),
        (DOSE | {"mode": "reconstruct"}, "later", 0),
        (READ | {"random_features": 60, "match": "like"}, "seven", 1),
        (SEVEN | {"generate": True, "samples": 1}, "seven", 1),
    ],
)
def test_other_activations_are_judged(placed, sweep, metric, at):
    claim(placed, sweep, metric, at)
    result = placed.result()
    assert result.verdict != "error", result.grounds
    assert result.cells[0].mean == pytest.approx(tiny_models.RESTING_ACTIVATION, rel=0.5)


def test_the_values_can_still_be_listed(placed):
    rows = list(placed.samples(**SEVEN, metrics=["seven"]))
    plain, steered = ([row["seven"] for row in rows if row["coefficient"] == at] for at in (0, 1))
    assert len(plain) == len(PROMPTS)
    assert np.subtract(steered, plain).min() > 0
