"""What users wait for on a CPU, each with a baseline from the same run: `python -m benchmarks.cli.waits [ROW...]`.

Times are wall seconds of whole commands, so the machine should be idle. The paper's rows need its release, through
`OCTOPUS_CHECK_MIRROR` or a download. `paper-whole` takes minutes, and runs only if it is named.
"""

import compileall
import os
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from benchmarks.common import PROMPTS, ROOT, SAE, SAMPLING, SMOLLM, evenly, row, run_pytest, timed, write
from benchmarks.engine import large_model
from octopus_check import Options, Session
from octopus_check.backend import reference_model
from octopus_check.metrics.detectors.coherence import Incoherent
from octopus_check.metrics.detectors.fluency import why_degenerate
from octopus_check.metrics.text.lemmas import PIPELINE, Lemmas
from tests.support.repositories import commit

CLI = (sys.executable, "-m", "octopus_check")
STUDY = ROOT / "claims" / "smollm"
PAPER = [ROOT / "claims" / name for name in ("qwen", "gemma", "llama")]
DOSES, SAMPLES, NEW_TOKENS = [-0.4, -0.2, 0, 0.2, 0.4], 12, 256  # the paper's shape, on six prompts
REFERENCE_WEIGHTS = 134_479_872  # in the matrices of SmolLM2-135M


def compile_package():
    compileall.compile_dir(ROOT / "octopus_check", quiet=1)  # as an installation does


def seconds(*command):
    return timed(lambda: subprocess.run(list(map(str, command)), capture_output=True, check=True))[0]


def against(name, ours, baseline, what, *, faster=False):
    ratio = f"{baseline / ours:.1f}x faster" if faster else f"{ours / baseline:.2f} of it"
    row(name, f"{ours:.1f} s", f"{baseline:.1f} s: {what}", ratio)


@cache
def loading():
    return min(seconds(sys.executable, "-c", large_model.THEIR_LOAD, SMOLLM) for _ in range(2))


@cache
def seen(folder):
    """A cache that has met the model and the SAE, and no claim."""
    seconds(*CLI, "steer", STUDY, "--feature", 1, "--coefficients", 0.1, "--samples", 1, "--cache", folder / "seen")
    return folder / "seen"


def steer(folder):
    ours = min(seconds(*CLI, "steer", STUDY, "--feature", each, "--cache", seen(folder)) for each in (77, 78))
    against("`steer` with a new feature", ours, loading(), "loading the model with transformers")


