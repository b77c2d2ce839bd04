"""One self-contained HTML page."""

import base64
import hashlib
import json
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from octopus_check.common.digests import file_sha256
from octopus_check.report import text
from octopus_check.run.page_data import Chart, ClaimSection, PageData
from octopus_check.run.results import Report, Result
from octopus_check.run.session import Session

HERE = Path(__file__).parent
ASSETS = HERE / "assets"


def _draw(chart: Chart) -> bytes:
    from octopus_check.report.charts import render

    return render(chart)


def _drawings(charts: list[Chart], session: Session) -> list[Markup]:
    drawn = session.drawings(charts, file_sha256(HERE / "charts.py"), _draw)
    return [Markup(svg[svg.index(b"<svg") :].decode()) for svg in drawn]


def _embedded(value: Any) -> Markup:
    """JSON that no text in it can break out of its script element."""
    return Markup(json.dumps(value, separators=(",", ":")).replace("<", "\\u003c"))


def _sections(report: Report, page_data: PageData, session: Session) -> list[dict[str, Any]]:
    by_check = {check: section for section in page_data.claims for check in section.checks}
    by_file: dict[str, list[Result]] = {}
    for result in report.failures_first:
        by_file.setdefault(result.file, []).append(result)
    pairs = [(results, by_check.get(results[0].id) or ClaimSection(checks=[])) for results in by_file.values()]
    # What an exploration drew is worth showing even where it found nothing.
    pairs += [([], each) for each in page_data.claims if each.title and not any(each is shown for _, shown in pairs)]
    drawings = iter(_drawings([chart for _, section in pairs for chart in section.charts], session))
    return [
        {
            "title": (results[0].claim or results[0].file) if results else section.title,
            "results": results,
            "origins": {name: origin for result in results for name, origin in result.origins.items()},
            "figures": [(chart, next(drawings)) for chart in section.charts],
            "charts": _embedded([chart.model_dump(exclude_none=True) for chart in section.charts]),
            "has_samples": bool(section.samples),
            "samples": _embedded(section.model_dump(include={"samples", "prompts", "baselines", "features", "read"})),
        }
        for results, section in pairs
    ]


def page(report: Report, page_data: PageData, session: Session) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(ASSETS), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    script = (ASSETS / "page.js").read_text(encoding="utf-8")
    sections = _sections(report, page_data, session)
    return environment.get_template("page.html").render(
        report=report,
        page_data=page_data,
        sections=sections,
        anchors={result.id: f"check-{number}" for number, result in enumerate(report.checks)},
        text=text,
        texts=_embedded(page_data.texts),
        style=Markup((ASSETS / "page.css").read_text(encoding="utf-8")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
