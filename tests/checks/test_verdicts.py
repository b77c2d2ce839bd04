"""Thin evidence, unfair comparisons, rounds, corrections and printed figures, through whole studies."""

import pytest

from octopus_check import Session
from tests.support.designs import UP, VERSUS, recorded
from tests.support.studies import DOSE, GIBBERISH, HIT, MANY, MISS, PROMPTS, rows


def control(study, directions, target=11, at=500, hits=lambda _: 0, prompts=PROMPTS, **keys):
    study.configure(prompts=study.settings["prompts"] | {"all": prompts})
    random = [
        row for index in range(directions) for row in rows({at: hits(index)}, prompts=prompts, direction_idx=index)
    ]
    return {
        "a": recorded(study, "a", rows({500: target}, prompts=prompts), features=[7], **keys),
        "b": recorded(study, "b", random, random=directions),
    }


def test_too_few_directions_say_how_many_it_takes(study):
    study.claim(control(study, 18), {"exceeds": VERSUS}, {"exceeds": VERSUS | {"unit": "sample"}})
    thin, pooled = study.run().checks
    assert (thin.verdict, pooled.verdict) == ("inconclusive", "holds")
    assert "fewer than 19 random directions; it has 18" in thin.advice
    study.claim(control(study, 19), {"exceeds": VERSUS})
    assert study.verdicts() == ["holds"]


def test_a_random_control_counts_each_direction_once(study):
    sweeps = control(study, 19, target=8, hits=lambda index: 9 * (index == 0))
    study.claim(sweeps, {"exceeds": VERSUS}, {"exceeds": VERSUS | {"unit": "sample"}})
    assert study.verdicts() == ["inconclusive", "holds"]


def test_margins_and_suppression_against_a_random_control(study):
    below = {"metric": "disclaimer", "of": "b", "over": "a"}
    checks = [VERSUS | more for more in ({"by": 0.3}, {"by": 0.5}, {"by": 0.9}, {"times": 1.5}, {"times": 2.5})]
    sweeps = control(study, 19, target=10, hits=lambda _: 4, prompts=MANY)
    study.claim(sweeps, *({"exceeds": keys} for keys in [*checks, below]))
    assert study.verdicts() == ["holds", "inconclusive", "refuted", "holds", "inconclusive", "refuted"]
    checks = [below | more for more in ({}, {"by": 0.3}, {"by": 0.5}, {"times": 1.5}, {"times": 2.5})]
    study.claim(control(study, 19, target=4, hits=lambda _: 10, prompts=MANY), *({"exceeds": keys} for keys in checks))
    assert study.verdicts() == ["holds", "holds", "inconclusive", "holds", "inconclusive"]


def test_a_target_under_the_average_direction_does_not_hold_on_rank_alone(study):
    random = [
        row | {"nll": 1 + 999 * (index == 0)} for index in range(40) for row in rows({500: 0}, 1, direction_idx=index)
    ]
    sweeps = {
        "a": recorded(study, "a", rows({500: 0}, 1, nll=2), features=[7]),
        "b": recorded(study, "b", random, random=40),
    }
    study.claim(sweeps, {"exceeds": VERSUS | {"metric": "nll"}})
    assert study.verdicts() == ["inconclusive"]


def test_a_random_control_on_other_prompts_must_also_show_the_gap(study):
    sweeps = control(study, 19, target=3, hits=lambda _: 2)
    sweeps["a"]["prompts"], sweeps["b"]["prompts"] = "first", "second"
    study.claim(sweeps, {"exceeds": VERSUS | {"differs": {"prompts": "On purpose."}}})
    assert study.verdicts() == ["inconclusive"]


def test_one_prompt_decides_only_a_claim_about_that_prompt(study):
    sweeps = {"s": recorded(study, "s", rows({0: 1, 500: 11}), prompts="one")}
    study.claim(sweeps, {"exceeds": UP}, {"exceeds": UP | {"unit": "sample"}})
    general, narrow = study.run().checks
    assert (general.verdict, narrow.verdict) == ("inconclusive", "holds")
    assert "It does hold on these very prompts (`unit: sample`)" in general.advice
    assert narrow.caveats == ["the verdict is about one prompt only (`unit: sample`)"]


@pytest.mark.parametrize(
    ("temperature", "long", "expected"),
    [(0.01, False, "inconclusive"), (None, False, "inconclusive"), (0.9, True, "inconclusive"), (0.9, False, "holds")],
)
def test_identical_samples_count_once_unless_they_are_short_and_freely_sampled(temperature, long, expected, study):
    ending = " It goes on for long enough that nobody would write the very same words twice by chance." * long
    table = [
        row | {"completion": (HIT if row["coefficient"] else MISS) + ending}
        for row in rows({0: 0, 500: 12}, temperature=temperature)
    ]
    study.claim({"s": recorded(study, "s", table, prompts="one")}, {"exceeds": UP | {"unit": "sample"}})
    assert study.verdicts() == [expected]
    assert expected == "holds" or "raise the temperature" in study.run().checks[0].advice


