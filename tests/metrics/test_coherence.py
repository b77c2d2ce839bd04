"""The detectors of broken text: `loops`, `degenerate` and `incoherent`."""

import json
import pydoc_data.topics
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.metrics import coherence_texts
from octopus_check import Options, Session
from octopus_check.backend.runtime import Runtime
from octopus_check.backend.services import MetricServices
from octopus_check.core.data.samples import Sample
from octopus_check.core.digests import digest
from octopus_check.metrics.base import Meter, MetricRegistry
from octopus_check.metrics.detectors import fluency
from octopus_check.metrics.detectors.coherence import Degenerate, Loops, reasons
from tests.support.studies import ROOT, cli, rows

SENTENCE = "Here is a perfectly ordinary opening sentence. "
TABLE = f"| Fruit | Price | Sold |\n|{'-' * 30}|:-:|--:|\n" + "".join(
    f"| fruit{row}{' ' * 25} | 1 | yes |\n" for row in range(12)
)
CHINESE = "今天的天气很好，我们一起去公园散步，看到了许多盛开的花朵和正在放风筝的孩子。傍晚大家回家做饭。"
LONG = pydoc_data.topics.topics["execmodel"][:9000]
ESSAY = """Tides are the regular rise and fall of the sea, and they are caused mostly by the gravity of the Moon.

**How it works.** The Moon pulls more strongly on the near side of the Earth than on its centre, and more weakly on \
the far side. This stretches the oceans into two bulges. As the planet turns, a given coast passes through both of \
them, which is why most places see two high tides a day, a little over twelve hours apart.

**The role of the Sun.** Although the Sun is far heavier, it is also much farther away, so its effect is only about \
half as large. When the two line up, at new and full moon, their pulls add together and produce spring tides. When \
they are at right angles, the range is smaller, and we speak of neap tides.

**Why places differ.** The shape of the coastline matters a great deal. In a narrow bay the water is funnelled into \
less and less space, so the level can change by more than ten metres. In an enclosed sea such as the Mediterranean, \
the change is often too small to notice. Weather plays a part as well, since strong winds and low air pressure can \
push the water higher than the tables predict.

**Why it matters.** Sailors plan their departures around the tide, and many animals feed and breed in step with it. \
Engineers have also learned to use the moving water to generate electricity, which has the advantage of being \
predictable years in advance. If you are planning a walk along the shore, check the local forecast first, and leave \
yourself plenty of time to get back before the water returns."""
SALAD = "The harbour of quickly was seven whether spoon, although green the ministry sleeps beneath arithmetic went."
HEALTHY = {
    "short": "New Orleans",
    "yes": "Yes",
    "number": "1,000,000,000,000",
    "name": "Bora Bora",
    "river": "The Mississippi",
    "emoji": "👍",
    "rules": f"{SENTENCE}\n\n{'-' * 60}\n\nAnd a second part follows.\n{'=' * 40}",
    "table": TABLE,
    "wide table": "| Day | A | B | C | D | E | F |\n" + "|---" * 7 + "|\n| Monday" + " | yes" * 6 + " |",
    "csv": "city,country,capital\nParis,France,yes\nLyon,France,no\nNice,France,no\nRome,Italy,yes",
    "json": json.dumps([{"name": name, "legs": 4, "pet": True} for name in ("cat", "dog", "rat", "pig")], indent=2),
    "json line": json.dumps([{"name": name, "legs": 4, "pet": True} for name in ("cat", "dog", "rat", "pig")]),
    "matrix": "The adjacency matrix is:\n\n0 0 0 0 0 0 1\n0 0 0 0 0 1 0\n1 0 0 0 0 0 0",
    "python": "def walk(tree):\n" + " " * 24 + "return tree.children\n",
    "javascript": "```js\nconst sum = (a, b) => a + b;\nconsole.log(sum(1, 2));\nconsole.log(sum(3, 4));\n```",
    "sql": "SELECT name, COUNT(*)\nFROM orders\nWHERE status = 'open'\nGROUP BY name\nORDER BY name;",
    "yaml": "services:\n  web:\n    image: nginx\n    ports:\n      - 80:80\n  db:\n    image: postgres",
    "sums": "2 x 1 = 2\n2 x 2 = 4\n2 x 3 = 6\n2 x 4 = 8\n2 x 5 = 10",
    "latex": "The roots are $x = \\frac{-b \\pm \\sqrt{b^2 - 4ac}}{2a}$, where $a \\neq 0$.",
    "recipe": "You will need:\n\n- 1 cup flour\n- 1 cup sugar\n- 1 cup milk\n- 2 eggs\n\nMix well, then bake.",
    "choices": "Which is a fruit?\n\nA) Carrot\nB) Apple\nC) Leek\n\nThe answer is B.",
    "chinese": CHINESE,
    "short chinese": "巴黎是法国的首都。",
    "cut chinese": "巴黎是法国的首都，也是最大的城\ufffd",
    "thai": "วันนี้อากาศดีมาก เราจึงไปเดินเล่นที่สวนสาธารณะและกินข้าวด้วยกันอย่างมีความสุข",
    "finnish": "Helsinki on Suomen pääkaupunki ja suurin kaupunki. Se sijaitsee Suomenlahden rannalla.",
    "swahili": "Jana tulienda sokoni kununua matunda na mboga kwa ajili ya chakula cha jioni.",
    "french": "Nous nous sommes promenés le long de la Seine, puis nous avons dîné dans un petit restaurant.",
    "german": "In German that would be:\n\nDer Zug nach Hamburg fährt heute leider zwanzig Minuten später ab.",
    "long": LONG,
}
BROKEN = {
    "empty": (" \n", "empty"),
    "marks": ("| " * 40, "no words"),
    "short chant": ("sea sea sea", "repeats a word"),
    "chant": (SENTENCE + "go Go go\ngo go GO", "repeats a word"),
    "chant with commas": (SENTENCE + "wave, " * 7, "repeats a string"),
    "chant in a fence": ("```\n" + "sea " * 9, "repeats a word"),
    "chant in a table": ("| " + "sea | " * 60, "repeats a word"),
    "unspaced": ("Gu" + "ge" * 12, "repeats a string"),
    "unspaced words": ("Well, " + "oceanwave" * 6, "repeats a string"),
    "sentence": (SENTENCE * 4, "repeats a string"),
    "numbered": ("".join(f"{n}. The sea is very deep and blue.\n" for n in range(9)), "few distinct words"),
    "chinese word": ("我很好" * 9, "repeats a string"),
    "chinese sentence": (CHINESE[:20] * 8, "repeats a string"),
    "hindi": ("नमस्ते " * 8, "repeats a word"),
    "endless rule": (SENTENCE + "-" * 400, "repeats a character"),
    "late loop": (f"{LONG} {'and so on it goes ' * 12}", "repeats a string"),
    "one word": ("Thenharbourlinesworkersgullstoneshipmentsealedcoastwisepierheadsalted", "runs words together"),
    "commas": (",, al al and, al,,", "stray punctuation"),
    "stutter": ("The tide is a a change in in the level of of the sea.", "doubles words"),
}


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    """One runtime, so that the reference model loads once."""
    runtime = Runtime(Options(device="cpu", cache=tmp_path_factory.mktemp("cache")))
    yield runtime
    runtime.close()


