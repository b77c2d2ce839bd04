"""The rules of every verdict, as properties of generated studies. Each is also shown to fail under a planted fault."""

import itertools
import json
import random
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from octopus_check import ClaimError, Session
from octopus_check.checks import guard
from octopus_check.checks.base import CHECKS
from octopus_check.checks.populations import statement_of
from octopus_check.core.digests import file_sha256
from octopus_check.evidence.lock.entries import LockedSweep
from octopus_check.metrics.model import damage
from tests.support.designs import edit_lock, without_unbroken_tallies
from tests.support.designs import judged as judged_result
from tests.support.generated_studies import DIRECTIONS, FEATURES, JUDGED, OF_SWEEPS, OTHER, PAIRED, designs
from tests.support.studies import Study

pytestmark = pytest.mark.slow

GUARDED = [kind for kind in OF_SWEEPS if CHECKS[kind].guarded]
SETS = {"judged": JUDGED, "other": OTHER}
METRICS = {
    "word": {"regex": "ocean"},
    "score": {"column": "score"},
    "surprise": {"builtin": "nll"},
    "fluent": {"not": {"metric": {"builtin": "nll"}, "above": 2}},
}
THRESHOLDS = {"word": (0.1, 0.3, 0.7), "score": (0.5, 2.5, 8), "surprise": (0.5, 2.5), "fluent": (0.1, 0.3, 0.7)}
# A text, and the score that a judge gave it. Every one of them is easy to predict.
WAYS = [("", 0), (" \n", 20), ("ocean " * 12, 20), ("the " * 12, 0), ("<eos>", 0), ("nan", 20)]


def for_examples(count, *strategies):
    """A failure is reported as found, since each example is several runs."""
    return lambda test: settings(max_examples=count, phases=[Phase.generate])(given(*strategies)(test))


@contextmanager
def scratch_study(tiny):
    with tempfile.TemporaryDirectory() as folder:
        study = Study(Path(folder) / "study")
        sampling = {"temperature": 1, "max_new_tokens": 8}
        study.configure(model=str(tiny / "model"), sae=str(tiny / "sae"), sampling=sampling, prompts=SETS)
        yield study


@dataclass(frozen=True)
class Breakage:
    ways: dict  # by sweep. A sweep that is absent stays whole
    share: float
    grain: tuple  # what breaks as one: some of a sample's prompt, coefficient, direction and index
    doses: tuple
    seed: int

    def of(self, sweep, place):
        draw = random.Random(repr((self.seed, sweep, [place[part] for part in self.grain]))).random()
        is_broken = sweep in self.ways and place["coefficient"] in self.doses and draw < self.share
        return self.ways[sweep] if is_broken else None


GRAINS = [("prompt", "coefficient", "direction_idx", "sample_idx"), ("prompt",), ("prompt", "direction_idx")]


def breakages(sweeps):
    return st.builds(
        Breakage,
        st.dictionaries(st.sampled_from(sweeps), st.sampled_from(WAYS), min_size=1),
        st.sampled_from([0.45, 0.3, 0.45, 0.1, 0.9]),
        st.sampled_from([*GRAINS, ("direction_idx", "sample_idx")]),
        st.sampled_from([(0, 1, 2, 3), (0, 2), (1, 3), (3,), (1,)]),
        st.integers(0, 9),
    )


def recorded_rows(design, name, has_word, breakage=None):
    """A prompt's samples have the same values under every condition, so no two arms differ."""
    sweep = design.sweeps[name]
    doses = design.sweeps[sweep.get("match", name)].get("coefficients", [0])
    directions = DIRECTIONS if "random" in sweep else len(FEATURES) if "each_feature" in sweep else 1
    prompts = [prompt for each in sweep["prompts"] for prompt in SETS[each]]
    samples = sweep["samples"]["max"] if isinstance(sweep["samples"], dict) else sweep["samples"]
    places = itertools.product(enumerate(prompts), doses, range(directions), range(samples))
    for serial, ((number, prompt), *others) in enumerate(places):
        row = dict(zip(GRAINS[0], (prompt, *others), strict=True))
        subject = "ocean" if has_word[number % len(has_word)] else "city"
        text, score, nll = (
            f"We saw the {subject} on day {serial} of trip {name}.",
            5 + number % 3 / 10,
            3 + number / 100,
        )
        if way := breakage and breakage.of(name, row):
            (text, score), nll = way, 0.1 + number / 1000
        yield row | {"completion": text, "score": score, "nll": nll}


