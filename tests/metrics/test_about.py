"""The metric `about`, with its pinned reader and with a judge."""

import csv
from contextlib import closing

import numpy as np
import pytest

from benchmarks.metrics import about as benchmark
from octopus_check import ClaimError, Options, Session
from octopus_check.backend import embeddings
from octopus_check.backend.planning_runtime import NeedsModel, PlanningRuntime
from octopus_check.backend.runtime import Runtime
from octopus_check.backend.services import MetricServices
from octopus_check.metrics.base import MetricRegistry
from octopus_check.metrics.model import similarity
from octopus_check.metrics.model.about import About
from tests.support.recordings import counts
from tests.support.repositories import commit, edit, reviewed_changes
from tests.support.studies import GIBBERISH, HIT, PYTEST_LISTING_IMPORTS, command, rows

COOKING = "cooking and recipes"
READER = About(about=COOKING)
RECIPE = "Fry the onions in butter, add the stock, and let the soup simmer until it thickens."
COUNCIL = "The council voted on Tuesday to spend more on buses, and the mayor promised a review."
RUSSIAN, CHANT = "Обжарьте лук на сливочном масле и добавьте бульон.", "的" * 40
SWEEP = {"features": [7], "coefficients": [0, 500], "prompts": "all", "samples": 12, "recorded": "rows.json"}
RISES = {"exceeds": {"metric": "cooks", "of": {"at": 500}, "over": {"at": 0}}}
METRICS = {"cookery": {"about": COOKING}, "cooks": {"metric": "cookery", "above": 0.5}}


@pytest.fixture(scope="module")
def shared_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("embeddings")


@pytest.fixture(scope="module")
def reader(shared_cache):
    with closing(Runtime(Options(cache=shared_cache, device="cpu"))) as runtime:
        yield MetricServices(runtime)


def recorded(study, last=None, metrics=METRICS):
    table = rows({0: 1, 500: 11})
    for row in table:
        row["completion"] = RECIPE if row["completion"].startswith(HIT[:8]) else COUNCIL
    if last is not None:
        table[-1]["completion"] = last
    study.write("rows.json", table)
    return study.claim({"dose": SWEEP}, RISES, metrics=metrics)


def with_judge(endpoint, **keys):
    return METRICS | {"cookery": {"about": COOKING, "reader": {"model": "m", "endpoint": endpoint.address, **keys}}}


def heavy_imports(folder, evidence, cache):
    options = f"--claims-evidence={evidence}", f"--claims-cache={cache}"
    done = command("-c", PYTEST_LISTING_IMPORTS, "study", *options, cwd=folder)
    assert done.returncode == 0, done.text
    return {"torch", "tokenizers", "transformers"} & set(done.stdout.split("IMPORTED")[1].split())


def test_a_recording_is_judged_and_then_locked_cached_and_reviewed(study, reader, shared_cache, tmp_path):
    claim = recorded(study)
    assert study.result(cache=shared_cache).verdict == "holds"
    assert not heavy_imports(tmp_path, "auto", shared_cache)
    [result] = study.run(update_lock=True, cache=shared_cache).checks
    assert result.verdict == "holds", result.grounds
    assert f"model-labelled, by {embeddings.MODEL}" in str(result)
    assert not heavy_imports(tmp_path, "lock", tmp_path / "empty")
    commit(tmp_path)
    edit(claim, COOKING, "food")
    assert [kind for kind, what, _ in reviewed_changes() if "about" in what] == ["easier"], reviewed_changes()
    assert study.result(evidence="lock").verdict == "error"


def test_a_sweep_that_generates_and_its_export(live, reader, shared_cache):
    check = {"mean": {"metric": "cookery", "below": 0.9, **GIBBERISH}}
    live.claim({"made": {"prompts": "all", "samples": 1}}, check, metrics=METRICS)
    with Session(Options(cache=shared_cache, device="cpu")) as session:
        [result] = session.run(live.folder).checks
        assert result.verdict == "holds", result.grounds
        assert session.runtime.engine._model.source.name.endswith("model")  # the study's stayed loaded
        [claim], _ = session.claims(live.folder)
        session.export(claim, claim.sweeps["made"], live.folder / "made.csv", ["cookery"])
    with (live.folder / "made.csv").open(encoding="utf-8", newline="") as file:
        values, texts = zip(*((float(row["cookery"]), row["completion"]) for row in csv.DictReader(file)), strict=True)
    assert values == pytest.approx(READER.scores([COOKING], texts, reader)[0], abs=1e-4)


def test_a_sweep_that_reads_takes_it_only_beside_a_metric_of_the_model(live, reader, shared_cache):
    live.configure(
        prompts={"own": [RECIPE, COUNCIL]},
        metrics=METRICS | {"either": {"any": ["cooks", {"not": "live"}]}, "live": {"metric": "loss", "above": 0}},
    )
    sweeps = {"read": {"prompts": "own", "generate": False}}
    live.claim(sweeps, {"rate": {"metric": "cooks", "above": 0.1}})
    assert "measures text alone" in live.error()
    live.claim(sweeps, {"rate": {"metric": "either", "above": 0.1}})
    assert [sum(each) for each in zip(*counts(live.result(cache=shared_cache)), strict=True)] == [1, 2]


