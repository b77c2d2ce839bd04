"""Baselines and populations of features, on a tiny model: what is applied, and what the lock and reports keep."""

import json
import shutil

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from octopus_check import ClaimError, Options, Session
from octopus_check.backend.cells import instructed
from octopus_check.backend.saes.corpus import Corpus
from octopus_check.cli import main
from octopus_check.core.data.models import PromptFormat
from octopus_check.core.data.samples import Point
from octopus_check.core.parsing.closed import Invalid
from octopus_check.engine.saes.sae import Sae
from tests.support import tiny_models
from tests.support.studies import PROMPTS, mirrored, rows

SILENT = tuple(range(40, 64))
OF, OVER = ["the ocean is very good", "a river and a ocean"], ["I think you", "house of a doctor in the city"]
MEANS = {"mean_difference": {"of": "sea", "over": "land"}}
CELLS = {"prompts": "first", "samples": 1}
READ = {"prompts": "all", "generate": False}
COSINE = {"metric": "cosine", "below": 2}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """One cache for all tests, and an SAE with dead features."""
    folder = tmp_path_factory.mktemp("baselines")
    tiny_models.save_sae(folder / "sae", silent=SILENT)
    return folder


@pytest.fixture
def live(live, shared, monkeypatch):
    monkeypatch.setenv("OCTOPUS_CHECK_CACHE", str(shared / "cache"))
    live.configure(sae=str(shared / "sae"), prompts=live.settings["prompts"] | {"sea": OF, "land": OVER})
    return live


@pytest.fixture
def opened(live):
    """Opens the sweeps of a claim, which all have the same prompts."""
    with Session(Options(device="cpu")) as session:

        def sources(**sweeps):
            session.refresh()
            document = {
                "claim": "A claim",
                "sweeps": {name: CELLS | keys for name, keys in sweeps.items()},
                "checks": [{"mean": COSINE | {"sweep": next(iter(sweeps))}}],
            }
            claim = session.define_claim(live.folder / "claim.yaml", document)
            return [session.store.source(claim.sweeps[name]) for name in sweeps]

        yield sources


@pytest.fixture(scope="module")
def decoder(shared):
    from sae_lens import SAE

    return SAE.load_from_disk(shared / "sae").W_dec.detach().double().numpy()


def edit(source, coefficient, direction=0):
    [only] = source.edits.at(coefficient, direction)
    return only


def unit(vector):
    return vector / np.linalg.norm(vector)


def plain_states(tiny, text, layer):
    tokenizer, model = (
        AutoTokenizer.from_pretrained(tiny / "model"),
        AutoModelForCausalLM.from_pretrained(tiny / "model"),
    )
    with torch.no_grad():
        states = model(torch.tensor([tokenizer.encode(text, add_special_tokens=False)]), output_hidden_states=True)
    return states.hidden_states[layer + 1][0].double().numpy()


@pytest.mark.parametrize(
    ("keys", "text", "taken"),
    [
        ({"chat": False}, "<bos> {}", slice(1, None)),
        ({}, "<bos> user {} <turn> assistant think", slice(2, -3)),
        ({"system": "cat dog"}, "<bos> user {} <turn> assistant think", slice(2, -3)),
        ({"pool": "last"}, "<bos> user {} <turn> assistant think", slice(-1, None)),
    ],
)
def test_a_mean_difference_is_that_of_plain_hidden_states_at_each_layer(keys, text, taken, opened, tiny):
    keys = dict(keys)
    fit = MEANS["mean_difference"] | {"pool": keys.pop("pool", "mean")}
    [source] = opened(s={"vector": {"mean_difference": fit}, "layers": [0, 1], "coefficients": [-2], **keys})
    for layer, own in enumerate(source.edits.at(-2)):
        of, over = (
            np.mean([plain_states(tiny, text.format(each), layer)[taken].mean(0) for each in side], axis=0)
            for side in (OF, OVER)
        )
        assert unit(own.vectors[0]) == pytest.approx(-unit(of - over), abs=1e-5)
        assert np.linalg.norm(own.vectors) == pytest.approx(2 * np.linalg.norm(of - over), rel=5e-3)


def test_a_mean_difference_reads_answers(live, opened, tiny):
    pairs = {name: [{"user": "I think", "answer": answer}] for name, answer in (("sea", " ocean"), ("land", " city"))}
    live.configure(chat=False, prompts=live.settings["prompts"] | pairs)
    fit = MEANS["mean_difference"] | {"pool": "last"}
    [source] = opened(s={"vector": {"mean_difference": fit, "normalize": True}, "coefficients": [1]})
    of, over = (plain_states(tiny, f"<bos> I think {word}", 1)[-1] for word in ("ocean", "city"))
    assert edit(source, 1).vectors[0] == pytest.approx(unit(of - over), abs=1e-5)