def write_recorded(study, design, has_word, breakage=None, names=None):
    """`names` gives some metrics, sweeps, sets and files other names."""

    def renamed(value):
        if isinstance(value, dict):
            return {key: renamed(each) for key, each in value.items()}
        return list(map(renamed, value)) if isinstance(value, list) else (names or {}).get(value, value)

    metrics = {renamed(design.metric): METRICS[design.metric]} if design.metric else {}
    study.configure(prompts={renamed(name): own for name, own in SETS.items()}, metrics=metrics)
    sweeps = {renamed(name): renamed(own | {"recorded": f"{name}.json"}) for name, own in design.sweeps.items()}
    for name in design.sweeps:
        study.write(renamed(f"{name}.json"), list(recorded_rows(design, name, has_word, breakage)))
    study.claim(sweeps, renamed(design.check), name=renamed("claim.yaml"))


@st.composite
def broken_studies(draw, kind):
    """Prompts differ only where arms are paired by them. Elsewhere, losing some prompts changes the question."""
    patterns = [[True], [False], *([[True, False]] * (kind in PAIRED))]
    design = draw(designs(kind, THRESHOLDS))
    return design, draw(st.sampled_from(patterns)), draw(breakages(sorted({"s0", "s1", *design.sweeps})))


# Broken text decides nothing


def broken_text_shows_no_difference(kind, tiny, count=25):
    judged = []

    @for_examples(count, broken_studies(kind))
    def holds_for(case):
        design, has_word, breakage = case
        with scratch_study(tiny) as study:
            write_recorded(study, design, has_word)
            allowed = {study.result().verdict, "inconclusive", "error"}
            allowed |= {"refuted"} if CHECKS[kind].tests_coherence else set()
            write_recorded(study, design, has_word, breakage)
            verdicts = [study.result(update_lock=True).verdict]
            if verdicts != ["error"]:
                judged.append(case)
                assert judged_result(study, evidence="lock").verdict == verdicts[0]
                edit_lock(study, without_unbroken_tallies)  # as a lock of format 3 is
                verdicts.append(study.result(evidence="lock").verdict)
                assert verdicts[-1] != "error" or "choose" in design.selecting  # which may then lack the chosen cells
            assert allowed.issuperset(verdicts)

    holds_for()
    return judged


@pytest.mark.parametrize("kind", GUARDED)
def test_broken_text_shows_no_difference_between_arms_that_are_alike(kind, tiny):
    assert broken_text_shows_no_difference(kind, tiny), "no generated study could be judged"


def test_only_printed_figures_and_breakdown_itself_are_unguarded():
    assert set(OF_SWEEPS) - set(GUARDED) == {"reproduces", "breakdown"}


@pytest.mark.parametrize("kind", ["exceeds", "rate", "equivalent"])
def test_that_property_fails_if_only_mostly_broken_arms_are_guarded(kind, tiny, monkeypatch):
    monkeypatch.setattr("octopus_check.evidence.rules.broken_text.UnbrokenView.statement", _of_all_the_samples)
    with pytest.raises(AssertionError, match="issuperset"):
        broken_text_shows_no_difference(kind, tiny, count=200)


def _of_all_the_samples(view, feature=None):
    return statement_of(view.claim_check.check.model_copy(update={"share_of_features": None}), view._whole)


# Names carry no power

