"""Patches, means and zeros against plain hooks, on every kind of part and at every kind of position.

They run on a GPU where there is one, and need no network.
"""

import numpy as np
import pytest
import torch
from sae_lens import SAE

from octopus_check import Options
from octopus_check.core.data.hook_points import HookPoint
from octopus_check.engine.model import branches, passes
from octopus_check.engine.model.layouts import LAYOUTS
from tests.support import reference, tiny_coders, tiny_models
from tests.support.patching import OTHERS, PAIRS, assert_plain, opened, values_of
from tests.support.tiny_models import LAYER, LAYERS

pytestmark = pytest.mark.slow
PATCH, MEAN = {"mode": "patch"}, {"mode": "mean", "mean_of": "others"}
NOUN = -5  # where each pair differs
HEADS = [f"L{layer}H{head}" for layer in range(LAYERS) for head in range(4)]


@pytest.fixture
def plain(study, tiny):
    return opened(study, tiny / "model", sae=str(tiny / "sae"))


# transformers gives a Qwen2 folder Qwen's own kind of tokenizer, which cannot read the tiny vocabulary.
@pytest.mark.parametrize("architecture", sorted({*tiny_models.ARCHITECTURES, "mixtral"} - {"qwen2"}))
def test_every_architecture_equals_a_plain_hook(study, architecture, tmp_path):
    plain = opened(study, tiny_coders.save_model(tmp_path / "model", architecture))
    inside = ["L0H1", "L1H2", "L1.mlp_out", *["L0N3"] * (architecture != "mixtral")] * (architecture in LAYOUTS)
    for names, where in ((inside, "all"), (inside, [NOUN, -1]), (["L1.resid_pre"], [NOUN])):
        if names:

            def changes(pair, names=names, where=where):
                return [
                    plain.patching(each, pair, plain.later(pair["user"]) if where == "all" else where) for each in names
                ]

            assert_plain(study, plain, PAIRS, PATCH | {"components": names, "positions": where}, changes, 5e-4)


@pytest.mark.parametrize("budget", [8, 2048])
def test_a_scan_equals_one_patch_at_a_time_however_it_is_batched(study, plain, budget, monkeypatch):
    monkeypatch.setitem(passes.BATCH_TOKENS, "cpu", budget)
    monkeypatch.setattr(branches, "QUERIES", 7)
    found = values_of(study, **PATCH, each_component="heads", coefficients=[0.5])
    expected = {
        (pair["user"], index): plain.margin(pair, [plain.patching(name, pair, plain.later(pair["user"]), 0.5)])
        for pair in PAIRS
        for index, name in enumerate(HEADS)
    }
    assert found == pytest.approx(expected, abs=2e-4)


def test_a_patch_of_the_whole_input_is_the_run_on_the_source(study, plain):
    found = values_of(study, **PATCH, components=["L0.resid_pre"])
    assert found == pytest.approx({(p["user"], 0): plain.margin(p | {"user": p["source"]}) for p in PAIRS}, abs=2e-4)


def test_a_source_of_another_length_lines_up_from_the_end(study, tiny):
    pairs = [pair | {"source": f"I think {pair['source']}", "word": "very"} for pair in PAIRS]
    plain = opened(study, tiny / "model", pairs)
    for where, tokens in (("last", [-1]), ([2, -2], [2, -2]), ({"field": "word"}, [-3])):
        keys = PATCH | {"components": ["L1.resid_pre"], "positions": where}
        assert_plain(study, plain, pairs, keys, lambda pair, at=tokens: [plain.patching("L1.resid_pre", pair, at)])


@pytest.mark.parametrize(("token", "index"), [("all", NOUN), ("before", NOUN - 1), ("after", NOUN + 1)])
def test_zeros_at_a_field(study, plain, token, index):
    def changes(pair):
        at = [len(plain.tokens(pair["user"])) + index]
        return [plain.replacing(name, at, lambda hook: 0 * plain.states(hook, "a")[0]) for name in ("L0H1", "L0N2")]

    keys = {"mode": "ablate", "components": ["L0H1", "L0N2"], "positions": {"field": "noun", "token": token}}
    assert_plain(study, plain, PAIRS, keys, changes)


def test_neurons_can_be_added_to_and_clamped(study, plain):
    def changes(mode):
        def change(states):
            states = states.clone()
            states[0, 1 * (mode == "clamp") :, [2, 5]] = 3 + states[0, :, [2, 5]] if mode == "add" else 3
            return states

        return lambda _: [(HookPoint(1, "mlp_post"), change)]

    for mode in ("add", "clamp"):
        assert_plain(
            study, plain, PAIRS, {"mode": mode, "components": ["L1N2", "L1N5"], "coefficients": [3]}, changes(mode)
        )


def mean_of(plain, tokens, prompts=OTHERS):
    return lambda hook: torch.cat([plain.states(hook, each["user"])[tokens] for each in prompts]).mean(0)


