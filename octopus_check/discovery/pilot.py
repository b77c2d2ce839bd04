"""The unsteered samples that discovery starts from, and the record of it that later commands read."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel

from octopus_check.checks.base import RankingQuery, Selection
from octopus_check.common import limits
from octopus_check.common.errors import ClaimError, explained
from octopus_check.common.files import read_text, shown, write_text
from octopus_check.datatypes.samples import Sample
from octopus_check.discovery.findings import FOLDER, Document, check, trial
from octopus_check.evidence.edits import sae_of
from octopus_check.evidence.pools import Pooled
from octopus_check.evidence.tables import parse_json
from octopus_check.evidence.view import View
from octopus_check.run.session import Session, absolute
from octopus_check.studies.rounds import LAST_LOOK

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
    def metrics(self) -> Document:
        return {CLUSTER: {"lemmas": self.lemmas}} if self.lemmas else {}

    @property
    def sides(self) -> Document:
        return {"target": {"prompts": self.target}, "control": {"prompts": self.control}}

    def document(self, claim: str, checks: list[Document]) -> Document:
        sweep: Document = {"prompts": [self.target, self.control], "samples": self.samples}
        if self.recorded:
            sweep |= {"recorded": self.recorded, "samples": {"min": 1}}
        return {"claim": claim, "metrics": self.metrics, "sweeps": {"pilot": sweep}, "checks": checks}


def relative_to_record(study: Path, files: Sequence[str | Path]) -> list[str]:
    return [Path(os.path.relpath(absolute(file), study / FOLDER)).as_posix() for file in files]


class Pilot:
    def __init__(self, session: Session, study: Path, record: Record) -> None:
        self.session, self.record = session, record
        if record.recorded:
            (study / FOLDER).mkdir(exist_ok=True)  # the recordings' paths start there
        probe = check("rate", "samples", metric="placeholder", below=0.5)
        self.claim = trial(session, study, "pilot", record.document("Unsteered samples", [probe]))
        self.view = View(session.store, self.claim.checks[0], LAST_LOOK)
        self.sides = [Selection(prompts=(name,)) for name in (record.target, record.control)]

    def samples(self) -> list[list[Sample]]:
        """The target's, and the control's."""
        self.session.samples(self.session.whole(self.claim, "pilot"))
        return [self.session.store.samples(self.view.need(side, "placeholder")) for side in self.sides]

    def query(self, top: int = 1, resamples: int = 1, permutations: int = 1) -> RankingQuery:
        return RankingQuery(
            self.sides[0], self.sides[1], CLUSTER, self.record.unit == "sample", top, (), resamples, permutations
        )

    def pooled(self) -> Pooled:
        self.samples()
        return self.view.pooled(self.query())

    def most_active(self, features: Sequence[int], count: int, pool: int = 0) -> dict[int, list[tuple[float, Sample]]]:
        """For each feature, the samples of a pool (0 is A) in which its mean activation is highest."""
        pooled, sweep, runtime = self.pooled(), self.claim.sweeps["pilot"], self.session.runtime
        pools = pooled.encoded(sweep.setup, self.session.store.prompts(sweep), by_sample=True, runtime=runtime)
        for feature in features:
            runtime.backend.require_feature(sae_of(sweep.setup, runtime), feature)
        rows, samples = np.flatnonzero(pools.pool == pool), pooled.samples
        columns = pools.activations[rows][:, list(features)].toarray().T
        return {
            feature: [
                (float(column[i]), samples[rows[i]])
                for i in np.argsort(-column, kind="stable")[:count]
                if column[i] > 0
            ]
            for feature, column in zip(features, columns, strict=True)
        }
