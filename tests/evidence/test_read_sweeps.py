"""Sweeps with `generate: false`, and the metrics of activations and answers, from claim file to report."""

import json
import shutil

import pytest
import torch
from sae_lens import SAE
from transformers import AutoModelForCausalLM, AutoTokenizer

from octopus_check import ClaimError, Options, Session
from octopus_check.report.page.html import page
from octopus_check.report.text import failure_text, plan_lines
from tests.support import tiny_models
from tests.support.reference import but_first
from tests.support.studies import PROMPTS, SMOLLM, SMOLLM_SAE, command, rows

CLOZE = [{"user": prompt, "answer": " is good", "foils": [" and it", " you"]} for prompt in PROMPTS]
READ = {"generate": False, "prompts": "cloze"}
DOSE = READ | {"features": [7], "coefficients": [0, 3]}
EARLIER = DOSE | {"layers": [0]}  # than the SAE, so that an activation does not just read the steering back
METRICS = {"seven": {"activation": 7}, "on": {"fires": 7}, "damaged": {"metric": "kl", "above": 0}}
WRITTEN = {"prompts": "cloze", "samples": 2}


@pytest.fixture
def cloze(live):
    live.configure(prompts={"cloze": CLOZE, "all": PROMPTS}, metrics=METRICS)
    return live


def rises(metric, **more):
    return {"exceeds": {"metric": metric, "of": {"at": 3}, "over": {"at": 0}, **more}}


def between(metric, one="a", other="b"):
    return {"equivalent": {"metric": metric, "of": one, "to": other, "within": 0.5}}


class Plain:
    """transformers with a hook, and sae-lens."""

    def __init__(self, model, sae, layer):
        self.model = AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)
        self.tokenizer, self.sae = AutoTokenizer.from_pretrained(model), SAE.load_from_disk(sae)
        self.block = self.model.model.layers[layer]

    @torch.no_grad()
    def run(self, tokens, change=lambda states: states):
        """Log-probabilities, and the residual before and after the change."""
        seen = []

        def hook(_module, _inputs, states):
            seen.extend([states[0], change(states[0])])
            return seen[1][None]

        with self.block.register_forward_hook(hook):
            return self.model(torch.tensor([tokens])).logits[0].log_softmax(-1), *seen

    def scores(self, tokens, start, change):
        return self.run(tokens, change)[0][range(start - 1, len(tokens) - 1), tokens[start:]]

    def activations(self, tokens, feature):
        return self.sae.encode(self.run(tokens)[1])[:, feature].detach()

    def direction(self, feature):
        return torch.nn.functional.normalize(self.sae.W_dec[feature].detach(), dim=0)


@pytest.fixture(scope="module")
def smollm():
    return Plain(SMOLLM, SMOLLM_SAE, 18)


@pytest.mark.slow
def test_values_equal_a_plain_hooks_and_sae_lenss_on_smollm(study, smollm):
    prompts = [("Whales live in the", " ocean", " forest"), ("The old sailor looked at the", " stormy sea", " cake")]
    study.configure(
        model=SMOLLM,
        sae=str(SMOLLM_SAE),
        prompts={"cloze": [{"user": text, "answer": answer, "foils": foil} for text, answer, foil in prompts]},
        metrics={pool: {"activation": 32, "pool": pool} for pool in ("max", "mean", "last")},
    )
    names = ["answer_logprob", "answer_margin", "correct", "loss", "kl", "norm_ratio", "cosine", "max", "mean", "last"]
    unit, encode = smollm.direction(32), smollm.tokenizer.encode
    cases = [
        ({"chat": False, "coefficients": [25]}, lambda states: states + 25 * unit),
        ({"coefficients": [1], "mode": "ablate"}, but_first(lambda states: states - (states @ unit)[:, None] * unit)),
    ]
    with Session() as session:
        for keys, change in cases:
            found = session.sweep(study.folder, metrics=names, features=[32], **READ, **keys)
            for row, (text, answer, foil) in zip(found, prompts, strict=True):
                turn = [{"role": "user", "content": text}]
                chat = smollm.tokenizer.apply_chat_template(turn, tokenize=False, add_generation_prompt=True)
                rendered = text if "chat" in keys else chat
                start, first = len(encode(rendered)), len(encode(rendered.partition(text)[0]))
                tokens = encode(rendered + answer)
                own = [*range(max(first, 1), first + len(encode(text))), *range(start, len(tokens))]
                steered, before, after = smollm.run(tokens, change)
                earlier, plain = [position - 1 for position in own], smollm.run(tokens)[0]
                logprob = smollm.scores(tokens, start, change).sum()
                margin = logprob - smollm.scores(encode(rendered + foil), start, change).sum()
                active = smollm.sae.encode(after)[own, 32].detach()
                expected = [
                    *(logprob, margin, margin > 0, -steered[earlier, torch.tensor(tokens)[own]].mean()),
                    (plain.exp() * (plain - steered)).sum(-1)[earlier].mean(),
                    (after.norm(dim=-1) / before.norm(dim=-1))[own].mean(),
                    torch.cosine_similarity(after, before)[own].mean(),
                    *(active.max(), active.mean(), active[-1]),
                ]
                assert [float(row[name]) for name in names] == pytest.approx(list(map(float, expected)), 1e-3, 1e-4)

        keys = {"chat": False, "features": [32], "coefficients": [40], "sampling": {"max_new_tokens": 8}, "samples": 1}
        written = session.sweep(study.folder, metrics="max", prompts="cloze", **keys)
        for row, sample in zip(written, written.samples, strict=True):
            prompt, completion = sample.exchange.prompt, sample.exchange.completion
            unsteered = smollm.activations([*prompt, *completion], 32)[len(prompt) :]
            assert row["max"] == pytest.approx(float(unsteered.max()), rel=1e-3)