def interactive(folder):
    command = [*CLI, "steer", STUDY, "--feature", "32", "--interactive", "--cache", seen(folder)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:

        def answer(line=b""):
            process.stdin.write(line)
            process.stdin.flush()
            said = b""
            while not said.endswith(b"steer> "):
                said += process.stderr.read(1) or sys.exit(said.decode())

        answer()
        ours = sum(timed(lambda line=line: answer(line))[0] for line in (b"0.2\n", b"0.4\n"))
    with Session(Options(cache=folder / "sampling")) as session:
        first = session.prompts(session.study(STUDY).prompts["everyday"])[0].text
        for doses in ([0.3], [0.2], [0.4]):
            session.sweep(STUDY, features=[32], coefficients=doses, scale="residual", prompts=[first], samples=2)
            if doses == [0.3]:
                warm_up = session.report([]).generation_seconds
        sampling = session.report([]).generation_seconds - warm_up
    against("the next dose of `steer --interactive`", ours / 2, sampling / 2, "its sampling alone")


def plan(folder):
    for command, study in (("validate", STUDY), ("plan", STUDY / "sea_dose.yaml"), ("plan", STUDY / "cooking")):
        ours = min(seconds(*CLI, command, study, "--cache", seen(folder)) for _ in range(2))
        against(f"`{command} {study.relative_to(ROOT)}`, never run before", ours, loading(), "loading the model")


def inspect(folder):
    """The cache has met the model and the SAE, but has not tested the SAE or read the corpus."""
    from benchmarks.backend.corpus import plain

    shutil.copytree(seen(folder), cached := folder / "inspect")
    seconds(*CLI, "init", study := folder / "starter")
    ours = seconds(*CLI, "inspect", study, 1118, "--cache", cached)
    with Session(Options(cache=cached)) as session:
        text = session.features(study).scan().text
    baseline = loading() + len(text.spans) / plain(SMOLLM, SAE, 18, text.texts)
    against("the first `inspect`", ours, baseline, "loading the model, and a plain pass as far as the SAE")


def diff(folder):
    """A line is added to some files, and the claims that read them are judged on both sides."""
    repository = folder / "repository"
    for name in ("claims", "fixtures"):
        shutil.copytree(ROOT / name, repository / name)
    commit(repository)
    times = []
    for pattern in ("qwen/26221_inverted_u.yaml", "**/octopus.yaml"):
        for path in (repository / "claims").glob(pattern):
            path.write_text(path.read_text(encoding="utf-8") + "\n", encoding="utf-8")
        command = *CLI, "diff", "--base", "HEAD", repository / "claims", "--cache", seen(folder)
        times.append(min(seconds(*command) for _ in range(2)))
    against("`diff --base` on all of `claims`, with one changed", *times, "with all changed")


def _reading(session, kind):
    """The paper's checks that use a kind of metric, and the samples that it measures for them."""
    checks, samples = set(), {}
    for claim_check in session.views:
        for need in session.needs(claim_check):
            if any(isinstance(leaf, kind) for leaf in need.sweep.registry.leaves(need.metric)):
                checks.add(f"{claim_check.claim.file.path.relative_to(ROOT).as_posix()}::{claim_check.name}")
                cells = session.samples(need.sweep, need.points, need.size).values()
                samples |= {(each.prompt, each.text): (need.sweep, each) for own in cells for each in own}
    return checks, list(samples.values())


def _afresh(folder, name, left_out=()):
    options = ["--claims-evidence=recorded", f"--claims-html={folder / 'page.html'}", f"--rootdir={ROOT}"]
    options += [f"--deselect={each}" for each in left_out]
    return run_pytest(PAPER[0], folder / name, *PAPER[1:], *options)


def paper(folder):
    import spacy

    with Session(Options(cache=folder / "listing")) as session:
        session.run(*PAPER)
        (slow, _), (_, tagged) = _reading(session, Incoherent), _reading(session, Lemmas)
        report = min((_afresh(folder, f"afresh{run}", slow) for run in range(2)), key=lambda each: each["seconds"])
        part = [each.text for _, each in evenly(tagged, 120)]
        pipeline = spacy.load(PIPELINE, exclude=["parser", "senter", "ner"])
        tagging = timed(lambda: list(pipeline.pipe(part, batch_size=16)))[0] * len(tagged) / len(part)
        name = f"the paper's studies afresh, with the page: the {len(report['checks'])} checks without `incoherent`"
        against(name, report["seconds"], tagging, "spaCy's tagger on whole texts, projected", faster=True)


def paper_whole(folder):
    """The baseline is the least time that the reference model's matrix products could take."""
    from benchmarks.metrics.measuring import matmul_rates

    report = _afresh(folder, "whole")
    with Session(Options(cache=folder / "whole")) as session:
        session.run(*PAPER)
        read = [each for _, each in _reading(session, Incoherent)[1] if not why_degenerate(each.text.strip())]
        tokens = sum(map(len, reference_model.read(read, session.runtime)))
    floor = tokens * 2 * REFERENCE_WEIGHTS / max(matmul_rates())
    name = f"the paper's studies afresh, with the page: all {len(report['checks'])} checks"
    against(name, report["seconds"], floor, f"the products for {tokens:,} tokens at the processor's peak")


def page(folder):
    """With the release at hand, a run would also audit the locks against it."""
    env = {name: value for name, value in os.environ.items() if name != "OCTOPUS_CHECK_MIRROR"}

    def best(*options):
        return min(run_pytest(PAPER[0], folder / "locks", *PAPER[1:], *options, env=env)["seconds"] for _ in range(2))

    with_page, without = best(f"--claims-html={folder / 'page.html'}"), best()
    against("the paper's page from the locks", with_page, without, "with no page")


def large(folder):
    write(folder / "large" / "octopus.yaml", large_model.STUDY)
    write(folder / "large" / "claim.yaml", large_model.CLAIM)
    # The first load brings the checkpoint from the disk into memory, for both.
    baseline = min(seconds(sys.executable, "-c", large_model.THEIR_LOAD, large_model.LARGE) for _ in range(2))
    report = run_pytest(folder / "large", folder / "large_cache")
    name = f"SmolLM2-1.7B, 60 samples, outside sampling (peak {report['gigabytes'] * 2**30 / 1e9:.1f} GB)"
    against(name, report["seconds"] - report["generation_seconds"], baseline, "loading it with transformers")


def _judged(folder, name, samples, new_tokens, checks):
    study, sampling = folder / name, SAMPLING | {"max_new_tokens": new_tokens}
    metrics = {"sea": {"lemmas": ["sea", "ocean", "wave", "ship", "boat", "coast", "shore", "beach", "island"]}}
    settings = {"model": SMOLLM, "sae": SAE, "sampling": sampling, "prompts": {"all": PROMPTS}, "metrics": metrics}
    sweep = {"features": [32], "coefficients": DOSES, "scale": "residual", "prompts": "all", "samples": samples}
    write(study / "octopus.yaml", settings)
    write(study / "claim.yaml", {"claim": name, "sweeps": {"s": sweep}, "checks": checks})
    shutil.copytree(seen(folder), folder / f"{name}_cache")
    return study, folder / f"{name}_cache", run_pytest(study, folder / f"{name}_cache")


def verdict(folder):
    """The loop would take half an hour, so its rate is taken from a few whole cells."""
    from benchmarks.engine import generation as theirs

    loop = None
    for kind in ("monotonic", "non_monotonic"):
        check = {kind: {"metric": "sea", "unit": "sample"}}
        study, cached, report = _judged(folder, kind, {"max": SAMPLES}, NEW_TOKENS, [check])
        network, layer, cells = theirs.opened(study, cached)
        loop = loop or theirs.loop_rate(network, layer, cells, SAMPLES)
        drawn, planned = report["generated_samples"], len(cells) * SAMPLES
        name = f"a verdict on `{kind}` ({report['checks'][0]['verdict']} on {drawn} of {planned} samples)"
        baseline = loading() + report["generated_tokens"] * planned / drawn / loop
        against(name, report["seconds"], baseline, "the paper's loop, projected", faster=True)


ROWS = {each.__name__: each for each in (steer, interactive, plan, inspect, diff, page, large, verdict, paper)}

if __name__ == "__main__":
    compile_package()
    row("what", "ours", "baseline", "ratio")
    with tempfile.TemporaryDirectory() as temporary:
        for chosen in sys.argv[1:] or ROWS:
            (ROWS | {"paper-whole": paper_whole})[chosen](Path(temporary))
