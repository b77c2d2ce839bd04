"""SAEs from each library's own trainer, loaded untouched, give that library's numbers on GPT-2 and Pythia-70m."""

from types import SimpleNamespace
from unittest.mock import patch

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.engine import trainers
from octopus_check import Options, Session
from octopus_check.backend.reference_text import RECONSTRUCTION_TEXTS, reference_text
from octopus_check.evidence.view import View
from tests.support import reference
from tests.support.studies import Study

pytestmark = pytest.mark.slow

LAYER, FEATURES, ACTIVE, LENGTH, STEPS = 0, 256, 32, 12, 24
EVERYTHING = {"prompts": "texts", "variance_explained": -9, "l0": 9999, "loss_recovered": -9, "unit": "sample"}


@pytest.fixture(scope="module", params=[trainers.PYTHIA, trainers.GPT2])
def model(request, tmp_path_factory):
    name = request.param
    tokenizer, network = AutoTokenizer.from_pretrained(name), reference.load(name)
    tokens = torch.tensor([tokenizer.encode(text)[:LENGTH] for text in RECONSTRUCTION_TEXTS[5:8]])
    rows = trainers.rows_of(name, reference_text(), 32)
    with Session(Options(device="cpu", cache=tmp_path_factory.mktemp("cache"))) as session:
        yield SimpleNamespace(
            name=name,
            network=network,
            # Trainers run every block, and the later ones have no bearing on what they learn.
            front=AutoModelForCausalLM.from_pretrained(name, num_hidden_layers=LAYER + 1, dtype=torch.float32),
            block=f"{'h' if name == trainers.GPT2 else 'layers'}.{LAYER}",
            tokens=tokens,
            texts=tokenizer.batch_decode(tokens),
            bos=tokenizer.bos_token_id,
            rows=rows[torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))[: 8 * STEPS]],
            session=session,
        )


@torch.no_grad()
def through(network, module, tokens, change=lambda _, outputs: outputs):
    """The module's input and output after the first position, and the loss with that output changed."""
    seen = []

    def hook(_, inputs, outputs):
        states = outputs[0] if isinstance(outputs, tuple) else outputs
        seen.extend(each[:, 1:].flatten(0, 1) for each in (inputs[0], states))
        changed = torch.cat([states[:, :1], change(*seen).view_as(states[:, 1:])], 1)
        return (changed, *outputs[1:]) if isinstance(outputs, tuple) else changed

    with network.get_submodule(module).register_forward_hook(hook):
        return seen, network(tokens)[0]


def loss_recovered(model, module, rebuild):
    def loss(change):
        _, logits = through(model.network, f"{model.network.base_model_prefix}.{module}", model.tokens, change)
        return float(torch.nn.functional.cross_entropy(logits[:, :-1].flatten(0, 1), model.tokens[:, 1:].flatten()))

    plain, spliced, zeroed = loss(lambda _, out: out), loss(rebuild), loss(lambda _, out: 0 * out)
    return (zeroed - spliced) / (zeroed - plain)


def assert_equal_numbers(model, sae, folder, activations, explained, l0, recovered):
    """`activations` are [tokens, features], for the texts end to end."""
    by_text = activations.detach().view(len(model.texts), -1, FEATURES)
    features = by_text.count_nonzero((0, 1)).topk(3).indices.tolist()
    metrics = {f"{pool}{each}": {"activation": each, "pool": pool} for each in features for pool in ("max", "mean")}
    study = Study(folder / "study")
    study.configure(model=model.name, sae=str(sae), chat=False, prompts={"texts": model.texts}, metrics=metrics)
    rows = model.session.sweep(study.folder, generate=False, prompts="texts", metrics=list(metrics))
    for row, own in zip(rows, by_text, strict=True):
        expected = [float(pool(own[:, each])) for each in features for pool in (torch.max, torch.mean)]
        assert [row[name] for name in metrics] == pytest.approx(expected, rel=1e-3, abs=1e-4)
    study.claim({}, {"reconstructs": EVERYTHING})
    measures = View(model.session.store, model.session.claims(study.folder)[0][0].checks[0], 0).sae
    fit, losses = measures.fit(["texts"]), measures.losses(["texts"])
    assert 1 - sum(fit["error"]) / sum(fit["deviation"]) == pytest.approx(explained, abs=1e-4)
    assert sum(fit["active"]) / sum(fit["tokens"]) == pytest.approx(l0)
    plain, spliced, zeroed = (sum(losses[name]) for name in ("plain", "spliced", "zeroed"))
    assert (zeroed - spliced) / (zeroed - plain) == pytest.approx(recovered, abs=1e-3)


