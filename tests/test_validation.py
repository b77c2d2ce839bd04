"""What can be known to be wrong with no model is refused with no model."""

import pytest

from octopus_check import ClaimError, Session
from octopus_check.studies.loading import Loader
from tests.studies import cli, rows
from tests.test_verdicts import VERSUS, recorded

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
        ("model", STEERED, STEERED | {"prompt_template": "Q: {prompt}"}),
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
