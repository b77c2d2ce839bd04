"""What can be known to be wrong with no model is refused with no model."""

import pytest

from octopus_check import ClaimError, Session
from octopus_check.claims.loading import Loader
from tests.support.designs import VERSUS, recorded
from tests.support.studies import cli, rows

STEERED = {"features": [3], "coefficients": [0.4], "prompts": "all", "samples": 2}
RANDOM = {"random": 19, "coefficients": [0.4], "prompts": "all", "samples": 2}
MATCHED = {"random": 19, "match": "a", "prompts": "all", "samples": 2}


@pytest.fixture
def study(study):
    study.configure(model={"id": "absent/model", "revision": "a" * 40}, sae="absent", sampling={"temperature": 0.9})
    return study


def load(study, first, second, **keys):
    return Loader().claim(study.claim({"a": first, "b": second}, {"exceeds": VERSUS | keys}))


@pytest.mark.parametrize(
    ("key", "first", "second"),
    [
        ("prompts", STEERED, STEERED | {"prompts": "first"}),
        ("sampling", STEERED, STEERED | {"sampling": {"temperature": 0.5}}),
        ("max_new_tokens", STEERED, STEERED | {"sampling": {"max_new_tokens": 64}}),
        ("model", STEERED, STEERED | {"model": "other/model"}),
        ("model", STEERED, STEERED | {"model": {"id": "absent/model", "revision": "b" * 40}}),
        ("model", STEERED, STEERED | {"model": {"id": "absent/model", "dtype": "float16"}}),
        ("prompt_format", STEERED, STEERED | {"prompt_template": "Q: {prompt}"}),
        ("norm", STEERED, RANDOM | {"coefficients": [0.8]}),
        ("norm", STEERED | {"features": {3: 2}}, RANDOM),
        ("norm", STEERED | {"scale": "residual"}, RANDOM | {"scale": "residual", "coefficients": [0.1]}),
        ("norm", STEERED | {"positions": "prompt"}, RANDOM),
        ("norm", STEERED | {"mode": "clamp"}, RANDOM),
        ("norm", STEERED | {"layers": [2]}, RANDOM | {"layers": [3]}),
        ("norm", STEERED | {"coefficients": [-2, 1]}, RANDOM | {"coefficients": [1, 2]}),
    ],
)
def test_loading_refuses_an_unfair_comparison_that_gives_no_reason(key, first, second, study):
    with pytest.raises(ClaimError, match=rf"claim.yaml:\d+: checks\[0\].exceeds: .*`differs: {{{key}: REASON}}`"):
        load(study, first, second)
    assert load(study, first, second, differs={key: "On purpose."}).checks


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (STEERED, STEERED | {"features": [4], "sampling": {"max_new_tokens": 256, "top_k": 20}}),
        (STEERED, STEERED | {"features": [4], "model": {"id": "absent/model", "revision": "main"}}),
        (STEERED | {"features": [3, 4]}, RANDOM | {"coefficients": [0.7]}),
        (STEERED | {"scale": "residual"}, RANDOM | {"coefficients": [80]}),
        (STEERED | {"layers": [2]}, RANDOM),
        (STEERED | {"features": [3, 4], "coefficients": [-1, 2]}, MATCHED),
        (STEERED | {"coefficients": [-0.4, 0.4]}, RANDOM),
    ],
)
def test_loading_accepts_what_only_the_model_can_settle(first, second, study):
    assert load(study, first, second).checks


def test_a_matched_control_at_another_dose_is_refused_whatever_the_direction_is_worth(study):
    joint = STEERED | {"features": [3, 4], "coefficients": [1, 2]}
    with pytest.raises(ClaimError, match="differ in norm"):
        load(study, joint, MATCHED, of={"sweep": "a", "at": 2}, over={"sweep": "b", "at": 1})


def test_a_ranking_needs_one_setup(study):
    plain = {"prompts": "first", "samples": 2}
    sweeps = {"a": plain, "b": plain | {"prompts": "second", "sae": "other"}}
    with pytest.raises(ClaimError, match="must have the same model, SAE"):
        Loader().claim(study.claim(sweeps, {"beats_null": {"metric": "disclaimer", "target": "a", "control": "b"}}))


def test_validate_reads_what_local_recordings_say_of_themselves(study):
    def validated(top_p):
        first = recorded(study, "a", rows({500: 12}, top_p=0.9))
        study.claim({"a": first, "b": recorded(study, "b", rows({500: 0}, top_p=top_p))}, {"exceeds": VERSUS})
        return cli("validate", "study")

    assert validated(0.9).returncode == 0
    refused = validated(0.5)
    assert refused.returncode == 1
    assert "checks[0].exceeds: the comparison is unfair, as its arms differ in sampling: top_p" in refused.stderr


