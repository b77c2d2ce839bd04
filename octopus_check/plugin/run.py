"""A pytest run that has claims: selection, the one joined plan, the summary and the reports."""

import os
import sys
from collections.abc import Generator, Iterable
from pathlib import Path
from typing import Any

import pytest

from octopus_check.claims.claim import Claim, ClaimCheck
from octopus_check.core.display import tolerate_any_text
from octopus_check.core.errors import ClaimError, needing_packages
from octopus_check.core.garbage import collect_seldom
from octopus_check.core.options import RERUN_IN_LOCK, Options, default_cache
from octopus_check.plugin import overhead
from octopus_check.plugin.items import ClaimItem, translated
from octopus_check.report import summary, text
from octopus_check.report.outputs import Outputs
from octopus_check.report.page.data import PageData
from octopus_check.run.json_report import Report
from octopus_check.run.results import Result
from octopus_check.session import Session

DEFAULT_REPORTCHARS = "fE"  # of pytest's -r


class ClaimsRun:
    def __init__(self, config: pytest.Config, consents: tuple[str, ...], terminal: int | None) -> None:
        self.config, option = config, config.option
        encoding = sys.__stderr__.encoding if sys.__stderr__ else "utf-8"
        stream = os.fdopen(terminal, "w", encoding=encoding, closefd=False) if terminal is not None else None
        # For one character that it cannot write, pytest would escape a whole report, line breaks and all.
        tolerate_any_text(sys.__stdout__, stream)
        try:
            cache = self._path(option.claims_cache) or default_cache()
            options = Options(
                evidence=option.claims_evidence,
                cache=cache,
                device=option.claims_device,
                engine=option.claims_engine,
                workers=option.claims_workers,
                scheduler=option.claims_scheduler,
                allow=consents,
                progress=stream,
                traceback=option.claims_traceback,
                seed=option.claims_seed,
            )
        except ClaimError as error:
            raise pytest.UsageError(str(error)) from error
        if option.claims_update_lock and options.evidence == "lock":
            raise pytest.UsageError("--claims-update-lock needs evidence other than the lock itself")
        if option.claims_update_lock and options.seed is not None:
            raise pytest.UsageError(RERUN_IN_LOCK)
        collect_seldom()
        self.session = Session(options)
        if option.claims_update_lock:
            self.session.begin_update()
        config.add_cleanup(self.session.close)
        self.outputs = Outputs(*map(self._path, (option.claims_json, option.claims_html, option.claims_markdown)))
        self.results: dict[str, Result] = {}
        self.judged: dict[ClaimCheck, Result] = {}
        self.selected: dict[str, ClaimCheck | Result] = {}
        self.has_other_tests = self.lists_failures = False
        self.not_checked: list[str] = []
        self.claims: list[Claim] = []  # those with a check that was asked for
        self.markers: set[str] = set()
        self.shares: list[dict[str, Any]] = []  # what each process that judged claims hands over
        self.report, self.messages = Report(), list[str]()

    def _path(self, written: str | None) -> Path | None:
        return self.config.invocation_params.dir / Path(written).expanduser() if written else None

    def load(self, path: Path) -> Claim | Result:
        claims, broken = self.session.claims(path)
        return claims[0] if claims else broken[0]

    def register_marker(self, tag: str) -> None:
        if tag not in self.markers:
            self.markers.add(tag)
            self.config.addinivalue_line("markers", f"{tag}: a tag of claims")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        # Nobody can tell whether -k or -m would have picked the checks of a file that cannot be read, so it stays.
        broken = [item for item in items if isinstance(item, ClaimItem) and isinstance(item.subject, Result)]
        items[:] = [item for item in items if item not in broken]
        self.config.option.keyword = translated(self.config.option.keyword)
        yield
        subjects = [item.subject for item in items if isinstance(item, ClaimItem)]
        self.claims = [subject.claim.written for subject in subjects if isinstance(subject, ClaimCheck)]
        live_only = [
            item
            for item in items
            if isinstance(item, ClaimItem)
            and isinstance(item.subject, ClaimCheck)
            and not self.session.runs(item.subject)
        ]
        self.config.hook.pytest_deselected(items=live_only)
        self.not_checked = [item.nodeid for item in live_only]
        items[:] = [*broken, *(item for item in items if item not in live_only)]
        self.selected = {item.nodeid: item.subject for item in items if isinstance(item, ClaimItem)}
        self.has_other_tests = len(items) > len(self.selected)
        if self._is_brief and not self.has_other_tests and (reporter := self._reporter):
            reporter.showfspath = False  # each file gets its line in the summary

    @property
    def _reporter(self) -> pytest.TerminalReporter | None:
        return self.config.pluginmanager.get_plugin("terminalreporter")

    @property
    def _is_brief(self) -> bool:
        return self.config.get_verbosity() <= 0

    def result_of(self, claim_check: ClaimCheck) -> Result:
        """The first check to run has all selected ones judged, so that their cells share batches."""
        if claim_check not in self.judged:
            checks = list(
                dict.fromkeys([*(each for each in self.selected.values() if isinstance(each, ClaimCheck)), claim_check])
            )
            self.judged |= zip(checks, self.session.judge(checks), strict=True)
        return self.judged[claim_check]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
        report = yield
        if isinstance(item, ClaimItem) and item.result and call.when == "setup":
            report.claim_result = item.result.model_dump(mode="json")  # plain data, which reaches xdist's controller
        return report

    def record(self, result: dict[str, Any]) -> None:
        self.results[result["id"]] = Result.model_validate(result)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if share := getattr(node, "workeroutput", {}).get("claims"):
            self.shares.append(share)

    def _own_share(self) -> dict[str, Any]:
        share: dict[str, Any] = {"locks": [], "problems": [], "page_data": None, "selected": list(self.selected)}
        try:
            if self.config.option.claims_update_lock:
                share["locks"] = [str(path) for path in self.session.update_locks()]
            if self.outputs.html and self.judged:
                ids = {
                    claim_check: node
                    for node, claim_check in self.selected.items()
                    if isinstance(claim_check, ClaimCheck)
                }
                share["page_data"] = self.session.page_data(ids)
        except ClaimError as error:
            share["problems"].append(str(error))
        return share | {"report": self.session.report([], self.not_checked, self.claims).as_json()}

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self.config.option.collectonly:
            return
        if hasattr(self.config, "workeroutput"):
            share = self._own_share()
            plain = share["page_data"] and share["page_data"].model_dump(mode="json")
            self.config.workeroutput["claims"] = share | {"page_data": plain}
            return
        shares = [*self.shares, self._own_share()]
        parts = [Report.model_validate(share["report"]) for share in shares]
        self.report = parts[0].model_copy(
            update={
                "checks": [
                    self.results[node]
                    for node in dict.fromkeys([*shares[0]["selected"], *self.results])
                    if node in self.results
                ],
                "not_run": [node for node in shares[0]["selected"] if node not in self.results],
                **{
                    name: sum(getattr(part, name) for part in parts)
                    for name in ("generated_samples", "generated_tokens", "generation_seconds", "texts_read")
                },
            }
        )
        problems = sorted({problem for share in shares for problem in share["problems"]})
        written = [Path(path) for path in sorted({path for share in shares for path in share["locks"]})]
        try:
            shown = next(
                (PageData.model_validate(share["page_data"]) for share in shares if share["page_data"]), PageData()
            )
            with needing_packages():
                written += self.outputs.write(self.report, shown)
        except ClaimError as error:
            problems.append(str(error))
        self.messages = [*map(text.wrote, written), *(f"error: {problem}" for problem in problems)]
        if problems and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        self._take_over_failures()

    def _take_over_failures(self) -> None:
        """pytest would print each one twice, and a shared error for every check. Other tests' failures are its own."""
        self.lists_failures = self.config.option.tbstyle == "no"  # or else nothing would give their causes
        if not (reporter := self._reporter):
            return
        failed = {each.nodeid for outcome in ("failed", "error") for each in reporter.stats.get(outcome, ())}
        if not failed or not failed <= {check.id for check in self.report.checks if not check.passed}:
            return
        self.config.option.force_short_summary = True  # on CI and under -vv, pytest's own list repeats each in full
        if self._is_brief:
            self.lists_failures, self.config.option.tbstyle = True, "no"
            if self.config.option.reportchars == DEFAULT_REPORTCHARS:
                reporter.reportchars = ""

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if not (self.report.checks or self.report.not_checked or self.messages):
            return
        terminalreporter.section("claims")
        if self.lists_failures:
            _write(terminalreporter, summary.failure_lines(self.report))
        _write(terminalreporter, summary.summary(self.report, verbose=not self._is_brief))
        for message in self.messages:
            terminalreporter.line(message, red=message.startswith("error"))

    def pytest_unconfigure(self) -> None:
        """The only hook that runs after pytest has printed its own count."""
        if reporter := self._reporter:
            _write(reporter, summary.closing_lines(self.report))
        if not self.has_other_tests:
            overhead.skip_last_collections()


def _write(reporter: pytest.TerminalReporter, lines: Iterable[summary.TerminalLine]) -> None:
    for line, colour in lines:
        reporter.line(line, **({colour: True} if colour else {}))
