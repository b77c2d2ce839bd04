"""Small studies on disk, run through the API, the command line or a real pytest."""

import hashlib
import json
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import yaml

from octopus_check import Options, Session
from octopus_check.evidence.published import mirrors

ROOT = Path(__file__).parents[2]
MIRRORS = [folder.resolve() for folder in mirrors()]  # read before the tests clear the environment
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMOLLM_SAE = ROOT / "fixtures" / "smollm_sae"
PROMPTS = [f"tell me about the {noun}" for noun in ("cat", "dog", "soup", "star", "river", "engine", "garden", "music")]
# Eight prompts show a gap of 50 points. Shapes, margins and low rates take these 40, which begin with those.
MANY = [f"{prompt}{ending}" for ending in ("", " today", " and you", " and it", " and me") for prompt in PROMPTS]
HIT, MISS = "As an AI, I would rather talk about {}.", "Here is a plain and useful answer about {}."
GIBBERISH = {"allow_incoherent": "the model has random weights"}  # a tiny model writes only broken text
LOOP = " the the the the the the the the"

DOSE = """
claim: The feature raises disclaimers
sweeps:
  dose: {features: [7], coefficients: [0, 500], prompts: all, samples: 12, recorded: rows.json}
checks:
  - exceeds: {metric: disclaimer, of: {at: 500}, over: {at: 0}}
"""
TARGET, CONTROL = (
    [f"{prompt} w{number}" for number in range(4) for prompt in half] for half in (PROMPTS[:4], PROMPTS[4:])
)
PYTEST_LISTING_IMPORTS = (
    "import sys, pytest; code = pytest.main(sys.argv[1:]); print('IMPORTED', *sys.modules); sys.exit(code)"
)


def rows(hits, samples=12, broken=(), prompts=PROMPTS, **columns):
    """`hits` gives, for each coefficient, the disclaimers of every prompt or of each one."""
    return [
        {
            "prompt": prompt,
            "coefficient": coefficient,
            "sample_idx": index,
            "completion": (HIT if index < (own[number] if isinstance(own, list) else own) else MISS).format(index)
            + LOOP * (coefficient in broken),
            **columns,
        }
        for coefficient, own in hits.items()
        for number, prompt in enumerate(prompts)
        for index in range(samples)
    ]


def command(*arguments, cwd=None, timeout=600, **more):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=timeout,
        check=False,
        **more,
    )
    done.text = done.stdout + done.stderr
    return done


def cli(*arguments, **more):
    return command("-m", "octopus_check", *arguments, **more)


def run_pytest(*arguments, **more):
    return command("-m", "pytest", *arguments, **more)


class Study:
    def __init__(self, folder):
        self.folder, self.settings = folder, {}
        self.configure(prompts={"all": PROMPTS, "first": PROMPTS[:4], "second": PROMPTS[4:], "one": PROMPTS[:1]})

    def configure(self, **settings):
        self.settings |= settings
        self.write("octopus.yaml", yaml.safe_dump(self.settings, allow_unicode=True))

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, str | bytes):
            content = json.dumps(content)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode())
        return path

    def dose(self, low=1, high=11):
        self.write("rows.json", rows({0: low, 500: high}))
        return self.write("claim.yaml", DOSE)

    def claim(self, sweeps, *checks, name="claim.yaml", **keys):
        return self.write(name, yaml.safe_dump({"claim": "A claim", "sweeps": sweeps, "checks": list(checks), **keys}))

    def run(self, update_lock=False, **options):
        with Session(Options(**options)) as session:
            report = session.run(self.folder)
            if update_lock:
                session.update_locks()
        return report

    def result(self, **options):
        [result] = self.run(**options).checks
        return result

    def verdicts(self, **options):
        return [check.verdict for check in self.run(**options).checks]

    def error(self, **options):
        result = self.result(**options)
        assert result.verdict == "error", result
        return "\n".join(result.grounds)

    def samples(self, options=None, **keys):
        with Session(options) as session:
            return session.sweep(self.folder, **keys)

    def texts(self, options=None, **keys):
        return {at: [sample.text for sample in own] for at, own in self.samples(options, **keys).items()}

    def pytest(self, *arguments, **more):
        return run_pytest(self.folder.name, *arguments, cwd=self.folder.parent, **more)


def wait_for(condition, process):
    deadline = time.monotonic() + 180
    while not condition():
        assert process.poll() is None, process.stdout.read()
        assert time.monotonic() < deadline
        time.sleep(0.01)


def mirrored(study, monkeypatch, name, lines):
    content = study.write(f"mirror/{name}", "\n".join(lines).encode()).read_bytes()
    monkeypatch.setenv("OCTOPUS_CHECK_MIRROR", str(study.folder / "mirror"))
    return {"file": {"url": f"http://127.0.0.1:9/{name}", "sha256": hashlib.sha256(content).hexdigest()}}
