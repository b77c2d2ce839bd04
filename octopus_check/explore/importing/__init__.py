"""`octopus-check import`: a study to start from, for files that someone else released."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from octopus_check.claims.loading import Loader
from octopus_check.core.errors import ClaimError
from octopus_check.core.files import Where, absolute, shown, write_text
from octopus_check.core.options import default_cache
from octopus_check.core.parsing.records import format_of
from octopus_check.core.parsing.references import File, LocalFile, safe_name, web_address
from octopus_check.core.study_files import STUDY_FILE
from octopus_check.evidence.inputs import Inputs
from octopus_check.evidence.recordings.recording import RecordedSweep
from octopus_check.evidence.recordings.rows import Row
from octopus_check.explore.importing.file_arms import FileArm, arms_of, experiments
from octopus_check.explore.importing.study_text import claim_text, metric_names, study_text
from octopus_check.explore.importing.sweep_keys import GuessedSweep, guessed_sweep

CLAIM_FILE = "results.yaml"


@dataclass
class Imported:
    written: list[Path] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # why each file, or part of one, was left out
    unsettled: list[str] = field(default_factory=list)  # what is wrong with the files as the study reads them


def import_study(paths: Sequence[Where], folder: Where, url: str | None = None) -> Imported:
    """With `url`, the files are pinned as published at that address followed by their paths from here."""
    study, imported, inputs = absolute(folder), Imported(), Inputs(default_cache())
    targets = [study / STUDY_FILE, study / CLAIM_FILE]
    if taken := [path for path in targets if os.path.lexists(path)]:
        raise ClaimError(f"{shown(taken[0])} exists already, so nothing was written; choose another folder")
    files = [LocalFile(_name(path, study, url), path) for path in _files(paths)]
    sweeps = _sweeps(files, inputs, imported.skipped)
    if not sweeps:
        raise ClaimError("\n".join(["no file could be read as a recording, so nothing was written", *imported.skipped]))
    used = {entry["file"] for sweep in sweeps for entry in sweep.keys["recorded"]}
    pins = {file.name: inputs.bytes_digest(file) for file in files if file.name in used}
    metrics = metric_names(sweeps)
    for path, text in zip(targets, (study_text(metrics, url, pins), claim_text(sweeps, metrics)), strict=True):
        write_text(path, text)
    imported.written, imported.unsettled = (
        targets,
        _unsettled(study / CLAIM_FILE, sweeps, _Copies([file for file in files if file.name in used], inputs)),
    )
    return imported


def _files(paths: Sequence[Where]) -> list[Path]:
    found: list[Path] = []
    for path in map(absolute, paths):
        if not path.exists():
            raise ClaimError(f"{shown(path)}: no such file")
        found += sorted(each for each in path.rglob("*") if format_of(each.name)) if path.is_dir() else [path]
    return list(dict.fromkeys(found))


def _name(path: Path, study: Path, url: str | None) -> str:
    if not url:
        return _local_name(path.parent.resolve() / path.name, study.resolve())
    try:
        web_address(url)
        return safe_name(Path(os.path.relpath(path)).as_posix())
    except ValueError as error:
        raise ClaimError(f"--url is the address of the current folder, which must hold the files: {error}") from error


def _local_name(path: Path, study: Path) -> str:
    """From the study, so that they can move together, unless they share no folder."""
    are_near = path.parts[:2] == study.parts[:2]
    return (Path(os.path.relpath(path, study)) if are_near else path).as_posix()


def _sweeps(files: Sequence[LocalFile], inputs: Inputs, skipped: list[str]) -> list[GuessedSweep]:
    arms: list[FileArm] = []
    for file in files:
        try:
            arms += arms_of(file, inputs)
        except ClaimError as error:
            skipped.append(str(error))
    sweeps = []
    for experiment in experiments(arms):
        try:
            sweeps.append(guessed_sweep(experiment))
        except ClaimError as error:
            skipped.append(str(error))
    return sweeps


class _Copies:
    """Reads the study's files from those that were given, so that nothing is downloaded or parsed again."""

    def __init__(self, files: Sequence[LocalFile], inputs: Inputs) -> None:
        self._inputs = inputs
        self._by_name = {file.name: file for file in files}
        self._by_name |= {inputs.bytes_digest(file): file for file in files}

    def _own(self, file: File) -> LocalFile:
        return self._by_name[file.name if isinstance(file, LocalFile) else file.sha256]

    def label(self, file: File) -> str:
        return self._own(file).name

    def text_digest(self, file: File) -> str:
        return self._inputs.text_digest(self._own(file))

    def rows(self, file: File, path: str | None) -> list[Row]:
        return self._inputs.rows(self._own(file), path)

    def paths_to_rows(self, file: File) -> list[str]:
        return self._inputs.paths_to_rows(self._own(file))


def _unsettled(claim: Path, guesses: Sequence[GuessedSweep], files: _Copies) -> list[str]:
    """A guess never lifts a refusal, so what the rows are refused for is left to the user."""
    problems = []
    for sweep, guessed in zip(Loader().claim(claim).sweeps.values(), guesses, strict=True):
        if guessed.doubt:
            problems.append(f"sweep {sweep.name!r}: {guessed.doubt}")
        try:
            RecordedSweep(sweep, files, None)
        except ClaimError as error:
            problems.append(f"sweep {sweep.name!r}: {error}")
    return problems
