"""One self-contained HTML page."""

import base64
import gzip
import hashlib
import json
from collections import Counter
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
from markupsafe import Markup

from octopus_check.report import text
from octopus_check.report.page import scene
from octopus_check.report.page.charts import draw, told_apart
from octopus_check.report.page.data import Chart, ClaimSection, PageData, ShownSample
from octopus_check.report.page.sections import ClaimBlock, blocks
from octopus_check.run.answers import HEADINGS
from octopus_check.run.findings import questions_of
from octopus_check.run.json_report import SEVERITY, Report
from octopus_check.run.results import cell_rows

ASSETS = Path(__file__).parent / "assets"
SCRIPTS = ("common.js", "saving.js", "reader.js", "figures.js", "filters.js", "address.js")
PROMPT_LABEL = 72


def anchor(name: str) -> str:
    """From a check's id or a claim's file, so that a link means the same in every run."""
    return quote(name, safe="/:=,", errors="replace")


def _packed(value: Any) -> str:
    """Gzipped JSON in base64, which browsers unpack by themselves, and which no text can break out of."""
    data = json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode(errors="replace")
    return base64.b64encode(gzip.compress(data, compresslevel=6, mtime=0)).decode()


class _Figures:
    """The drawings, which enter the document only as their checks are opened."""

    def __init__(self) -> None:
        self.drawn: list[dict[str, Any]] = []
        self._numbers: dict[int, int] = {}

    def number(self, chart: Chart, block: ClaimBlock) -> int:
        if id(chart) not in self._numbers:
            self._numbers[id(chart)] = len(self.drawn)
            self.drawn.append({"svg": scene.svg(draw(chart)), "caption": block.caption(chart)})
        return self._numbers[id(chart)]


def _by_column(samples: list[ShownSample]) -> dict[str, list[Any]]:
    """Like values side by side compress to half the size."""
    return {name: [getattr(sample, name) for sample in samples] for name in ShownSample.model_fields}


def _for_the_reader(section: ClaimSection) -> dict[str, Any]:
    labels = told_apart(section.prompts.values(), PROMPT_LABEL)
    return section.model_dump(mode="json", include={"groups", "sweeps"}) | {
        "prompts": [[prompt, own, labels[own]] for prompt, own in section.prompts.items()],
        "samples": {sweep: _by_column(samples) for sweep, samples in section.samples.items()},
    }


def _asset(name: str) -> str:
    return (ASSETS / name).read_text(encoding="utf-8")


def _tag_meanings(report: Report) -> dict[str, str]:
    meanings: dict[str, dict[str, None]] = {tag: {} for check in report.checks for tag in check.tags}
    for study in report.studies:
        for tag in meanings.keys() & study.meanings.keys():
            meanings[tag][study.meanings[tag].text] = None
    return {tag: " / ".join(texts) for tag, texts in sorted(meanings.items())}


def _papers(report: Report) -> dict[str, int]:
    """Each source that several studies share, with their number."""
    counts = Counter(study.source for study in report.studies if study.source)
    return {source: count for source, count in counts.items() if count > 1}


def page(report: Report, page_data: PageData) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(ASSETS), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    script = '"use strict";\n' + "".join(map(_asset, SCRIPTS))
    readable = [section for section in page_data.claims if section.sweeps]
    environment.globals |= {
        "headings": HEADINGS,
        "questions_of": questions_of,
        "report": report,
        "page_data": page_data,
        "text": text,
        "anchor": anchor,
        "packed": _packed,
        "cell_rows": cell_rows,
        "figures": _Figures(),
        "meanings": _tag_meanings(report),
        "number_of": lambda section: next(number for number, each in enumerate(readable) if each is section),
    }
    return environment.get_template("page.html").render(
        blocks=blocks(report, page_data),
        papers=_papers(report),
        verdicts=[each for each in SEVERITY if any(check.verdict == each for check in report.checks)],
        samples=_packed({"texts": page_data.texts, "sections": list(map(_for_the_reader, readable))}),
        chart_style=Markup(scene.STYLE),
        style=Markup(_asset("page.css")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