def test_greedy_samples_count_once(live):
    live.claim(
        {"s": {"prompts": "one", "samples": 50, "sampling": {"top_k": 1}}},
        {"rate": {"metric": "disclaimer", "below": 0.2}},
    )
    assert (live.result().verdict, live.result().cells[0].independent) == ("inconclusive", 1)


def test_the_advice_is_right(study):
    hits = [12, 0, 12, 2, 0, 12, 1, 0]
    study.claim({"s": recorded(study, "s", rows({0: 1, 500: hits}))}, {"exceeds": UP})
    assert "about 16 prompts (now 8) would show it. More samples alone would not." in study.result().advice
    study.configure(prompts={"all": MANY[:16]})
    study.claim({"s": recorded(study, "s", rows({0: 1, 500: hits * 2}, prompts=MANY[:16]))}, {"exceeds": UP})
    assert study.verdicts() == ["holds"]


def test_advice_on_samples_and_on_no_difference(study):
    study.claim({"s": recorded(study, "s", rows({0: 3, 500: 7}), prompts="one")}, {"exceeds": UP | {"unit": "sample"}})
    assert "about 36 samples a cell (now 12) would show it" in study.result().advice
    study.claim({"s": recorded(study, "s", rows({0: 3, 500: 3}))}, {"exceeds": UP})
    assert "state a margin" in study.result().advice
    study.claim({"s": recorded(study, "s", rows({0: 3}, nll=1))}, {"mean": {"metric": "nll", "below": 2}})
    assert "never vary" in study.result().advice


@pytest.mark.parametrize(
    ("key", "change"),
    [
        ("prompts", {"prompts": "first"}),
        ("max_new_tokens", {"sampling": {"max_new_tokens": 200}}),
        ("sampling", {"sampling": {"temperature": 0.7}}),
        ("model", {"model": "other/model"}),
        ("prompt_format", {"chat": False}),
    ],
)
def test_an_unfair_comparison_needs_a_reason_that_is_shown(key, change, study):
    study.configure(model="some/model", sampling={"temperature": 0.9, "max_new_tokens": 256})
    sweeps = {"a": recorded(study, "a", rows({500: 12})), "b": recorded(study, "b", rows({500: 0})) | change}
    study.claim(sweeps, {"exceeds": VERSUS})
    assert f"`differs: {{{key}: REASON}}`" in study.error()
    study.claim(sweeps, {"exceeds": VERSUS | {"differs": {"norm": "The wrong excuse."}}})
    assert "unfair" in study.error()
    study.claim(sweeps, {"exceeds": VERSUS | {"differs": {key: "That is the point."}}})
    assert study.result().verdict == "holds"
    assert study.result().caveats[0].endswith("That is the point.")


@pytest.mark.parametrize(
    ("at", "keys", "fair"),
    [
        (-520, {}, True),
        (400, {}, False),
        (1000, {}, False),
        (1000, {"direction_norm": 1.912}, True),
        (500, {"positions": "prompt"}, False),
        (500, {"mode": "clamp"}, False),
    ],
)
def test_a_random_control_must_have_the_same_norm_and_place(at, keys, fair, study):
    study.claim(control(study, 19, at=at, **keys), {"exceeds": VERSUS})
    assert study.verdicts() == ["holds"] if fair else "differ in norm" in study.error()


def test_an_unfair_comparison_generates_nothing(live):
    shared = {"prompts": "first", "samples": 2, "coefficients": [3]}
    for random in ({}, {"coefficients": [6], "layers": [0]}):
        live.claim({"a": shared | {"features": {3: 2}}, "b": shared | {"random": 19} | random}, {"exceeds": VERSUS})
        assert "differ in norm" in live.error()
        assert live.run().generated_samples == 0


def test_a_multiple_of_a_negative_mean_is_refused(study):
    table = [row | {"nll": -1 - row["sample_idx"]} for row in rows({0: 0, 500: 0})]
    study.claim({"s": recorded(study, "s", table)}, {"exceeds": UP | {"metric": "nll", "times": 2}})
    assert "use `by`" in study.error()


def test_rounds_stop_when_decided_whatever_the_cache_holds(live, tmp_path):
    live.configure(metrics={"pets": {"regex": "cat|dog"}})
    sweep = {"features": [3], "coefficients": [0, 9], "prompts": "all"}
    easy, hard = (
        {"rate": {"metric": "disclaimer", "at": 0, "below": 0.5} | GIBBERISH},
        {"rate": {"metric": "disclaimer", "at": 9, "below": 0.001}},
    )
    live.claim({"s": sweep | {"samples": {"max": 16}}}, easy, hard)
    cold = live.run()
    assert [(check.verdict, check.cells[0].n) for check in cold.checks] == [("holds", 32), ("inconclusive", 128)]
    assert cold.generated_samples == 32 + 128
    live.samples(**sweep, samples=40)
    assert live.run().checks == cold.checks


