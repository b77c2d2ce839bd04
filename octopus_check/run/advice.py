"""What to do next. For an inconclusive check, that comes of the same tallies, projected onto a larger design."""

import copy
import math
import shlex
from dataclasses import replace
from functools import cache, partial

from octopus_check.checks.base import RESTATE
from octopus_check.checks.guard import damage_side
from octopus_check.checks.populations import has_population
from octopus_check.claims.measurable import neutral_prompts_serve
from octopus_check.claims.prompts.written import built_in_prompts
from octopus_check.claims.rounds import Schedule, schedule, sweeps_of
from octopus_check.claims.scope import how_to_get_fillings, room_to_sample
from octopus_check.claims.signatures import Decoding
from octopus_check.evidence.lock.file_format import mending_command
from octopus_check.evidence.rules.broken_text import guarded_statement, is_at_worst, is_withheld
from octopus_check.evidence.view import View
from octopus_check.run.judging import verdict_of
from octopus_check.run.notes import member_name
from octopus_check.run.prompt_texts import control_name, plural, unit_name
from octopus_check.run.results import Result
from octopus_check.stats.arms import Arm, Lever
from octopus_check.stats.effects import Effect
from octopus_check.stats.shares import needed_of_drawn
from octopus_check.stats.statements import Statement, decide

FACTORS = (2, 3, 4, 6, 8, 16, 32)
PROMPT_FACTORS = (*FACTORS, 64, 128, 256)  # a rate of 1% takes hundreds of prompts, however few there are now
MANY_PROMPTS = 1000
MOST_CELLS = 50_000  # in a projected arm
BROKEN_ARM = (
    "Broken text is not evidence either way, and more samples will not help. Steer less, or leave that coefficient "
    "out with `at`. If the claim is about broken text, say why with `allow_incoherent: REASON`."
)
STEER_LESS = "Steer less, or leave the broken coefficients out with `at`."
ONLY_ROUNDING = "Nothing is sampled, and rounding alone could put the values on either side of the threshold."
BROKEN_FEATURES = (
    "A {0} whose text is broken counts neither way. Steer less, or let `choose` find each {0}'s coefficient. "
    "To count broken text as a failure, build that into the metric, and give `allow_incoherent: REASON`."
)
GREEDY_FILLINGS = (
    "Greedy text gives each filling one sample, and more would repeat it. Sample at a temperature above 0."
)


def too_few_directions(view: View, alpha: float) -> str | None:
    check = view.claim_check.check
    least = check.least_alpha(view)
    if least <= alpha + 1e-12:
        return None
    fewest = math.ceil(1 / alpha - 1e-9) - 1
    draws = check.null_draws or control_name(view)
    return f"It cannot hold with fewer than {fewest} {draws}; it has {round(1 / least) - 1}."


def too_few_features(view: View, alpha: float) -> str | None:
    share = view.claim_check.check.share_of_features
    for picked in map(view.pick, view.claim_check.check.selections().values()):
        if share and picked.drawn and needed_of_drawn(picked.directions, share, alpha) > picked.directions:
            fewest = math.ceil(math.log(alpha / 2) / math.log(share))
            return f"It cannot hold with fewer than {fewest} drawn features; it has {picked.directions}."
    return None


def where_to_get_prompts() -> str:
    return f"The built-in set `neutral` has {len(built_in_prompts('neutral'))} prompts."


def source_of_prompts(view: View) -> str | None:
    if fillings := how_to_get_fillings(view.claim_check):
        return fillings
    if unit_name(view) == "prompt" and neutral_prompts_serve(view.claim, view.claim_check.check):
        return where_to_get_prompts()
    return None


def next_step(view: View, planned: Schedule, result: Result, statement: Statement) -> str | None:
    if result.verdict == "refuted":
        return remedy_for(view, result)
    if result.verdict != "inconclusive":
        return None
    if result.broken_arms:
        return BROKEN_ARM
    sentences = []
    if is_withheld(statement, planned.alpha):
        sentences.append(
            "All the samples would decide it, but the unbroken ones alone do not, so broken text may be the cause."
        )
    if is_at_worst(view):
        sentences.append(f"To judge the unbroken samples exactly, run: {mending_command(view.claim.study)}.")
    return " ".join([*sentences, advice_for(view, planned)])


def remedy_for(view: View, result: Result) -> str:
    check = view.claim_check.check
    sentences = [_diagnosis(view, result)]
    if any(picked.generates or picked.exact for picked in map(view.pick, check.selections().values())):
        sentences.append(f"To read the samples: octopus-check show {shlex.quote(result.id)}")
    if check.expect != "refuted":
        sentences.append("If the refutation is the finding, keep it with `expect: refuted` and a `reason`.")
    return "\n".join(sentences)


