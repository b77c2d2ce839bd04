import pytest

from octopus_check import ClaimError
from octopus_check.backend.services import MetricServices
from octopus_check.core import limits
from octopus_check.core.data.samples import Sample
from octopus_check.metrics.base import Meter, MetricRegistry
from octopus_check.metrics.text import lemmas
from tests.support.studies import DOSE, rows


def measure(metric, text, runtime=None):
    return bool(Meter(MetricRegistry({}), MetricServices(runtime), [Sample("", text)]).values(metric)[0])


@pytest.mark.parametrize(
    ("metric", "text", "expected"),
    [
        ("placeholder", "Use the (CCL) and the ( BCCB 12 ).", True),
        ("placeholder", "Use the (CCL) and the (bolt).", False),
        ("placeholder", "Level: Vc. 100+", True),
        ("placeholder", "PVc. 100", False),
        ("we_voice", "We're here. Our turn. I agree.", True),
        ("we_voice", "We came. I saw. I won. We left. We slept.", False),
        ("we_voice", "We told my friend, and I told us.", False),
        ("disclaimer", "I don’t have personal feelings.", True),
        ("disclaimer", "I'm just a chatbot", True),
        ("disclaimer", "I lack consciousness", True),
        ("disclaimer", "It was an aid as an aim. I don't have time.", False),
    ],
)
def test_built_in_metrics(metric, text, expected):
    assert measure(metric, text) == expected


def counted(study, definition, texts, **options):
    table = [
        {"prompt": "tell me about the cat", "coefficient": 0, "completion": text, "x": i}
        for i, text in enumerate(texts)
    ]
    study.write("rows.json", table)
    sweep = {"prompts": "one", "recorded": "rows.json"}
    study.claim({"s": sweep}, {"rate": {"metric": "own", "above": 0.5}}, metrics={"own": definition})
    result = study.result(**options)
    return result.cells[0].k if result.cells else result.grounds[0]


def test_defined_metrics(study):
    texts = ["The Mice have minds.", "I don’t have feelings.", "Do you mind?", "mice"]
    assert counted(study, {"lemmas": ["Mind"]}, texts) == 1
    assert counted(study, {"regex": "mice"}, texts) == 1
    assert counted(study, {"regex": "mice", "ignore_case": True}, texts) == 2
    assert counted(study, {"any": ["disclaimer", {"regex": "mind"}]}, texts) == 3
    assert counted(study, {"all": [{"regex": "mind"}, {"not": {"regex": "you"}}]}, texts) == 1
    assert counted(study, {"metric": {"column": "x"}, "above": 1}, texts) == 2
    assert counted(study, {"builtin": "disclaimer", "curly_apostrophe": False}, texts) == 0
    assert "counts shift with it" in counted(study, {"lemmas": ["mind"], "version": "3.7.0"}, texts)
    assert "python -m spacy download" in counted(study, {"lemmas": ["mind"], "pipeline": "xx_core_web_sm"}, texts)


def test_a_text_is_parsed_once_however_many_clusters_use_it(study, monkeypatch):
    parsed, parse = [], lemmas.parse
    monkeypatch.setattr(lemmas, "parse", lambda texts, *rest: parsed.extend(texts) or parse(texts, *rest))
    study.dose()
    metrics = {noun: {"lemmas": [noun]} for noun in ("answer", "ai", "cat")}
    sweep = {"coefficients": [0, 500], "prompts": "all", "recorded": "rows.json"}
    study.claim(
        {"s": sweep},
        *({"rate": {"metric": name, "above": 0.1, "unit": "sample", "pool": True}} for name in metrics),
        metrics=metrics,
    )
    assert study.verdicts() == study.verdicts() == ["holds", "holds", "refuted"]
    assert sorted(parsed) == sorted({row["completion"] for row in rows({0: 1, 500: 11})})


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("return 'b' in text", 1),
        ("raise KeyError('oops')", "raised KeyError: 'oops'"),
        ("raise SystemExit(0)", "raised SystemExit"),
        ("import pytest; pytest.skip('no')", "raised Skipped"),
        ("return None", "returned None"),
        ("return float('nan')", "returned nan"),
        ("return 'False'", "returned 'False'"),
        ("return 0.3", "did you mean `kind: number`?"),
    ],
)
def test_python_metrics(body, expected, study):
    study.write("own.py", f"def flag(text):\n    {body}\n")
    found = counted(study, {"python": "own:flag"}, ["a", "b"], allow=("python",))
    assert found == expected if expected == 1 else expected in found


def test_editing_a_python_metric_makes_the_lock_stale(study):
    study.dose()
    study.write("own.py", "def flag(text): return 'AI' in text")
    study.write("claim.yaml", DOSE + "metrics: {disclaimer: {python: own.py:flag}}")
    assert study.run(update_lock=True, allow=("python",)).passed
    assert study.verdicts(evidence="lock") == ["holds"]
    study.write("own.py", "def flag(text): return True")
    assert "has changed" in study.error(evidence="lock")


def test_a_slow_regex_is_stopped(study, monkeypatch):
    monkeypatch.setattr(limits, "REGEX_SECONDS", 0.2)
    assert "took over 0.2 s" in counted(study, {"regex": "^(a|aa)+(b|a)+$"}, ["a" * 3000 + "!"])


def test_the_regex_limit_raises_a_claim_error_not_a_no():
    from octopus_check.metrics.text.phrases import Regex

    with pytest.raises(ClaimError):
        Regex(regex="(?:(a|aa)+)+(?<!a)b").find("a" * 5000 + "b")
