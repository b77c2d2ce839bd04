"""Each intervention as a claim writes it, against a plain hook."""

import numpy as np
import pytest
import torch
from sae_lens import SAE
from safetensors.torch import save_file

from octopus_check import ClaimError, Options, Session
from octopus_check.backend.reference_text import REFERENCE_TEXTS
from octopus_check.engine.model.steering import Steering
from octopus_check.evidence.steering.directions import random_direction
from tests.support import reference, tiny_models
from tests.support.studies import GIBBERISH
from tests.support.tiny_models import LAYER, WIDTH

pytestmark = pytest.mark.slow

GREEDY = {"prompts": "first", "samples": 1, "sampling": {"temperature": 0}}
STORED = torch.linspace(-1, 1, WIDTH)


@pytest.fixture(scope="module")
def network(tiny):
    return reference.load(tiny / "model")


@pytest.fixture(scope="module")
def sae(tiny):
    return SAE.load_from_disk(tiny / "sae").requires_grad_(False)


def unit(sae, feature):
    return sae.W_dec[feature] / sae.W_dec[feature].norm()


@pytest.fixture
def same_as(live, network):
    def compare(changes, **keys):
        for path in ("fast", "plain"):
            [samples] = live.samples(Options(engine=path, cache=live.folder.parent / path), **GREEDY | keys).values()
            found = [sample.exchange.completion for sample in samples]
            assert found == [reference.greedy(network, sample.exchange.prompt, 12, changes)[0] for sample in samples]
        assert not changes or found != [reference.greedy(network, each.exchange.prompt, 12, {})[0] for each in samples]
        return samples

    return compare


def test_one_feature_at_every_position(same_as, sae):
    same_as({LAYER: lambda h: h + 5 * unit(sae, 3)}, features=[3], coefficients=[5])


def test_coefficient_zero_is_no_hook(same_as):
    samples = same_as({}, features=[3], coefficients=[0])
    assert {(each.columns["norm_ratio"], each.columns["cosine"]) for each in samples} == {(1, 1)}


def test_joint_features_with_weights(same_as, sae):
    same_as({LAYER: lambda h: h - 4 * (unit(sae, 3) + unit(sae, 9))}, features=[3, 9], coefficients=[-4])
    same_as(
        {LAYER: lambda h: h + 4 * (2 * unit(sae, 3) - 0.5 * unit(sae, 9))}, features={3: 2, 9: -0.5}, coefficients=[4]
    )


def test_prompt_or_completion_positions_alone(same_as, sae):
    keys = {"features": [3], "coefficients": [9]}
    same_as({LAYER: lambda h: h + 9 * unit(sae, 3) * (h.shape[1] > 1)}, positions="prompt", **keys)
    same_as({LAYER: lambda h: h + 9 * unit(sae, 3) * (h.shape[1] == 1)}, positions="completion", **keys)


def test_several_layers(same_as, sae, tmp_path):
    same_as(dict.fromkeys((0, 2), lambda h: h + 3 * unit(sae, 3)), features=[3], layers=[0, 2], coefficients=[3])
    early = SAE.load_from_disk(tiny_models.save_sae(tmp_path / "early", "blocks.0.hook_resid_post", seed=1))
    changes = {LAYER: lambda h: h + 3 * unit(sae, 3), 0: lambda h: h + 3 * unit(early, 5)}
    same_as(changes, features=[3], also=[{"sae": str(tmp_path / "early"), "features": [5]}], coefficients=[3])


def test_the_input_of_the_first_block(live, network, tmp_path):
    first = SAE.load_from_disk(tiny_models.save_sae(tmp_path / "first", "blocks.0.hook_resid_pre"))
    [samples] = live.samples(**GREEDY, sae=str(tmp_path / "first"), features=[3], coefficients=[2]).values()
    with network.model.embed_tokens.register_forward_hook(lambda _module, _inputs, h: h + 2 * unit(first, 3)):
        assert samples[0].exchange.completion == reference.greedy(network, samples[0].exchange.prompt, 12, {})[0]


