"""Other packages add checks, metrics and modes. The provider of docs/python.md is installed and used by pytest."""

import json
import os
import re
import shutil
import textwrap

import jsonschema
import pytest
import yaml

import octopus_check
from tests.support.docs import code_blocks
from tests.support.repositories import commit, edit
from tests.support.studies import GIBBERISH, PROMPTS, cli, command, rows

pytestmark = pytest.mark.slow

ALLOWED = {"allow_incoherent": "the loops are the point"}
LOCKED = "--claims-evidence=lock"


def documented(language):
    return "\n\n".join(code_blocks("python.md", language, "Extending"))


def install(folder, package, code):
    """Build a wheel with the documented pyproject.toml, and install it in a folder of its own."""
    (folder / "source" / package).mkdir(parents=True)
    (folder / "source" / package / "__init__.py").write_text(code)
    (folder / "source/pyproject.toml").write_text(documented("toml").replace("wordy", package))
    offline = ("--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir", "--disable-pip-version-check")
    done = command("-m", "pip", "install", *offline, "--target", folder / "site", folder / "source")
    assert done.returncode == 0, done.text
    return folder / "site"


@pytest.fixture(scope="module")
def wordy_site(tmp_path_factory):
    return install(tmp_path_factory.mktemp("wordy"), "wordy", documented("python"))


class Installed:
    """A copy of the installed provider that a test may change."""

    def __init__(self, site):
        self.site, self.module = site, site / "wordy/__init__.py"
        [self.metadata] = site.glob("*.dist-info")

    def add(self, code):
        self.module.write_text(f"{self.module.read_text()}\nfrom octopus_check import *\n{textwrap.dedent(code)}")

    def edit_metadata(self, name, old, new):
        text = (self.metadata / name).read_text()
        assert old in text
        (self.metadata / name).write_text(text.replace(old, new))


