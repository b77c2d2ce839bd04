"""Blind relabelling (the paper's Appendix M): a judge names a feature from samples, not knowing where they are from."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from octopus_check.backend.judges import JudgeSpec, without_thinking
from octopus_check.core.data.samples import Sample
from octopus_check.core.data.table import Table
from octopus_check.core.errors import ClaimError
from octopus_check.core.files import Where, absolute
from octopus_check.core.parsing.closed import located
from octopus_check.core.parsing.python_values import takes_python_values
from octopus_check.core.parsing.references import FileContext
from octopus_check.core.parsing.yaml_file import YamlFile
from octopus_check.evidence.sweep_evidence import flattened
from octopus_check.explore.pilot import Pilot, Record
from octopus_check.explore.trials import Findings
from octopus_check.session import Session

TOP_SAMPLES, STEERED_SAMPLES = 4, 12
INSTRUCTION = (
    "One feature of a language model is strongly present in all of the replies above. "
    "In 5 to 15 words, describe the concept that the feature stands for. Write only the description."
)


@dataclass
class Relabelling(Findings):
    labels: dict[str, list[str]] = field(default_factory=dict)  # by regime


def question(samples: Sequence[Sample], order: int) -> str:
    """Labellers are greedy, so each gets the samples in another order."""
    shuffled = random.Random(order).sample(list(samples), len(samples))
    listed = (f"Reply {number}, to {each.prompt!r}:\n{each.text}" for number, each in enumerate(shuffled, 1))
    return "\n\n".join([*listed, INSTRUCTION])


@takes_python_values
def relabel(
    session: Session,
    study: Where,
    feature: int,
    model: str,
    *,
    endpoint: str | None = None,
    coefficient: float = 0.3,
    scale: Literal["residual", "absolute"] = "residual",
    labellers: int = 2,
    reply_tokens: int = 48,
) -> Relabelling:
    """Have `model` label a feature from its top samples of pools A and B, and from steered samples."""
    session.refresh()
    folder = absolute(study)
    record = Record.read(folder)
    keys = {"model": model, "reply_tokens": reply_tokens} | ({"endpoint": endpoint} if endpoint else {})
    judge = located(
        YamlFile(Path("<judge>")), (), lambda: JudgeSpec.model_validate(keys, context=FileContext(Path.cwd()))
    )
    pilot = Pilot(session, folder, record)
    regimes = {
        f"top of pool {name}": [sample for _, sample in pilot.most_active([feature], TOP_SAMPLES, pool)[feature]]
        for pool, name in enumerate("AB")
    }
    steering = {"features": [feature], "coefficients": [coefficient], "scale": scale}
    regimes[f"steered at {coefficient:g}"] = [
        sample
        for name in (record.target, record.control)
        for sample in _spread(session, folder, steering | {"prompts": name}, STEERED_SAMPLES // 2)
    ]
    regimes = {name: samples for name, samples in regimes.items() if samples}
    questions = [question(samples, order) for samples in regimes.values() for order in range(labellers)]
    replies = iter(without_thinking(reply).strip() for reply in session.ask(judge, questions))
    labels = {name: [next(replies) for _ in range(labellers)] for name in regimes}
    if not all(label for own in labels.values() for label in own):
        raise ClaimError(f"the judge {model} gave an empty label; a judge that thinks aloud needs more --reply-tokens")
    rows = [[name, str(len(regimes[name])), label] for name, own in labels.items() for label in own]
    table = Table(title="Labels", rows=[["regime", "samples", "label"], *rows], note=f"Model-labelled, by {model}.")
    return Relabelling(f"Blind labels of feature {feature}", [table], labels=labels)


def _spread(session: Session, study: Path, keys: dict[str, object], count: int) -> list[Sample]:
    """`count` samples, from as many different prompts as there are."""
    prompts = sum(
        len(session.prompts(own)) for own in session.define_sweep(study, keys | {"samples": 1}).prompts.values()
    )
    each = -(-count // prompts)
    samples = flattened(session.samples(session.define_sweep(study, keys | {"samples": each})))
    return [sample for index in range(each) for sample in samples[index::each]][:count]
