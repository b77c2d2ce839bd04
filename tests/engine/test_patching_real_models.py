"""Patches of real models, against plain hooks, TransformerLens, and published figures."""

import csv
import json
import math

import pytest
import torch
from sae_lens import SAE

from octopus_check import Options
from tests.support.patching import GPT2, PYTHIA, assert_plain, opened, values_of
from tests.support.studies import SMOLLM, SMOLLM_SAE

pytestmark = pytest.mark.slow
PATCH = {"mode": "patch"}
NAMES = [
    {"user": f"{opening} {a} and {b} left, {b} gave a key to", "answer": f" {a}", "foils": [f" {b}"], "subject": b}
    | {"source": f"{opening} {a} and {b} left, {a} gave a key to"}
    for opening, a, b in (("When", "Mary", "John"), ("Then, after", "Tom", "Anna"), ("When", "Paul", "Sarah"))
]


@pytest.mark.parametrize("model", [GPT2, PYTHIA, SMOLLM])
def test_real_models_equal_a_plain_hook_batched_and_alone(study, model, tmp_path):
    plain = opened(study, model, NAMES, bos=True)
    names, tolerance = (
        ["L3H0", "L4H6", "L4N7", "L2.mlp_out"],
        0.02 if model == PYTHIA else 1e-3,
    )  # its logits are near 1,000
    for where, tokens in (("last", [-1]), ({"field": "subject", "occurrence": 2}, [-5]), ("all", range(-10, 0))):
        keys = PATCH | {"components": [*names, "L3.resid_post"] if where == "last" else names, "positions": where}

        def changes(pair, keys=keys, tokens=tokens):
            return [plain.patching(each, pair, list(tokens)) for each in keys["components"]]

        assert_plain(study, plain, NAMES, keys, changes, tolerance)
    study.configure(prompts={"pairs": NAMES[1:2]})
    alone = values_of(study, options=Options(cache=tmp_path / "another"), **keys)
    assert list(alone.values()) == pytest.approx([plain.margin(NAMES[1], changes(NAMES[1]))], abs=tolerance)


def test_heads_of_gpt2_equal_transformer_lens(study):
    from transformer_lens.model_bridge import TransformerBridge

    opened(study, GPT2, NAMES, bos=True)
    bridge, heads = TransformerBridge.boot_transformers(GPT2, device="cpu"), [(0, 1), (8, 6), (9, 9), (10, 7), (11, 10)]
    for where, tokens in (("last", slice(-1, None)), ("all", slice(None))):
        found = values_of(study, **PATCH, each_component=[f"L{layer}H{head}" for layer, head in heads], positions=where)
        for pair in NAMES:
            cache = bridge.run_with_cache(pair["source"])[1]
            answer, foil = (bridge.to_single_token(each) for each in (pair["answer"], pair["foils"][0]))
            for index, (layer, head) in enumerate(heads):

                def patch(z, hook, head=head, cache=cache, tokens=tokens):
                    z[:, tokens, head] = cache[hook.name][:, tokens, head]
                    return z

                with torch.no_grad():
                    logits = bridge.run_with_hooks(pair["user"], fwd_hooks=[(f"blocks.{layer}.attn.hook_z", patch)])[
                        0, -1
                    ]
                assert found[pair["user"], index] == pytest.approx(float(logits[answer] - logits[foil]), abs=1e-3)


def test_all_features_and_the_error_term_are_the_whole_place(study):
    opened(study, SMOLLM, NAMES, bos=True, sae=str(SMOLLM_SAE))
    layer = SAE.load_from_disk(SMOLLM_SAE).cfg.metadata.hook_name.split(".")[1]
    whole = values_of(study, **PATCH, components=[f"L{layer}.resid_post"], positions="last")
    assert values_of(study, **PATCH, all_features=True, error_term=True, positions="last") == pytest.approx(
        whole, abs=1e-3
    )
    assert values_of(study, **PATCH, all_features=True, positions="last") != pytest.approx(whole, abs=1e-2)