def test_validate_refuses_a_sweep_that_is_compared_with_its_twin(study):
    study.claim({"a": STEERED, "b": dict(STEERED)}, {"exceeds": VERSUS})
    assert "checks[0].exceeds: sweeps 'a' and 'b' share cells" in cli("validate", "study").stderr


def test_a_completion_of_one_token_is_refused_wherever_the_positions_come_from(study):
    study.configure(sampling={"max_new_tokens": 1})
    late = {"positions": "completion"}
    for first, second in (
        (STEERED | {"also": [{"features": [4]} | late]}, STEERED),
        (STEERED | late | {"sampling": {"max_new_tokens": 2}}, MATCHED),
    ):
        with pytest.raises(ClaimError, match="it steers nothing"):
            load(study, first, second, differs={"max_new_tokens": "On purpose."})


def test_also_takes_the_scale_of_its_sweep(live):
    def norm(**keys):
        sweep = {"coefficients": [0.5], "scale": "residual", "prompts": "one", "samples": 1, **keys}
        live.claim({"s": sweep}, {"mean": {"metric": "cosine", "below": 1}})
        return live.result().origins["s"].norms[0]

    together = norm(features=[3, 5])
    assert norm(features=[3], also=[{"features": [5]}]) == pytest.approx(together, rel=1e-4)
    assert norm(features=[3], also=[{"features": [5], "scale": "absolute"}]) != pytest.approx(together, rel=1e-2)


def test_a_lock_from_before_also_took_the_scale_is_stale_only_where_that_matters(study):
    def fingerprint(scale, /, **also):
        with Session() as session:
            keys = STEERED | {"scale": scale, "also": [{"features": [5], **also}]}
            return session.store.fingerprint(session.define_sweep(study.folder, keys))

    assert (
        fingerprint("residual")
        == fingerprint("residual", scale="residual")
        != fingerprint("residual", scale="absolute")
    )
    assert fingerprint("absolute") == fingerprint("absolute", scale="absolute")
    assert fingerprint("residual", mode="ablate") == fingerprint("residual", mode="ablate", scale="absolute")


MEANS = {"mean_difference": {"of": "sea", "over": "land"}}
FITTING = {"sea": ["Gulls flew.", "Waves broke."], "land": ["Dogs ran."]}
CELLS = {"prompts": "all", "samples": 2}
DOSE = CELLS | {"coefficients": [0.4]}
CLAMPED = STEERED | {"mode": "clamp"}


@pytest.fixture
def fitting(study):
    study.configure(prompts=study.settings["prompts"] | FITTING)
    return study


@pytest.mark.parametrize(
    ("key", "first", "second"),
    [
        ("norm", STEERED, STEERED | {"features": [4], "coefficients": [0.1]}),
        ("norm", STEERED, DOSE | {"vector": MEANS | {"normalize": True}, "coefficients": [0.1]}),
        ("norm", CLAMPED, DOSE | {"random_features": 19, "mode": "clamp", "coefficients": [0.1]}),
        ("norm", CLAMPED | {"features": {3: 10}}, DOSE | {"random_features": 19, "mode": "clamp"}),
        ("norm", CLAMPED | {"scale": "activation"}, DOSE | {"random_features": 19, "mode": "clamp"}),
        ("norm", STEERED | {"features": [3, 4], "mode": "ablate"}, DOSE | {"random_features": 19, "mode": "ablate"}),
        ("prompt_format", STEERED | {"system": "Say sea."}, RANDOM),
        ("prompt_format", STEERED | {"system": "Say sea."}, STEERED | {"features": [4]}),
    ],
)
def test_a_baseline_must_differ_only_in_its_direction(key, first, second, fitting):
    with pytest.raises(ClaimError, match=rf"`differs: {{{key}: REASON}}`"):
        load(fitting, first, second)
    assert load(fitting, first, second, differs={key: "On purpose."}).checks


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (STEERED, CELLS | {"system": "Say sea."}),
        (STEERED, STEERED | {"system": "Say sea."}),
        (STEERED | {"system": "Say sea."}, MATCHED),
        (STEERED | {"features": {3: 1, 4: 5}}, STEERED),
        (STEERED, STEERED | {"features": [4], "sae": "other", "coefficients": [9]}),
        (STEERED | {"scale": "activation"}, CELLS | {"vector": MEANS, "match": "a"}),
        (CLAMPED | {"features": {3: 1, 4: 2}}, CELLS | {"random_features": 19, "match": "a"}),
    ],
)
def test_a_fair_baseline_needs_no_reason(first, second, fitting):
    assert load(fitting, first, second).checks