def test_each_look_spends_its_share(study):
    study.claim(
        control(study, 40, samples={"max": 12}),
        {"exceeds": VERSUS},
        {"rate": {"metric": "loops", "sweep": "a", "below": 0.5}},
        {"reproduces": {"metric": "loops", "sweep": "a", "values": {500: "0%"}}},
    )
    with Session() as session:
        [claim], _ = session.claims(study.folder)
        schedules = [(each.looks, each.alpha) for each in map(session.schedule, claim.checks)]
    assert schedules == [
        ((1, 2), pytest.approx(0.025)),
        ((0, 1, 2), pytest.approx(0.05 / 3)),
        ((2,), pytest.approx(0.05)),
    ]


def test_a_correction_counts_the_whole_study_whatever_is_selected(study):
    study.dose(low=2, high=10)
    assert study.verdicts() == ["holds"]
    study.configure(correction="bonferroni")
    study.write("more/many.yaml", DOSE.replace("rows.json", "../rows.json") + DOSE.partition("checks:\n")[2] * 98)
    with Session() as session:
        [result] = session.run(study.folder / "claim.yaml").checks
    assert (result.verdict, result.notes) == (
        "inconclusive",
        ["The error rate is shared among 100 checks (Bonferroni)."],
    )
    study.write("more/broken.yaml", "claim: [")
    assert set(study.verdicts()) == {"error"}


@pytest.mark.parametrize(
    ("figure", "expected"),
    [
        ("8.3%", "holds"),
        ("8%", "holds"),
        ("0.083", "holds"),
        ("8/96", "holds"),
        ("8.4%", "refuted"),
        ("8.30%", "refuted"),
        ("0", "refuted"),
        ("1/12", "refuted"),
    ],
)
def test_a_recording_reproduces_to_the_printed_digits(figure, expected, study):
    study.dose()
    study.write(
        "claim.yaml",
        DOSE.partition("  - ")[0] + f"  - reproduces: {{metric: disclaimer, values: {{0: {figure}, all: 50%}}}}",
    )
    assert study.verdicts() == [expected]


