"""Nothing is waived unseen: all that weakens a verdict, which every report shows beside it."""

import itertools
from collections.abc import Iterator

import numpy as np

from octopus_check.checks.base import Check
from octopus_check.checks.fairness import assumptions, reasons_of
from octopus_check.checks.guard import (
    doses_to_guard,
    guarded_arms,
    guarded_doses,
    is_a_default_detector,
    is_left_alone,
)
from octopus_check.claims.measurable import listed
from octopus_check.claims.rounds import sweeps_of
from octopus_check.claims.scope import template_scopes
from octopus_check.claims.signatures import is_new
from octopus_check.claims.sweeps.sweep import Sweep
from octopus_check.core.data.components import KINDS, is_stream, kind_of
from octopus_check.core.data.remark import Remark, RemarkKind
from octopus_check.evidence.origin import REPEATED_PROMPTS
from octopus_check.evidence.rules.broken_text import (
    LACKING,
    flagged_arms,
    flagged_candidates,
    is_at_worst,
    prompts_without_text,
)
from octopus_check.evidence.rules.one_difference import differences
from octopus_check.evidence.rules.one_input import missed_words
from octopus_check.evidence.saes.sae_fit import encoding_setups
from octopus_check.evidence.sources.model_sweep import setups_of
from octopus_check.evidence.view import View
from octopus_check.metrics.base import BUILT_IN
from octopus_check.metrics.model.answers import AnswerMargin
from octopus_check.metrics.model.damage import Damage
from octopus_check.run.prompt_texts import plural, unit_name
from octopus_check.run.results import Result
from octopus_check.stats.shares import named
from octopus_check.stats.statements import Statement, format_value

# An SAE below any of these is weak, though it may be the model's own.
WEAK_EXPLAINED, FEW_LIVE, LITTLE_BEYOND_SKIP = 0.5, 0.1, 0.1
FEW_BROKEN = 0.15  # a finding gives an arm's own share only above this


def remarks_on(view: View, statement: Statement, result: Result) -> list[Remark]:
    texts: dict[RemarkKind, list[str | Remark]] = {
        "scope": [*_scope(view), *_kept_error_terms(view), *_unvaried(view), *_caps(view, statement, result)],
        "waiver": list(_waivers(view)),
        "guard": [*_weaker_guard(view), *_absent_guard(view), *_unguarded_edits(view), *_broken_text(view, result)],
        "dropped": [*_dropped_blanks(view), *_dropped_rows(view), *missed_words(view), *_idle_parts(view, result)],
        "assumption": [*_assumptions(view, result), *_doubtful_saes(result)],
        "weak_spot": [f"weak spot: {spot.text}" for spot in result.weak_spots],
    }
    remarks = [
        Remark(kind=kind, text=each) if isinstance(each, str) else each for kind, own in texts.items() for each in own
    ]
    return list(dict.fromkeys([*view.claim_check.check.remarks(view), *remarks]))


# Scope


def _scope(view: View) -> Iterator[str]:
    check, unit = view.claim_check.check, unit_name(view)
    selections = check.selections().values()
    yield from (f"the verdict is about {scope} only" for scope in template_scopes(view.claim_check))
    if check.unit == "sample" and selections:
        is_one = all(len(view.unit_names(each)) == 1 for each in selections)
        yield f"the verdict is about {f'one {unit}' if is_one else f'these {plural(unit)}'} only (`unit: sample`)"
    if getattr(check, "pool", False) and any(view.pick(each).coefficients[1:] for each in selections):
        yield "the verdict is about the average over the coefficients, and not each of them (`pool`)"


def _kept_error_terms(view: View) -> Iterator[str]:
    for sweep in sweeps_of(view.claim_check):
        specs = [each.spec for each in sweep.interventions]
        if any(spec.spares_few and spec.encodes for spec in specs) and not any(spec.error_term for spec in specs):
            yield f"sweep {sweep.name!r} keeps the SAE's error term, which may carry the behaviour (see `error_term`)"


def _unvaried(view: View) -> Iterator[str]:
    claim_check = view.claim_check
    yield from claim_check.unvaried
    if claim_check.claim.variation.rerun is not None:
        for label in (
            claim_check.claim.pick(each).label
            for each in claim_check.check.selections().values()
            if not is_new(claim_check, each)
        ):
            yield f"the evidence {label} is not new: it is recorded, only read, or greedy"


def _caps(view: View, statement: Statement, result: Result) -> Iterator[str]:
    """Those that the metrics set, and those that the limits took from the values."""
    for name in dict.fromkeys(view.claim_check.check.metrics().values()):
        for part in (part for part in view.registry.parts(name) if part.cap is not None):
            ends = zip(("least", "most"), part.caps, strict=True)
            levels = " and ".join(f"at {end} {level:g}" for end, level in ends if np.isfinite(level))
            which = "a part of " * (part is not view.registry[name]) + name
            yield f"the verdict is about capped values: each value of {which} counts as {levels}"
    found: dict[tuple[str, int], set[float]] = {}
    for cap in statement.caps() if result.verdict != "inconclusive" else ():
        found.setdefault((cap.label, cap.side), set()).update(cap.levels)
    if found:
        caps = (f"{label} at {'most' if side > 0 else 'least'} {_span(own)}" for (label, side), own in found.items())
        yield f"the verdict is about capped values: {'; '.join(caps)}"