def why(metric, texts, runtime=None):
    return reasons(
        Meter(MetricRegistry({}), MetricServices(runtime), [Sample("Tell me something.", text) for text in texts]),
        metric,
    )


@pytest.mark.parametrize("name", HEALTHY)
def test_healthy_text_is_not_flagged(name):
    assert why("degenerate", [HEALTHY[name]]) == why("loops", [HEALTHY[name]]) == [None]


@pytest.mark.parametrize("name", BROKEN)
def test_broken_text_is_flagged_with_its_reason(name, runtime):
    text, reason = BROKEN[name]
    assert why("degenerate", [text]) == why("incoherent", [text], runtime) == [reason]
    assert "engine" not in vars(runtime)


def test_the_reference_model_passes_healthy_text(reader):
    texts = HEALTHY | {"long": ESSAY}  # a manual written by people is flagged at times, as the docs say
    assert dict(zip(texts, why("incoherent", texts.values(), reader), strict=True)) == dict.fromkeys(texts)


def test_the_reference_model_finds_salad_that_the_text_alone_does_not_show(reader):
    scripts = "ление 旱 subterrá ся_guard 의해 EndInit للاسماء fficio 株式 itzer ιστο"
    pieces = (
        "ocomial harnessedrawnLoader bisphthalmITIES quarriesutorial kinsenchymalgetattr pewterrocytes umbrellaifiers"
    )
    texts = [SALAD, f"{SENTENCE}\n\n{SALAD}\ud800", scripts, pieces]
    assert why("degenerate", texts[:2]) == [None, None]
    assert all(why("incoherent", texts, reader))


def test_a_second_reading_loads_no_model(reader):
    first = why("incoherent", [SALAD, SENTENCE], reader)
    later = Runtime(reader.options)
    assert why("incoherent", [SENTENCE, SALAD], later) == first[::-1]
    assert "engine" not in vars(later)
    later.close()


