import json
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from octopus_check import ClaimError
from tests.support import tiny_models
from tests.support.studies import DOSE, GIBBERISH, HIT, rows

MEND = "pytest study --claims-update-lock"
LIVE = {"dose": {"features": [3], "coefficients": [0, 4], "prompts": "all", "samples": 4}}
COSINE = {"mean": {"metric": "cosine", "at": 4, "above": 0.2} | GIBBERISH}


@pytest.fixture
def locked(study):
    study.dose()
    study.run(update_lock=True)
    return study.folder / "octopus.lock"


def test_each_mode_takes_its_own_evidence(live):
    live.write("rows.json", rows({0: 1, 500: 11}))
    live.write("claim.yaml", DOSE)
    live.claim(LIVE, COSINE, name="live.yaml")

    def sources(mode):
        return [check.evidence for check in live.run(evidence=mode).checks]

    assert sources("auto") == ["recorded", "live"]
    assert live.verdicts(evidence="lock") == ["error", "error"]
    live.run(update_lock=True)
    assert [sources(mode) for mode in ("auto", "recorded", "live", "lock")] == [
        ["lock", "live"],
        ["recorded", "live"],
        ["live", "live"],
        ["lock", "lock"],
    ]
    before = (live.folder / "octopus.lock").read_text()
    live.run(update_lock=True, evidence="live")
    assert (live.folder / "octopus.lock").read_text() == before


def test_it_holds_sorted_tallies_one_a_line_and_no_text(locked):
    text = locked.read_text()
    cells = json.loads(text)["sweeps"]["claim.yaml::dose"]["metrics"]["disclaimer"]["cells"]
    assert [(cell["coefficient"], cell["k"], cell["n"]) for cell in cells] == [(0, 1, 12)] * 8 + [(500, 11, 12)] * 8
    assert all(json.dumps(cell) in text for cell in cells)
    assert HIT[:8] not in text
    assert "holds" not in text


def test_a_changed_threshold_changes_the_verdict(study, locked):
    study.write("claim.yaml", DOSE.replace("}}", "}, by: 0.98}"))
    assert (study.result().verdict, study.result().evidence) == ("refuted", "lock")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda study: study.configure(metrics={"disclaimer": {"regex": "AI"}}), "metric 'disclaimer' has changed"),
        (lambda study: study.configure(sampling={"top_k": 5}), "sweep 'dose' of claim.yaml has changed"),
        (lambda study: study.configure(prompts={"all": ["tell me about the cat"]}), "has changed"),
        (lambda study: study.write("claim.yaml", DOSE.replace("[7]", "[8]")), "has changed"),
        (lambda study: study.write("rows.json", rows({0: 2, 500: 11})), "the recording of sweep 'dose' has changed"),
        (lambda study: study.write("claim.yaml", DOSE.replace("disclaimer,", "loops,")), "has no tallies of 'loops'"),
        (lambda study: study.write("claim.yaml", DOSE.replace("dose", "other")), "has no entry"),
    ],
)
def test_a_stale_lock_fails_with_the_command_that_mends_it(change, message, study, locked):
    change(study)
    assert message in study.error(evidence="lock")
    assert MEND in study.error(evidence="lock")
    assert "recorded" in study.run(update_lock=True).checks[0].evidence
    assert study.result(evidence="lock").evidence == "lock"


def test_what_changes_no_sample_leaves_it_fresh(study, locked):
    study.write("claim.yaml", DOSE.replace("The feature", "It").replace("[0, 500]", "[5e2, 0]"))
    study.configure(prompts={"all": study.settings["prompts"]["all"][::-1]}, metrics={"new": {"regex": "x"}})
    moved = shutil.move(study.folder, study.folder.with_name("moved"))
    study.folder = study.folder.with_name("moved")
    assert (moved / "octopus.lock").exists()
    assert study.result(evidence="lock").verdict == "holds"