def _span(levels: set[float]) -> str:
    """Each feature, and each comparison of an arm, has its own."""
    return " to ".join(
        dict.fromkeys(f"{end + 0.0:.3g}" if abs(end) < 1000 else f"{end:.0f}" for end in (min(levels), max(levels)))
    )


# Waivers


def _waivers(view: View) -> Iterator[str]:
    check, sweeps = view.claim_check.check, sweeps_of(view.claim_check)
    if check.allow_incoherent:
        yield f"broken text counts as evidence: {check.allow_incoherent}"
    if check.confidence < Check.model_fields["confidence"].default:
        yield f"the confidence is only {format_value(check.confidence, is_rate=True)}"
    if differs := reasons_of(check):
        yield from (f"the arms may differ in {key}: {reason}" for key, reason in differs if reason)
    else:
        yield from (f"the arms differ in {key} ({how})" for key, how in differences(view).items())
    for sweep in sweeps:
        if reason := sweep.spec.allow_biased:
            yield f"sweep {sweep.name!r} may be judged on the column that chose its rows, which is biased: {reason}"
        if view.store.is_recorded(sweep):
            yield from (
                f"sweep {sweep.name!r} ignores the column {key!r}: {why}" for key, why in sweep.spec.ignore.items()
            )
    setups = [setup for sweep in sweeps for setup in setups_of(sweep)] or [view.claim.setup]
    yield from (waiver for setup in (*setups, *encoding_setups(view)) if setup.sae for waiver in setup.sae.waivers())


# The guard


def _weaker_guard(view: View) -> Iterator[str]:
    check, registry = view.claim_check.check, view.registry
    if (guarded_arms(check, view) or check.tests_coherence) and not is_a_default_detector(registry, check.coherence):
        is_redefined = check.coherence in BUILT_IN and not check.given("coherence")
        whose = "the study's own " * is_redefined
        yield f"broken text is only what {whose}`{check.coherence}` flags"


def _absent_guard(view: View) -> Iterator[str]:
    """A table of other units than prompts, with no intervention, has no text to speak of."""
    check = view.claim_check.check
    for selection in check.selections().values():
        sweep, guarded = view.claim.sweep_of(selection), guarded_doses(check, view, selection)
        unread = [view.pick(dose) for dose in doses_to_guard(check, view, selection) if dose not in guarded]
        if any(picked.steered or not sweep.spec.id for picked in unread):
            lacks = (
                "completions" + " of its baseline" * bool(guarded) if sweep.generates else f"column `{Damage().column}`"
            )
            what = "broken text" if sweep.generates else "damage"
            yield f"the recording of sweep {sweep.name!r} has no {lacks}, so {what} has not been ruled out"


def _unguarded_edits(view: View) -> Iterator[str]:
    """A patch of the whole residual stream only gives the model its own state on the source."""
    check = view.claim_check.check
    has_own_guard = check.given("coherence") and not isinstance(view.registry[check.coherence], Damage)
    for selection in () if has_own_guard or check.allow_incoherent else check.selections().values():
        sweep, picked = view.claim.sweep_of(selection), view.pick(selection)
        if not (picked.exact and picked.steered):
            continue
        if is_left_alone(check, view, selection):
            yield f"sweep {sweep.name!r} replaces all but a few parts, so damage to other text is not held against it"
        elif _is_uncontrolled(view, sweep):
            yield f"no check shows that the patch of sweep {sweep.name!r} does more than a patch of random parts"


def _is_uncontrolled(view: View, sweep: Sweep) -> bool:
    """For all of a kind in some blocks, the guard may find no other set to compare with."""
    names = [name for spec, _ in sweep.interventions for name in spec.component_names]
    is_guarded = sweep.has_random_guard and not set(names).intersection(KINDS)
    is_excused = is_guarded or sweep.directions or _patches_the_stream(sweep)
    return sweep.only_patches and not (is_excused or _has_a_control(view, sweep))


def _patches_the_stream(sweep: Sweep) -> bool:
    names = [spec.component_names for spec, _ in sweep.interventions]
    return all(own and all(is_stream(kind_of(name)) for name in own) for own in names)


def _has_a_control(view: View, sweep: Sweep) -> bool:
    compared = (sweeps_of(each) for each in view.claim.checks if each.check.expect == "holds")
    controls = (other for own in compared if sweep in own for other in own if other.direction_kind == "random")
    return any(other.matched is sweep for other in controls)