@pytest.fixture
def wordy(wordy_site, study, tmp_path, monkeypatch):
    site = shutil.copytree(wordy_site, tmp_path / "site", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    # A disclaimer has ten words here, and any other answer has nine.
    longer = [row | {"completion": row["completion"].replace("talk", "talk more")} for row in rows({0: 1, 500: 12})]
    study.write("rows.json", longer)
    study.write("claim.yaml", documented("yaml"))
    return Installed(site)


def use(study, *checks, **metrics):
    study.claim(yaml.safe_load(documented("yaml"))["sweeps"], *checks, metrics=metrics)


def results(study, *arguments):
    """Each check's result in a real pytest run, by its name."""
    done = study.pytest("--claims-json=report.json", *arguments)
    checks = json.loads((study.folder.parent / "report.json").read_text())["checks"]
    assert (done.returncode == 0) == all(check["verdict"] == "holds" for check in checks), done.text
    return {check["name"]: check for check in checks}


def verdicts(study, *arguments):
    return {name: result["verdict"] for name, result in results(study, *arguments).items()}


def refusal(study):
    done = cli("validate", study.folder)
    assert done.returncode != 0
    assert "Traceback" not in done.text
    return " ".join(done.text.split())


def test_the_documented_claim_holds_and_reports_name_the_provider(wordy, study, tmp_path):
    found = results(study, "--claims-html=report.html")
    assert [result["verdict"] for result in found.values()] == ["holds", "holds"]
    assert "`majority` is provided by octopus-wordy 1.0." in found["majority-long"]["notes"]
    assert "`longer_than` is provided by octopus-wordy 1.0." in found["majority-long"]["notes"]
    assert json.loads((tmp_path / "report.json").read_text())["versions"]["octopus-wordy"] == "1.0"
    assert "octopus-wordy 1.0" in (tmp_path / "report.html").read_text(encoding="utf-8")
    planned = cli("plan", study.folder)
    assert (planned.returncode, "majority-long" in planned.text) == (0, True), planned.text


def test_a_providers_checks_are_refuted_guarded_and_kept_fair_like_ours(wordy, study):
    wordy.add("""
        class Higher(Comparison):
            key = "higher"
            than: Selection

            def compare(self, evidence, pair):
                return Beyond(self.gap(evidence, pair), 1, 0)
    """)
    use(
        study,
        {"majority": {"name": "rare", "metric": "disclaimer", "at": 0}},
        {"majority": {"name": "broken", "metric": "disclaimer", "at": 500}},
        {"never_over": {"name": "long", "metric": "words", "at": 0, "limit": 5}},
        {"higher": {"name": "allowed", "metric": "disclaimer", "of": {"at": 500}, "than": {"at": 0}} | ALLOWED},
    )
    study.write("rows.json", rows({0: 0, 500: 12}, broken=[500]))
    assert verdicts(study) == {"rare": "refuted", "broken": "inconclusive", "long": "refuted", "allowed": "holds"}
    use(study, {"higher": {"metric": "words", "of": {"prompts": "first"}, "than": {"prompts": "second"}}})
    assert "the comparison is unfair" in refusal(study)


def test_only_a_providers_entries_go_stale_when_it_changes(wordy, study):
    use(
        study,
        {"rate": {"name": "their metric", "metric": "nested", "at": 500, "above": 0.5}},
        {"never_over": {"name": "their fact", "metric": "disclaimer", "at": 0, "limit": 1}},
        {"majority": {"name": "our tallies", "metric": "disclaimer", "at": 500}},
        nested={"any": [{"longer_than": 9}, "placeholder"]},
    )
    words = wordy.module.with_name("words.txt")
    words.write_bytes(b"one\ntwo\n")
    fresh = {"their metric": "holds", "their fact": "holds", "our tallies": "holds"}
    stale = fresh | {"their metric": "error", "their fact": "error"}
    assert verdicts(study, "--claims-update-lock") == fresh

    words.write_bytes(b"one\r\ntwo\r\n")
    words.with_name(".DS_Store").write_bytes(b"\0")
    assert verdicts(study, LOCKED) == fresh

    words.write_bytes(b"three\n")
    assert verdicts(study, LOCKED) == stale

    words.write_bytes(b"one\ntwo\n")
    wordy.edit_metadata("METADATA", "Version: 1.0", "Version: 1.1")
    found = results(study, LOCKED)
    assert {name: result["verdict"] for name, result in found.items()} == stale
    assert "is stale: metric 'nested' has changed" in found["their metric"]["grounds"][0]
    assert verdicts(study, "--claims-update-lock") == verdicts(study, LOCKED) == fresh


def test_an_edit_with_no_new_version_is_measured_again(wordy, study):
    assert verdicts(study, "--claims-update-lock")["majority-long"] == "holds"
    wordy.module.write_text(wordy.module.read_text().replace("> self.longer_than", "> 10 * self.longer_than"))
    assert verdicts(study)["majority-long"] == "refuted"


def test_installing_a_provider_leaves_a_lock_as_it_was(wordy_site, study, monkeypatch):
    study.dose()
    study.run(update_lock=True)
    before = (study.folder / "octopus.lock").read_bytes()
    monkeypatch.setenv("PYTHONPATH", str(wordy_site), prepend=os.pathsep)
    assert cli("run", study.folder, "--update-lock").returncode == 0
    assert (study.folder / "octopus.lock").read_bytes() == before


def test_two_providers_that_share_a_key_are_both_named(wordy, study, tmp_path, monkeypatch):
    rival = install(tmp_path / "rival", "rival", documented("python").partition("class Words")[0])
    monkeypatch.setenv("PYTHONPATH", str(rival), prepend=os.pathsep)
    [result] = results(study).values()
    assert result["verdict"] == "error"
    assert "both octopus-rival 1.0 (rival.LongerThan) and octopus-wordy 1.0 (wordy.LongerThan)" in result["grounds"][0]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("class R(Majority): key = 'rate'", "both octopus-check (octopus_check.checks.ranges.Rate) and octopus-wordy"),
        ("class L(Words): built_in = 'loops'", "Loops) and octopus-wordy 1.0 (wordy.L)"),
        ("class M(Metric): key = 'mine'", "'mine' of octopus-wordy 1.0 (wordy.M) needs a field named `mine`"),
        ("class M(Metric): key = 'reads'", "takes a key that is reserved"),
        ("class M(Words): built_in = 'mine'", 'needs the field `builtin: Literal["mine"]`'),
        ("class C(Check): key = 'mine'", "must define `statement`"),
        ("class C(Majority): key = 'a::b'", "needs a name of letters"),
        ("import absent_package", "`wordy = wordy` of octopus-wordy 1.0 raised ModuleNotFoundError"),
        ("raise SystemExit(0)", "repair or uninstall octopus-wordy"),
    ],
)
def test_a_faulty_provider_is_named_with_the_cause(wordy, study, code, message):
    wordy.add(code)
    assert message in refusal(study)


