"""Broken and healthy texts for the coherence detectors, each in a group that is either fitted to or held out."""

import hashlib
import http
import importlib
import inspect
import json
import pkgutil
import pydoc_data.topics
import random
import textwrap
import unicodedata
from pathlib import Path
from typing import NamedTuple

from benchmarks.common import ROOT, evenly

SHORTEST_RATED = 20
MODULES = (
    *("argparse", "base64", "calendar", "colorsys", "csv", "difflib", "fractions", "gzip", "heapq", "ipaddress"),
    *("mimetypes", "netrc", "pprint", "queue", "random", "shlex", "shutil", "statistics", "tarfile", "textwrap"),
    *("threading", "tokenize", "uuid", "wave", "zipfile"),
)
SHORT_ANSWERS = (
    "New Orleans|Yes|No.|42|B|(c)|3.14159|1,000,000|$19.99|-40 °C|H2O|x = 2|O(n log n)|1066|12:30|True|Bora Bora|"
    "Duran Duran|Mississippi|Ouagadougou|Llanfairpwllgwyngyll|Kraków|**Paris**|J. R. R. Tolkien|New York, New York|"
    "The band is Duran Duran.|It is in Walla Walla, Washington.|Antananarivo, Madagascar|Deoxyribonucleic acid|"
    "The answer is 100000000.|2, 3, 5, 7, 11, 13|Red, green and blue.|Ngozi Okonjo-Iweala|Eyjafjallajökull, Iceland|"
    "Tyrannosaurus rex|東京|Да|To be, or not to be.|Mercury, Venus, Earth, Mars|It was Srinivasa Ramanujan.|"
    "Pneumonoultramicroscopicsilicovolcanoconiosis|No, no, not at all.|Thank you very, very much!|I don't know."
)
# SmolLM2's features, with doses in residual norms, at which every sample that was read is broken.
SALADS = {3: (-2, 2), 55: (-2, 2), 100: (-1.5, 2.5), 200: (-2.5, 1.5), 400: (-1.5, 2), 7: (-1.5,), 32: (2.5,)}
TARGET_FEATURES = (7, 32)


class Text(NamedTuple):
    kind: str
    group: str  # texts of one group are alike, so they are never split
    prompt: str
    text: str
    broken: bool = False

    @property
    def held_out(self):
        """Two groups in five, by a hash that was fixed before any fitting."""
        if self.kind.startswith("SmolLM2"):
            return self.group in map(str, TARGET_FEATURES)
        return hashlib.sha256(self.group.encode()).digest()[0] % 5 < 2


def rated(file):
    """Steered Gemma-2-9B-it completions of Arad, Mueller and Belinkov, rated broken (0) or fluent (2) by a model."""
    for row in map(json.loads, Path(file).read_text(encoding="utf-8").splitlines()):
        text = row["completion"].strip()
        if row["fluency"] != 1 and len(text) >= SHORTEST_RATED:
            broken = row["fluency"] == 0
            yield Text("rated broken" if broken else "rated fluent", row["feature"], row["prompt"], text, broken)


def long_answers(release):
    """Unsteered answers of Qwen3, Gemma 2 and Llama 3.1, from the pools of the paper's release."""
    for file in sorted(Path(release).glob("data/pools*/pool_[ABC].json")):
        for row in json.loads(file.read_text(encoding="utf-8")):
            yield Text("long answers", row["prompt"], row["prompt"], row["completion"].strip())


def manual():
    """The openings of topics of Python's language reference: prose by people, which is harder to predict."""
    for topic, text in pydoc_data.topics.topics.items():
        yield Text("technical manual", topic, "Explain Python.", text[:700].strip())


def off_topic(texts):
    """Fluent replies under the prompts of others. Steering changes a reply's topic, and that is not breakage."""
    for held_out in (False, True):
        own = [t for t in texts if t.kind == "rated fluent" and t.held_out == held_out and t.text[0].isupper()][::3]
        for index, text in enumerate(own):
            yield text._replace(kind="fluent, off topic", prompt=own[index - 40].prompt)


