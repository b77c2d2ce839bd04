"""The report files that a run was asked to write."""

import json
from dataclasses import dataclass
from pathlib import Path

from octopus_check.core.files import write_text
from octopus_check.report.markdown import markdown
from octopus_check.report.page.data import PageData
from octopus_check.run.json_report import Report


@dataclass(frozen=True)
class Outputs:
    json: Path | None = None
    html: Path | None = None
    markdown: Path | None = None

    def write(self, report: Report, page_data: PageData) -> list[Path]:
        if self.json:
            write_text(self.json, json.dumps(report.as_json(), indent=1) + "\n")
        if self.markdown:
            write_text(self.markdown, markdown(report))
        if self.html:
            from octopus_check.report.page.html import page

            write_text(self.html, page(report, page_data))
        return [path for path in (self.json, self.markdown, self.html) if path]