def test_a_provider_that_skips_on_import_fails_claims_and_no_other_test(wordy, study):
    wordy.add("import pytest; pytest.importorskip('absent_package')")
    study.write("../test_other.py", "def test_other(): assert 1 + 1 == 2")
    done = study.pytest("test_other.py")
    assert (done.returncode, "1 passed, 1 error" in done.stdout) == (1, True), done.text


def test_an_entry_point_may_name_one_class_but_nothing_else(wordy, study):
    wordy.edit_metadata("entry_points.txt", "wordy = wordy", "one = wordy:Majority")
    use(study, {"majority": {"metric": "disclaimer"}}, {"mean": {"metric": "words", "above": 1}})
    assert "unknown metric 'words'" in refusal(study)
    wordy.edit_metadata("entry_points.txt", "wordy:Majority", "wordy:each_dose")
    assert "must name a `Check`, `Metric` or `Mode`" in refusal(study)


def test_a_subclass_alone_registers_nothing(study):
    study.dose()
    replacement = "class Mine(Check):\n    key = 'exceeds'\n    def statement(self, evidence): return Fact(False, '')"
    study.write("../conftest.py", f"from octopus_check import Check, Fact\n{replacement}")
    assert list(verdicts(study).values()) == ["holds"]


FAULTY_VALUES = {
    "[True] * (len(samples) + 1)": "returned 97 values for 96 samples",
    "[True]": "returned 1 values for 96 samples",
    "['no'] * len(samples)": "returned 'no', not True, False or a finite number",
    "[float('nan')] * len(samples)": "returned nan",
    "[2] * len(samples)": "returned 2, not True or False",
    "__import__('sys').exit(0)": "raised SystemExit",
    "__import__('pytest').skip('no')": "raised Skipped",
    "meter.values('disclaimer')": "'disclaimer' is not one of its `members`",
}


def test_a_faulty_metric_ends_only_its_own_checks(wordy, study):
    wordy.add("""
        class Faulty(Metric):
            key = "faulty"
            faulty: str

            def measure(self, samples, meter):
                return eval(self.faulty)
    """)
    metrics = {f"m{number}": {"faulty": code} for number, code in enumerate(FAULTY_VALUES)}
    use(study, *({"majority": {"metric": name, "at": 500}} for name in [*metrics, "disclaimer"]), **metrics)
    *faulty, sound = results(study).values()
    assert sound["verdict"] == "holds"
    for result, message in zip(faulty, FAULTY_VALUES.values(), strict=True):
        assert result["verdict"] == "error"
        assert "the metric `faulty` of octopus-wordy 1.0" in result["grounds"][0]
        assert message in result["grounds"][0]


def test_a_check_cannot_hold_on_undeclared_cells_or_on_nothing(wordy, study):
    wordy.add("""
        class Undeclared(Check):
            key = "undeclared"

            def statement(self, evidence):
                return Beyond(self.level(evidence, Selection(at=500), "disclaimer"), 1, 0.5)

        class Empty(Majority):
            key = "empty"

            def statement(self, evidence):
                return All([])
    """)
    use(study, {"undeclared": {}}, {"empty": {"metric": "disclaimer", "at": 0}})
    study.write("rows.json", rows({0: 0, 500: 12}, broken=[500]))
    assert list(verdicts(study).values()) == ["error", "error"]


def test_a_check_that_reads_only_texts_is_guarded_and_locked(wordy, study):
    wordy.add("""
        class Mentions(Check):
            key = "mentions"
            of: Selection

            def statement(self, evidence):
                texts = lambda: [sample.text for sample in evidence.samples(self.of)]
                count = evidence.fact("count", lambda: sum("AI" in text for text in texts()))
                total = evidence.fact("total", lambda: len(texts()))
                return Fact(0 < count < total, f"{count} of {total}")
    """)
    use(study, {"mentions": {"name": "sound", "of": {"at": 0}}}, {"mentions": {"name": "broken", "of": {"at": 500}}})
    study.write("rows.json", rows({0: 1, 500: 6}, broken=[500]))
    expected = {"sound": "holds", "broken": "inconclusive"}
    assert verdicts(study, "--claims-update-lock", "--claims-html=report.html") == expected
    assert verdicts(study, LOCKED) == expected
    assert cli("plan", study.folder).returncode == 0
    study.write("rows.json", rows({0: 0, 500: 6}, broken=[500]))
    assert verdicts(study)["sound"] == "refuted"


