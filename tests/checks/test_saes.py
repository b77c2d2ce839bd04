"""`reconstructs`, `promotes` and `matches`, against plain transformers and sae-lens."""

import json
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sae_lens import SAE
from transformers import AutoTokenizer

from benchmarks.stats.fit_calibration import active, false_verdicts
from octopus_check import ClaimError, Session
from octopus_check.checks.saes import loss_recovered
from octopus_check.core.data.hook_points import HookPoint
from octopus_check.evidence.view import View
from octopus_check.report.outputs import Outputs
from octopus_check.stats.ratios import Ratio
from tests.support import reference, tiny_coders, tiny_models
from tests.support.studies import MANY, SMOLLM, SMOLLM_SAE, command
from tests.support.tiny_models import FEATURES, LAYER, VOCABULARY, WIDTH


def judged(study, *checks, **keys):
    """The results, and the value of each fact that they rest on."""
    study.claim({}, *checks, **keys)
    with Session() as session:
        results = session.run(study.folder).checks
        views = [own[-1] for own in session.views.values()]
        facts = [fact.value for view in views for key, fact in view.facts.items() if key not in view.asides]
    return results, facts


def edited(source, folder, change):
    sae = SAE.load_from_disk(source)
    with torch.no_grad():
        change(sae)
    sae.save_model(folder)
    return str(folder)


def lossy(sae):
    sae.b_enc[:24] = 0


@torch.no_grad()
def plain_fit(network, sae, texts, reads, writes):
    """Variance explained, L0 and loss recovered, with one forward pass and one hook at a time."""
    inputs, outputs = (
        torch.cat([tiny_coders.states_at(network, at, [each])[0, 1:] for each in texts]) for at in (reads, writes)
    )
    explained = 1 - (sae(inputs) - outputs).square().sum() / (outputs - outputs.mean(0)).square().sum()

    def loss(change):
        total = 0
        for tokens in texts:
            rebuilt = sae(tiny_coders.states_at(network, reads, [tokens]))
            with tiny_coders.plain_hook(network, writes, lambda states, rebuilt=rebuilt: change(states, rebuilt)):
                logits = network(torch.tensor([tokens])).logits[0, :-1]
            total += torch.nn.functional.cross_entropy(logits, torch.tensor(tokens[1:]), reduction="sum")
        return total

    plain, zeroed = (
        loss(lambda states, _: states),
        loss(lambda states, _: torch.cat([states[:, :1], 0 * states[:, 1:]], 1)),
    )
    spliced = loss(lambda states, rebuilt: torch.cat([states[:, :1], rebuilt[:, 1:]], 1))
    return float(explained), float((sae.encode(inputs) != 0).sum(-1).float().mean()), [plain, spliced, zeroed]


def assert_equals_plain(facts, expected):
    fit, losses = facts
    explained, l0, sums = expected
    assert 1 - sum(fit["error"]) / sum(fit["deviation"]) == pytest.approx(explained, abs=1e-4)
    assert sum(fit["active"]) / sum(fit["tokens"]) == pytest.approx(l0, abs=1e-4)
    assert [sum(losses[name]) for name in ("plain", "spliced", "zeroed")] == pytest.approx(
        list(map(float, sums)), rel=1e-4
    )


EVERYTHING = {
    "reconstructs": {"prompts": "texts", "variance_explained": -9, "l0": 9999, "loss_recovered": -9, "unit": "sample"}
}


@pytest.mark.parametrize("kind", ["sae", "transcoder"])
def test_reconstructs_equals_plain_hooks(live, tiny, tmp_path, kind):
    network, tokenizer = reference.load(tiny / "model"), AutoTokenizer.from_pretrained(tiny / "model")
    if kind == "sae":
        folder, hooks = edited(tiny / "sae", tmp_path / "sae", lossy), [HookPoint(LAYER)] * 2
    else:
        folder = tiny_coders.save_transcoder(tmp_path / "sae", network)
        hooks = [HookPoint(LAYER, place) for place in ("mlp_in", "mlp_out")]
    texts = MANY[::4]
    live.claim({}, EVERYTHING, sae=str(folder), chat=False, prompts={"texts": texts})
    with Session() as session:  # zeros may lower a random model's loss, and then there is no verdict to read
        measures = View(session.store, session.claims(live.folder)[0][0].checks[0], 0).sae
        facts = measures.fit(["texts"]), measures.losses(["texts"])
    assert_equals_plain(facts, plain_fit(network, SAE.load_from_disk(folder), tokenizer(texts)["input_ids"], *hooks))