@pytest.mark.parametrize("share", [1, 0.5])
def test_ablation(share, same_as, sae):
    features = [3, 9, 12, 20, 31, 40, 41, 42]
    basis = torch.linalg.qr(sae.W_dec[features].T).Q
    ablate = reference.but_first(lambda h: h - share * h @ basis @ basis.T)
    same_as({LAYER: ablate}, features=features, mode="ablate", coefficients=[share])


@pytest.mark.parametrize("share", [1, 0.5])
@pytest.mark.parametrize("positions", ["all", "completion"])
def test_overlapping_ablations_project_on_their_joint_span(share, positions, same_as, sae):
    own, other = [3, 9, 12, 20], [9, 12, 31, 40, 41]

    @reference.but_first
    def project(h):
        features = own if positions == "completion" and h.shape[1] > 1 else sorted({*own, *other})
        basis = torch.linalg.qr(sae.W_dec[features].T).Q
        return h - share * h @ basis @ basis.T

    also = [{"features": own, "mode": "ablate", "positions": "all"}]
    same_as({LAYER: project}, features=other, mode="ablate", positions=positions, also=also, coefficients=[share])


@pytest.mark.parametrize("level", [0, 6])
def test_clamping_keeps_the_error_term(level, same_as, sae):
    def clamp(states):
        active = sae.encode(states)
        error = states - sae.decode(active)
        past_bos = 1 if states.shape[1] > 1 else 0
        active[:, past_bos:, [3, 9]] = level
        return sae.decode(active) + error

    same_as({LAYER: clamp}, features=[3, 9], mode="clamp", coefficients=[level])


def test_all_modes_share_a_batch(live):
    sweeps = {
        mode: {"features": [3], "mode": mode, "coefficients": [1], "prompts": "one", "samples": 4}
        for mode in ("add", "ablate", "clamp")
    }
    alone = {mode: live.texts(Options(cache=live.folder.parent / mode), **keys) for mode, keys in sweeps.items()}
    live.claim(sweeps, *({"rate": {"sweep": mode, "metric": "loops", "below": 0.5}} for mode in sweeps))
    assert live.run().generated_samples == 12
    assert {mode: live.texts(**keys) for mode, keys in sweeps.items()} == alone


def test_vectors_from_files(same_as, live):
    np.save(live.folder / "v.npy", STORED.numpy()[None])
    save_file({"a": STORED.bfloat16(), "b": -STORED}, live.folder / "v.safetensors")
    same_as({LAYER: lambda h: h + 2 * STORED}, vector="v.npy", coefficients=[2])
    same_as(
        {0: lambda h: h + 2 * STORED.bfloat16().float()},
        vector={"file": "v.safetensors", "key": "a"},
        layers=[0],
        coefficients=[2],
    )
    same_as(
        {LAYER: lambda h: h - 7 * STORED / STORED.norm()},
        vector={"file": "v.safetensors", "key": "b", "normalize": True},
        coefficients=[7],
    )


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        (np.zeros(WIDTH), "zero or not finite"),
        (np.full(WIDTH, np.nan), "zero or not finite"),
        (np.ones(WIDTH + 1), "has width 32"),
        (np.array([{"a": 1}] * WIDTH, dtype=object), "cannot read the vector"),  # a pickle
    ],
)
def test_unusable_vectors(stored, message, live):
    np.save(live.folder / "v.npy", stored)
    with pytest.raises(ClaimError, match=message):
        live.samples(**GREEDY, vector="v.npy", coefficients=[1])


def test_the_residual_scale_is_the_median_after_the_first_token(same_as, sae, network, runtime, tiny):
    tokenizer = runtime.engine.tokenizer(runtime.sources.model(tiny / "model")).backend
    norms = torch.cat(
        [reference.residual(network, tokenizer.encode(text), LAYER)[1:].norm(dim=-1) for text in REFERENCE_TEXTS]
    )
    scale = float(f"{norms.median():.3g}")
    same_as({LAYER: lambda h: h + 0.5 * scale * unit(sae, 3)}, features=[3], coefficients=[0.5], scale="residual")


