"""Small SAEs from the trainers of sae-lens, sparsify and dictionary_learning, in the folders that those save."""

import os
import sys
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import torch
from datasets import Dataset
from transformers import AutoTokenizer

GPT2, PYTHIA = "openai-community/gpt2", "EleutherAI/pythia-70m-deduped"
BATCH = 256  # tokens

os.environ["SPARSIFY_DISABLE_TRITON"] = "1"  # its kernel needs a GPU

QUICK = {"warmup_steps": 1, "lr": 2e-3}
PENALISED = QUICK | {"sparsity_warmup_steps": 1}
THRESHOLDED = QUICK | {"k": 32, "threshold_start_step": 0, "threshold_beta": 0.9}
DICTIONARY_TRAINERS = {
    "AutoEncoder": ("standard", "StandardTrainerAprilUpdate", PENALISED | {"l1_penalty": 0.03}),
    "GatedAutoEncoder": ("gdm", "GatedSAETrainer", PENALISED | {"l1_penalty": 0.05}),
    "JumpReluAutoEncoder": ("jumprelu", "JumpReluTrainer", PENALISED),
    "AutoEncoderTopK": ("top_k", "TopKTrainer", THRESHOLDED),
    "BatchTopKSAE": ("batch_top_k", "BatchTopKTrainer", THRESHOLDED),
    "MatryoshkaBatchTopKSAE": (
        "matryoshka_batch_top_k",
        "MatryoshkaBatchTopKTrainer",
        THRESHOLDED | {"group_fractions": [0.25, 0.75]},
    ),
}


def dictionary_learning(module):
    """One of its modules. It imports two packages for its own buffers and data sets, which are not used here."""
    absent = {"nnsight": SimpleNamespace(LanguageModel=None), "zstandard": SimpleNamespace()}
    import_module("wandb")  # so that it does not meet the stand-ins
    added = [name for name, stand_in in absent.items() if sys.modules.setdefault(name, stand_in) is stand_in]
    try:
        return import_module(f"dictionary_learning.{module}")
    finally:
        for name in added:
            del sys.modules[name]


def rows_of(model, texts, length):
    """[rows, length]: the texts' tokens end to end."""
    tokens = [token for own in AutoTokenizer.from_pretrained(model)(list(texts))["input_ids"] for token in own]
    return torch.tensor(tokens[: len(tokens) // length * length]).view(-1, length)


def dataset_of(rows):
    return Dataset.from_dict({"input_ids": rows.tolist()}).with_format("torch")


@dataclass
class Buffer:
    """Endless batches of activations, with the settings that dictionary_learning's own buffer has it save."""

    states: torch.Tensor
    config: dict

    def __iter__(self):
        return self

    def __next__(self):
        return self.states[torch.randint(len(self.states), (BATCH,))]


def with_sparsify(folder, network, name, rows, hookpoints, seeds=(0,), **coder):
    """The run's folder, as its command line leaves it."""
    from sparsify import SparseCoderConfig, Trainer
    from sparsify.__main__ import RunConfig

    config = RunConfig(
        SparseCoderConfig(**coder),
        model=name,
        ctx_len=rows.shape[1],
        hookpoints=list(hookpoints),
        init_seeds=list(seeds),
        batch_size=max(1, BATCH // rows.shape[1]),
        optimizer="adam",
        lr=4e-3,
        lr_warmup_steps=0,
        log_to_wandb=False,
        save_dir=str(folder.parent),
        run_name=folder.name,
    )
    precision = torch.get_float32_matmul_precision()
    Trainer(config, dataset_of(rows), network.base_model).fit()
    torch.set_float32_matmul_precision(precision)  # it lowers this for the whole process
    return folder


def with_dictionary_learning(folder, name, batches, kind, steps, **settings):
    """`settings` holds at least `layer`, `activation_dim` and `dict_size`."""
    module, trainer, usual = DICTIONARY_TRAINERS[kind]
    config = usual | settings | {"steps": steps, "lm_name": name, "device": "cpu"}
    config["trainer"] = getattr(dictionary_learning(f"trainers.{module}"), trainer)
    train = dictionary_learning("training").trainSAE
    train(batches, [config], steps, save_dir=str(folder), device="cpu", normalize_activations=True)
    return Path(folder) / "trainer_0"


def sae_lens_config(name, hook, sae, steps, **settings):
    from sae_lens import LanguageModelSAERunnerConfig, LoggingConfig

    usual = {"train_batch_size_tokens": BATCH, "training_tokens": steps * BATCH, "lr": 2e-3, "verbose": False}
    quiet = {"logger": LoggingConfig(log_to_wandb=False), "checkpoint_path": None, "n_batches_for_norm_estimate": 4}
    return LanguageModelSAERunnerConfig(sae, model_name=name, hook_name=hook, **usual | quiet | settings)


def with_sae_lens(folder, name, hook, batches, sae, steps):
    """Its trainer on activations that are at hand, without the runner that would compute them again."""
    from sae_lens import SAETrainer, TrainingSAE

    network = TrainingSAE.from_dict(sae.to_dict())
    network.cfg.metadata.hook_name, network.cfg.metadata.model_name = hook, name
    config = sae_lens_config(name, hook, sae, steps).to_sae_trainer_config()
    SAETrainer(cfg=config, sae=network, data_provider=batches).fit().save_inference_model(folder)
    return folder