TAKEN = [
    "loops",
    "degenerate",
    "incoherent",
    "nll",
    "placeholder",
    "kl",
    "neutral",
    "random",
    "all",
    damage.Damage.label,
]
renamings = st.builds(
    lambda metric, others, files: (
        dict.fromkeys(METRICS, metric)
        | dict(zip(("s0", "s1", "judged", "other"), others, strict=True))
        | dict(zip(("s0.json", "s1.json", "claim.yaml"), files, strict=True))
    ),
    st.sampled_from(TAKEN),
    st.lists(st.sampled_from(TAKEN[:-1]), min_size=4, max_size=4, unique=True),
    st.sampled_from([("z/baseline.json", "a.json", "degenerate.yml"), ("loops.json", "random.json", "a b.yaml")]),
)


def names_change_no_verdict(kind, tiny, count=10):
    @for_examples(count, broken_studies(kind), renamings)
    def holds_for(case, names):
        verdicts = []
        for own in (None, names):
            with scratch_study(tiny) as study:
                write_recorded(study, *case, names=own)
                verdicts.append(study.result().verdict)
        assert verdicts[0] == verdicts[1], "renaming changed the verdict"

    holds_for()


@pytest.mark.parametrize("kind", OF_SWEEPS)
def test_renaming_a_metric_sweep_set_or_file_changes_no_verdict(kind, tiny):
    names_change_no_verdict(kind, tiny)


def test_that_property_fails_if_a_name_makes_a_detector(tiny, monkeypatch):
    needs_guard = guard.needs_guard
    monkeypatch.setattr(guard, "needs_guard", lambda *given: given[-1] not in TAKEN and needs_guard(*given))
    with pytest.raises(AssertionError, match="renaming changed"):
        names_change_no_verdict("rate", tiny, count=200)


# Less never passes more


def published_and_locked(study):
    """A gate has only the lock of a published recording, and cannot measure it again."""
    files = {path.name: file_sha256(path) for path in study.folder.glob("s?.json")}
    study.configure(published={"url": "https://127.0.0.1/data", "files": files})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OCTOPUS_CHECK_MIRROR", str(study.folder))
        return study.result(update_lock=True)


def forged(sweep):
    """As if no text were broken, with no checksum to say otherwise."""
    without_unbroken_tallies(sweep)
    flags = sweep["metrics"].get("degenerate", {})
    flags.pop("checksum", None)
    for cell in flags.get("cells", ()):
        cell["k"] = 0


def _without_entry(name):
    return lambda study: edit_lock(study, lambda sweep: sweep["metrics"].pop(name, None))


def _with_rows(change, **keys):
    def remove(study):
        for path in study.folder.glob("s?.json"):
            study.write(path.name, list(filter(None, map(change, json.loads(path.read_text())))))
        claim = study.folder / "claim.yaml"
        more = "".join(f"    {key}: {value}\n" for key, value in keys.items())
        claim.write_text(claim.read_text().replace("    recorded:", more + "    recorded:"))
        published_and_locked(study)

    return remove


def _without_a_second_prompt(study):
    study.configure(prompts={name: own[:1] for name, own in SETS.items()})
    published_and_locked(study)


REMOVALS = {
    "a checksum": lambda study: edit_lock(study, forged),
    "the detector's tallies": _without_entry("degenerate"),
    "the tallies of unbroken samples": lambda study: edit_lock(study, without_unbroken_tallies),
    "the lock": lambda study: (study.folder / "octopus.lock").unlink(),
    "the study file": lambda study: (study.folder / "octopus.yaml").unlink(),
    "the broken texts": _with_rows(lambda row: row | {"completion": None} if row["nll"] < 1 else row, missing="drop"),
    "a second prompt": _without_a_second_prompt,
}


def is_green(study):
    try:
        return study.run(evidence="lock", cache=study.folder.parent / "empty").passed
    except ClaimError:
        return False


def removing_turns_no_gate_green(kind, removals, tiny, count=12):
    @for_examples(count, broken_studies(kind), st.sampled_from(removals))
    def holds_for(case, removal):
        design = case[0]
        with scratch_study(tiny) as study:
            write_recorded(study, *case)
            # These two leave a true and narrower claim, and say so: about the texts that are left, or the one prompt.
            is_narrowed = removal == "the broken texts" and design.metric in ("word", None)
            is_narrowed |= removal == "a second prompt" and ("pooled" in design.selecting or kind == "for_all")
            if published_and_locked(study).verdict in ("inconclusive", "refuted") and not is_narrowed:
                REMOVALS[removal](study)
                assert not is_green(study), f"the gate is green without {removal}"

    holds_for()