def code():
    """Functions of Python's standard library, alternately bare and fenced."""
    for name in MODULES:
        module = importlib.import_module(name)
        owners = [module, *(each for _, each in inspect.getmembers(module, inspect.isclass))]
        functions = [each for owner in owners for _, each in inspect.getmembers(owner, inspect.isfunction)]
        own = [each for each in dict.fromkeys(functions) if each.__code__.co_filename == module.__file__]
        sources = [textwrap.dedent(inspect.getsource(each)).strip() for each in own]
        for number, source in enumerate(evenly([each for each in sources if 100 < len(each) < 900], 6)):
            prompt = f"Write `{source.partition('def ')[2].partition('(')[0]}` as in Python's module `{name}`."
            yield Text("code", name, prompt, f"```python\n{source}\n```" if number % 2 else source)


def _table_rows(number):
    draw = random.Random(number)
    count = draw.randint(3, 9)
    if number % 3 == 0:
        statuses = draw.sample(list(http.HTTPStatus), count)
        return [["Code", "Phrase", "Error"], *([s.value, s.phrase, "yes" if s >= 400 else "no"] for s in statuses)]
    if number % 3 == 1:
        letters = [chr(point) for point in draw.sample(range(0xC0, 0x17F), count)]
        return [
            ["Letter", "Name", "Kind"],
            *([c, unicodedata.name(c).title(), unicodedata.category(c)] for c in letters),
        ]
    years = ([2010 + row, draw.randint(0, 3), round(draw.gauss(50, 20), 1), 0] for row in range(count))
    return [["Year", "Storms", "Rain (mm)", "Deaths"], *years]


def tables():
    """Made-up tables in five layouts."""
    for number in range(60):
        header, *rows = _table_rows(number)
        lines = [[str(value) for value in row] for row in (header, *rows)]
        layouts = [
            "\n".join(f"| {' | '.join(line)} |" for line in (lines[0], ["---"] * len(header), *lines[1:])),
            "\n".join(",".join(line) for line in lines),
            "\n".join("\t".join(line) for line in lines),
            "\n".join("  ".join(value.ljust(12) for value in line).rstrip() for line in lines),
            json.dumps([dict(zip(header, row, strict=True)) for row in rows], indent=2, ensure_ascii=False),
        ]
        yield Text("tables", f"table {number}", f"Make a table of {', '.join(header)}.", layouts[number % len(layouts)])


def other_languages():
    """spaCy's example sentences, three at a time."""
    import spacy.lang

    for package in pkgutil.iter_modules(spacy.lang.__path__):
        if package.name != "en" and Path(spacy.lang.__path__[0], package.name, "examples.py").exists():
            sentences = importlib.import_module(f"spacy.lang.{package.name}.examples").sentences
            for start in range(0, min(len(sentences), 9), 3):
                text = " ".join(sentences[start : start + 3]).strip()
                yield Text("other languages", package.name, "Write a few sentences in another language.", text)


def short_answers():
    return [Text("short answers", answer, "Answer briefly.", answer) for answer in SHORT_ANSWERS.split("|")]


def smollm(session):
    """Completions of the bundled study: unsteered, and at doses that break them."""
    for feature, doses in SALADS.items():
        is_target = feature in TARGET_FEATURES
        keys = {"features": [feature], "scale": "residual", "prompts": "control", "samples": 4 if is_target else 1}
        coefficients = [0, *doses] if feature == 32 else list(doses)
        for dose, samples in session.sweep(ROOT / "claims/smollm", **keys, coefficients=coefficients).items():
            kind = f"SmolLM2, feature {feature} at {dose:g}" if is_target else "SmolLM2, other features"
            for sample in samples:
                own = kind if dose else "SmolLM2, unsteered"
                yield Text(own, str(feature), sample.prompt, sample.text.strip(), broken=dose != 0)


def thinned(texts, kind, most):
    """With at most `most` distinct texts of one kind, evenly spread, since the reference model is slow on long ones."""
    kept = set(evenly([text for text in texts if text.kind == kind], most))
    return [text for text in texts if text.kind != kind or text in kept]