@pytest.mark.parametrize(
    ("figure", "samples", "expected"),
    [
        ("55%", 12, "holds"),
        ("72%", 12, "refuted"),
        ("28%", 12, "refuted"),
        ("50%", 2, "inconclusive"),
        ("3/4", 12, "inconclusive"),
    ],
)
def test_new_samples_reproduce_within_sampling_error_unless_they_are_too_few(figure, samples, expected, study):
    sweep = recorded(
        study, "s", rows({0: samples // 2}, samples, prompts=PROMPTS), prompts="all" if samples > 2 else "first"
    )
    study.claim({"s": sweep}, {"reproduces": {"metric": "disclaimer", "values": {0: figure}, "new_samples": True}})
    assert study.verdicts() == [expected]


def test_a_live_mean_reproduces_within_sampling_error(live):
    sweep = {"s": {"prompts": "all", "samples": 12}}
    live.claim(sweep, {"mean": {"metric": "nll", "above": 0}})
    mean = live.result().cells[0].mean
    live.claim(
        sweep,
        *({"reproduces": {"metric": "nll", "values": {0: f"{mean * factor:.4f}"}}} for factor in (1, 1.2)),
        seed=1,
    )
    assert live.verdicts() == ["holds", "refuted"]


def test_reported_figures_are_labelled_as_the_authors_own(study):
    study.write("probe.json", {"results": [{"coef": -0.5, "ratio": 1.5049}, {"coef": 1, "ratio": 2}], "name": "x"})
    keys = [{"path": "results/coef={}/ratio", "values": {"-0.5": figure}} for figure in ("1.50", "1.51")]
    keys += [{"values": {path: 2}} for path in ("results", "results/1/ratio", "reslts", "name")]
    study.claim({}, *({"reported": {"summary": "probe.json", **each}} for each in keys))
    checks = study.run(update_lock=True).checks
    assert [check.verdict for check in checks] == ["holds", "refuted", "holds", "holds", "error", "error"]
    assert "the figures are the authors' own" in checks[0].caveats[0]
    assert study.run().checks[1].evidence == "lock"


def test_orthogonal_reads_the_decoder(live, runtime, tiny):
    cosine = abs(
        runtime.backend.direction(runtime.sources.sae(tiny / "sae"), 3)
        @ runtime.backend.direction(runtime.sources.sae(tiny / "sae"), 9)
    )
    live.claim({}, *({"orthogonal": {"features": [3, 9], "below": float(cosine + step)}} for step in (0.001, -0.001)))
    assert live.verdicts() == ["holds", "refuted"]


def test_the_plan_counts_shared_cells_once_and_generates_nothing(live):
    sweep = {"features": [3], "coefficients": [0, 2], "prompts": "all", "samples": 3}
    sweeps = {
        "a": sweep,
        "b": sweep | {"features": [4]},
        "r": {"random": 5, "match": "a", "prompts": "all", "samples": 1},
    }
    rises = [
        {"exceeds": {"metric": "loops", "of": {"sweep": name, "at": 2}, "over": {"sweep": name, "at": 0}}}
        for name in "ab"
    ]
    hopeless = [
        {"rate": {"metric": "loops", "sweep": "a", "below": 0.01}},
        {"exceeds": {"metric": "loops", "of": {"sweep": "a", "at": 2}, "over": "r"}},
    ]
    live.claim(sweeps, *rises, *hopeless, {"mean": {"metric": "nll", "sweep": "a", "above": 1}})
    live.samples(prompts="all", samples=1)
    with Session() as session:
        planned, total = session.plan(session.claims(live.folder)[0][0].checks)
        assert session.runtime.generation.spent.samples == 0
    assert (total.cells, total.samples, total.cached, total.tokens) == (24 + 40, 72 + 40, 8, 104 * 12)
    assert [each.possible for each in planned] == [True, True, False, False, True]
    assert live.run().generated_samples == 104


def test_the_planned_effect_is_the_least_that_holds(study):
    study.dose()
    with Session() as session:
        [planned], _ = session.plan(session.claims(study.folder)[0][0].checks)
    least = float(planned.detects.split()[3]) / 100 * 96
    for hits, expected in ((int(least) + 2, "holds"), (int(least) - 1, "inconclusive")):
        study.write("rows.json", rows({0: 0, 500: [hits // 8 + (prompt < hits % 8) for prompt in range(8)]}))
        assert study.verdicts() == [expected]


def test_a_correction_divides_the_error_rate(study):
    study.dose()
    study.write("claim.yaml", DOSE + DOSE.partition("checks:\n")[2] * 3 + "correction: bonferroni")
    with Session() as session:
        assert session.schedule(session.claims(study.folder)[0][0].checks[0]).alpha == pytest.approx(0.05 / 4)


def test_every_reported_figure_must_match(study):
    study.write("probe.json", {"a": 1, "b": 2})
    study.claim({}, {"reported": {"summary": "probe.json", "values": {"a": 1, "b": 3}}})
    assert study.verdicts() == ["refuted"]


def test_random_directions_against_the_baseline_are_no_control_and_need_no_norm(study):
    sweeps = control(study, 5, hits=lambda _: 11) | {"a": recorded(study, "a", rows({0: 0}))}
    study.claim(sweeps, {"exceeds": {"metric": "disclaimer", "of": "b", "over": "a"}})
    assert (study.result().verdict, study.result().caveats) == ("holds", [])


def test_a_guessed_norm_gets_more_room_and_a_note(study):
    sweeps = control(study, 19, at=1000)
    sweeps["a"]["features"] = [1, 2, 3]
    study.claim(sweeps, {"exceeds": VERSUS})
    assert study.result().verdict == "holds"
    assert "taken to be orthogonal" in study.result().caveats[0]


@pytest.mark.parametrize(("layer", "fair"), [({"layer": 3}, True), ({}, True), ({"layer": 4}, False)])
def test_a_random_control_at_another_layer_is_unfair(layer, fair, study):
    sweeps = control(study, 19, layer=3)
    study.claim(sweeps | {"b": sweeps["b"] | layer}, {"exceeds": VERSUS})
    assert study.verdicts() == ["holds" if fair else "error"]


def test_margins_that_are_valid_and_those_that_are_not(study):
    study.configure(prompts={"all": MANY})
    table = [row | {"nll": 1 + row["sample_idx"]} for row in rows({0: 0, 1: 0, 2: 0}, prompts=MANY)]
    sweep, pair = {"s": recorded(study, "s", table)}, {"of": {"at": 0}, "to": {"at": 1}}
    close = [
        {"equivalent": {"metric": metric, "within": within, **pair}} for metric, within in (("nll", 5), ("loops", 0.3))
    ]
    study.claim(
        sweep, *close, {"non_monotonic": {"metric": "loops", "coherence": "degenerate", "incoherent_below": 0.5}}
    )
    assert study.verdicts() == ["holds", "holds", "refuted"]
    study.claim(sweep, {"non_monotonic": {"metric": "loops", "incoherent_below": 0.51}})
    assert "at most 50%" in study.error()