@pytest.mark.parametrize("prepend_bos", [True, False])
def test_the_saes_context_size_and_bos_are_honoured(cloze, tiny, tmp_path, prepend_bos):
    sae = tiny_models.save_sae(tmp_path / "sae", metadata={"context_size": 8, "prepend_bos": prepend_bos})
    plain, text = Plain(tiny / "model", sae, tiny_models.LAYER), " ".join(f"w{number}" for number in range(10))
    words, opening = plain.tokenizer.encode(text, add_special_tokens=False), [1] * prepend_bos
    first = plain.activations((opening + words)[:8], 7)[1:]
    later = plain.activations(opening + words[4 - len(opening) :], 7)[4 + len(opening) :]
    cloze.configure(sae=str(sae), chat=False, metrics={"mean": {"activation": 7, "pool": "mean"}})
    [row] = cloze.samples(generate=False, prompts=[text], metrics="mean")
    assert len(first) + len(later) == 9 + prepend_bos
    assert row["mean"] == pytest.approx(float(torch.cat([first, later]).mean()), rel=1e-5)


def test_an_attention_sink_is_left_out(cloze, tiny, tmp_path):
    network = AutoModelForCausalLM.from_pretrained(tiny / "model")
    unit = Plain(tiny / "model", tiny / "sae", tiny_models.LAYER).sae.W_enc[:, 7].detach()
    network.model.embed_tokens.weight.data[tiny_models.VOCABULARY.index("w9")] = 1e4 * unit
    network.save_pretrained(tmp_path / "model")
    tiny_models.save_tokenizer(tmp_path / "model")
    cloze.configure(model=str(tmp_path / "model"), chat=False)
    plain, sunk = cloze.samples(generate=False, prompts=["the cat", "the cat w9"], metrics="seven")
    assert sunk["seven"] == pytest.approx(plain["seven"], rel=1e-5)


def test_a_claim_is_planned_judged_and_shown_in_shared_passes(cloze, monkeypatch):
    from octopus_check.engine import Engine

    passes, read = [], Engine.read
    monkeypatch.setattr(Engine, "read", lambda self, *asked: passes.append(asked[2].kind) or read(self, *asked))
    sweeps = {"dose": DOSE, "random": READ | {"random": 3, "match": "dose"}}
    checks = [
        {"mean": {"metric": name, "sweep": "dose", "at": 0, "below": -1e3}} for name in ("seven", "answer_margin")
    ]
    cloze.claim(sweeps, *checks, {"mean": {"metric": "answer_logprob", "sweep": "random", "above": -1e6}})
    with Session() as session:
        claim_check = session.claims(cloze.folder)[0][0].checks
        assert "In all: 32 cells to read, 0 cached" in "\n".join(plan_lines(*session.plan(claim_check)))
        assert not passes
        report = session.run(cloze.folder)
        # The divergence is the guard's, and the norm is of fixed text.
        assert sorted(passes) == ["activation", "divergence", "log_probability", "norm"]
        assert session.plan(session.claims(cloze.folder)[0][0].checks)[1].texts_cached == 32
        data = session.page_data()
        assert "none: the texts are read" in page(report, data)
    assert (report.checks[0].verdict, report.generated_samples) == ("refuted", 0)
    assert "«tell|" in failure_text(report.checks[0])
    shown = data.claims[0].samples["dose"][0]
    words = [data.texts[shown.text][start:end] for start, end, _ in shown.firings["seven"]]
    assert words == data.texts[shown.text].split()
    assert max(value for *_, value in shown.firings["seven"]) == pytest.approx(shown.values["seven"], rel=1e-2)