def test_a_mean_difference_skips_the_template_between_a_prompt_and_its_answer(live, opened, tiny):
    pairs = {name: [{"user": "I think", "answer": answer}] for name, answer in (("sea", " ocean"), ("land", " city"))}
    live.configure(prompts=live.settings["prompts"] | pairs)
    [source] = opened(s={"vector": MEANS, "coefficients": [1]})
    text = "<bos> user I think <turn> assistant think {}"
    of, over = (plain_states(tiny, text.format(word), 1)[[2, 3, 7]].mean(0) for word in ("ocean", "city"))
    assert edit(source, 1).vectors[0] == pytest.approx(of - over, rel=5e-3, abs=1e-4)


def test_the_samples_of_a_mean_difference_do_not_depend_on_its_last_digits(opened, monkeypatch):
    from octopus_check.backend.readings import Readings

    def keys():
        means, random = opened(a={"vector": MEANS, "coefficients": [-1, 1, 2]}, b={"random": 1, "match": "a"})
        return [(edit(each, at).key, edit(each, at).vectors.tobytes()) for each in (means, random) for at in (-1, 1, 2)]

    before, exact = keys(), Readings.mean_state
    noise = 1 + 3e-7 * np.random.default_rng(0).standard_normal(tiny_models.WIDTH)
    monkeypatch.setattr(Readings, "mean_state", lambda *given: [state * noise for state in exact(*given)])
    after = keys()
    assert before[0][1] != after[0][1]
    assert [key for key, _ in before] == [key for key, _ in after]
    assert len({key for key, _ in before}) == 6


@pytest.mark.parametrize("is_published", ["sea", "first"])
def test_a_published_set_is_held_out_too(is_published, live, opened, monkeypatch):
    sets = live.settings["prompts"] | {"sea": [*OF, PROMPTS[0].upper()]}
    live.configure(prompts=sets | {is_published: mirrored(live, monkeypatch, "set.txt", sets[is_published])})
    with pytest.raises((ClaimError, Invalid), match="is fitted on 1 of the prompts that the sweep is judged on"):
        opened(s={"vector": MEANS, "coefficients": [1]})


def test_sets_with_the_same_activations_give_no_direction(live, opened):
    live.configure(prompts=live.settings["prompts"] | {"land": OF[::-1]})
    with pytest.raises(ClaimError, match="sea and land have the same mean activations"):
        opened(s={"vector": MEANS, "coefficients": [1]})


@pytest.mark.parametrize(
    "own",
    [{"vector": MEANS}, {"features": {5: -3}}, {"features": [5, 6]}, {"each_feature": [5, 6]}, {"random_features": 2}],
)
def test_match_adds_the_other_sweeps_norm_with_its_sign_in_its_places(own, opened):
    how = {"coefficients": [-0.5, 0, 1], "scale": "residual", "layers": [0, 2], "positions": "prompt"}
    dose, matched = opened(dose={"features": {1: 1, 2: 2}, **how}, matched=own | {"match": "dose"})
    assert matched.sweep.coefficients == ((-0.5, 1) if "random_features" in own else (-0.5, 0, 1))
    for direction in range(matched.sweep.directions or 1):
        for theirs, down, up in zip(
            dose.edits.at(-0.5), matched.edits.at(-0.5, direction), matched.edits.at(1, direction), strict=True
        ):
            assert (down.hook, down.positions) == (theirs.hook, "prompt")
            assert np.linalg.norm(down.vectors) == pytest.approx(np.linalg.norm(theirs.vectors), rel=1e-5)
            assert down.vectors == pytest.approx(-0.5 * up.vectors, abs=1e-5)


def test_matched_features_keep_their_own_directions_and_weights(opened, decoder):
    _, matched = opened(dose={"features": [1], "coefficients": [3]}, b={"features": {5: -2, 6: 1}, "match": "dose"})
    assert edit(matched, 3).vectors[0] == pytest.approx(3 * unit(unit(decoder[6]) - 2 * unit(decoder[5])), abs=1e-5)