def test_the_unbroken_samples_of_two_arms_stay_in_step(wordy, study):
    wordy.add("""
        class Changes(Check):
            key = "changes"
            of: Selection
            to: Selection

            def statement(self, evidence):
                pairs = lambda: zip(evidence.samples(self.of), evidence.samples(self.to), strict=True)
                count = evidence.fact("count", lambda: sum(one.text != other.text for one, other in pairs()))
                return Fact(count > 0, f"{count} changed")
    """)
    use(study, {"changes": {"name": "own", "of": {"at": 0}, "to": {"at": 500}}})
    table = rows({0: 6, 500: 6})
    study.write("rows.json", [*table[:-2], table[-2] | {"completion": ""}, table[-1]])
    assert results(study)["own"]["grounds"] == ["0 changed"]


def test_a_fact_is_never_judged_on_an_early_round(wordy, study):
    wordy.add("class Hasty(NeverOver): key = 'hasty'; stops_early = True")
    last_is_long = [
        row | {"completion": row["completion"] + " So." * (row["sample_idx"] == 15)} for row in rows({0: 0}, 16)
    ]
    study.write("rows.json", last_is_long)
    sweeps = {"s": {"prompts": "all", "samples": {"max": 16}, "recorded": "rows.json"}}
    study.claim(sweeps, *({key: {"metric": "words", "limit": 9}} for key in ("never_over", "hasty")))
    assert verdicts(study) == {"never_over-words": "refuted", "hasty-words": "error"}


def test_members_and_options_that_look_like_other_metrics_stay_apart(wordy, study):
    wordy.add("""
        class Yes(Metric):
            def measure(self, samples, meter):
                return [True] * len(samples)

        class No(Metric):
            def measure(self, samples, meter):
                return [False] * len(samples)

        class Both(Metric):
            key = "both"
            members_are_rates = True
            both: str
            above: Number = 0

            def members(self):
                return [Yes(), No(), self.both]

            def measure(self, samples, meter):
                return [yes and own and not no for yes, no, own in zip(*map(meter.values, self.members()))]
    """)
    check = {"majority": {"metric": "own", "at": 500}}
    use(study, check, own={"above": 1, "both": "inner"}, inner={"regex": "AI"})
    assert verdicts(study, "--claims-update-lock") == {"majority-own": "holds"}
    use(study, check, own={"above": 1, "both": "inner"}, inner={"regex": "absent"})
    assert verdicts(study) == {"majority-own": "refuted"}


def test_a_definition_that_fits_two_metrics_names_both(wordy, study):
    wordy.add("class Case(Metric): key = 'ignore_case'; ignore_case: bool; regex: str")
    use(study, {"majority": {"metric": "own"}}, own={"regex": "AI", "ignore_case": True})
    assert "`ignore_case` of octopus-wordy 1.0 or `regex` of octopus-check" in refusal(study)