def _diagnosis(view: View, result: Result) -> str:
    check = view.claim_check.check
    if result.features is not None:
        holding, noun = len(result.features["holds"]), member_name(view)
        return f"It holds for only {holding} of the {noun}s. Look at those that refute it, or claim less. {RESTATE}"
    if check.compares_figures and result.role == "aside" and result.passed:  # as an import's placeholder is
        return "The data gives another figure, as expected. It does not count for or against the claim."
    effect = max(
        result.effects, key=lambda each: bool(each.estimate is not None or each.printed), default=Effect(text="")
    )
    return check.remedy(view, effect) or _any_remedy(view, effect)


def _any_remedy(view: View, effect: Effect) -> str:
    check, is_too_high = view.claim_check.check, effect.above is not None
    if effect.estimate is None:
        return f"Check that the evidence above measures what `{check.key}` is meant to, or claim less. {RESTATE}"
    limit = f"at least {effect.shown(effect.low)}" if is_too_high else f"at most {effect.shown(effect.high)}"
    is_damage = any(damage_side(view.registry, metric) > 0 for metric in check.metrics().values())
    if is_too_high and is_damage and check.is_steered(view):
        return f"{effect.label} is {limit}, so steering damages the text. {STEER_LESS}"
    lever = "another coefficient" if check.is_steered(view) else "a narrower set of prompts"
    return f"{effect.label} is {limit}. Try {lever}, or claim no more than that. {RESTATE}"


def advice_for(view: View, planned: Schedule) -> str:
    check = view.claim_check.check
    if own := check.advice(view, planned.alpha):
        return own
    if not check.selections():
        if check.is_census:
            return ONLY_ROUNDING
        return " ".join(filter(None, ["More texts may decide it.", how_to_get_fillings(view.claim_check)]))
    sentences = [too_few_directions(view, planned.alpha), too_few_features(view, planned.alpha)]
    arms = [view.any_arm(*read) for read in check.reads()]
    if any(map(view.broken_features, check.selections().values())):
        sentences.append(BROKEN_FEATURES.format(member_name(view)))
    if view.all_silent_features():
        noun = member_name(view)
        acts = "fires" if noun == "feature" else "changes"
        sentences.append(f"A silent {noun} counts neither way. Leave it out, or add prompts on which it {acts}.")
    if view.rests_on_facts and not check.needs_values:
        sentences += ["More prompts in both selections may decide it.", how_to_get_fillings(view.claim_check)]
    elif not check.pooled and any(len(arm.prompts) == 1 for arm in arms):
        unit = unit_name(view)
        sentences.append(f"One {unit} says nothing of others. Add more, or claim it of this one with `unit: sample`.")
        sentences.append(_on_these_prompts(view, arms, planned.family))
    elif check.pooled and all(arm.is_exact for arm in arms):
        sentences += [ONLY_ROUNDING, "Add prompts, or read in float32." * any(arm.is_coarse for arm in arms)]
    elif check.is_census and _is_greedy(view):
        sentences.append(GREEDY_FILLINGS)
    elif _never_vary(view, arms):
        more = "samples" if arms[0].nature == "sampled" else plural(unit_name(view))
        sentences.append(f"The values never vary, which gives no error bar. More {more} may, or a yes/no metric.")
    else:
        sentences.insert(0, _on_these_prompts(view, arms, planned.family))
        if any(arm.independent.sum() < arm.n.sum() / 2 for arm in arms):
            remedy = "raise the temperature" + " or add prompts rather than samples" * (not check.is_census)
            sentences.append(f"Most samples are repeats, so {remedy}.")
        sentences.append(_projected(view, arms, planned.alpha))
    return " ".join(filter(None, sentences))


def _is_greedy(view: View) -> bool:
    origins = (view.store.origin(view.claim, sweep) for sweep in sweeps_of(view.claim_check))
    return all(Decoding(None, origin.sampling).is_greedy for origin in origins)


def _never_vary(view: View, arms: list[Arm]) -> bool:
    """Whether some numeric metric has one value throughout. Ranks need no spread."""
    check = view.claim_check.check
    varying = {metric for (_, metric), arm in zip(check.reads(), arms, strict=True) if arm.varies}
    return not check.needs_values and any(metric not in varying for _, metric in check.reads())


def _on_these_prompts(view: View, arms: list[Arm], family: int) -> str | None:
    """The verdict that the same check would get with `unit: sample`."""
    if view.claim_check.check.pooled or any(arm.nature == "tabulated" for arm in arms):
        return None
    pooled = copy.copy(view)
    pooled.claim_check = replace(view.claim_check, check=view.claim_check.check.model_copy(update={"unit": "sample"}))
    planned = schedule(pooled.claim_check, family, partial(view.store.prompt_units, view.claim))
    verdict, _ = verdict_of(pooled, planned.alpha)
    if verdict == "inconclusive":
        return None
    outcome = "does hold" if verdict == "holds" else "is refuted"
    is_averaged = any(arm.random for arm in arms) and not view.claim_check.check.share_of_features
    directions = f" and for the average of these {_names(view)['directions']}" * is_averaged
    return f"It {outcome} on these very prompts{directions} (`unit: sample`), which says nothing of others."