def test_features_of_an_sae_elsewhere_cannot_match(opened, live, shared):
    tiny_models.save_sae(live.folder / "earlier", "blocks.0.hook_resid_post")
    other = {"features": [5], "match": "a", "sae": str(shared / "sae")}
    with pytest.raises(ClaimError, match=r"has features of an SAE after block 1, but .* steers after block 0"):
        opened(a={"random": 1, "sae": "earlier", "coefficients": [1]}, b=other)


def test_random_features_are_live_seeded_and_never_steered_in_the_claim(opened, decoder):
    def drawn(count, **keys):
        *_, population, control = opened(
            a={"features": [0], "coefficients": [2]},
            b={"features": [1], "also": [{"features": [2]}], "coefficients": [2]},
            c={"each_feature": {"sample": 5}, "coefficients": [2], "seed": 3},
            control={"random_features": count, "match": "a", **keys},
        )
        assert edit(control, 2, 1).vectors[0] == pytest.approx(2 * unit(decoder[control.edits.features[1]]), abs=1e-5)
        return control.edits.features, set(range(40)) - {0, 1, 2, *population.edits.features}

    few, others = drawn(4)
    every, _ = drawn(len(others))
    assert sorted(every) == sorted(others)
    assert every[:4] == few != drawn(4, seed=1)[0]
    with pytest.raises(ClaimError, match=f"needs {len(others) + 1} features that fire .* has {len(others)}"):
        drawn(len(others) + 1)


def test_controls_of_an_ablation_remove_as_many_directions(opened, decoder):
    ablated = {"features": [1, 2], "mode": "ablate", "coefficients": [0, 0.5]}
    _, others, random = opened(a=ablated, b={"random_features": 3, "match": "a"}, c={"random": 3, "match": "a"})
    assert len(set(others.edits.features)) == 6
    own = edit(others, 0.5, 2)
    assert (own.mode, own.levels, own.vectors.shape) == ("ablate", (0.5,), (2, tiny_models.WIDTH))
    for feature in others.edits.features[4:]:
        assert np.linalg.norm(own.vectors @ unit(decoder[feature])) == pytest.approx(1, abs=1e-5)
    assert np.linalg.matrix_rank(np.concatenate([edit(random, 0.5, index).vectors for index in range(3)])) == 6


def test_matched_clamps_write_the_same_norm(opened, decoder):
    clamped = {"features": {1: 1, 2: -2}, "mode": "clamp", "coefficients": [0, 5]}
    _, others, one = opened(a=clamped, b={"random_features": 2, "match": "a"}, c={"features": [7], "match": "a"})
    lengths = np.linalg.norm(decoder, axis=1)
    written = np.array([5, -10]) * lengths[[1, 2]]
    own = edit(others, 5, 1)
    assert own.features == others.edits.features[2:]
    assert own.levels * lengths[list(own.features)] == pytest.approx(written, rel=1e-2)
    assert edit(one, 5).levels[0] * lengths[7] == pytest.approx(np.linalg.norm(written), rel=1e-2)
    assert edit(others, 0).levels == (0, 0)


def test_scale_activation_is_each_features_largest_on_the_reference_text(opened, decoder):
    keys = {"scale": "activation", "coefficients": [2]}
    added, clamped = opened(a=keys | {"features": {3: 1, 4: -1}}, b=keys | {"each_feature": [4, 3], "mode": "clamp"})
    largest = Corpus.reference(added.runtime.backend, added.model, edit(clamped, 2).sae).scan.statistics.largest
    expected = 2 * (largest[3] * decoder[3] - largest[4] * decoder[4])
    assert np.linalg.norm(edit(added, 2).vectors[0] - expected) < 0.01 * np.linalg.norm(expected)
    assert [(edit(clamped, 2, each).features, *edit(clamped, 2, each).levels) for each in (0, 1)] == [
        ((feature,), pytest.approx(2 * largest[feature], rel=5e-3)) for feature in (4, 3)
    ]
    with pytest.raises(ClaimError, match="feature 50 never fires on the reference text"):
        opened(a=keys | {"features": [50]})[0].edits.at(2)


def test_a_decoder_norm_undoes_an_saes_own_scaling(tmp_path):
    from octopus_check.core.data.models import SaeSource
    from octopus_check.engine.saes.sae import decoder_norms

    folder = tiny_models.save_sae(tmp_path, normalize_activations="constant_norm_rescale")
    sae = Sae(SaeSource(str(folder), None, "version"))
    rows = sae.network.W_dec.norm(dim=-1).numpy()
    features = [*range(64), 3]
    expected = rows[features] * 100 / tiny_models.WIDTH**0.5
    assert list(decoder_norms(sae, features, typical_norm=100)) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("mode", ["add", "ablate", "clamp"])
