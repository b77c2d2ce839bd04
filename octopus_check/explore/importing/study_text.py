"""The files of the study that `import` writes."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from octopus_check.evidence.recordings.recording import NUMERIC_COLUMNS
from octopus_check.explore.importing.columns import MetricKind
from octopus_check.explore.importing.sweep_keys import GuessedSweep
from octopus_check.explore.importing.yaml_text import commented, flow
from octopus_check.metrics.base import BUILT_IN

STUDY_HEAD = "# Settings for every claim in or below this folder. `octopus-check import` guessed them."
CLAIM_HEAD = """\
# `octopus-check import` guessed how to read these files. Check each guess against the paper.
claim: The released files give the paper's figures
# source: the paper, and its table or section
meanings:
  placeholder: {text: The figure is not the paper's, role: aside}
sweeps:"""
CHECKS_HEAD = """\
checks:
  # The files cannot say what the paper claims, so each figure here is a placeholder, which no data can match.
  # Replace it with the printed figure, and delete `tags`, `expect` and `reason`."""
REASON = "The figure is a placeholder"
# Counts that no sweep can have, and a mean that no metric has.
PLACEHOLDERS = {"rate": "0/999999999", "number": "-999999999"}
Metrics = dict[tuple[str, MetricKind], str]  # the name of the metric for each column


def _unused_name(text: str, taken: Collection[str]) -> str:
    name = re.sub(r"\W+", "_", text.lower()).strip("_")[:60] or "unnamed"
    name = name if name[0].isalpha() else f"n_{name}"
    numbered = (name if count == 1 else f"{name}_{count}" for count in range(1, len(taken) + 2))
    return next(each for each in numbered if each not in taken)


def metric_names(sweeps: Sequence[GuessedSweep]) -> Metrics:
    """None takes a built-in's name, since their column `degenerate` would then be what guards the checks."""
    names: Metrics = {}
    for column, kind in dict.fromkeys(pair for sweep in sweeps for pair in sweep.metrics.items()):
        name = _unused_name(column, names.values())
        is_reserved = name in BUILT_IN or name in NUMERIC_COLUMNS
        names[column, kind] = _unused_name(f"recorded {column}", names.values()) if is_reserved else name
    return names


def study_text(metrics: Metrics, url: str | None, pins: Mapping[str, str]) -> str:
    lines = [STUDY_HEAD]
    if url:
        lines += ["published:", f"  url: {flow(url)}", "  files:"]
        lines += [f"    {flow(name)}: {pin}" for name, pin in pins.items()]
    if metrics:
        lines.append(commented("metrics:", "every column of numbers, or of yes and no"))
    for (column, kind), name in metrics.items():
        lines.append(f"  {flow(name)}: {flow({'column': column} | ({'kind': kind} if kind == 'rate' else {}))}")
    return "\n".join(lines) + "\n"


def claim_text(sweeps: Sequence[GuessedSweep], metrics: Metrics) -> str:
    named: dict[str, GuessedSweep] = {}
    for sweep in sweeps:
        named[_unused_name(sweep.label, named)] = sweep
    lines = [CLAIM_HEAD, *(line for name, sweep in named.items() for line in _sweep_lines(name, sweep))]
    lines += [CHECKS_HEAD, *(line for name, sweep in named.items() for line in _check_lines(name, sweep, metrics))]
    return "\n".join(lines) + "\n"


def _sweep_lines(name: str, sweep: GuessedSweep) -> Iterator[str]:
    yield commented(f"  {flow(name)}:", sweep.doubt)
    for key, value in sweep.keys.items():
        if key != "recorded":
            yield commented(f"    {key}: {flow(value)}", sweep.comments[key])
    yield commented("    recorded:", sweep.comments.get("recorded", ""))
    yield from (f"      - {flow(entry)}" for entry in sweep.keys["recorded"])


def _check_lines(name: str, sweep: GuessedSweep, metrics: Metrics) -> Iterator[str]:
    first = next(iter(sweep.metrics.items()), None)
    metric, kind = (metrics[first], first[1]) if first else ("degenerate", "rate")
    doses = sweep.keys.get("coefficients", [0])
    values = dict.fromkeys(doses if len(doses) > 1 else ["all"], PLACEHOLDERS[kind])
    yield f"  - reproduces:\n      name: {flow(name)}\n      sweep: {flow(name)}\n      metric: {flow(metric)}"
    yield f"      values: {flow(values)}\n      tags: placeholder\n      expect: refuted\n      reason: {REASON}"
    if 0 in doses and len(doses) > 1:
        steered, baseline = ({"sweep": name, "at": at} for at in (max(doses, key=abs), 0))
        yield f"  # - exceeds: {flow({'metric': metric, 'of': steered, 'over': baseline})}"