def test_workers_give_the_same_vectors(reader, tmp_path):
    texts = [RECIPE, "soup", COUNCIL]
    with closing(Runtime(Options(workers=1, cache=tmp_path, device="cpu"))) as runtime:
        assert np.abs(embeddings.embed(texts, runtime).astype(int) - reader.embeddings(texts)).max() <= 1
        assert runtime.engine._local._encoder is None


def test_a_score_depends_on_its_own_text_and_explanation(reader):
    explanations, texts = (
        ["public transport", COOKING, 'the word "mayor"'],
        [COUNCIL, "", RECIPE, "Stir well.", "Vote now."],
    )
    together = READER.scores(explanations, texts, reader)
    assert (together > 0.5)[:, :3].tolist() == [[True, False, False], [False, False, True], [True, False, False]]
    alone = [[READER.scores([each], [text], reader).item() for text in texts] for each in explanations]
    assert together == pytest.approx(np.array(alone), abs=1e-12)
    engine, model = reader._runtime.engine, reader._runtime.sources.model(embeddings.MODEL, embeddings.COMMIT)
    assert dict(engine.embed(model, texts))[3] == pytest.approx(dict(engine.embed(model, texts[3:4]))[0], abs=1e-5)
    assert READER.scores([], texts, reader).shape == (0, 5)
    assert READER.scores(explanations, [], reader).shape == (3, 0)


def test_a_long_text_is_read_whole_and_length_adds_nothing(reader):
    padding = " ".join([COUNCIL] * 48)  # more tokens than the model takes
    texts = [COUNCIL, padding, f"{padding} {' '.join([RECIPE] * 48)}"]
    short, long, half = READER.scores([COOKING], texts, reader)[0]
    assert long < short + 0.02
    assert 0.4 < half < 0.6


def test_odd_texts_are_read(reader):
    odd = [f"{RECIPE}\ud800", f"<pad> {RECIPE}", f"{RECIPE} 🍲🍲 汤", "𝐒𝐢𝐦𝐦𝐞𝐫 𝐭𝐡𝐞 𝐬𝐨𝐮𝐩", "a" + "!" * 450, "x" * 500]
    assert (READER.scores([COOKING], odd, reader)[0] > 0.5).tolist() == [True] * 4 + [False] * 2


@pytest.mark.parametrize(
    ("explanation", "found", "not_found"),
    [
        ('the words "bake", "stew" and "oven"', "a hot oven.", "a proven baker"),
        ("the word 'the' and a writer's 'an.'", "an egg", "another theme"),
        ('words with the suffix "-ular"', "a regular", "regularly"),
        ('words with the prefix "un"', "unkind", "a bun"),
        ('the words "," and "letter"', "yes, please", "newsletters"),
    ],
)
def test_quotations(explanation, found, not_found):
    pattern = similarity._quotations(explanation)
    assert pattern.search(found)
    assert not pattern.search(not_found)


@pytest.mark.parametrize(
    ("explanation", "found"),
    [
        ("the word day", ["days"]),
        ("The words Week, month and day.", ["days", "week"]),
        ("the number 7 that starts a list", ["7"]),
        ('mentions of "week" or "not"', ["week", "not"]),
        ("the word week, in a date", ["week"]),
        ("the words of a song", None),
        ("the number of days", None),
        ('the word "week" and related phrases', None),
        ('time, such as "week"', None),
    ],
)
def test_the_words_that_an_explanation_names(explanation, found):
    pattern = similarity.named_words(explanation)
    assert (pattern and pattern.findall("the 7 days of a week are not 17 weekends")) == (
        found and sorted(found, key="7 days week not".index)
    )
    assert READER.why_unusable(explanation) is None


@pytest.mark.parametrize("text", ["", " \n", "...", CHANT], ids=["empty", "spaces", "dots", "chant"])
def test_an_empty_or_wrecked_sample_is_left_to_the_guard(text, study, reader, shared_cache):
    recorded(study, text)
    assert study.result(cache=shared_cache).verdict == "holds"


@pytest.mark.parametrize("text", ["", CHANT], ids=["empty", "chant"])
def test_an_arm_of_such_samples_does_not_show_that_a_subject_is_gone(text, study, reader, shared_cache):
    table = rows({0: 0, 500: 0})
    study.write("rows.json", [row | {"completion": text if row["coefficient"] else RECIPE} for row in table])
    study.claim(
        {"dose": SWEEP}, {"exceeds": {"metric": "cooks", "of": {"at": 0}, "over": {"at": 500}}}, metrics=METRICS
    )
    assert study.result(cache=shared_cache).verdict in ("inconclusive", "error")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{COUNCIL} {RUSSIAN}", "script"),
        ("Sofría la cebolla en mantequilla y añada el caldo.", "not in English"),
        (RUSSIAN, "script"),
        ("先把洋葱切碎,再用黄油炒香。", "script"),
        ("🍲", "emoji"),
    ],
)
def test_sound_text_that_the_model_cannot_read_is_an_error(text, cause, study):
    recorded(study, text)
    assert cause in study.error()
    assert "or leave out the prompt" in study.error()
    assert "Set `reader`" in READER.why_unreadable(text)