def test_each_feature_has_the_cells_of_that_feature_alone(mode, opened):
    keys = {"mode": mode, "coefficients": [0, 1]}
    each, alone = opened(a=keys | {"each_feature": [9, 4]}, b=keys | {"features": [4]})
    prompt = next(iter(each.prompts))
    for at in (0, 1):
        assert each.cell(Point(at, 1, prompt)).key == alone.cell(Point(at, 0, prompt)).key
    assert each.cell(Point(1, 0, prompt)).key != alone.cell(Point(1, 0, prompt)).key


def test_a_system_prompt_gives_the_samples_of_a_conversation_with_it(live):
    live.configure(prompts={"one": PROMPTS[:1], "told": [{"system": "cat dog", "user": PROMPTS[0]}]})
    prompted = live.samples(system="cat dog", prompts="one", samples=3)
    assert [row["prompt"] for row in prompted] == PROMPTS[:1] * 3
    assert [row["completion"] for row in prompted] == live.texts(prompts="told", samples=3)[0]
    assert [row["completion"] for row in prompted] != live.texts(prompts="one", samples=3)[0]


REFUSES = (
    "{% if messages[0].role == 'system' %}{{ raise_exception('no system role') }}{% endif %}" + tiny_models.TEMPLATE
)
DROPS = tiny_models.TEMPLATE.replace("in messages", "in messages if m.role != 'system'")


@pytest.mark.parametrize(("template", "chat"), [(REFUSES, None), (DROPS, None), (tiny_models.TEMPLATE, False)])
def test_without_a_system_role_the_text_comes_before_the_prompt(template, chat, live, tiny, opened):
    shutil.copytree(tiny / "model", live.folder / "model")
    tiny_models.save_tokenizer(live.folder / "model", template)
    [source] = opened(s={"model": "./model"})
    backend, form = source.runtime.backend, PromptFormat(chat)
    assert instructed(backend, source.model, form, (("user", "soup"),), "cat") == (("user", "cat\n\nsoup"),)
    own = (("system", "dog"), ("user", "soup"))
    assert instructed(backend, source.model, form, own, "cat") == (("system", "dog\n\ncat"), ("user", "soup"))


def test_a_prompted_arm_needs_no_reason_pairs_by_prompt_and_is_guarded(live):
    live.configure(metrics={"cat": {"regex": "cat"}, "always": {"regex": "."}})
    sweeps = {"a": CELLS | {"system": "cat"}, "b": CELLS, "c": CELLS | {"random": 19, "coefficients": [1]}}
    versus = {"metric": "cat", "of": "a", "coherence": "always"}
    live.claim(sweeps, {"exceeds": versus | {"over": "b"}}, {"exceeds": versus | {"over": "c"}})
    plain, random = live.run().checks
    assert (plain.verdict, random.verdict) == ("inconclusive", "inconclusive")
    assert [arm.sweep for arm in plain.broken_arms] == ["a", "b"]
    assert "Sweep 'a' has the system prompt 'cat'." in plain.notes


def test_a_vector_at_its_own_length_is_no_fair_rival(live):
    def outcome(**keys):
        sweeps = {"a": CELLS | {"features": [1], "coefficients": [50]}, "b": CELLS | {"vector": MEANS} | keys}
        live.claim(sweeps, {"exceeds": {"metric": "disclaimer", "of": "a", "over": "b"}})
        return live.result()

    assert "differ in norm" in outcome(coefficients=[0.5]).grounds[0]
    assert outcome(match="a").verdict != "error"
    assert any("differ in how they steer" in note for note in outcome(mode="ablate", coefficients=[1]).caveats)


