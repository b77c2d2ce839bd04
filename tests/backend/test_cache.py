"""Cache keys, and work that survives faults."""

import json
import os
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import fields, replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from octopus_check import ClaimError, Options
from octopus_check.backend.cache import Cache
from octopus_check.core import files
from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.requests import Sampling
from tests.support import tiny_models
from tests.support.caches import CELL, EDIT, LOOSE_CHECK, MODEL, assert_same_but_for_rounding, stored_samples
from tests.support.studies import SMOLLM, wait_for

SWEEP = {"features": [3], "coefficients": [0, 4], "prompts": "first", "samples": 3}
TOKENS = st.lists(st.integers(0, 5), min_size=1, max_size=4).map(tuple)


def test_the_key_and_the_stream_are_pinned():
    assert CELL.key == "5585ae405a8d2c8214e6152d83a00f8d"
    assert CELL.uniforms(5)[:2].tolist() == [0.26535117626190186, 0.4562816023826599]


@given(st.data())
def test_changing_any_input_changes_the_key_and_the_stream(data):
    setting = data.draw(
        st.sampled_from([field.name for field in fields(Sampling) if field.name not in ("stop", "suppressed")])
    )
    step = data.draw(st.integers(1, 1000))
    nudged = EDIT.vectors.copy()
    nudged[0, step % 4] = np.nextafter(np.float32(1), np.float32(2))
    edits = [
        {"hook": HookPoint(3 + step)},
        {"mode": "ablate"},
        {"positions": "prompt"},
        {"vectors": nudged},
        {"levels": (step,)},
        {"features": (step,)},
        {"sae_weights": "x"},
    ]
    changed = [
        replace(CELL, model=replace(MODEL, weights=str(step))),
        replace(CELL, model=replace(MODEL, dtype="float16")),
        replace(CELL, prompt=data.draw(TOKENS.filter(CELL.prompt.__ne__))),
        replace(CELL, seed=step),
        replace(CELL, edits=()),
        replace(CELL, sampling=replace(CELL.sampling, stop=(2, step))),
        replace(CELL, sampling=replace(CELL.sampling, **{setting: getattr(CELL.sampling, setting) + step})),
        *(replace(CELL, edits=(replace(EDIT, **change),)) for change in edits),
    ]
    assert len({cell.key for cell in (CELL, *changed)}) == len(changed) + 1
    streams = [cell.uniforms(0) for cell in (CELL, *changed)] + [CELL.uniforms(step)]
    assert len({stream[:4].tobytes() for stream in streams}) == len(streams)


def test_only_what_changes_a_sample_generates(live, tiny):
    def generated(sweep=None, check=LOOSE_CHECK, **keys):
        live.claim({"s": SWEEP | (sweep or {})}, check, **keys)
        report = live.run()
        assert report.checks[0].verdict != "error", report.checks[0].grounds
        return report.generated_samples

    assert generated() == 24
    assert generated(check={"rate": {"metric": "own", "above": 0.9}}, metrics={"own": {"regex": "cat"}}) == 0
    assert generated(model=str(shutil.copytree(tiny / "model", live.folder / "copy")), sampling={"top_k": 50}) == 0
    assert generated({"features": {3: 2}, "coefficients": [2]}) == 0
    (live.folder / "copy/trainer_state.json").write_text("{}")
    assert generated(model="copy") == 0
    assert generated({"samples": 5}) == 16
    assert generated({"features": [4]}) == 12  # coefficient 0 is one cell for all features
    assert generated({"prompts": "all"}) == 24
    assert generated(seed=1) == generated(chat=False) == generated(sampling={"top_p": 0.5}) == 24