@pytest.mark.slow
def test_the_bundled_sae_equals_sae_lens_on_real_weights(study):
    texts = ["Fry the onions in butter, then add the rice.", "Whales live in the ocean and eat krill.", "x = 3 + 4"]
    study.configure(model=SMOLLM, sae=str(SMOLLM_SAE), chat=False, prompts={"texts": texts})
    lens = {"promotes": {"feature": 32, "tokens": [" ocean", " sea"]}}
    words = {"promotes": {"feature": 32, "tokens": ["seahorses"]}}
    results, (*facts, ranked) = judged(study, EVERYTHING, lens, words)
    network, tokenizer = reference.load(SMOLLM), AutoTokenizer.from_pretrained(SMOLLM)
    sae = SAE.load_from_disk(SMOLLM_SAE)
    assert_equals_plain(facts, plain_fit(network, sae, tokenizer(texts)["input_ids"], HookPoint(18), HookPoint(18)))
    plain, spliced, zeroed = (sum(facts[1][name]) for name in ("plain", "spliced", "zeroed"))
    assert f"is {100 * (zeroed - spliced) / (zeroed - plain):.1f}".removesuffix(".0") in " ".join(results[0].grounds)
    logits = network.lm_head.weight @ (network.model.norm.weight * sae.W_dec[32])
    assert ranked["top"] == [tokenizer.decode(token) for token in logits.topk(10).indices]
    for word in (" ocean", " sea"):
        assert ranked["ranks"][word] == (logits >= logits[tokenizer.encode(word)]).sum()
    assert "'seahorses' is not one token" in results[2].grounds[0]


def test_there_is_no_loss_to_recover_where_zeros_do_no_harm():
    with pytest.raises(ClaimError, match="no loss to recover"):
        loss_recovered({"tokens": [5, 5], "plain": [9, 9], "spliced": [9, 8], "zeroed": [10, 7]})


def test_an_sae_that_outputs_only_the_mean_explains_nothing(live, tiny, tmp_path):
    network, tokenizer = reference.load(tiny / "model"), AutoTokenizer.from_pretrained(tiny / "model")
    mean = torch.cat([reference.residual(network, tokenizer.encode(text), LAYER)[1:] for text in MANY]).mean(0)

    def only_the_mean(sae):
        sae.b_enc.fill_(-1e3)
        sae.b_dec.copy_(mean)

    check = {"reconstructs": {"prompts": "many", "variance_explained": "50%"}}
    folder = edited(tiny / "sae", tmp_path / "mean", only_the_mean)
    [result], [fit] = judged(live, check, sae=folder, chat=False, prompts={"many": MANY})
    assert result.verdict == "refuted"
    assert sum(fit["error"]) == pytest.approx(sum(fit["deviation"]), rel=1e-4)


def test_each_text_is_one_unit(live, tiny, tmp_path):
    sets = {"many": MANY, "alike": [MANY[0], MANY[0] + " ."], "long": [" ".join(MANY[:30])]}
    checks = [{"prompts": name, "l0": 100} for name in sets] + [{"prompts": "long", "l0": 100, "unit": "sample"}]
    results, _ = judged(live, *({"reconstructs": each} for each in checks), prompts=sets, chat=False)
    assert [each.verdict for each in results] == ["holds", "inconclusive", "inconclusive", "holds"]
    assert "of 1 text " in results[1].grounds[0]
    assert results[2].advice == "More texts may decide it."


def test_reconstructs_reads_the_reference_text_by_default(live):
    [result], [fit] = judged(live, {"reconstructs": {"variance_explained": "90%"}})
    assert result.verdict == "holds"
    assert len(fit["tokens"]) > 200


