"""Which engine fixes bear on a sweep, from its claim and a few small files, so that a lock needs no model."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from octopus_check.backend import generation_config
from octopus_check.backend.files import model_files
from octopus_check.backend.files.checkpoint import Checkpoint
from octopus_check.backend.files.model_names import says_base
from octopus_check.claims.sweeps.identity import sae_that_may_open
from octopus_check.claims.sweeps.positions import is_named
from octopus_check.claims.sweeps.sweep import Sweep
from octopus_check.core.data.revisions import REVISIONS, Code, Recipe, raised
from octopus_check.core.parsing.settings import Setup
from octopus_check.evidence.origin import Origin

# For a lock that is read with none of its model's files at hand.
ENDS_ON_UNLISTED_EOS = re.compile(r"qwen3[._]5", re.IGNORECASE)
ADDED_BOS = ("<bos>", "<s>", "<|begin_of_text|>")


def sweep_revision(sweep: Sweep, layers: Sequence[int]) -> int:
    """The revision of samples that are generated today, for a sweep that steers after the blocks `layers`."""
    interventions, model = [each.spec for each in sweep.interventions], sweep.setup.model
    if model is None:
        return 0
    modes = [each.how.key for each in interventions]
    # Only an SAE's files tell its layer, but with fewer layers than edits some edits share one.
    edits = sum(len(each.layers) if each.layers else 1 for each in interventions)
    stacked = modes.count("ablate") > 1 and len(layers) < edits
    unstated = sae_that_may_open(sweep.setup) is not None or (sweep.setup.chat is None and says_base(model.id.name))
    return Recipe(model.dtype, model.trust_remote_code, frozenset(modes), stacked, unstated).revision


def raised_for(sweep: Sweep) -> list[tuple[str, int]]:
    """The revisions, beside the engine's, of the code that makes a sweep's samples from its claim."""
    if sweep.spec.recorded:
        return []
    specs = [sweep.spec, *(each.spec for each in sweep.interventions)]
    directions = [spec.vector for spec in specs if spec.vector]
    used: set[Code] = {"answers"} if sweep.generates else set()
    if any(each.file for each in directions):
        used.add("vectors")
    if any(each.mean_difference for each in directions):
        used.add("mean difference")
    is_placed = any(spec.how.replaces or any(map(is_named, spec.all_positions)) for spec in specs)
    if is_placed or not sweep.generates or any(each.mean_difference for each in directions):
        used |= {"texts", "readings"}
    if sweep.spec.measures_features:
        used |= {"texts", "corpus", "encoding"}
    if sweep.setup.corpus:
        used.add("documents")
    if any(spec.encodes for spec in specs):
        used.add("encoding")
    is_placed_by_sae = any(spec.is_placed_by_sae(setup.layer) for spec, setup in sweep.interventions)
    if is_placed_by_sae or any(spec.uses_sae for spec in specs):
        used.add("sae")
    return raised(*used)


def ranking_revision(setup: Setup) -> tuple[object, ...]:
    """The revisions of the encoding and of the unsteered samples that a ranking rests on."""
    model = setup.model
    samples = Recipe(model.dtype, model.trust_remote_code).revision if model else 0
    return REVISIONS["encoding"], samples, *raised("sae")


def decoding_change(sweep: Sweep, origin: Origin) -> str | None:
    """Why samples from before generation configs applied in full would differ today. Later ones name their `stop`."""
    return None if origin.stop is not None else _change(sweep, origin, _checkpoint_at_hand(sweep.setup, origin))


def with_stop(sweep: Sweep, origin: Origin, stop: tuple[int, ...], checkpoint: Checkpoint) -> Origin:
    """Only where `decoding_change` would take the samples for older ones, so that other entries stay as they are."""
    is_doubted = _change(sweep, origin, checkpoint) or _change(sweep, origin, None)
    return origin.model_copy(update={"stop": stop}) if is_doubted else origin


def _change(sweep: Sweep, origin: Origin, checkpoint: Checkpoint | None) -> str | None:
    if checkpoint is None:
        has_unlisted_eos = ENDS_ON_UNLISTED_EOS.search(origin.model.get("id", "")) is not None
        doubles_bos = any(text.startswith(ADDED_BOS) for text in _raw_prompts(sweep))
    else:
        numbers = generation_config.numbers(sweep.setup.sampling, checkpoint)
        changed = [name for name, value in numbers.items() if origin.sampling.get(name, value) != value]
        if changed := changed + list(generation_config.other_settings(sweep.setup.sampling, checkpoint)):
            return f"the model's generation config now decides `{changed[0]}`"
        has_unlisted_eos = generation_config.eos_is_unlisted(checkpoint)
        is_raw = sweep.setup.chat is False or not checkpoint.has_chat_template
        doubles_bos = is_raw and any(map(checkpoint.starts_with_bos, _raw_prompts(sweep))) and checkpoint.adds_bos
    if has_unlisted_eos:
        return "the tokenizer's EOS now ends a completion"
    return "a prompt that starts with BOS no longer gets a second" if doubles_bos else None


def _checkpoint_at_hand(setup: Setup, origin: Origin) -> Checkpoint | None:
    folder = setup.model and setup.model.location
    if isinstance(folder, str):
        folder = model_files.cached_snapshot(folder, origin.model.get("revision", ""))
    return Checkpoint(folder, folder) if isinstance(folder, Path) and (folder / "config.json").is_file() else None


def _raw_prompts(sweep: Sweep) -> Iterator[str]:
    """Those to which the tokenizer may have added special tokens unasked. A published set has only its template."""
    setup = sweep.setup
    if setup.add_special_tokens is None and setup.bos is None and setup.prompt_format.chat is not True:
        yield setup.templated("")
        for prompts in sweep.prompts.values():
            yield from (setup.templated(prompt.text) for prompt in prompts.listed)
