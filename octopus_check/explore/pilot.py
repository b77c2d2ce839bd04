"""The unsteered samples that discovery starts from, and the record of it that later commands read."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from octopus_check.checks.protocols import RankingQuery
from octopus_check.checks.selections import Selection
from octopus_check.core import limits
from octopus_check.core.data.contexts import Context
from octopus_check.core.data.samples import Sample
from octopus_check.core.errors import ClaimError, explained
from octopus_check.core.files import absolute, read_text, shown, write_text
from octopus_check.core.parsing.records import parse_json
from octopus_check.evidence.saes.sae_features import Pooled
from octopus_check.explore.trials import FOLDER, ClaimData
from octopus_check.session import Session

FORMAT, RECORD = 1, "discovery.json"
CLUSTER = "cluster"


class Record(BaseModel):
    format: int = FORMAT
    target: str
    control: str
    samples: int
    recorded: list[str] = []  # relative to the record
    unit: Literal["prompt", "sample"] = "prompt"
    lemmas: list[str] = []
    features: list[int] = []  # best first

    @classmethod
    def find(cls, study: Path) -> "Record | None":
        if not (path := study / FOLDER / RECORD).exists():
            return None
        data = parse_json(read_text(path, limits.YAML_BYTES), shown(path))
        if isinstance(data, dict) and data.get("format") != FORMAT:
            raise ClaimError(f"{shown(path)} has format {data.get('format')}; upgrade octopus-check to read it")
        with explained(f"{shown(path)} is damaged; run `octopus-check discover` again"):
            return cls.model_validate(data)

    @classmethod
    def read(cls, study: Path, instead: str = "") -> "Record":
        if (record := cls.find(study)) is None:
            raise ClaimError(f"first run `octopus-check discover {shown(study)} --target SET --control SET`{instead}")
        return record

    def write(self, study: Path) -> None:
        write_text(study / FOLDER / RECORD, self.model_dump_json(indent=1) + "\n")

    @property
    def metrics(self) -> ClaimData:
        return {CLUSTER: {"lemmas": self.lemmas}} if self.lemmas else {}

    @property
    def sides(self) -> ClaimData:
        return {"target": {"prompts": self.target}, "control": {"prompts": self.control}}

    @property
    def sweep(self) -> ClaimData:
        sweep: ClaimData = {"prompts": [self.target, self.control], "samples": self.samples}
        if self.recorded:
            sweep |= {"recorded": self.recorded, "samples": {"min": 1}}
        return sweep

    def document(self, claim: str, checks: list[ClaimData]) -> ClaimData:
        return {"claim": claim, "metrics": self.metrics, "sweeps": {"pilot": self.sweep}, "checks": checks}


def relative_to_record(study: Path, files: Sequence[str | Path]) -> list[str]:
    return [Path(os.path.relpath(absolute(file), study / FOLDER)).as_posix() for file in files]


class Pilot:
    def __init__(self, session: Session, study: Path, record: Record) -> None:
        self.session, self.record, self.features = session, record, session.features(study / FOLDER)
        if record.recorded:
            (study / FOLDER).mkdir(exist_ok=True)  # the recordings' paths start there
        self.sweep = session.define_sweep(study / FOLDER, record.sweep, metrics=record.metrics)
        self.sets = [session.prompts(self.sweep.prompts[name]) for name in (record.target, record.control)]
        self.prompts = {prompt.id: prompt for prompts in self.sets for prompt in prompts}

    def samples(self) -> list[list[Sample]]:
        """The target's, and the control's."""
        cells = self.session.samples(self.sweep)
        sides = [{prompt.id for prompt in prompts} for prompts in self.sets]
        return [[sample for point in cells if point.prompt in side for sample in cells[point]] for side in sides]

    @cached_property
    def pooled(self) -> Pooled:
        target, control = ((side, self.session.values(self.sweep, CLUSTER, side)) for side in self.samples())
        return Pooled.of(*target, *control)

    def ranking(self, top: int, resamples: int, permutations: int) -> dict[str, Any]:
        target, control = (Selection(prompts=(name,)) for name in (self.record.target, self.record.control))
        query = RankingQuery(target, control, CLUSTER, self.record.unit == "sample", top, (), resamples, permutations)
        return self.features.ranking(self.pooled, self.prompts, query)

    def most_active(self, features: Sequence[int], count: int, pool: int = 0) -> dict[int, list[tuple[float, Sample]]]:
        """For each feature, the samples of a pool (0 is A) in which its mean activation is highest."""
        pools = self.features.activations(self.pooled, self.prompts, by_sample=True)
        self.features.require(features)
        rows, samples = np.flatnonzero(pools.pool == pool), self.pooled.samples
        columns = pools.activations[rows][:, list(features)].toarray().T
        return {
            feature: [
                (float(column[i]), samples[rows[i]])
                for i in np.argsort(-column, kind="stable")[:count]
                if column[i] > 0
            ]
            for feature, column in zip(features, columns, strict=True)
        }

    def marked(self, samples: dict[int, list[tuple[float, Sample]]]) -> dict[int, list[Context]]:
        """Each feature's samples, with the tokens that it fires on. A sample is encoded once for all features."""
        distinct = list(dict.fromkeys(sample for own in samples.values() for _, sample in own))
        corpus = self.features.completions(distinct, self.prompts)
        active = dict(zip(distinct, corpus.active(), strict=True))
        return {feature: [Context.of(active[each], feature) for _, each in own] for feature, own in samples.items()}