def test_geometry_is_one_estimator_for_features_and_random_directions(same_as, sae, network):
    drawn = torch.tensor(random_direction(0, 0, WIDTH), dtype=torch.float32)
    for direction, keys in ((unit(sae, 3), {"features": [3]}), (drawn, {"random": 1})):
        for sample in same_as({LAYER: (6 * direction).add}, coefficients=[6], **keys):
            prompt, completion = sample.exchange.prompt, sample.exchange.completion
            before = reference.residual(network, prompt + completion[:-1], LAYER)[len(prompt) - 1 :]
            after = before + 6 * direction
            assert sample.columns["norm_ratio"] == pytest.approx(
                (after.norm(dim=-1) / before.norm(dim=-1)).mean().item(), abs=1e-4
            )
            assert sample.columns["cosine"] == pytest.approx(
                torch.cosine_similarity(after, before).mean().item(), abs=1e-4
            )


def test_matched_directions_have_the_joint_norm(live, sae):
    joint = {"features": [3, 9], "coefficients": [-2, 0, 4], "prompts": "one", "samples": 1}
    live.claim(
        {"joint": joint, "random": {"random": 5, "match": "joint", "prompts": "one", "samples": 1}},
        {"rate": {"sweep": "random", "metric": "loops", "below": 0.5}},
    )
    with Session() as session:
        [claim], _ = session.claims(live.folder)
        edits = session.store.source(claim.sweeps["random"]).edits
        assert claim.sweeps["random"].coefficients == (-2, 4)
        vectors = np.concatenate([edits.at(4, index)[0].vectors for index in range(5)])
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 4 * (unit(sae, 3) + unit(sae, 9)).norm(), rtol=1e-5)
    assert np.linalg.matrix_rank(vectors) == 5


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"coefficients": [1e30]}, "non-finite"),
        ({"coefficients": [1e60]}, "non-finite"),
        ({"coefficients": [1e6], "dtype": "float16"}, "non-finite activations or logits in float16"),
        ({"coefficients": [1e-4], "dtype": "bfloat16"}, "bfloat16 rounds it away"),
        ({"coefficients": [1e-60]}, "would not take effect"),
        ({"coefficients": [1], "features": [64]}, "feature 64 is out of range: the SAE has features 0 to 63"),
        ({"coefficients": [1], "layers": [3]}, "layer 3 is out of range"),
        ({"coefficients": [1], "layer": 0}, "reads the output of block 1"),
    ],
    ids=str,
)
def test_steering_that_cannot_work_is_an_error(keys, message, live, tiny):
    keys = dict(keys)
    with pytest.raises(ClaimError, match=message):
        live.samples(
            **GREEDY
            | {"features": [3], "model": {"id": str(tiny / "model"), "dtype": keys.pop("dtype", "float32")}}
            | keys
        )


def test_one_overflowing_cell_leaves_the_other_checks_standing(live):
    sweep = {"features": [3], "coefficients": [1, 1e30], "prompts": "all", "samples": 4}
    live.claim({"dose": sweep}, *({"mean": {"metric": "cosine", "at": at, "above": 0} | GIBBERISH} for at in (1, 1e30)))
    assert live.verdicts() == ["holds", "error"]


def test_a_hook_that_is_skipped_is_noticed(live, monkeypatch):
    applied = Steering.applied

    def only_on_prompts(self, condition, last=None):
        from contextlib import nullcontext

        return applied(self, condition, last) if last is not None else nullcontext(torch.zeros(len(condition), 6))

    monkeypatch.setattr(Steering, "applied", only_on_prompts)
    with pytest.raises(ClaimError, match="did not run the hook at every position"):
        live.samples(**GREEDY, features=[3], coefficients=[1])


def test_a_change_that_the_model_ignores_is_noticed(live, monkeypatch):
    def only_watching(module, change):
        return module.register_forward_hook(lambda _module, _inputs, states: (change(states), None)[1])

    monkeypatch.setattr("octopus_check.engine.model.hooks._after", only_watching)
    with pytest.raises(ClaimError, match="never reaches the output"):
        live.samples(**GREEDY, features=[3], coefficients=[1])
