"""The examples in the docs."""

import re

from tests.support.studies import ROOT


def code_blocks(page, language):
    path = ROOT / "docs" / page if isinstance(page, str) else page
    return re.findall(rf"^```{language}\n(.*?)^```$", path.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)