@pytest.mark.parametrize("kind", GUARDED)
def test_removing_a_safeguard_never_turns_a_failing_gate_green(kind, tiny):
    removing_turns_no_gate_green(kind, list(REMOVALS), tiny)


def test_that_property_fails_if_an_entry_with_no_checksum_is_trusted(tiny, monkeypatch):
    is_edited = LockedSweep.is_edited

    def trusting(sweep, name=None):
        return is_edited(sweep, name) and (sweep.metrics[name] if name else sweep).checksum is not None

    monkeypatch.setattr(LockedSweep, "is_edited", trusting)
    with pytest.raises(AssertionError, match="without a checksum"):
        removing_turns_no_gate_green("rate", ["a checksum"], tiny, count=200)


# A live run, its export and its lock

LIVE_METRICS = {
    "word": {"regex": "ocean|cat|dog|w1"},
    "surprise": {"builtin": "nll"},
    "odd": {"regex": "w2[0-3]"},  # a detector that flags some of a random model's samples
    "answer": {"builtin": "answer_logprob"},
}
GENERATED, READ = {"word": (0.1, 0.3, 0.9), "surprise": (0.5, 2.5, 30)}, {"answer": (0.1, 2)}


@st.composite
def live_studies(draw, kind):
    if draw(st.integers(0, 3)) == 3 and kind in PAIRED:
        design = draw(designs(kind, READ, samples=1, doses=(0.1, 0.2, 0.3)))
        for sweep in design.sweeps.values():
            del sweep["samples"]
            sweep["generate"] = False
        return design
    design = draw(designs(kind, GENERATED, samples=2))
    design.keys |= draw(st.sampled_from([{"coherence": "odd"}, {}, {"coherence": "odd", "vary": {"seed": [0, 1]}}]))
    return design


def outcomes(report):
    return [(each.verdict, each.remarks) for each in report.checks]


def sources_agree(kind, tiny, count=5):
    judged = []

    @for_examples(count, live_studies(kind))
    def holds_for(design):
        with scratch_study(tiny) as study:
            answered = {name: [{"user": each, "answer": " cat"} for each in own] for name, own in SETS.items()}
            study.configure(metrics=LIVE_METRICS, prompts=answered)
            path = study.claim(design.sweeps, design.check)
            live = study.run(update_lock=True)
            if any(each.verdict == "error" for each in live.checks):
                return
            judged.append(design)
            assert outcomes(study.run(evidence="lock")) == outcomes(live), "the lock disagrees"
            # A variant has sweeps of its own, and a search confirms on samples beyond its sweep's.
            if "vary" not in design.keys and kind != "for_all":
                with Session() as session:
                    [claim], _ = session.claims(path)
                    for name, sweep in claim.sweeps.items():
                        session.export(claim, sweep, study.folder / f"{name}.csv")
                sweeps = {name: own | {"recorded": f"{name}.csv"} for name, own in design.sweeps.items()}
                study.claim(sweeps, design.check)
                # A figure is taken to be printed from a recording, and so must match it to the last digit.
                exported = outcomes(study.run(evidence="recorded"))
                assert exported == outcomes(live) or kind == "reproduces", "the export disagrees"

    holds_for()
    return judged


@pytest.mark.parametrize("kind", OF_SWEEPS)
def test_a_live_run_its_export_and_its_lock_give_the_same_verdict_and_remarks(kind, tiny):
    assert sources_agree(kind, tiny), "no generated study could be judged"


def test_that_property_fails_if_the_lock_lacks_the_unbroken_samples(tiny, monkeypatch):
    monkeypatch.setattr("octopus_check.run.locking.partly_broken", lambda *_: None)
    with pytest.raises(AssertionError, match="the lock disagrees"):
        sources_agree("exceeds", tiny, count=50)