@pytest.mark.filterwarnings("ignore:The training dataset contains fewer", "ignore:To copy construct")
def test_sae_lens(model, tmp_path):
    from sae_lens import SAE, BatchTopKTrainingSAEConfig, LanguageModelSAETrainingRunner
    from sae_lens.evals import EvalConfig, run_evals
    from sae_lens.training.activation_scaler import ActivationScaler

    hook, width = f"blocks.{LAYER}.hook_resid_post", model.network.config.hidden_size
    config = trainers.sae_lens_config(
        model.name,
        hook,
        BatchTopKTrainingSAEConfig(d_in=width, d_sae=FEATURES, k=ACTIVE, topk_threshold_lr=0.3),
        2 * STEPS,
        context_size=32,
        n_sequences_in_buffer=32,
        output_path=str(tmp_path / "sae"),
    )
    rows = torch.cat([torch.full((len(model.rows), 1), model.bos), model.rows[:, 1:]], 1)
    runner = LanguageModelSAETrainingRunner(config, override_dataset=trainers.dataset_of(rows.repeat(3, 1)))
    with patch("signal.signal"):  # it would keep the process's handlers
        runner.run()
    sae, tokens = SAE.load_from_disk(tmp_path / "sae"), torch.nn.functional.pad(model.tokens, (1, 0), value=model.bos)
    store = SimpleNamespace(get_batch_tokens=lambda _: tokens, context_size=LENGTH + 1, store_batch_size_prompts=3)
    wanted = dict.fromkeys(("compute_ce_loss", "compute_sparsity_metrics", "compute_variance_metrics"), True)
    found, _ = run_evals(
        sae, store, runner.model, ActivationScaler(), EvalConfig(n_eval_reconstruction_batches=1, **wanted)
    )
    assert_equal_numbers(
        model,
        tmp_path / "sae",
        tmp_path,
        sae.encode(runner.model.run_with_cache(tokens, names_filter=[hook])[1][hook][:, 1:]),
        found["reconstruction_quality"]["explained_variance"],
        found["sparsity"]["l0"],
        found["model_performance_preservation"]["ce_loss_score"],
    )


@pytest.mark.parametrize(
    ("part", "seeds", "settings"),
    [("", (0,), {}), (".mlp", (0, 1), {"transcode": True, "skip_connection": True})],
    ids=["residual", "skip-transcoder"],
)
def test_sparsify(part, seeds, settings, model, tmp_path):
    from sparsify import SparseCoder

    module, shape = model.block + part, {"num_latents": FEATURES, "k": ACTIVE}
    run = trainers.with_sparsify(
        tmp_path / "run", model.front, model.name, model.rows, [module], seeds, **shape | settings
    )
    folder = run / module / ("seed1" if len(seeds) > 1 else "")
    coder = SparseCoder.load_from_disk(folder).requires_grad_(False)

    def forward(inputs, outputs):
        return coder(inputs if coder.cfg.transcode else outputs, outputs)

    found = forward(*through(model.front.base_model, module, model.tokens)[0])
    activations = torch.zeros(len(found.sae_out), FEATURES).scatter(1, found.latent_indices, found.latent_acts)
    l0 = float(found.latent_acts.count_nonzero() / len(activations))
    recovered = loss_recovered(model, module, lambda *states: forward(*states).sae_out)
    assert_equal_numbers(model, folder, tmp_path, activations, 1 - float(found.fvu), l0, recovered)


def test_dictionary_learning(model, tmp_path):
    training, states = (through(model.front.base_model, model.block, each)[0][1] for each in (model.rows, model.tokens))
    torch.manual_seed(0)
    folder = trainers.with_dictionary_learning(
        tmp_path / "run",
        model.name,
        trainers.Buffer(training, {"io": "out", "ctx_len": 32}),
        "BatchTopKSAE",
        3 * STEPS,
        layer=LAYER,
        submodule_name=f"resid_post_layer_{LAYER}",
        activation_dim=states.shape[1],
        dict_size=FEATURES,
    )
    sae = trainers.dictionary_learning("utils").load_dictionary(folder, "cpu")[0].requires_grad_(False)
    found = trainers.dictionary_learning("evaluation").evaluate(sae, iter([states]))
    # It takes the variance of the errors, which leaves out their mean.
    bias = float((sae(states) - states).mean(0).square().sum() / states.var(0, correction=0).sum())
    recovered = loss_recovered(model, model.block, lambda _, outputs: sae(outputs))
    explained = found["frac_variance_explained"] - bias
    assert_equal_numbers(model, folder, tmp_path, sae.encode(states), explained, found["l0"], recovered)