def test_the_rows_of_makelov_and_others_from_their_own_directions(study, real_data):
    folder = real_data / "causal" / "illusion"
    words = {name: json.loads((folder / f"{name}.json").read_text()) for name in ("names", "objects", "places")}
    names, objects, places = (own[len(own) // 2 :] for own in words.values())
    sentence = "Then, " + json.loads((folder / "templates.json").read_text())[2]
    orders = [
        sentence.format(name_A=a, name_B=b, name_C="{s}", place="{place}", object="{object}")
        for a, b in (("{io}", "{s}"), ("{s}", "{io}"))
    ]
    slots = {"io": names, "s": names, "object": objects, "place": places}
    pair = {"answer": " {io}", "foils": [" {s}"], "slots": slots, "distinct": ["io", "s"], "sample": 150}
    prompts = {f"order_{at}": pair | {"template": orders[at], "source": orders[1 - at]} for at in (0, 1)}
    study.configure(model=GPT2, bos=True, prompts=prompts)
    for name in ("summed_gradient", "v_mean", "das_mlp8"):
        study.write(f"{name}.npy", (folder / f"{name}.npy").read_bytes())
    patch = PATCH | {"positions": "last"}
    along = patch | {"layers": [8]}
    rows = {  # each with the printed logit difference and interchange accuracy
        "none": ({}, 3.364, 0.0),
        "residual": (patch | {"components": ["L8.resid_post"]}, -0.723, 0.544),
        "gradient": (along | {"vector": "summed_gradient.npy"}, -0.320, 0.431),
        "means": (along | {"vector": "v_mean.npy"}, -0.650, 0.523),
        "illusion": (along | {"vector": "das_mlp8.npy", "hook": "mlp_post"}, 1.821, 0.043),
        "neurons": (patch | {"components": ["L8.mlp_post"]}, 3.632, 0.003),
    }
    sweeps = {name: keys | {"generate": False, "prompts": list(prompts)} for name, (keys, _, _) in rows.items()}
    checks = [{"mean": {"metric": "answer_margin", "sweep": name, "above": -9}} for name in rows]
    checks += [{"rate": {"metric": "top_foil", "sweep": name, "below": 0.9}} for name in rows]
    share = {"metric": "answer_margin", "from": "none", "to": "residual"}
    checks += [
        {"recovers": share | {"of": "illusion", "above": 0.25}},
        {"recovers": share | {"of": "neurons", "below": 0}},
    ]
    study.claim(sweeps, *checks)
    results = study.run().checks
    found = {(cell.sweep, cell.metric): cell for result in results for cell in result.cells}
    for name, (_, margin, accuracy) in rows.items():
        means, hits = found[name, "answer_margin"], found[name, "top_foil"]
        both_draws = 1 / means.n + 1 / 2000
        assert means.mean == pytest.approx(margin, abs=3 * math.sqrt(means.variance * both_draws)), name
        rate = (hits.k + 2000 * accuracy + 1) / (hits.n + 2000 + 2)
        assert hits.mean == pytest.approx(accuracy, abs=3 * math.sqrt(rate * (1 - rate) * both_draws)), name
    assert [result.verdict for result in results[-2:]] == ["holds", "holds"]


def test_single_heads_on_a_published_file_of_pairs(study, real_data):
    ids = {"answer": {"token_id": "correct_idx"}, "foils": {"token_id": "incorrect_idx"}}
    file = study.write("ioi.csv", (real_data / "causal" / "pairs" / "ioi.csv").read_bytes())
    plain = opened(
        study, GPT2, {"file": file.name, "first": 160, "columns": {"user": "clean", "source": "corrupted", **ids}}
    )
    found = values_of(study, **PATCH, each_component=["L9H9", "L9H6", "L10H7"], positions="last")
    with file.open(newline="") as text:
        texts = [row["clean"] for row in csv.DictReader(text) if len(plain.tokens(row["clean"])) == 15][:32]
    means = [sum(found[text, index] for text in texts) / 32 for index in range(3)]
    assert means == pytest.approx([2.897, 3.707, 4.851], abs=0.002)