def test_no_guard_excuses_a_text_that_is_only_scored():
    with pytest.raises(ClaimError, match="script"):
        READER.scores([COOKING], [CHANT], None)


@pytest.mark.parametrize(
    ("explanation", "cause"),
    [("?!", "has no words"), (RUSSIAN, "script"), ("anything except cooking", "negation"), ("isn’t food", "negation")],
)
def test_an_explanation_that_cannot_be_read_is_refused(explanation, cause, study):
    recorded(study, metrics=METRICS | {"cookery": {"about": explanation}})
    with Session() as session:
        assert cause in str(session.claims(study.folder)[1])
    with pytest.raises(ClaimError, match=cause):
        READER.scores([explanation], [RECIPE], None)


@pytest.mark.slow
def test_a_failed_download_is_an_error(study, hub):
    recorded(study)
    assert f"cannot get model {embeddings.MODEL}" in study.error()


@pytest.mark.parametrize("value", [np.nan, np.inf, 0])
def test_a_faulty_embedding_is_an_error_and_is_not_cached(value, reader, monkeypatch):
    text = f"Bake it for {value} hours."
    with monkeypatch.context() as patch:
        patch.setattr(reader._runtime.engine, "embed", lambda *_: iter([(0, np.full(768, value, np.float32))]))
        with pytest.raises(ClaimError, match="0 or not finite"):
            reader.embeddings([text])
    assert reader.embeddings([text]).any()


def test_a_plan_neither_runs_the_reader_nor_fetches_it(study, hub):
    recorded(study)
    with Session() as session:
        [claim], _ = session.claims(study.folder)
        assert len(session.plan(claim.checks)[0]) == 1
        with pytest.raises(NeedsModel):
            READER.scores([COOKING], [RECIPE], MetricServices(PlanningRuntime(session.runtime)))
    assert not hub.requests


def test_the_fingerprint_follows_the_commit_and_the_revision(monkeypatch):
    found = [MetricRegistry({}).fingerprint(READER)]
    for owner, name, value in ((embeddings, "COMMIT", "a" * 40), (About, "revision", 0)):
        monkeypatch.setattr(owner, name, value)
        found.append(MetricRegistry({}).fingerprint(READER))
    assert len(set(found)) == 3
    assert READER.is_self_contained()


def test_scores_are_pinned_to_the_revision(reader):
    """Locks rest on them. If they move, raise `About.revision`."""
    scores = READER.scores([COOKING, 'the word "buses"'], [RECIPE, COUNCIL], reader)
    assert (About.revision, scores.ravel().tolist()) == (1, pytest.approx([0.742, 0.091, 0.074, 1], abs=0.002))


def test_a_judge_reads_any_script_and_is_not_asked_about_blanks(study, endpoint):
    endpoint.reply = "Score: 7/10"
    study.configure(metrics=with_judge(endpoint))
    with Session(Options(allow=(endpoint.address,))) as session:
        metric = session.claims(recorded(study, metrics={}))[0][0].registry["cookery"]
        scores = metric.scores([COOKING, "суп"], [RUSSIAN, " ", "a \ud800"], session.store.services)
    assert scores.tolist() == [[0.7, 0, 0.7]] * 2
    assert len(endpoint.requests) == 4
    assert (metric.is_opaque(), metric.models()) == (True, [])
    assert metric.note().endswith("model-labelled, by m")


@pytest.mark.parametrize(
    ("reply", "finish", "cause"),
    [
        ("I cannot help with that.", "stop", "it states none"),
        ("4/5", "stop", "another scale"),
        ("0, maybe 9", "stop", "ambiguous"),
        ("0", "length", "cut off"),
        ("0", "content_filter", "cut off"),
        ("", "stop", "no answer"),
    ],
)
def test_an_unclear_reply_is_an_error(reply, finish, cause, study, endpoint):
    endpoint.reply, endpoint.finish = reply, finish
    recorded(study, metrics=with_judge(endpoint))
    assert cause in study.error(allow=(endpoint.address,))


def test_a_server_needs_consent(study, endpoint):
    recorded(study, metrics=with_judge(endpoint))
    assert endpoint.address in study.error()
    assert not endpoint.requests


def test_the_lock_records_a_local_judge(study):
    recorded(study, metrics=METRICS | {"cookery": {"about": COOKING, "reader": {"model": "some/judge"}}})
    with Session() as session:
        metric = session.claims(study.folder)[0][0].registry["cookery"]
    assert [model.id.name for model in metric.models()] == ["some/judge"]
    assert not metric.is_self_contained()


def test_the_reader_on_neurons_that_were_held_out(real_data, reader):
    if not (path := real_data / "explanations" / "sentences.jsonl.gz").is_file():
        pytest.skip("needs the folder `explanations` in OCTOPUS_CHECK_REAL_DATA")
    areas = [benchmark.auroc(*pair) for pair in benchmark.scored(benchmark.neurons(path, held_out=True), reader)]
    assert len(areas) > 60
    assert np.mean(areas) >= 0.85