@pytest.mark.parametrize("size", [3, 10, 40])
def test_a_ratio_keeps_its_error_rate_when_a_rare_long_text_differs(size):
    random = np.random.default_rng(0)
    tokens = np.ceil(random.lognormal(3, 1, 1000))
    population = np.stack([tokens, tokens * random.gamma(20, 1, 1000) * np.where(tokens > 150, 2, 1)], axis=1)
    assert false_verdicts(population, active, size, trials=400)[0] <= 0.05


def test_a_long_text_weighs_as_much_as_four_median_ones():
    tokens, active = np.array([10.0, 10, 10, 1000]), np.array([10.0, 10, 10, 8000])
    assert Ratio.of_texts(active, tokens, tokens).estimate == pytest.approx((3 + 4 * 8) / 7)
    assert Ratio.of_texts(active, tokens, tokens, exact=True).estimate == pytest.approx(8030 / 1030)


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 1000), st.integers(1, 1000)), min_size=2, max_size=30), st.integers(-3, 3))
def test_a_ratios_limits_hold_its_estimate_in_any_unit(pairs, power):
    numerators, denominators = np.array(pairs, float).T
    ratio, scaled = Ratio(numerators, denominators), Ratio(numerators * 4.0**power, denominators * 4.0**power)
    assert ratio.limit(0.05, -1) <= ratio.estimate <= ratio.limit(0.05, 1)
    assert scaled.limit(0.05, 1) == pytest.approx(ratio.limit(0.05, 1))


def test_a_denominator_that_may_be_zero_gives_no_limit():
    assert Ratio(np.array([0.1, 0.1, 0.1, 0.1]), np.array([5.0, -4, 3, -2])).limit(0.05, 1) == np.inf


def plain_lens(network, direction):
    kind, body = network.config.model_type, network.base_model
    norm = next(getattr(body, name) for name in ("norm", "ln_f", "final_layer_norm") if hasattr(body, name))
    centred = direction - direction.mean() * isinstance(norm, torch.nn.LayerNorm)
    return network.get_output_embeddings().weight @ (centred * (norm.weight + (kind == "gemma2")))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("architecture", "hook"),
    [
        *((each, "hook_resid_post") for each in ("llama", "gemma2", "gpt2", "gptj")),
        ("llama", "attn.hook_z"),
        ("gemma2", "mlp.hook_out"),
    ],
)
def test_promotes_is_the_logit_lens_with_the_final_gain(study, tmp_path, architecture, hook):
    model = tiny_coders.save_model(tmp_path / "model", architecture)
    sae = tiny_models.save_sae(tmp_path / "sae", f"blocks.{LAYER}.{hook}")
    network, direction = reference.load(model), SAE.load_from_disk(sae).W_dec[5]
    if hook == "attn.hook_z":
        direction = reference.blocks(network)[LAYER].self_attn.o_proj.weight @ direction
    elif hook == "mlp.hook_out":
        direction = direction * (1 + reference.blocks(network)[LAYER].post_feedforward_layernorm.weight)
    order = [VOCABULARY[token] for token in plain_lens(network, direction).argsort(descending=True)]
    words = [f" {word}" for word in order[:12] if word not in tiny_models.SPECIAL][:4]
    last = order.index(words[-1].strip()) + 1
    checks = [{"promotes": {"feature": 5, "tokens": words, "top": top}} for top in (last, last - 1)]
    results, facts = judged(study, *checks, model=str(model), sae=str(sae))
    assert [each.verdict for each in results] == ["holds", "refuted"]
    assert facts[0]["ranks"] == {word: order.index(word.strip()) + 1 for word in words}


@pytest.mark.parametrize(
    ("check", "cause"),
    [
        ({"promotes": {"feature": 5, "tokens": "cat"}}, 'but " cat" is'),
        ({"promotes": {"feature": 5, "tokens": " cat dog"}}, "splits it into 'cat', ' dog'"),
        ({"promotes": {"feature": 5, "tokens": " cat", "top": 1000}}, "takes in all"),
        ({"promotes": {"feature": FEATURES, "tokens": " cat"}}, "out of range"),
        ({"reconstructs": {"prompts": "all"}}, "give `variance_explained`"),
        ({"reconstructs": {"variance_explained": 60}}, "write 60%"),
        ({"reconstructs": {"prompts": "al", "l0": 9}}, "Did you mean 'all'"),
    ],
)
def test_a_check_that_cannot_be_judged_names_the_cause(live, check, cause):
    live.claim({}, check)
    assert cause in live.error()