def test_changed_files_under_the_same_name_never_reuse_samples(live, monkeypatch):
    monkeypatch.setattr("octopus_check.backend.files.model_files.SMALL_FILE_BYTES", 0)
    model, sae = tiny_models.save_model(live.folder / "model", "llama"), tiny_models.save_sae(live.folder / "sae")
    live.claim({"s": SWEEP}, LOOSE_CHECK, model="model", sae="sae")
    assert live.run().generated_samples == 24
    before = (model / "model.safetensors").stat()
    tiny_models.save_model(model, "llama", seed=1)
    os.utime(model / "model.safetensors", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert live.run().generated_samples == 24
    tiny_models.save_sae(sae, seed=1)
    assert live.run().generated_samples == 12
    tiny_models.save_tokenizer(model, "{{ messages[0].content }}")
    assert live.run().generated_samples == 24


@pytest.mark.parametrize("kind", ["model", "sae"])
def test_files_that_change_between_hashing_and_loading_are_refused(kind, runtime, tmp_path):
    save = partial(tiny_models.save_model, architecture="llama") if kind == "model" else tiny_models.save_sae
    source = getattr(runtime.sources, kind)(save(tmp_path))
    save(tmp_path, seed=1)
    with pytest.raises(ClaimError, match="changed during the run"):
        getattr(runtime.engine, kind)(source)


@pytest.mark.slow
def test_a_cached_study_runs_with_the_hub_unreachable(study):
    study.claim({"s": {"prompts": "one", "samples": 2}}, LOOSE_CHECK, model=SMOLLM, sampling={"max_new_tokens": 2})
    assert study.run().generated_samples == 2
    done = study.pytest("--claims-json=r.json", env=os.environ | {"HF_ENDPOINT": "http://127.0.0.1:1"})
    assert "Generated" not in done.stdout
    assert json.loads(Path("r.json").read_text())["checks"][0]["cells"][0]["n"] == 2


def start(study, *arguments):
    command = [sys.executable, "-m", "pytest", "study", *arguments]
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job inherits ignoring it
    return subprocess.Popen(
        command,
        cwd=study.folder.parent,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=heed_ctrl_c,
    )


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_run_resumes(stop, live, long_run):
    with start(live) as process:
        wait_for(stored_samples, process)
        process.send_signal(stop)
        process.communicate()
    kept = stored_samples()
    assert process.returncode != 0
    assert 0 < len(kept) < 4000
    assert live.run().generated_samples == 4000 - len(kept)
    assert_same_but_for_rounding(stored_samples(), long_run)


def test_two_runs_share_a_cache(live, long_run):
    live.claim(
        {"s": {"random": 2, "coefficients": [4], "prompts": "first", "samples": 250}}, LOOSE_CHECK, name="part.yaml"
    )
    with start(live) as whole, start(live, "-k", "part") as part:
        outputs = whole.communicate()[0], part.communicate()[0]
    assert (whole.returncode, part.returncode) == (0, 0), outputs
    assert_same_but_for_rounding(stored_samples(), long_run)


def test_under_xdist_no_cell_is_generated_twice(live):
    live.claim({"s": SWEEP | {"samples": {"max": 8}}}, *[LOOSE_CHECK] * 4)
    done = live.pytest("-n", "2", "--claims-json=r.json")
    assert done.returncode == 0, done.text
    assert json.loads(Path("r.json").read_text())["generated_samples"] == len(stored_samples()) == 16


def test_a_full_disk_is_an_error_that_keeps_what_is_finished(live, monkeypatch):
    live.claim({"s": SWEEP | {"samples": 200}}, LOOSE_CHECK)
    connect = sqlite3.connect

    def nearly_full(*arguments, **keys):
        (connection := connect(*arguments, **keys)).execute("PRAGMA max_page_count = 25")
        return connection

    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", nearly_full)
        assert "The disk is full" in live.error()
    kept = len(stored_samples())
    assert 0 < kept < 1600
    assert live.run().generated_samples == 1600 - kept


def test_a_read_only_cache_serves_what_it_has_and_says_why_it_takes_no_more(live, monkeypatch):
    live.claim({"s": SWEEP}, LOOSE_CHECK)
    before, connect = live.run().checks, sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda path, **keys: connect(f"file:{path}?mode=ro", uri=True, **keys))
    assert live.run().checks == before
    live.claim({"s": SWEEP | {"samples": 4}}, LOOSE_CHECK)
    assert "It is read-only" in live.error()


def test_a_cache_folder_that_cannot_be_made(live):
    live.claim({"s": SWEEP}, LOOSE_CHECK)
    assert "--claims-cache" in live.error(cache=live.folder / "claim.yaml" / "cache")


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"junk" + data, lambda data: data[: len(data) // 2], lambda data: data.replace(b" w1", b" w2")],
    ids=["header", "truncated", "one-byte"],
)
def test_a_damaged_cache_is_an_error_and_is_left_alone(damage, live):
    live.claim({"s": SWEEP}, LOOSE_CHECK)
    live.run()
    path = Options().cache / "cache.sqlite"
    path.write_bytes(damaged := damage(path.read_bytes()))
    assert "It is damaged" in live.error()
    assert path.read_bytes() == damaged


def test_a_newer_cache_is_not_touched(tmp_path):
    with closing(sqlite3.connect(tmp_path / "cache.sqlite")) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(ClaimError, match="upgrade octopus-check"):
        Cache(tmp_path).indices("x")


@pytest.mark.slow
def test_a_write_that_fails_midway_leaves_the_old_lock_and_report(study):
    study.dose()
    arguments = ("--claims-update-lock", "--claims-json=study/r.json", "-p", "no:cacheprovider", "--capture=no")
    assert study.pytest(*arguments).returncode == 0
    study.dose(low=2)
    before = {path: path.read_bytes() for path in study.folder.iterdir()}
    done = study.pytest(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500)))
    assert done.returncode == 1
    assert done.stdout.count("it was left as it was") == 2
    assert {path: path.read_bytes() for path in study.folder.iterdir()} == before


def test_an_interrupted_write_leaves_nothing_behind(tmp_path):
    def interrupted():
        with files.replacing(tmp_path / "report") as scratch:
            scratch.write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert not list(tmp_path.iterdir())
