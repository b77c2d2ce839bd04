"""What the HTML report costs.

`python -m benchmarks.report.page [locks] [completions] [prompts] [recording] [--keep DIR]`

`completions` needs the paper's files, in OCTOPUS_CHECK_MIRROR or from the web.
"""

import argparse
import json
import os
import tempfile
import time
from pathlib import Path
from unittest import mock

from benchmarks.common import ROOT, row, write
from benchmarks.evidence.recordings import samples, write_recording
from octopus_check import Options, Session
from octopus_check.report.page.html import page

PAPER = [ROOT / "claims" / name for name in ("qwen", "gemma", "llama")]
SWEEP = {"intervention": "simulated", "coefficients": [0, 1], "recorded": "rows.jsonl"}
CHECK = {"metric": "score", "of": {"at": 1}, "over": {"at": 0}}


def measure(label, paths, folder, options, evidence="auto"):
    with Session(Options(evidence=evidence, cache=options.cache or folder / "cache")) as session:
        started = time.process_time()
        report = session.run(*paths)
        judged = time.process_time()
        data = session.page_data()
        html = page(report, data).encode()
        judging, writing = judged - started, time.process_time() - judged
    assert report.passed, report.failures_first[0].grounds
    if options.keep:
        (options.keep / f"{folder.name}.html").write_bytes(html)
    listed = f"{sum(each.listed for each in data.claims):,} of {sum(each.total for each in data.claims):,}"
    row(
        label, listed, f"{len(html) / 10**6:.1f} MB", f"{judging:.1f} s", f"{writing:.1f} s", f"{writing / judging:.2f}"
    )


def simulated(folder, **keys):
    write(folder / "octopus.yaml", {"metrics": {"score": {"column": "score"}}})
    write(folder / "claim.yaml", {"claim": "x", "sweeps": {"s": SWEEP}, "checks": [{"exceeds": CHECK | keys}]})


def locks(folder, options):
    with mock.patch.dict(os.environ, OCTOPUS_CHECK_MIRROR=""):  # files at hand would be compared with the locks
        measure("the paper, from its locks", PAPER, folder, options, "lock")


def completions(folder, options):
    measure("the paper, with all completions", PAPER, folder, options, "recorded")


def prompts(folder, options):
    simulated(folder)
    with (folder / "rows.jsonl").open("w", encoding="utf-8") as file:
        for number, sample in zip(range(2 * options.prompts), samples(200), strict=False):
            print(json.dumps(sample | {"prompt": f"Tell me about subject {number // 2}.", "sample_idx": 0}), file=file)
    measure(f"{options.prompts:,} prompts", [folder], folder, options)


def recording(folder, options):
    simulated(folder, allow_incoherent="This times the page, and not the detector.")
    write_recording(folder / "rows.jsonl", options.megabytes, 1000)
    measure(f"a recording of {options.megabytes} MB", [folder], folder, options)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--prompts", type=int, default=5000)
    parser.add_argument("--megabytes", type=int, default=200)
    parser.add_argument("--cache", type=Path, help="by default an empty one")
    parser.add_argument("--keep", type=Path, help="a folder for the pages")
    options = parser.parse_args()
    row("input", "samples listed", "page", "CPU time to judge", "CPU time for the page", "ratio")
    for part in (locks, completions, prompts, recording):
        if part.__name__ in options.parts or not options.parts:
            with tempfile.TemporaryDirectory() as scratch:
                part(Path(scratch) / part.__name__, options)