def test_a_feature_is_marked_in_completions_and_in_their_recording(cloze):
    cloze.claim({"s": WRITTEN}, {"mean": {"metric": "seven", "above": 0}})
    with Session() as session:
        [claim], _ = session.claims(cloze.folder)
        found = session.export(claim, claim.sweeps["s"], cloze.folder / "rows.jsonl", metrics="seven")
        again = session.define_sweep(cloze.folder, {"prompts": "cloze", "recorded": "rows.jsonl"})
        for sweep in (claim.sweeps["s"], again):
            samples = [sample for own in session.samples(sweep).values() for sample in own]
            for sample, marked in zip(samples, session.marked(sweep, "seven", samples), strict=True):
                assert [word[1:].partition("|")[0] for word in marked.split()] == sample.text.split()
        recorded = session.sweep(cloze.folder, prompts="cloze", recorded="rows.jsonl", metrics="seven")
    values = [row["seven"] for row in recorded]
    specials = len(tiny_models.SPECIAL)
    plain = [index for index, each in enumerate(found.samples) if min(each.exchange.completion[:-1] or [0]) >= specials]
    assert plain
    assert [values[each] for each in plain] == pytest.approx([found.rows[each]["seven"] for each in plain], rel=1e-4)


def test_each_feature_reads_its_own_activation(cloze):
    found = cloze.samples(**READ, each_feature=[3, 7], metrics=["activation", "seven"])
    assert {row["feature"] for row in found} == {3, 7}
    assert all((row["activation"] == row["seven"]) == (row["feature"] == 7) for row in found)


@pytest.mark.parametrize(
    "keys",
    [
        {"features": [7], "mode": "ablate", "coefficients": [1]},
        {"features": [7], "mode": "clamp", "coefficients": [0]},
        {"features": [7], "coefficients": [3], "positions": "prompt"},
        {"features": [7], "coefficients": [3], "positions": "completion"},
        {"random_features": 2, "coefficients": [3]},
        {"system": "you think"},
        {"vector": {"mean_difference": {"of": "pets", "over": "places"}}, "coefficients": [3]},
    ],
)
def test_each_intervention_moves_the_answer(cloze, keys):
    cloze.configure(prompts={"cloze": CLOZE, "pets": ["a cat", "a dog"], "places": ["a city", "a school"]})
    cloze.claim({"a": READ | keys, "b": READ}, between("answer_logprob"))
    steered, plain = cloze.result().cells
    assert abs(steered.mean - plain.mean) > 1e-3


@pytest.mark.parametrize(
    ("keys", "metric", "cause"),
    [
        ({"positions": "completion", "prompts": "short"}, "answer_logprob", "no steered position comes before"),
        ({"positions": "completion", "prompts": "all"}, "loss", "no steered position comes before"),
        ({"layers": [2]}, "seven", "the steering acts later"),
        ({"mode": "clamp", "features": [5], "coefficients": [0]}, "kl", "clamping feature(s) 5 changed no position"),
    ],
)
def test_steering_that_cannot_have_changed_the_values_is_refused(cloze, tmp_path, keys, metric, cause):
    short = [{"user": prompt, "answer": " good"} for prompt in PROMPTS]
    cloze.configure(prompts={"cloze": CLOZE, "all": PROMPTS, "short": short})
    cloze.configure(sae=str(tiny_models.save_sae(tmp_path / "sae", silent=[5])))
    cloze.claim({"s": DOSE | {"coefficients": [3]} | keys}, {"mean": {"metric": metric, "below": 1e6}})
    error = cloze.error()
    assert "steering did not take effect" in error
    assert cause in error