def test_a_check_with_no_sae_is_refused_on_loading(study):
    study.claim({}, {"reconstructs": {"l0": 9}})
    assert "claim.yaml:" in study.error()
    assert "needs an `sae`" in study.error()


def test_matches_finds_a_planted_counterpart_with_no_model(study, tiny, tmp_path):
    own = SAE.load_from_disk(tiny / "sae").W_dec.detach()

    def plant(sae):
        sae.W_dec[9], sae.W_dec[10], sae.W_dec[11] = 3 * own[5] + 0.5 * sae.W_dec[9], -own[6], 0

    other = tiny_models.save_sae(tmp_path / "other", seed=1, change=plant)
    cosines = torch.cosine_similarity(SAE.load_from_disk(other).W_dec, own[5][None])
    keys = [{"feature": 5}, {"feature": 5, "counterpart": 9}, {"feature": 5, "counterpart": 8}, {"feature": 6}]
    checks = [{"matches": {"other": str(other), "above": 0.9, **each}} for each in keys]
    results, facts = judged(study, *checks, sae=str(tiny / "sae"))
    assert [each.verdict for each in results] == ["holds", "holds", "refuted", "refuted"]
    assert facts[0]["nearest"][0] == {"feature": 9, "cosine": pytest.approx(cosines[9].item(), abs=1e-5)}
    assert facts[2]["named"] == pytest.approx(cosines[8].item(), abs=1e-5)


def test_a_cosine_within_chance_does_not_hold_even_if_its_feature_is_named(study, tiny, tmp_path):
    other = tiny_models.save_sae(tmp_path / "other", seed=1)
    own, theirs = (SAE.load_from_disk(each).W_dec.detach() for each in (tiny / "sae", other))
    nearest = int(torch.cosine_similarity(theirs, own[5][None]).argmax())
    keys = [{"feature": 5}, {"feature": 5, "counterpart": nearest}, {"share": "2%"}]
    checks = [{"matches": {"other": str(other), "above": 0.1, **each}} for each in keys]
    results, _ = judged(study, *checks, sae=str(tiny / "sae"))
    assert [each.verdict for each in results] == ["inconclusive"] * 3
    assert all("within chance" in each.grounds[1] for each in results)
    assert results[0].grounds[1] == results[1].grounds[1]


def test_the_share_that_recurs_is_judged_and_locked(live, tiny, tmp_path):
    tiny_models.save_relative(live.folder / "other", tiny / "sae", range(32))
    checks = [{"matches": {"other": "other", "above": 0.9, "share": each}} for each in ("40%", "49%", "50%")]
    live.claim({}, *checks)
    with Session() as session:
        report = session.run(live.folder)
        session.update_locks()
        Outputs(html=tmp_path / "r.html").write(report, session.page_data())
    assert "32 of 64 features (50%) recur" in report.checks[0].grounds[0]
    assert "The share of features that recur in" in (tmp_path / "r.html").read_text()
    assert live.verdicts(evidence="lock") == ["holds", "inconclusive", "refuted"]
    live.claim({}, {"matches": checks[0]["matches"] | {"above": 0.95}})
    assert live.verdicts(evidence="lock") == ["error"]


def test_copies_and_zeros_do_not_recur(study, tiny, tmp_path):
    planted = torch.randn(8, WIDTH, generator=torch.Generator().manual_seed(7))

    def pad(sae):
        sae.W_dec[:24], sae.W_dec[24:40] = torch.cat([planted, 2 * planted, 3 * planted]), 0

    own, other = (edited(tiny_models.save_sae(tmp_path / f"{n}", seed=n), tmp_path / f"pad{n}", pad) for n in (1, 2))
    [result], [fact] = judged(study, {"matches": {"other": other, "above": 0.9, "share": "15%"}}, sae=own)
    assert result.verdict == "refuted"
    assert fact["counts"] == {"features": 64, "distinct": 32, "matched": 8, "at_most": 8}


