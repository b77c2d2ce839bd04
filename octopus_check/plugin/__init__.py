"""The part of the pytest plugin that every pytest run loads. The rest is registered when a claim is found."""

import fnmatch
import os
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from octopus_check.core.study_files import is_claim, is_searched, looks_like_claim, study_files
from octopus_check.plugin import overhead

if TYPE_CHECKING:
    from octopus_check.plugin.run import ClaimsRun
    from octopus_check.session import Session

RUN = "octopus_check.plugin.run"
TERMINAL = pytest.StashKey[int]()
ALLOW = "--claims-allow"
OUTPUTS = ("claims_json", "claims_html", "claims_markdown", "claims_update_lock")


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("claims", "claims about SAE features (octopus-check)").addoption
    add(
        "--claims-evidence",
        choices=("auto", "recorded", "live", "lock"),
        default="auto",
        help="auto: a recording's lock if it is fresh; recorded: measure recordings afresh; "
        "live: generate in place of recordings; lock: use only the lock",
    )
    add("--claims-update-lock", action="store_true", help="measure the selected checks again, into octopus.lock")
    add("--claims-seed", type=int, metavar="N", help="judge the claims on new samples, which N seeds")
    add("--claims-cache", metavar="DIR", help="the sample cache (default: $OCTOPUS_CHECK_CACHE, or the user's cache)")
    add("--claims-device", metavar="DEVICE", help="cpu, mps, cuda or cuda:N (default: the best there is)")
    add("--claims-engine", choices=("auto", "plain", "fast", "graphs"), default="auto", help="the decoding path")
    add("--claims-workers", type=int, default=0, metavar="N", help="run the model in N processes, one for each GPU")
    add("--claims-scheduler", metavar="ADDRESS", help="run the model on the Dask cluster at this address")
    add("--claims-json", metavar="FILE", help="write a JSON report")
    add("--claims-html", metavar="FILE", help="write a self-contained HTML report")
    add("--claims-markdown", metavar="FILE", help="write a summary for a pull request or $GITHUB_STEP_SUMMARY")
    add("--claims-traceback", action="store_true", help="show the traceback of each error's cause")
    add(ALLOW, action="append", metavar="WHAT", help="consent to `python`, `remote-code` or a judge's address")


def consents(config: pytest.Config) -> tuple[str, ...]:
    """Those on the command line itself. `addopts` could come from a file that a study brings along."""
    typed = [str(argument) for argument in config.invocation_params.args]
    joined = [f"{ALLOW}={word}" if before == ALLOW else word for before, word in zip(["", *typed], typed, strict=False)]
    return tuple(word.partition("=")[2] for word in joined if word.startswith(f"{ALLOW}="))


def _refuse_code(config: pytest.Config, path: Path) -> None:
    if not path.is_file() or not (studies := study_files(path.parent)):
        return
    from octopus_check.core.errors import ClaimError
    from octopus_check.core.options import Options

    try:
        action = f"{path} is Python code inside the study {studies[0].parent}, and letting pytest run it"
        Options(allow=consents(config)).require("python", action)
    except ClaimError as error:
        raise pytest.UsageError(f"{error}. `octopus-check run` judges a study without running any of it.") from error


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    overhead.resume_collections_after(early_config)
    here, known = early_config.invocation_params.dir, early_config.known_args_namespace
    if known.noconftest:
        return
    named = [
        here / str(argument).partition("::")[0] for argument in known.file_or_dir or early_config.getini("testpaths")
    ]
    for anchor in [Path(os.path.normpath(path)) for path in named if os.path.exists(path)] or [here]:  # noqa: PTH110
        for folder in (*anchor.parents, anchor, *(anchor.glob("test*") if anchor.is_dir() else ())):
            _refuse_code(early_config, folder / "conftest.py")


def pytest_collect_directory(path: Path, parent: pytest.Collector) -> None:
    if parent.session.isinitpath(path, with_parents=True) or _is_named(parent.session, path):
        for name in ("conftest.py", "__init__.py")[bool(parent.config.option.noconftest) :]:
            _refuse_code(parent.config, path / name)


def _is_named(session: pytest.Session, path: Path) -> bool:
    """pytest also looks at the neighbours of what it was asked for, and then drops them."""
    return any(session.isinitpath(folder) for folder in (path, *path.parents))


def _is_bare(config: pytest.Config) -> bool:
    """A bare `pytest` names no path, and may be that of a project with no claims."""
    return config.args_source is pytest.Config.ArgsSource.INVOCATION_DIR


def _lacks_its_study(session: pytest.Session, path: Path) -> bool:
    return not _is_bare(session.config) and _is_named(session, path) and looks_like_claim(path)


def pytest_ignore_collect(collection_path: Path, config: pytest.Config) -> bool | None:
    if not collection_path.is_dir():
        return None
    is_in_a_study = bool(study_files(collection_path.parent))
    if not is_searched(collection_path):
        return is_in_a_study or None
    # pytest passes over folders such as `build` and `dist`, but no claim is left out unasked.
    passed_over = any(fnmatch.fnmatch(collection_path.name, pattern) for pattern in config.getini("norecursedirs"))
    if not passed_over or config.option.ignore or config.option.ignore_glob:
        return None
    own_files = () if _is_bare(config) else collection_path.glob("*")
    return False if is_in_a_study or any(is_claim(each) or looks_like_claim(each) for each in own_files) else None


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix == ".py" and not parent.session.isinitpath(file_path):
        is_test = any(fnmatch.fnmatch(file_path.name, pattern) for pattern in parent.config.getini("python_files"))
        if is_test and _is_named(parent.session, file_path):
            _refuse_code(parent.config, file_path)
    if not (is_claim(file_path) or _lacks_its_study(parent.session, file_path)):
        return None
    run = claims_run(parent.config)
    from octopus_check.plugin.items import ClaimCollector

    return ClaimCollector.from_parent(parent, path=file_path, run=run)


def claims_run(config: pytest.Config) -> "ClaimsRun":
    if not config.pluginmanager.has_plugin(RUN):
        overhead.skip_rewriting(config)
        from octopus_check.plugin.run import ClaimsRun

        config.pluginmanager.register(ClaimsRun(config, consents(config), config.stash.get(TERMINAL, None)), RUN)
    run: ClaimsRun = config.pluginmanager.get_plugin(RUN)  # type: ignore[assignment]
    return run


def pytest_configure(config: pytest.Config) -> None:
    # Output is not being captured at this moment, so this is the user's own terminal, for the progress bar.
    config.stash[TERMINAL] = os.dup(2)
    config.add_cleanup(lambda: os.close(config.stash[TERMINAL]))
    if config.option.claims_seed is not None or any(getattr(config.option, name) for name in OUTPUTS):
        claims_run(config)
    config.pluginmanager.register(_Relay(config))


class _Relay:
    """pytest-xdist's controller collects nothing, so it learns of claims from its workers' reports."""

    def __init__(self, config: pytest.Config) -> None:
        self.config = config

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if result := getattr(report, "claim_result", None):
            claims_run(self.config).record(result)


@pytest.fixture(scope="session")
def octopus(pytestconfig: pytest.Config) -> "Session":
    """The run's `octopus_check.Session`. It loads a model once, and only if the cache lacks some sample."""
    return claims_run(pytestconfig).session
