"""Gathers each claim's charts and samples."""

from collections.abc import Mapping, Sequence
from functools import partial

from octopus_check.claims.claim import Claim, ClaimCheck
from octopus_check.claims.rounds import sweeps_of
from octopus_check.core.errors import contained
from octopus_check.evidence.view import View
from octopus_check.report.page.data import Chart, ClaimSection, PageData
from octopus_check.report.page.gathering.check_charts import check_charts, compared_arms
from octopus_check.report.page.gathering.claim_cells import ClaimCells
from octopus_check.report.page.gathering.listings import Listing, baseline_of, cap_text, keep_within_cap
from octopus_check.report.page.gathering.overviews import overviews
from octopus_check.run.judging import cause_of


def build_page_data(looks: Mapping[ClaimCheck, list[View]], ids: Mapping[ClaimCheck, str]) -> PageData:
    """For checks that have been judged, each with the id that its result has."""
    by_claim: dict[Claim, list[ClaimCheck]] = {}
    for claim_check in ids:
        by_claim.setdefault(claim_check.claim, []).append(claim_check)
    page, parts = PageData(), []
    for claim, checks in by_claim.items():
        page.claims.append(section := _section(claim, [ids[claim_check] for claim_check in checks]))
        if views := [looks[claim_check][-1] for claim_check in checks if claim_check in looks]:
            cells = ClaimCells(views)
            _add_charts(section, cells, ids, page.undrawn)
            section.features = _features(cells)
            sweeps = dict.fromkeys(need.sweep for need in cells.fresh)
            parts += [(section, [Listing(cells, sweep) for sweep in sweeps])] if sweeps else []
    keep_within_cap([listing for _, listings in parts for listing in listings])
    texts: dict[str, int] = {}
    for section, listings in parts:
        _add_samples(section, listings, texts)
    page.texts = list(texts)
    page.cap = cap_text() if any(section.listed < section.total for section in page.claims) else ""
    return page


def _section(claim: Claim, checks: list[str]) -> ClaimSection:
    variant = claim.variation.suffix
    return ClaimSection(name=f"{claim.study.name} {claim.file.path.stem}{variant}", variant=variant, checks=checks)


def _features(cells: ClaimCells) -> list[int]:
    claim, found = cells.claim, set[object]()
    for claim_check in (view.claim_check for view in cells.views):
        leaves = [leaf for metric in claim_check.metrics for leaf in claim.registry.leaves(metric)]
        found.update(getattr(each, "feature", None) for each in (claim_check.check, *leaves))
        found.update(getattr(claim_check.check, "features", ()))
        for sweep in sweeps_of(claim_check):
            found.update(sweep.steered_features.named, cells.store.origin(claim, sweep).features)
    return sorted(each for each in found if isinstance(each, int))


def _add_charts(section: ClaimSection, cells: ClaimCells, ids: Mapping[ClaimCheck, str], undrawn: list[str]) -> None:
    """Checks that rest on the same chart share it."""
    own: dict[str, Chart] = {}

    def note(name: str, error: BaseException) -> None:
        undrawn.append(f"The charts of {name} could not be drawn: {cause_of(error)}")

    for view in cells.views:
        name = ids[view.claim_check]
        with contained(f"drawing {name}", partial(note, name)):  # another package's check draws with its own code
            for chart in check_charts(cells, view):
                own.setdefault(chart.model_dump_json(), chart).checks.append(name)
            section.openings |= dict(zip([name], compared_arms(cells, view), strict=False))
    section.charts = [*own.values(), *overviews(cells)]


def _add_samples(section: ClaimSection, listings: Sequence[Listing], texts: dict[str, int]) -> None:
    cells = listings[0].cells
    for listing in listings:
        name = listing.sweep.name
        section.sweeps[name], section.samples[name] = listing.shown(texts)
    prompts = {listing.sweep.name: set(cells.store.prompts(listing.sweep)) for listing in listings}
    for name, sweep in section.sweeps.items():
        sweep.baseline = baseline_of(name, section.sweeps, prompts)
    listed = {sample.prompt for samples in section.samples.values() for sample in samples}
    section.prompts = {prompt: text for prompt, text in cells.prompts.items() if prompt in listed}
    section.groups = cells.groups