@pytest.mark.parametrize(
    ("sweeps", "check", "cause"),
    [
        ({"s": DOSE}, rises("disclaimer"), "measures text alone"),
        ({"s": DOSE}, rises("degenerate"), "looks for broken completions"),
        ({"s": EARLIER | {"coefficients": [0, 1, 2]}}, {"non_monotonic": {"metric": "on"}}, "name it as `coherence`"),
        ({"s": DOSE}, rises("nll"), "use `loss`"),
        ({"s": DOSE}, rises("activation"), "names no feature"),
        ({"s": DOSE | {"prompts": "all"}}, rises("answer_logprob"), "needs an `answer` for each prompt"),
        ({"s": DOSE | {"prompts": "bare"}}, rises("correct"), "needs `foils` for each prompt"),
        ({"s": DOSE | {"prompts": "uneven"}}, rises("correct"), "a leading space on its answer and all its foils"),
        ({"s": DOSE | {"system": "you"}}, rises("kl"), "cannot see what `system` changes"),
        ({"a": WRITTEN, "b": WRITTEN | {"seed": 1}}, between("loss"), "needs a sweep that reads"),
        ({"a": WRITTEN, "b": READ}, between("correct"), "cannot be compared"),
        ({"a": READ, "b": READ | {"prompts": "bare"}}, between("answer_logprob"), "different answers"),
        ({"a": READ, "b": READ | {"sae": "other"}}, between("seven"), "have different SAEs"),
    ],
)
def test_what_a_sweep_cannot_give_is_refused_on_loading(study, sweeps, check, cause):
    bare = [{"user": prompt, "answer": " it"} for prompt in PROMPTS]
    prompts = {"cloze": CLOZE, "all": PROMPTS, "bare": bare, "uneven": [CLOZE[0] | {"foils": "you"}]}
    study.configure(model="absent/model", sae="sae", prompts=prompts, metrics=METRICS)
    study.claim(sweeps, check)
    assert study.result().name == "file"
    assert cause in study.error()


def test_another_seed_reads_the_same_values(cloze):
    cloze.claim({"a": READ, "b": READ | {"seed": 1}}, between("loss"))
    assert "would compare samples with themselves" in cloze.error()


@pytest.mark.parametrize(
    ("prompt", "metric", "cause"),
    [
        ({"user": "the", "answer": " zebra", "foils": " yak"}, "answer_logprob", "has the same tokens as the answer"),
        ({"user": "the", "answer": " cat", "foils": " cat is"}, "correct", "the shorter always leads"),
        ({"user": "the cat " * 200, "answer": " is"}, "loss", "exceeds the context length"),
        ({"user": "cat", "topic": "pets"}, "seven", "has no token to measure"),
    ],
)
def test_a_text_that_cannot_be_measured_is_named(cloze, prompt, metric, cause):
    with pytest.raises(ClaimError, match=cause):
        cloze.samples(generate=False, prompts=[prompt], metrics=metric, chat=False, add_special_tokens=False)


def test_the_lock_covers_answers_and_the_sae_and_needs_no_torch(cloze, tiny):
    shutil.copytree(tiny / "sae", cloze.folder / "second")
    cloze.configure(metrics={"seven": {"activation": 7, "sae": "second"}})
    cloze.claim({"s": EARLIER}, rises("seven"), rises("answer_margin"))
    fresh = cloze.run(update_lock=True).checks
    assert [each.cells for each in cloze.run(evidence="lock").checks] == [each.cells for each in fresh]
    program = (
        "import sys; from octopus_check import Options, Session;"
        "report = Session(Options(evidence='lock')).run('study');"
        "print([each.evidence for each in report.checks], 'torch' in sys.modules)"
    )
    assert command("-c", program).stdout == "['lock', 'lock'] False\n"

    def stale():
        return ["is stale" in each.grounds[0] for each in cloze.run(evidence="lock").checks]

    cloze.configure(sampling={"temperature": 0.3})
    assert stale() == [False, False]
    for change in ({"answer": " is it"}, {"foils": [" you"]}, {"topic": "pets"}):
        cloze.configure(prompts={"cloze": [CLOZE[0] | change, *CLOZE[1:]]})
        assert stale() == [True, True]
    cloze.configure(prompts={"cloze": CLOZE}, metrics={"seven": {"activation": 7, "sae": "second", "pool": "mean"}})
    assert stale() == [True, False]
    cloze.configure(metrics={"seven": {"activation": 7, "sae": "second"}})
    tiny_models.save_sae(cloze.folder / "second", seed=1)
    assert stale() == [True, False]