def _broken_text(view: View, result: Result) -> Iterator[str | Remark]:
    check = view.claim_check.check
    flagged = [arm for arm in (*flagged_arms(view), *flagged_candidates(view)) if arm.is_known]
    if flagged and not result.broken_arms:  # whose grounds say so
        shares = dict.fromkeys(f"{format_value(arm.share, True)} {arm.label}" for arm in flagged)
        lost = prompts_without_text(view) if check.rests_on_limits and not check.share_of_features else 0
        without = f". Without them, {lost:,} of the {plural(unit_name(view))} cannot be judged" * bool(lost)
        is_few = not lost and all(arm.share <= FEW_BROKEN for arm in flagged)
        yield Remark(
            kind="guard",
            text=f"{check.coherence} flags some samples as broken: {', '.join(shares)}{without}",
            gist=f"a few samples are flagged as broken, at most {FEW_BROKEN:.0%} of an arm" if is_few else None,
        )
    if is_at_worst(view):
        yield f"{LACKING}, so they count as the worst that they can be until it is updated"
    for selection in check.selections().values() if check.judges_features and not check.share_of_features else ():
        if broken := view.broken_features(selection):
            yield f"the limits allow for the worst where a feature's text is broken: {named(broken)}"


# What was dropped


def _dropped_blanks(view: View) -> Iterator[str]:
    check, units = view.claim_check.check, plural(unit_name(view))
    for selection, metric in check.reads():
        if dropped := view.found(selection, metric).dropped:
            arm = view.any_arm(selection, metric)
            lost = f", and with them {len(arm.lost):,} of {len(arm.lost) + len(arm.prompts):,} {units}" * bool(arm.lost)
            yield f"blank values of {metric} {view.pick(selection).label} were dropped: {sum(dropped.values()):,}{lost}"
    reads = check.leading_reads()
    if reads[1:] and any(view.found(*read).dropped for read in reads):
        arms = [view.any_arm(*read) for read in reads]
        if any(one.lost & set(other.prompts) for one, other in itertools.permutations(arms, 2)):
            common, whom = len(set.intersection(*(set(arm.prompts) for arm in arms))), "all" if arms[2:] else "both"
            yield f"the arms lost different {units}, so they are compared on the {common:,} that {whom} have"


def _dropped_rows(view: View) -> Iterator[str]:
    for sweep in sweeps_of(view.claim_check):
        if repeats := view.store.origin(view.claim, sweep).left_out.get(REPEATED_PROMPTS):
            yield f"a file of prompts has {_rows(repeats)} with the prompt of an earlier row, and only the first counts"
    for sweep in filter(view.store.is_recorded, sweeps_of(view.claim_check)):
        spec, left_out = sweep.spec, view.store.origin(view.claim, sweep).left_out
        if others := left_out.get("repeats"):
            kept = "first row"
            if spec.best:
                kept = f"row with the {'highest' if spec.best.highest else 'lowest'} {spec.best.column}"
            yield f"sweep {sweep.name!r} keeps each {spec.unit}'s {kept}, and leaves out {_rows(others)}"
        if spec.best and (unranked := left_out.get("unranked")):
            yield f"sweep {sweep.name!r} drops {_rows(unranked)} with a blank {spec.best.column}"


def _idle_parts(view: View, result: Result) -> Iterator[str]:
    for name, origin in result.origins.items():
        if count := origin.idle_prompts:
            yield f"on {count:,} prompts, sweep {name!r} replaces some tokens before any differ, which changes nothing"
    if silent := view.all_silent_features():
        how = (
            "clamping" if any(sweep.steering.how.acts_at_zero for sweep in sweeps_of(view.claim_check)) else "steering"
        )
        kind = "components" if isinstance(silent[0], str) else "features"
        yield f"{how} changed nothing for {len(silent)} of the {kind}, which count neither way: {named(silent)}"


def _rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"


# Assumptions


def _assumptions(view: View, result: Result) -> Iterator[str]:
    yield from assumptions(view.claim_check.check, view, view.conditions)
    for name, origin in result.origins.items():
        if count := origin.joined_answers:
            answers = "1 answer has" if count == 1 else f"{count:,} answers have"
            yield f"in sweep {name}, {answers} no leading space, and so would continue the prompt's last word"
    leaves = [leaf for metric in view.claim_check.metrics for leaf in view.registry.leaves(metric)]
    yield from filter(None, (leaf.note() for leaf in leaves))
    prompts = (prompt for sweep in sweeps_of(view.claim_check) for prompt in listed(sweep.prompts))
    if any(isinstance(leaf, AnswerMargin) for leaf in leaves) and any(
        0 < len(each.foils) < len(each.answers) for each in prompts
    ):
        yield "some prompts have more answers than foils, so by chance alone an answer leads more often than not"


def _doubtful_saes(result: Result) -> Iterator[str]:
    for fit in result.saes:
        could_fire = min(fit.features, fit.tokens)  # a large dictionary cannot show all its features on so little text
        adds_little = fit.beyond_skip is not None and fit.beyond_skip < LITTLE_BEYOND_SKIP
        if adds_little or fit.variance_explained < WEAK_EXPLAINED or fit.live < FEW_LIVE * could_fire:
            yield f"SAE {fit.sae} is weak: it {fit.figures}"
        if (trained := fit.bos_in_training) is not None:
            yield (
                f"SAE {fit.sae} was trained on texts {'with' if trained else 'without'} BOS, unlike these prompts; "
                f"`bos: {str(trained).lower()}` would match it"
            )