@pytest.mark.parametrize("mode", ["auto", "lock"])
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "truncated"),
        (lambda _: "", "truncated"),
        (lambda text: text.replace('"format"', '\n<<<<<<< ours\n"format"'), "merge conflict"),
        (lambda text: text.replace('"k": 11', '"k": 13', 1), "a cell has k of n"),
        (lambda text: text.replace('"k": 11', '"k": 1, "k": 11', 1), "a key is repeated"),
        (lambda text: text.replace('"coefficient": 500.0', '"coefficient": 0.0', 1), "listed twice"),
        (lambda text: text.replace('"format": 5', '"format": 6'), "upgrade octopus-check"),
    ],
)
def test_a_damaged_lock_is_an_error_and_is_left_alone(damage, message, mode, study, locked):
    locked.write_text(damaged := damage(locked.read_text()))
    assert message in study.error(evidence=mode)
    with pytest.raises(ClaimError, match=message):
        study.run(update_lock=True, evidence="recorded")
    assert locked.read_text() == damaged


def test_a_lock_that_lost_a_cell_is_not_judged(study, locked):
    data = json.loads(locked.read_text())
    data["sweeps"]["claim.yaml::dose"]["metrics"]["disclaimer"]["cells"].pop()
    del data["sweeps"]["claim.yaml::dose"]["metrics"]["disclaimer"]["checksum"]
    locked.write_text(json.dumps(data))
    assert "fails its checksum" in study.error(evidence="lock")


def test_updating_from_a_selection_keeps_the_rest_and_drops_only_what_is_gone(study):
    study.dose()
    for name in ("other", "gone", "broken"):
        study.write(f"{name}.yaml", DOSE)
    study.run(update_lock=True)
    (study.folder / "gone.yaml").unlink()
    study.write("broken.yaml", "claim: [")
    study.write("claim.yaml", DOSE + "  - rate: {name: fresh, metric: loops, below: 0.5}")
    study.pytest("-k", "fresh", "--claims-update-lock")
    sweeps = json.loads((study.folder / "octopus.lock").read_text())["sweeps"]
    assert list(sweeps) == ["broken.yaml::dose", "claim.yaml::dose", "other.yaml::dose"]
    assert list(sweeps["claim.yaml::dose"]["metrics"]) == ["degenerate", "disclaimer", "loops"]


def test_a_live_lock_needs_no_model_but_notices_a_changed_one(live, tiny, tmp_path):
    for part in ("model", "sae"):
        shutil.copytree(tiny / part, live.folder / part)
    live.configure(model="./model", sae="sae")
    live.claim(LIVE, COSINE, {"orthogonal": {"features": [3, 9], "below": 0.9}})
    before = live.run(update_lock=True).checks
    tiny_models.save_sae(live.folder / "sae", seed=1)
    assert all("the files in sae have changed" in check.grounds[0] for check in live.run(evidence="lock").checks)
    for part in ("model", "sae"):
        shutil.rmtree(live.folder / part)
    after = live.run(evidence="lock", cache=tmp_path / "empty").checks
    assert [(each.verdict, each.cells, each.grounds) for each in after] == [
        ("holds", each.cells, each.grounds) for each in before
    ]


@settings(max_examples=15)
@given(
    hits=st.lists(st.lists(st.integers(0, 8), min_size=8, max_size=8), min_size=3, max_size=3),
    scale=st.floats(1e-3, 1e3),
    samples=st.sampled_from([8, {"max": 8}]),
)
@pytest.mark.slow
def test_the_lock_gives_the_same_verdict_as_the_samples(hits, scale, samples, study):
    table = rows(dict(zip((-1, 0, 1), hits, strict=True)), samples=8)
    study.write(
        "rows.json",
        [row | {"nll": scale * (len(row["completion"]) + index % 7) / 3} for index, row in enumerate(table)],
    )
    pair = {"of": {"at": 1}, "over": {"at": 0}}
    checks = [{kind: {"metric": "disclaimer"}} for kind in ("monotonic", "non_monotonic")]
    checks += [{"exceeds": {"metric": metric, **pair}} for metric in ("disclaimer", "nll")]
    study.claim(
        {"s": {"coefficients": [-1, 0, 1], "prompts": "all", "samples": samples, "recorded": "rows.json"}}, *checks
    )
    measured, locked = study.run(update_lock=True, evidence="recorded"), study.run(evidence="lock")
    ignored = {"evidence", "examples"}
    assert [c.model_dump(exclude=ignored) for c in locked.checks] == [
        c.model_dump(exclude=ignored) for c in measured.checks
    ]
    assert "error" not in [check.verdict for check in locked.checks]
