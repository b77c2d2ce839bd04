"""Claim files as pytest collectors, and checks as pytest items."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

import pytest

from octopus_check.claims.claim import Claim, ClaimCheck
from octopus_check.report.text import failure_text
from octopus_check.run.results import Result

PART = r"\w+=[\w.+/-]+"
VARIANT = re.compile(rf"(?P<name>[\w.:+/-]*)\[(?P<parts>{PART}(?:,{PART})*)\]|(?P<bare>{PART}(?:,{PART})*)")


def keyword(part: str) -> str:
    """In brackets, so that `seed=1` does not also match `seed=10`."""
    return f"[{part.replace('=', ':')}]"


def translated(expression: str) -> str:
    def all_of(found: re.Match[str]) -> str:
        words = [found["name"], *map(keyword, (found["parts"] or found["bare"]).split(","))]
        return f"({' and '.join(filter(None, words))})"

    return VARIANT.sub(all_of, expression)


class Run(Protocol):
    """What items need of the pytest run that they belong to."""

    def load(self, path: Path) -> Claim | Result:
        """The file's claim, or the error that says why it has none."""

    def register_marker(self, tag: str) -> None: ...

    def result_of(self, claim_check: ClaimCheck) -> Result: ...


class ClaimCollector(pytest.File):
    def __init__(self, *, run: Run, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.run = run

    def collect(self) -> Iterator[pytest.Item]:
        claim = self.run.load(self.path)
        if isinstance(claim, Result):
            # An item, since one collection error would stop every other claim from being judged.
            yield ClaimItem.from_parent(self, name="file", run=self.run, subject=claim)
            return
        for claim_check in claim.checks:
            item = ClaimItem.from_parent(self, name=claim_check.name, run=self.run, subject=claim_check)
            item.extra_keyword_matches.update([claim_check.check.key, *map(keyword, claim_check.claim.variation.parts)])
            for tag in claim_check.tags:
                self.run.register_marker(tag)
                item.add_marker(tag)
            yield item


class ClaimItem(pytest.Item):
    def __init__(self, *, run: Run, subject: ClaimCheck | Result, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.run, self.subject = run, subject
        self.result: Result | None = None

    def reportinfo(self) -> tuple[Path, int, str]:
        # pytest -v turns each dot into `::` where the id ends with this label.
        return self.path, self.subject.line - 1, f"{self.name} ({self.path.name})"

    def setup(self) -> None:
        found = self.subject if isinstance(self.subject, Result) else self.run.result_of(self.subject)
        result = self.result = found.model_copy(update={"id": self.nodeid})
        self.user_properties += [(name, getattr(result, name)) for name in ("claim", "verdict", "expect", "evidence")]
        self.user_properties += [("remark", text) for text in result.caveats]
        if result.verdict == "error":  # failing in set-up is what pytest reports as an error
            pytest.fail(failure_text(result), pytrace=False)

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        # Left to itself, pytest formats a traceback for every xfail, which takes longer than judging it.
        return (
            str(excinfo.value) if excinfo.errisinstance(pytest.fail.Exception) else super().repr_failure(excinfo, style)
        )

    def runtest(self) -> None:
        assert self.result is not None
        if not self.result.passed:
            pytest.fail(failure_text(self.result), pytrace=False)
        if self.result.expect != "holds":
            pytest.xfail(f"{self.result.verdict}: {self.result.reason}")