@pytest.mark.parametrize("cells", [CELLS, READ], ids=["generating", "reading"])
def test_every_baseline_is_planned_and_then_judged_from_the_lock_with_no_model_or_sae(cells, live, tiny, shared):
    for name, source in (("model", tiny), ("sae", shared)):
        shutil.copytree(source / name, live.folder / name)
    live.configure(model="./model", sae="./sae")
    own = {
        "dose": {"features": [1], "coefficients": [1], "scale": "activation"},
        "means": {"vector": MEANS, "match": "dose"},
        "others": {"random_features": 19, "match": "dose"},
        "prompted": {"system": "cat"},
    }
    sweeps = {name: cells | keys for name, keys in own.items()}
    sweeps["each"] = cells | {"each_feature": {"sample": 3}, "coefficients": [1], "scale": "activation"}
    metric = "norm_ratio" if "samples" in cells else "loss"
    checks = [{"exceeds": {"metric": metric, "of": "dose", "over": name}} for name in list(own)[1:]]
    live.claim(sweeps, *checks, {"mean": {"metric": metric, "sweep": "each", "below": 100}})
    with Session() as session:
        [claim], _ = session.claims(live.folder)
        session.validate(claim.checks)
        assert [each.detects for each in session.plan(claim.checks)[0] if each.evidence == "error"] == []
    fresh = live.run(update_lock=True).checks
    assert [each.grounds for each in fresh if each.verdict == "error"] == []
    for name in ("model", "sae"):
        shutil.rmtree(live.folder / name)
    locked = live.run(evidence="lock", cache=live.folder.parent / "empty").checks
    assert [(each.verdict, each.effects, each.remarks, each.notes) for each in locked] == [
        (each.verdict, each.effects, each.remarks, each.notes) for each in fresh
    ]
    population, controls = locked[3].origins["each"].features, locked[1].origins["others"].features
    assert len({1, *population, *controls} - set(SILENT)) >= 22
    assert f"Sweep 'each' has the features {', '.join(map(str, population))}." in locked[3].notes


@pytest.mark.parametrize(
    "keys",
    [
        {"each_feature": [9, 4], "coefficients": [0, 5]},
        {"each_feature": {"sample": 2}, "coefficients": [5]},
        {"random_features": 2, "coefficients": [5]},
        {"vector": MEANS, "coefficients": [5]},
        {"system": "cat"},
    ],
)
def test_an_export_is_read_back_as_the_same_evidence(keys, live):
    def judged(**more):
        live.claim({"s": CELLS | keys | more}, {"mean": COSINE})
        return live.result()

    fresh = judged()
    with Session() as session:
        [claim], _ = session.claims(live.folder)
        session.export(claim, claim.sweeps["s"], live.folder / "rows.json")
    again = judged(recorded="rows.json")
    assert (again.evidence, again.grounds) == ("recorded", fresh.grounds)
    assert again.origins["s"].features == fresh.origins["s"].features
    first = json.loads((live.folder / "rows.json").read_text())[0]
    assert first.get("system") == keys.get("system")
    if isinstance(keys.get("each_feature"), list):
        assert first["feature"] == 9
        assert judged(recorded="rows.json", each_feature=[9, 5]).verdict == "error"


@pytest.mark.parametrize(
    ("keys", "columns", "message"),
    [
        ({"system": "cat"}, [{"system": "dog"}], "its system prompt is not that of sweep 's'"),
        ({"random_features": 2}, [{"feature": 5}, {"feature": 7}], "has feature 7, which the claim steers"),
        ({"each_feature": {"sample": 2}}, [{"feature": 5}, {"feature": 5}], "have the same feature"),
        ({"each_feature": {"sample": 1}}, [{"features": [5, 6]}], "are not those of its direction"),
    ],
)
def test_a_recording_must_agree_with_its_baseline(keys, columns, message, study):
    dose = 0 if "system" in keys else 500
    table = [row for index, own in enumerate(columns) for row in rows({dose: 1}, direction_idx=index, **own)]
    study.write("rows.json", table)
    recorded = {"prompts": "all", "recorded": "rows.json", "coefficients": [dose]}
    sweeps = {"s": recorded | keys, "other": recorded | {"features": [7]}}
    study.claim(sweeps, {"rate": {"metric": "disclaimer", "sweep": "s", "below": 0.9}})
    assert message in study.error()


def test_python_takes_prompts_to_fit_on_and_the_keys_of_a_sweep_to_match(live):
    dose = {"features": [1], "coefficients": [7]}
    inline = live.samples(vector={"mean_difference": {"of": OF, "over": OVER}}, match=dose, **CELLS)
    named = live.samples(vector=MEANS | {"normalize": True}, coefficients=[7], **CELLS)
    assert [row["completion"] for row in inline] == [row["completion"] for row in named]


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        ("--each-feature 9 4 --scale activation", "[at 2; feature 4"),
        ("--mean-difference sea land", "[at 0.6"),
        ("--system cat", f"> {PROMPTS[0]}  [at 0"),
    ],
)
def test_steer_shows_each_baseline(arguments, shown, live, capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", ["octopus-check", "steer", "study", "--prompts", "one", *arguments.split()])
    with pytest.raises(SystemExit) as stopped:
        main()
    assert not stopped.value.code
    assert shown in capsys.readouterr().out