@pytest.mark.parametrize("subject", [{"feature": 5}, {"share": 0.1}])
def test_too_few_directions_give_no_chance_level(study, tiny, tmp_path, subject):
    other = edited(tiny_models.save_sae(tmp_path / "full", seed=1), tmp_path / "few", lambda sae: sae.W_dec[9:].zero_())
    [result], _ = judged(study, {"matches": {"other": other, "above": 0.1, **subject}}, sae=str(tiny / "sae"))
    assert "a chance level takes 16 decoder directions" in result.grounds[0]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "give either `feature`"),
        ({"feature": 1, "share": 0.3}, "give either `feature`"),
        ({"counterpart": 1, "share": 0.3}, "that of one `feature`"),
        ({"share_of_features": 0.3}, "write `share`"),
    ],
)
def test_matches_is_of_one_feature_or_of_a_share(study, tiny, keys, message):
    study.claim({}, {"matches": {"other": "other", "above": 0.5, **keys}}, sae=str(tiny / "sae"))
    assert message in study.error()


@pytest.mark.parametrize("subject", [{"feature": 5}, {"share": 0.1}])
def test_matches_refuses_the_same_sae_and_other_spaces(study, tiny, tmp_path, subject):
    def named(model):
        config = json.loads((tiny_models.save_sae(tmp_path / "named", seed=1) / "cfg.json").read_text())
        config["metadata"]["model_name"] = model
        (tmp_path / "named" / "cfg.json").write_text(json.dumps(config))
        return tmp_path / "named"

    refused = {
        "matches itself": [
            shutil.copytree(tiny / "sae", tmp_path / "copy"),
            edited(tiny / "sae", tmp_path / "scaled", lambda sae: sae.W_dec.mul_(3)),
        ],
        "different spaces": [
            tiny_models.save_sae(tmp_path / "wide", width=WIDTH + 8),
            tiny_models.save_sae(tmp_path / "heads", f"blocks.{LAYER}.attn.hook_z", seed=1),
        ],
        "say why with `differs`": [
            tiny_models.save_sae(tmp_path / "later", f"blocks.{LAYER + 1}.hook_resid_post", seed=1),
            named("openai-community/gpt2"),
        ],
    }
    for cause, others in refused.items():
        keys = [{**subject, "other": str(each), "above": 0.01} for each in others]
        excused = [each | {"differs": "They share a residual stream."} for each in keys]
        results, _ = judged(study, *({"matches": each} for each in keys + excused), sae=str(tiny / "sae"))
        assert all(cause in each.grounds[0] for each in results[:2])
        assert [each.verdict for each in results[2:]] == ["inconclusive" if "differs" in cause else "error"] * 2
    assert "They share a residual stream." in results[-1].caveats[0]


def test_the_checks_are_planned_reported_and_judged_from_the_lock_with_no_torch(live, tiny, tmp_path):
    other = tiny_models.save_relative(live.folder / "other", tiny / "sae")
    checks = [
        {"reconstructs": {"prompts": "many", "variance_explained": "90%", "l0": {"above": 30}}},
        {"promotes": {"feature": 5, "tokens": " cat", "top": 90}},
        {"matches": {"feature": 5, "other": "other", "above": 0.1}},
    ]
    live.claim({}, *checks, prompts={"many": MANY})
    with Session() as session:
        planned, _ = session.plan(session.claims(live.folder)[0][0].checks)
        report = session.run(live.folder)
        session.update_locks()
        Outputs(html=tmp_path / "r.html").write(report, session.page_data())
    assert "on 40 texts" in planned[0].detects
    assert report.passed
    assert "the variance explained on" in (tmp_path / "r.html").read_text()
    program = (
        "import sys; from octopus_check import Options, Session; "
        "print(Session(Options(evidence='lock')).run('study').headline, 'torch' in sys.modules)"
    )
    assert command("-c", program).text.strip() == "3 hold False"

    checks[0]["reconstructs"]["l0"] = 10  # a threshold is judged anew, but other texts or weights need the model
    live.claim({}, *checks, prompts={"many": MANY})
    assert live.verdicts(evidence="lock") == ["refuted", "holds", "holds"]
    live.claim({}, *checks, prompts={"many": MANY[1:]})
    tiny_models.save_sae(other, seed=2)
    assert live.verdicts(evidence="lock") == ["error", "holds", "error"]