def by_position(plain, pair, tokens):
    alike = [each["user"] for each in OTHERS if len(plain.tokens(each["user"])) == len(plain.tokens(pair["user"]))]
    return lambda hook: torch.stack([plain.states(hook, text)[tokens] for text in alike]).mean(0)


def test_a_mean_is_of_the_tokens_that_it_replaces(study, plain):
    def at(pair, index):
        return [len(plain.tokens(pair["user"])) + index]

    cases = [
        ({"positions": "all"}, lambda pair: [(slice(1, None), mean_of(plain, slice(1, None)))]),
        ({"positions": [-3, -1]}, lambda pair: [(at(pair, each), mean_of(plain, [each])) for each in (-3, -1)]),
        ({"positions": {"field": "noun"}}, lambda pair: [(at(pair, NOUN), mean_of(plain, [NOUN]))]),
        ({"mean_by": "position"}, lambda pair: [(own := plain.later(pair["user"]), by_position(plain, pair, own))]),
    ]
    for keys, places in cases:

        def changes(pair, places=places):
            return [plain.replacing(name, *place) for name in ("L0H1", "L1.mlp_out") for place in places(pair)]

        assert_plain(study, plain, PAIRS, MEAN | {"components": ["L0H1", "L1.mlp_out"]} | keys, changes)


def test_a_circuit_is_spared_at_its_own_positions(study, plain):
    groups = [
        {"components": ["L0H1", "L1H0"], "positions": {"field": "noun"}},
        {"components": ["L1H0", "L2H3"], "positions": "last"},
    ]
    spared = {"L0H1": [NOUN], "L1H0": [NOUN, -1], "L2H3": [-1]}

    def changes(pair):
        length = len(plain.tokens(pair["user"]))
        for name in (name for name in HEADS if name != "L1H2"):
            own = [at for at in range(1, length) if at - length not in spared.get(name, [])]
            yield plain.replacing(name, own, by_position(plain, pair, own))

    keys = MEAN | {"mean_by": "position", "complement": True, "components": ["L1H2", *groups]}
    assert_plain(study, plain, PAIRS, keys, lambda pair: list(changes(pair)))

    def zeros(pair):  # which reach the answer's tokens too
        length = len(plain.tokens(pair["user"]))
        for name in HEADS:

            def change(states, name=name):
                own = [at for at in range(1, states.shape[1]) if at - length not in spared.get(name, [])]
                states = states.clone()
                states[0, own, plain.columns(name)] = 0
                return states

            yield HookPoint(int(name[1]), "z"), change

    assert_plain(
        study, plain, PAIRS, {"mode": "ablate", "complement": True, "components": groups}, lambda p: list(zeros(p))
    )


def test_also_combines_patches_at_their_own_positions(study, plain):
    keys = PATCH | {
        "components": ["L0H1"],
        "positions": [NOUN],
        "also": [{"components": ["L0H1", "L2H0"], "positions": "last"}],
    }
    places = [("L0H1", NOUN), ("L0H1", -1), ("L2H0", -1)]
    assert_plain(study, plain, PAIRS, keys, lambda pair: [plain.patching(name, pair, [at]) for name, at in places])


@pytest.mark.parametrize("complement", [False, True])
def test_a_patch_along_a_vector_replaces_the_projection(study, plain, complement):
    direction = torch.randn(48, generator=torch.Generator().manual_seed(0))
    np.save(study.folder / "v.npy", 7 * direction.numpy())
    hook, direction = HookPoint(0, "mlp_post"), direction / direction.norm()

    def changes(pair):
        at, source = len(plain.tokens(pair["user"])) + NOUN, plain.states(hook, pair["source"])[NOUN]

        def change(states):
            states, difference = states.clone(), source - states[0, at]
            along = difference @ direction * direction
            states[0, at] += difference - along if complement else along
            return states

        return [(hook, change)]

    keys = {"vector": "v.npy", "hook": "mlp_post", "layers": [0], "positions": [NOUN], "complement": complement}
    assert_plain(study, plain, PAIRS, PATCH | keys, changes)


@pytest.mark.parametrize("mode", ["patch", "mean", "zero"])
@pytest.mark.parametrize(
    ("keys", "features", "error"),
    [
        ({"features": [3, 8]}, [3, 8], False),
        ({"features": [3], "error_term": True}, [3], True),
        ({"error_term": True}, [], True),
        (
            {"features": [3, 8], "complement": True},
            [each for each in range(tiny_models.FEATURES) if each not in (3, 8)],
            False,
        ),
        ({"all_features": True}, slice(None), False),
    ],
)
def test_features_keep_the_error_term_unless_it_is_named(study, tiny, tmp_path, mode, keys, features, error):
    sae, hook = SAE.load_from_disk(tiny_models.save_sae(tmp_path / "sae", reconstructs=False)), HookPoint(LAYER)
    plain = opened(study, tiny / "model", sae={"path": str(tmp_path / "sae"), "allow_unfit": "It has a large error."})

    @torch.no_grad()
    def part(states):
        return sae.encode(states)[..., features] @ sae.W_dec[features] + error * (states - sae(states))

    def changes(pair):
        texts = {"patch": [pair["source"]], "mean": [each["user"] for each in OTHERS], "zero": []}[mode]
        new = sum(part(plain.states(hook, text)[-1]) / len(texts) for text in texts)
        at = len(plain.tokens(pair["user"])) - 1
        return [(hook, lambda states: states.index_add(1, torch.tensor([at]), (new - part(states[0, at]))[None, None]))]

    assert_plain(
        study, plain, PAIRS, keys | (MEAN if mode == "mean" else {"mode": mode}) | {"positions": "last"}, changes, 5e-4
    )


