"""The examples in the docs."""

import re
import sys

from tests.support.studies import ROOT


def code_blocks(page, language, section=None):
    """`language` may be a pattern. `section` is a heading of the second level."""
    text = (ROOT / "docs" / page if isinstance(page, str) else page).read_text(encoding="utf-8")
    if section:
        text = text.split(f"\n## {section}\n")[1].partition("\n## ")[0]
    return re.findall(rf"^```(?:{language})\n(.*?)^```$", text, re.DOTALL | re.MULTILINE)


def as_typed(script):
    """A shell script in which the docs' commands run this interpreter's packages."""
    names = ("octopus-check", "pytest")
    return "".join(f'{name}() {{ "{sys.executable}" -m {name.replace("-", "_")} "$@"; }}\n' for name in names) + script