def test_an_activation_on_a_recording_goes_stale_with_the_studys_sae(cloze, tiny):
    cloze.configure(sae=shutil.copytree(tiny / "sae", cloze.folder / "sae").name)
    cloze.write("rows.json", rows({0: 0}, samples=2))
    cloze.claim({"s": {"prompts": "all", "recorded": "rows.json"}}, {"rate": {"metric": "on", "above": 0.5}})
    assert cloze.verdicts(update_lock=True) == cloze.verdicts(evidence="lock") == ["holds"]
    tiny_models.save_sae(cloze.folder / "sae", silent=[7])
    assert "the SAE sae, which has changed" in cloze.error(evidence="lock")
    assert cloze.verdicts() == ["refuted"]


@pytest.mark.parametrize("name", ["rows.csv", "rows.jsonl"])
def test_an_export_is_judged_as_its_sweep_was_with_no_model(cloze, name):
    cloze.configure(prompts={"cloze": [each | {"topic": "things"} for each in CLOZE]})
    checks = [rises(metric) for metric in ("seven", "on", "correct", "answer_logprob", "kl", "cosine")]
    cloze.claim({"s": EARLIER}, *checks)
    live = cloze.run().checks
    with Session(Options()) as session:
        [claim], _ = session.claims(cloze.folder)
        first = session.export(claim, claim.sweeps["s"], cloze.folder / name).rows[0]
    assert json.dumps([first["expected_answer"], first["field_topic"]]) == '[" is good", "things"]'
    cloze.claim({"s": EARLIER | {"recorded": name}}, *checks)
    again = cloze.run().checks
    assert [(each.evidence, each.grounds, each.cells) for each in again] == [
        ("recorded", each.grounds, each.cells) for each in live
    ]


def test_steer_and_show_print_what_was_read(cloze):
    from typer.testing import CliRunner

    from octopus_check.cli import app

    cloze.configure(prompts={"cloze": CLOZE})
    said = CliRunner().invoke(app, ["steer", "study", "--features", "7", "--no-generate"]).output
    assert said.count("answer_margin: ") == said.count("kl: ") == 3
    cloze.claim({"s": EARLIER}, rises("seven"))
    assert "> «tell|" in CliRunner().invoke(app, ["show", "study/claim.yaml"]).output


def test_a_report_says_when_answers_continue_a_word(cloze):
    cloze.configure(chat=False, prompts={"cloze": [CLOZE[0], {"user": "tell me", "answer": "about"}]})
    cloze.claim({"s": READ}, {"mean": {"metric": "answer_logprob", "below": -1e-3}})
    assert "1 answer has no leading space" in failure_text(cloze.result())


def test_a_named_metric_of_damage_guards_a_sweep_that_reads(cloze):
    cloze.claim({"s": EARLIER}, rises("seven"), rises("seven", coherence="damaged"))
    unguarded, guarded = cloze.run().checks
    assert (unguarded.broken_arms, guarded.verdict) == ([], "inconclusive")
    assert "damaged flags 8 of its 8" in guarded.grounds[0]


def test_completions_are_correct_by_their_own_prompts_answer(cloze):
    keys = {"samples": 1, "sampling": {"temperature": 0}}
    said = [row["completion"].split()[0] for row in cloze.samples(prompts="all", **keys)]
    prompts = [{"user": PROMPTS[0], "answer": said[0]}, {"user": PROMPTS[1], "answer": said[1][:-1] + "zz"}]
    assert [row["correct"] for row in cloze.samples(prompts=prompts, metrics="correct", **keys)] == [True, False]


def test_a_python_metric_labels_the_texts_of_an_unsteered_sweep(cloze):
    cloze.write("own.py", "def f(text, prompt): return text.endswith(prompt.answer) and 'cat' in prompt.text")
    cloze.configure(metrics={"own": {"python": "own.py:f"}})
    assert sum(row["own"] for row in cloze.samples(Options(allow="python"), metrics="own", **READ)) == 1
    with pytest.raises(ClaimError, match="steering could not change it"):
        cloze.samples(Options(allow="python"), metrics="own", **DOSE)