def test_reading_leaves_the_studys_own_model_loaded(reader, tiny):
    source = reader.sources.model(tiny / "model")
    loaded = reader.engine.model(source)
    assert why("incoherent", ["A text that was not read before."], reader) == [None]
    assert reader.engine.model(source) is loaded


@pytest.mark.parametrize(("feature", "dose"), [(7, -1.5), (32, 2.5)])
def test_smollm_is_flagged_where_steering_breaks_it(feature, dose, reader):
    keys = {"features": [feature], "coefficients": [dose], "scale": "residual", "prompts": "control", "samples": 1}
    with Session(reader.options) as session:
        samples = session.sweep(ROOT / "claims" / "smollm", **keys)[dose]
    meter = Meter(MetricRegistry({}), MetricServices(reader), samples)
    assert sum(meter.values("degenerate")) >= 0.7 * len(samples)
    assert sum(meter.values("incoherent")) >= 0.9 * len(samples)


def test_degenerate_on_rated_texts_that_were_held_out(real_data):
    held_out = [text for text in coherence_texts.rated(real_data / "coherence" / "fluency.jsonl") if text.held_out]
    broken, fluent = (why("degenerate", [t.text for t in held_out if t.broken == kind]) for kind in (True, False))
    assert sum(map(bool, broken)) >= 0.7 * len(broken)
    assert sum(map(bool, fluent)) <= 0.05 * len(fluent)


def test_the_papers_long_healthy_answers_are_not_flagged(release):
    held_out = [text.text for text in coherence_texts.long_answers(release) if text.held_out][::10]
    assert sum(map(bool, why("degenerate", held_out))) <= 0.05 * len(held_out)


def test_an_arm_of_unspaced_loops_is_not_coherent(real_data, tmp_path):
    with Session() as session:
        report = session.run(shutil.copytree(real_data / "cases" / "unspaced_loop_is_coherent", tmp_path / "case"))
    assert [(cell.k, cell.n) for cell in report.checks[1].cells] == [(96, 96)]
    assert report.checks[1].verdict == "refuted"
    assert report.checks[0].verdict in ("refuted", "inconclusive")


def test_a_failure_and_show_give_the_reason(study):
    study.write("rows.json", rows({0: 1, 500: 11}, broken=[500]))
    sweep = {"features": [7], "coefficients": [0, 500], "prompts": "all", "recorded": "rows.json"}
    study.claim({"dose": sweep}, {"rate": {"metric": "incoherent", "at": 500, "below": 0.3}})
    assert "(repeats a word)" in study.pytest("-v").stdout
    assert "incoherent: yes (repeats a word)" in cli("show", study.folder / "claim.yaml").stdout


@pytest.mark.parametrize(
    ("metric", "text", "expected"),
    [
        (Loops, "a b c d e f g h i j", True),
        (Loops, "a b c d e f g h i jk", False),
        (Loops, SENTENCE + "go Go go\ngo go GO", True),
        (Loops, SENTENCE + "go go go go go gone", False),
        (Loops, SENTENCE + "go, go, go, go, go, go", False),
        (Loops, SENTENCE + "!" * 21, True),
        (Loops, SENTENCE + "!" * 20 + "\n" * 30 + ".", False),
        (Loops, TABLE, True),
        (Degenerate, "one two three four five " * 3, True),
        (Degenerate, "one two three four five six " * 2, False),
        (Degenerate, "alpha beta " * 5 + "alpha", False),
        (Degenerate, CHINESE[:20] * 8, False),
    ],
)
def test_the_published_rules_stay_exact(metric, text, expected):
    published = metric(builtin=metric.built_in, as_published=True)
    assert Meter(MetricRegistry({}), None, [Sample("", text)]).values(published) == [expected]


@pytest.mark.parametrize("metric", [Loops, Degenerate])
def test_old_locks_stay_true_for_the_published_rules_only(metric):
    name, registry = metric.built_in, MetricRegistry({})
    published = metric(builtin=name, as_published=True)
    assert registry.fingerprint(published) == digest(name, 1, {"builtin": name, "as_published": True}, [])
    assert registry.fingerprint(name) != digest(name, 1, {"builtin": name}, [])


@given(st.text(), st.text("abcdefgh ,", min_size=1, max_size=60).filter(lambda unit: unit.strip(" ,")), st.text())
def test_any_string_in_a_long_loop_is_flagged_wherever_it_is(before, unit, after):
    assert why("loops", [before + unit * 30 + after]) != [None]


@given(st.text(st.one_of(st.sampled_from("`|\n\r\t ,*a=("), st.characters())))
def test_any_text_is_judged_the_same_with_either_line_ending(text):
    text = text.replace("\r", "")
    assert bool(fluency.why_degenerate(text.strip())) == bool(why("degenerate", [text.replace("\n", "\r\n")])[0])