def test_a_reason_that_is_given_for_a_prompt_never_excuses_another_model(study):
    prompted = STEERED | {"prompt_template": "Say sea. {prompt}"}
    swapped = prompted | {"model": "other/model"}
    with pytest.raises(ClaimError, match=r"`differs: {model: REASON}`"):
        load(study, STEERED, swapped, differs={"prompt_format": "It is prompted."})
    for second in (prompted, swapped):
        with pytest.raises(ClaimError, match=r"`differs: {prompt_format: REASON}`"):
            load(study, STEERED, second, differs={"model": "It is prompted."})
    assert load(study, STEERED, swapped, differs={"model": "It is tuned.", "prompt_format": "It is prompted."}).checks


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (STEERED, DOSE | {"vector": {"normalize": True}}, "give either `file` or `mean_difference`"),
        (STEERED, DOSE | {"vector": MEANS | {"key": "x"}}, "vector.key: this is for a vector in a `file`"),
        (STEERED, DOSE | {"vector": {"mean_difference": {"of": "sea", "over": "sea"}}}, "'sea' is listed twice"),
        (STEERED, DOSE | {"vector": {"mean_difference": {"of": "sae", "over": "land"}}}, "mean_difference: unknown"),
        (STEERED, DOSE | {"vector": MEANS, "scale": "activation"}, "only features have activations"),
        (STEERED, STEERED | {"scale": "activation", "also": [{"vector": MEANS}]}, "a `scale` of its own"),
        (STEERED, STEERED | {"random_features": 3}, "`random_features` does not go with `features`"),
        (STEERED, DOSE | {"random_features": 3, "coefficients": [0, 1]}, "at 0 all directions are one cell"),
        (STEERED, DOSE | {"random": 3, "sae": {"layer": 1}}, "unknown key 'layer'"),
        (STEERED, STEERED | {"mode": "ablat"}, "unknown mode 'ablat'. Did you mean 'ablate'"),
        (STEERED, CELLS | {"each_feature": [1, 2], "mode": "ablate"}, "give `coefficients`"),
        (STEERED, DOSE | {"each_feature": [1, "#1"]}, "listed twice"),
        (STEERED, DOSE | {"each_feature": {"sample": 2, "features": [1]}}, "a list of features, or"),
        (STEERED, CELLS | {"system": " "}, "system: has no value"),
        (STEERED, CELLS | {"generate": False}, "nothing is sampled"),
        (STEERED, CELLS | {"match": "a"}, "say what is steered"),
        (CLAMPED, MATCHED, "has `mode: clamp`, so use `random_features`"),
        (DOSE | {"each_feature": [1, 2], "scale": "activation"}, MATCHED, "has its own norm"),
        (STEERED | {"mode": "ablate"}, CELLS | {"features": {4: 2}, "match": "a"}, "takes no weights"),
    ],
)
def test_a_baseline_that_is_written_wrongly_is_refused_with_its_cause(first, second, message, fitting):
    with pytest.raises(ClaimError, match=rf"claim.yaml:\d+: sweeps.b.*{message}"):
        load(fitting, first, second)


@pytest.mark.parametrize("side", ["sea", "land"])
def test_a_mean_difference_may_not_be_fitted_on_any_spelling_of_a_prompt_that_it_is_judged_on(side, fitting):
    fitting.configure(prompts=fitting.settings["prompts"] | {side: ["Rain fell.", "Tell me about the CAT!"]})
    with pytest.raises(ClaimError, match=f"fitted on 1 of the prompts .* 'Tell me about the CAT!' in '{side}'"):
        load(fitting, STEERED, CELLS | {"vector": MEANS, "match": "a"})


def test_a_fingerprint_covers_all_that_a_baseline_rests_on(fitting):
    def fingerprint(second, first=STEERED, **sets):
        with Session() as session:
            sweeps = {"a": first, "b": second}
            path = fitting.claim(sweeps, {"mean": {"metric": "cosine", "sweep": "a", "below": 1}}, prompts=sets)
            return session.store.fingerprint(session.loader.claim(path).sweeps["b"])

    means, others = DOSE | {"vector": MEANS}, DOSE | {"random_features": 19}
    different = [
        fingerprint(means),
        fingerprint(means, sea=["Gulls flew."]),
        fingerprint(means, land=["Dogs ran. "]),
        fingerprint(means, land=[{"user": "Dogs ran.", "answer": " Far."}]),
        fingerprint(means, sea=FITTING["land"], land=FITTING["sea"]),
        fingerprint(DOSE | {"vector": {"mean_difference": MEANS["mean_difference"] | {"pool": "last"}}}),
        fingerprint(others),
        fingerprint(others, STEERED | {"features": [4]}),
        fingerprint(RANDOM),
        *(fingerprint(DOSE | {"each_feature": each}) for each in ([1, 2], [2, 1], {"sample": 2})),
        *(fingerprint(CELLS | keys) for keys in ({}, {"system": "A"}, {"system": "B"})),
        fingerprint({"prompts": "all", "generate": False}),
    ]
    assert len(set(different)) == len(different)
    renamed = DOSE | {"vector": {"mean_difference": {"of": "ocean", "over": "land"}}}
    assert fingerprint(renamed, ocean=FITTING["sea"][::-1]) == different[0]