def test_the_schema_the_reference_and_validate_know_the_added_keys(wordy, study):
    wordy.add("class Rate(Majority): key = 'same_class_name'")
    schema = json.loads(cli("schema").stdout)
    claim = yaml.safe_load(documented("yaml"))
    claim["checks"] += [{"same_class_name": {"metric": "long"}}, {"rate": {"metric": "long", "above": 0.5}}]
    jsonschema.validate(claim, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(claim | {"checks": [{"same_class_name": {"metric": "long", "above": 0.5}}]}, schema)

    reference = cli("schema", "--markdown").stdout
    assert "### `longer_than`\n\nThe text has more than this many words.\n\nProvided by octopus-wordy 1.0." in reference
    assert reference.count("| `reads` |") == 1

    study.write("claim.yaml", documented("yaml").replace("limit:", "limt:"))
    assert re.search(r"claim.yaml:8.*unknown key 'limt'. Did you mean 'limit'", refusal(study))


def test_the_public_names_are_listed_and_load_on_first_use():
    assert {"Check", "Metric", "Session"} <= set(dir(octopus_check)) == set(octopus_check.__all__)
    assert all(getattr(octopus_check, name) is not None for name in dir(octopus_check))
    assert not hasattr(octopus_check, "absent")
    loaded = command("-c", "import sys, octopus_check; dir(octopus_check); print(*sys.modules)").stdout.split()
    assert [name for name in loaded if name.startswith(("octopus_check", "pydantic", "numpy"))] == ["octopus_check"]


AMPLIFIED = {"features": [7], "mode": "amplify_last", "coefficients": [0, 30], "prompts": "all", "samples": 8}


def test_a_new_check_and_a_new_mode_work_with_the_lock_plan_diff_and_every_report(wordy, live, tmp_path):
    live.configure(metrics={"never": {"regex": "zzz"}, "always": {"not": "never"}})
    rare = {"sweep": "dose", "at": 30, "at_most": 0.4, "unit": "sample"} | GIBBERISH
    checks = [{"rare": rare | {"name": metric, "metric": metric}} for metric in ("never", "always")]
    claim = live.claim(
        {"dose": AMPLIFIED, "control": {"random": 2, "match": "dose", "prompts": "all", "samples": 1}}, *checks
    )
    expected, remedy = {"never": "holds", "always": "refuted"}, "of the samples. Steer less."

    planned = " ".join(cli("plan", live.folder).text.split())
    assert re.search(r"a rate of [\d.]+% or less", planned), planned

    found = results(live, "--claims-update-lock", "--claims-html=report.html", "--claims-markdown=report.md")
    assert {name: result["verdict"] for name, result in found.items()} == expected
    assert "`amplify_last` is provided by octopus-wordy 1.0." in found["never"]["notes"]
    page, summary = ((tmp_path / name).read_text(encoding="utf-8") for name in ("report.html", "report.md"))
    for report in (found["always"]["advice"], page, summary, live.pytest(LOCKED).text):
        assert remedy in " ".join(report.split())
    assert "never on each prompt" in page
    assert verdicts(live, LOCKED) == expected

    def reviewed():
        return " ".join(cli("diff", "--base", "HEAD", live.folder, cwd=tmp_path).text.split())

    live.write("../.gitignore", "site\nreport.*\n.*_cache\n")
    commit(tmp_path)
    edit(claim, "at_most: 0.4", "at_most: 0.3")
    assert re.search("Stricter.*at_most", reviewed())
    edit(claim, "at_most: 0.3", "at_most: 0.5")
    assert re.search("at_most.*raised", reviewed())
    edit(claim, "amplify_last", "ablate")
    assert re.search("amplify_last.*ablate", reviewed())

    edit(claim, "ablate", "amplify_last")
    edit(wordy.module, "size * (states", "0 * size * (states")
    assert set(verdicts(live, LOCKED).values()) == {"error"}
    assert all("did not take effect" in result["grounds"][0] for result in results(live).values())


AT_THE_NOUN = """
    class AtTheNoun(Mode):
        key = "at_the_noun"
        takes_scale = True

        def change(self, states, vectors, size):
            return size * vectors.sum(0) - states

        def on_prompt(self, edit, prompt, tokens):
            return replace(edit, tokens=[at + 1 for at, text in enumerate(tokens) if text.strip() == "the"])

    class Masking(AtTheNoun):
        key = "masking"

        def on_prompt(self, edit, prompt, tokens):
            return replace(edit, tokens=[text.strip() == "the" for text in tokens])

    class ByBatch(Mode):
        key = "by_batch"

        def change(self, states, vectors, size):
            return size * states.norm() * vectors.sum(0)

    class Summing(Mode):
        key = "project_sum"

        def change(self, states, vectors, size):
            return size * vectors.sum(0)

    class Picky(Mode):
        key = "picky"

        def change(self, states, vectors, size):
            return size * vectors.sum(0) * (vectors[0, 0] > 0)
"""
SWEEPING = """
import json, sys
from octopus_check import Options, Session
with Session(Options(engine=sys.argv[1], cache=sys.argv[2])) as session:
    keys = dict(vector="vector.npy", layers=[0], mode="at_the_noun", coefficients=[1, 2], prompts="asked")
    read = session.sweep("study", generate=False, metrics=["answer_logprob"], **keys)
    written = session.sweep("study", samples=1, sampling={"temperature": 0, "max_new_tokens": 6}, **keys)
    tokens = [sample.exchange.completion for at in (1, 2) for sample in written[at]]
    texts = [(sample.exchange.prompt, sample.prompt, at) for at in (1, 2) for sample in written[at]]
    values = {f"{row['prompt']} {row['coefficient']:g}": row["answer_logprob"] for row in read}
    print(json.dumps([texts, tokens, values]))
"""


@pytest.mark.parametrize("engine", ["fast", "plain"])
def test_a_mode_that_names_each_prompts_own_tokens_equals_a_plain_hook(engine, wordy, live, tiny, tmp_path):
    import numpy as np
    import torch

    from tests.support import reference, tiny_models

    wordy.add(AT_THE_NOUN)
    vector = np.random.default_rng(0).standard_normal(tiny_models.WIDTH).astype(np.float32)
    np.save(live.folder / "vector.npy", vector)
    vector /= np.linalg.norm(vector)  # a mode gets directions, since no norm would compare a file's length
    asked = [f"{PROMPTS[0]} and you", f"{PROMPTS[0]} and the dog", "you and the soup is good", f"{PROMPTS[1]} today"]
    live.configure(chat=False, prompts={"asked": [{"user": text, "answer": " cat"} for text in asked]})
    done = command("-c", SWEEPING, engine, tmp_path / "cache", cwd=tmp_path)
    assert done.returncode == 0, done.text
    texts, completions, values = json.loads(done.stdout)
    network, the, cat = reference.load(tiny / "model"), *map(tiny_models.VOCABULARY.index, ("the", "cat"))
    assert len(texts) == len(values) == 8
    for (prompt, text, dose), completion in zip(texts, completions, strict=True):

        def change(states, prompt=prompt, dose=dose):
            states = states.clone()
            if states.shape[1] > 1:
                states[0, [at + 1 for at, token in enumerate(prompt) if token == the]] = dose * torch.tensor(vector)
            return states

        tokens, logits = reference.greedy(network, prompt, len(completion), {0: change})
        assert list(tokens) == completion
        assert values[f"{text} {dose}"] == pytest.approx(logits[0].log_softmax(-1)[cat].item(), abs=1e-4)


def test_a_mode_whose_change_depends_on_the_batch_is_an_error(wordy, live):
    wordy.add(AT_THE_NOUN)
    live.claim({"dose": AMPLIFIED | {"mode": "by_batch"}}, {"rate": {"metric": "disclaimer", "below": 0.9}})
    [result] = results(live).values()
    assert result["verdict"] == "error"
    assert "another result alone than among others" in result["grounds"][0]


def test_an_edit_that_cannot_do_what_its_mode_says_is_an_error(wordy, live):
    faults = {
        "names the tokens []": {"prompts": "none"},
        "It must name some of the prompt's": {"prompts": "last"},
        "by their index": {"mode": "masking"},
        "cannot with `positions: completion`": {"positions": "completion"},
        "the sum of their changes would be neither": {"also": [{"features": [3], "mode": "ablate"}]},
    }
    wordy.add(AT_THE_NOUN)
    live.configure(chat=False, prompts={"all": PROMPTS, "none": ["a cat"], "last": ["tell me the"]})
    for number, keys in enumerate(faults.values()):
        sweeps = {"dose": AMPLIFIED | {"mode": "at_the_noun"} | keys}
        live.claim(sweeps, {"rate": {"metric": "disclaimer", "below": 0.9}}, name=f"{number}.yaml")
    (live.folder / "claim.yaml").unlink()
    live.pytest("--claims-json=report.json")
    checks = json.loads((live.folder.parent / "report.json").read_text())["checks"]
    for cause, result in zip(faults, sorted(checks, key=lambda each: each["file"]), strict=True):
        assert (result["verdict"], cause in result["grounds"][0]) == ("error", True), result["grounds"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [("power: Count = 1", "has a field `power`"), ("stricter = {'at_most': 'less'}", "has 'less' in `stricter`")],
)
def test_a_check_that_misdescribes_itself_is_refused(body, cause, wordy, study):
    wordy.add(f"class Odd(Rare):\n    key = 'odd'\n    {body}\n")
    assert cause in refusal(study)


def test_a_mode_is_held_to_the_rules_for_controls_silent_features_geometry_and_exports(wordy, live):
    wordy.add(AT_THE_NOUN)
    live.configure(chat=False)
    reads = {"generate": False, "prompts": "all"}
    sweeps = {
        "three": reads | {"features": [3, 5, 7], "mode": "project_sum", "coefficients": [2]},
        "random": reads | {"random": 3, "match": "three"},
        "rival": reads | {"features": [1, 2, 4], "match": "three"},
        "each": reads | {"each_feature": list(range(12)), "mode": "picky", "coefficients": [0, 2]},
        "early": AMPLIFIED | {"mode": "at_the_noun", "coefficients": [0, 1000], "prompts": "longer", "samples": 2},
    }
    harmless = {"metric": "kl", "of": {"sweep": "each", "at": 2}, "to": {"sweep": "each", "at": 0}, "within": 50}
    checks = [
        {"mean": {"name": "rival", "metric": "kl", "sweep": "rival", "below": 9}},
        {"equivalent": harmless | {"name": "each", "share_of_features": 0.9, "unit": "sample"}},
        {"mean": {"name": "early", "metric": "cosine", "sweep": "early", "at": 1000, "above": 0.99} | GIBBERISH},
    ]
    live.claim(sweeps, *checks, prompts={"longer": [f"{prompt} today" for prompt in PROMPTS]})
    found = results(live)
    assert "only `random` can match several directions" in found["rival"]["grounds"][0]
    assert (found["each"]["verdict"], bool(found["each"]["features"]["silent"])) == ("inconclusive", True)
    assert found["early"]["verdict"] != "holds"
    assert found["early"]["cells"][0]["mean"] < 0.9

    angles = """
import numpy as np
from octopus_check import Session
with Session() as session:
    [claim], _ = session.claims("study")
    theirs, own = (session.store.source(claim.sweeps[name]).edits.at(2, 0)[0].vectors for name in ("three", "random"))
    assert np.allclose(theirs @ theirs.T, own @ own.T, atol=1e-4) and not np.allclose(theirs, own, atol=0.1)
    keys = dict(features=[3], mode="project_sum", coefficients=[0, 2], prompts="all", samples=2)
    session.export(claim, session.define_sweep("study", keys), "study/saved.jsonl")
"""
    done = command("-c", angles, cwd=live.folder.parent)
    assert done.returncode == 0, done.text
    saved = {"features": [3], "mode": "project_sum", "coefficients": [0, 2], "recorded": "saved.jsonl"}
    live.claim({"saved": saved}, {"rate": {"metric": "disclaimer", "below": 0.9} | GIBBERISH})
    assert list(verdicts(live).values()) == ["holds"]


def test_an_edit_to_another_package_of_the_provider_makes_its_entries_stale(wordy, study):
    (helper := wordy.site / "wordy_helper.py").write_text("FACTOR = 1")
    wordy.edit_metadata("top_level.txt", "wordy", "wordy\nwordy_helper")
    assert verdicts(study, "--claims-update-lock")["majority-long"] == "holds"
    helper.write_text("FACTOR = 0")
    assert verdicts(study, LOCKED)["majority-long"] == "error"


def test_a_chart_that_fails_loses_no_report_and_no_failure(wordy, study, tmp_path):
    wordy.add("""
        class Leaving(Majority):
            key = "leaving"
            stricter = {"prompts": "longer"}

            def draw(self, plot, evidence):
                raise SystemExit(0)
    """)
    use(study, {"leaving": {"metric": "disclaimer", "at": 0}})
    assert list(verdicts(study, "--claims-update-lock", "--claims-html=report.html").values()) == ["refuted"]
    assert "could not be drawn" in (tmp_path / "report.html").read_text(encoding="utf-8")
    commit(tmp_path)
    use(study, {"leaving": {"metric": "disclaimer", "at": 0, "prompts": ["all"]}})
    done = cli("diff", "--base", "HEAD", study.folder, cwd=tmp_path)
    assert (done.returncode, "TypeError" in done.text) == (1, False), done.text