def test_a_transcoders_features_and_error_are_its_mlps_output(study, tmp_path):
    folder = tiny_coders.save_model(tmp_path / "model", "qwen3")
    coder = tiny_coders.save_transcoder(tmp_path / "coder", reference.load(folder), skip=False)
    opened(study, folder, sae={"path": str(coder), "allow_unfit": "It is tiny."})
    whole = values_of(study, **PATCH, components=[f"L{LAYER}.mlp_out"])
    assert values_of(study, **PATCH, all_features=True, error_term=True) == pytest.approx(whole, abs=2e-4)


def test_a_drawn_source_is_one_of_the_set_that_lines_up(study, plain):
    keys = PATCH | {"components": ["L0.resid_pre"], "source_from": "others"}
    found = values_of(study, **keys)
    for pair in PAIRS:
        alike = [each for each in OTHERS if len(plain.tokens(each["user"])) == len(plain.tokens(pair["user"]))]
        assert min(abs(plain.margin(pair | each) - found[pair["user"], 0]) for each in alike) < 2e-4
    assert values_of(study, **keys, seed=1) != pytest.approx(found, abs=1e-3)


@pytest.mark.parametrize("metric", ["kl", "loss", "top_answer", "top_foil"])
def test_other_metrics_of_a_patch(study, plain, metric):
    def predicted(pair, changes):
        tokens = plain.tokens(pair["user"] + pair["answer"])
        with plain.hooked(changes), torch.no_grad():
            return plain.network(torch.tensor([tokens])).logits[0, :-1].log_softmax(-1), tokens[1:]

    def patch(pair):
        return [plain.patching("L1.resid_pre", pair, [NOUN])]

    def top(pair):
        return (
            " " + tiny_models.VOCABULARY[predicted(pair, patch(pair))[0][len(plain.tokens(pair["user"])) - 1].argmax()]
        )

    pairs = [pair | {"answer": " w1", "foils": [" w2", top(pair)]} for pair in PAIRS[:6]]
    pairs += [pair | {"answer": top(pair)} for pair in PAIRS[6:]]
    study.configure(prompts={"pairs": pairs})
    found = values_of(study, metric, **PATCH, components=["L1.resid_pre"], positions=[NOUN])
    for index, pair in enumerate(pairs):
        (before, tokens), (after, _) = predicted(pair, ()), predicted(pair, patch(pair))
        expected = {
            "kl": float((before.exp() * (before - after)).sum(-1).mean()),
            "loss": -float(after[range(len(tokens)), tokens].mean()),
            "top_answer": index >= 6,
            "top_foil": index < 6,
        }
        assert found[pair["user"], 0] == pytest.approx(expected[metric], abs=2e-4)


@pytest.mark.parametrize("path", ["plain", "fast", "graphs"])
@pytest.mark.parametrize("mode", ["patch", "mean"])
def test_a_sweep_that_generates_equals_a_plain_hook(study, plain, path, mode):
    names, greedy = ["L0H1", "L1.resid_pre"], {"samples": 1, "sampling": {"temperature": 0, "max_new_tokens": 6}}
    keys = PATCH | {"positions": [NOUN, -2]} if mode == "patch" else MEAN
    [samples] = study.samples(Options(engine=path), prompts="pairs", components=names, **keys, **greedy).values()
    found = {sample.prompt: sample.exchange.completion for sample in samples}

    def expected(pair, is_steered=True):
        def changes(name):
            if mode == "mean":
                hook, prompt = plain.replacing(name, slice(1, None), mean_of(plain, slice(1, None)))
                later = plain.replacing(name, [0], mean_of(plain, slice(1, None)))[1]
            else:
                (hook, prompt), later = plain.patching(name, pair, [NOUN, -2]), lambda states: states
            return hook, lambda states: (later if states.shape[1] == 1 else prompt)(states)

        with plain.hooked(list(map(changes, names)) * is_steered):
            return reference.greedy(plain.network, plain.tokens(pair["user"]), 6, {})[0]

    assert found == {pair["user"]: expected(pair) for pair in PAIRS}
    assert found != {pair["user"]: expected(pair, False) for pair in PAIRS}