def _sizes(view: View, arms: list[Arm]) -> dict[Lever, int]:
    """How much there is of each thing that could grow."""
    doses = min(len(view.doses(each)[0]) for each in view.claim_check.check.selections().values())
    sizes: dict[Lever, int] = {}
    if any(arm.nature == "sampled" for arm in arms):
        sizes["samples"] = int(min(arm.n.min() for arm in arms)) // doses
    prompts = max(len(arm.prompts) for arm in arms)
    check = view.claim_check.check
    if prompts > 1 and not check.is_census:
        sizes["prompts"] = prompts
    has_every_feature = check.share_of_features and not any(
        view.pick(each).drawn for each in check.selections().values()
    )
    if any(arm.random for arm in arms) and not has_every_feature:
        sizes["directions"] = max(arm.directions for arm in arms)
    return sizes


def _names(view: View) -> dict[Lever, str]:
    directions = f"{member_name(view)}s" if has_population(view.claim_check.check, view) else "directions"
    return {"samples": "samples", "prompts": plural(unit_name(view)), "directions": directions}


def _factors(levers: tuple[Lever, ...], sizes: dict[Lever, int], cells: int) -> list[int]:
    factors = list(FACTORS)
    if levers == ("prompts",):
        factors = [each for each in PROMPT_FACTORS if each in FACTORS or each * sizes["prompts"] <= MANY_PROMPTS]
    growing = sum(lever != "samples" for lever in levers)
    return [factor for factor in factors if cells * factor**growing <= MOST_CELLS] or factors[:1]


def _way(view: View, levers: tuple[Lever, ...], sizes: dict[Lever, int], alpha: float) -> str | None:
    """The least growth of these levers together that decides the check, in words."""
    check, names = view.claim_check.check, _names(view)

    @cache
    def outcome(factor: int) -> str | None:
        holds, refuted = decide(guarded_statement(view.projected(dict.fromkeys(levers, factor))), alpha)
        return "show it" if holds else "refute it" if refuted else None

    factors = _factors(levers, sizes, max(view.any_arm(*read).mean.size for read in check.reads()))
    if "prompts" in levers and (room := room_to_sample(view.claim_check)):
        factors = [factor for factor in factors if factor <= room]
    if not factors or not outcome(factors[-1]):
        return None
    factor = next(filter(outcome, factors))
    grown = (
        f"{sizes[each] * factor} {names[each]}{' a cell' * (each == 'samples')} (now {sizes[each]})" for each in levers
    )
    return f"about {' and '.join(grown)} would {outcome(factor)}"


def _projected(view: View, arms: list[Arm], alpha: float) -> str:
    sizes, names = _sizes(view, arms), _names(view)
    alone = {lever: _way(view, (lever,), sizes, alpha) for lever in sizes}
    ways = list(filter(None, alone.values()))
    if not ways and len(sizes) > 1:
        ways = list(filter(None, [_way(view, tuple(sizes), sizes, alpha)]))
    is_sampled_template = room_to_sample(view.claim_check) is not None
    if not ways and is_sampled_template:
        return f"A larger sample of the fillings may not decide it. {how_to_get_fillings(view.claim_check)}"
    if not ways and view.claim_check.check.is_census:
        return (
            f"No likely number of {' or '.join(names[lever] for lever in sizes)} would decide it: the estimate is too "
            "near the threshold. To show that there is no difference, state a margin."
        )
    if not ways:
        levers = f"{'samples, ' * ('samples' in sizes)}{names['prompts']} or {names['directions']}"
        return (
            f"No likely number of {levers} would decide it: the estimate is too near the threshold, "
            f"or rests on one {unit_name(view)}. To show that there is no difference, state a margin."
        )
    sentences = [f"If the estimates stay as they are, {'; '.join(ways)}."]
    # One sample a cell cannot tell how much of the prompts' spread more samples would remove.
    useless = [names[lever] for lever, way in alone.items() if not way and (lever, sizes[lever]) != ("samples", 1)]
    if useless and not is_sampled_template:  # where reading every filling might
        sentences.append(f"More {' or '.join(useless)} alone would not.")
    needs_prompts = not (alone.get("samples") or alone.get("directions"))
    if "prompts" in sizes and (needs_prompts or how_to_get_fillings(view.claim_check)):
        sentences += filter(None, [source_of_prompts(view)])
    return " ".join(sentences)
