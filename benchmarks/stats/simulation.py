"""Simulated sweeps with a known truth, judged by the product's own checks."""

import zlib
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
from scipy import optimize, special

from octopus_check.checks.base import CHECKS
from octopus_check.checks.populations import statement_of
from octopus_check.checks.selections import ResolvedSelection
from octopus_check.claims.rounds import FEWEST_PROMPTS, FIRST_LOOK, LAST_LOOK, affordable_looks
from octopus_check.claims.sweeps.spec import LOOKS, Samples
from octopus_check.metrics.base import MetricRegistry
from octopus_check.stats.arms import Arm
from octopus_check.stats.statements import decide

UNEQUAL = "unequal"
NUMBER = "nll"  # any numeric metric; all others here are rates
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(61)


@dataclass(frozen=True)
class Design:
    prompts: int
    samples: int | str
    prompt_sd: float = 0.0
    interaction_sd: float = 0.0  # of prompt by coefficient, and of prompt by direction
    sequential: bool = False
    unlike_sets: bool = False  # half of the prompts are from a set with a high mean, and half from a low one
    all_or_nothing: bool = False  # each cell's true rate is 0 or 1; the SDs then say only how cells go together


@dataclass(frozen=True)
class SimulatedSweep:
    """The population mean of each metric at each coefficient."""

    means: dict
    directions: int = 0
    direction_sd: float = 0.0  # with no `directions`, the sweep is itself one such random direction
    samples: int | None = None  # in place of the design's
    own_prompts: bool = False
    origin: float = 0.0


@dataclass(frozen=True)
class Scenario:
    name: str
    kind: str
    keys: dict
    sweeps: dict
    wrong: tuple = ("holds", "refuted")  # on the margin, both are
    fixed_prompts: bool = field(default=False)  # the truth is about these very prompts


@cache
def intercept(rate, sd):
    """The logit at which effects of this SD average to `rate`."""
    if rate in (0, 1):
        return (2 * rate - 1) * 40.0
    return optimize.brentq(lambda x: special.expit(x + sd * NODES) @ WEIGHTS / WEIGHTS.sum() - rate, -40, 40)


def _first_prompts(arm, count):
    arrays = {name: getattr(arm, name)[..., :count, :] for name in ("mean", "variance", "n", "independent")}
    return replace(arm, **arrays, prompts=arm.prompts[:count])


class Simulated:
    """Many independent data sets at once, behind the interface that checks read."""

    registry = MetricRegistry({})

    def __init__(self, scenario, design, trials, seed):
        self.scenario, self.design, self.trials, self.look = scenario, design, trials, LAST_LOOK
        self.random = np.random.default_rng([seed, zlib.crc32(repr((scenario.name, design)).encode())])
        self.prompt_effects, self.cells = {}, {}

    def pick(self, selection):
        name = selection.sweep or next(iter(self.scenario.sweeps))
        sweep = self.scenario.sweeps[name]
        doses = selection.at or tuple(map(float, range(len(next(iter(sweep.means.values()))))))
        return ResolvedSelection(name, doses, "", sweep.directions, steered=True)

    def is_recorded(self, selection):
        return False

    def arm(self, selection, metric):
        picked = self.pick(selection)
        [dose] = picked.coefficients
        if (key := (picked.sweep, int(dose), metric)) not in self.cells:
            self.cells[key] = self._draw(self.scenario.sweeps[picked.sweep], int(dose), metric)
        if self.look >= 0:
            return self.cells[key][self.look]
        return _first_prompts(self.cells[key][0], round(self.design.prompts * 2.0**self.look))

    def _sizes(self, sweep, shape):
        """Each cell's samples at each look."""
        samples = sweep.samples or self.design.samples
        if samples == UNEQUAL:
            return [self.random.choice([4, 8, 25, 100], shape[1:])] * LOOKS
        drawn = Samples(max=samples) if self.design.sequential else Samples(exactly=samples)
        return [np.full(shape[1:], drawn.at_look(look)) for look in range(LOOKS)]

    def _effects(self, sweep, metric, shape):
        """Normal effects of prompts, of prompts by coefficient and of directions, with the SD of their sum."""
        design, normal = self.design, self.random.standard_normal
        if (key := (metric, sweep.own_prompts)) not in self.prompt_effects:
            self.prompt_effects[key] = normal((*shape[:2], 1))
        sds = (design.prompt_sd, design.interaction_sd, sweep.direction_sd)
        if self.scenario.fixed_prompts:
            sds = (0, 0, 0)
        effect = sds[0] * self.prompt_effects[key] + sds[1] * normal(shape) + sds[2] * normal((shape[0], 1, shape[2]))
        return effect, float(np.linalg.norm(sds))

    def rates(self, sweep, dose, metric, shape):
        """The true rate of each cell."""
        (effect, sd), truth = self._effects(sweep, metric, shape), sweep.means[metric][dose]
        apart = 0.8 * min(truth, 1 - truth) * (self.design.unlike_sets and not self.scenario.fixed_prompts)
        truths = np.resize([truth + apart, truth - apart], shape[1])
        if self.design.all_or_nothing and sd:
            return (effect / sd < special.ndtri(truths)[:, None]).astype(float)
        return special.expit(np.array([intercept(each, sd) for each in truths])[:, None] + effect)

    def numbers(self, sweep, dose, shape):
        """Log-normal samples with log-normal effects, as [trials, prompts, directions, samples]."""
        effect, sd = self._effects(sweep, NUMBER, shape[:-1])
        logs = effect[..., None] + self.random.standard_normal(shape) - (sd**2 + 1) / 2
        return sweep.means[NUMBER][dose] * np.exp(logs)

    def _draw(self, sweep, dose, metric):
        """The arm at each look that has all the prompts."""
        shape = (self.trials, self.design.prompts, sweep.directions or 1)
        sizes, samples = self._sizes(sweep, shape), None
        if metric == NUMBER:
            values = self.numbers(sweep, dose, (*shape, sizes[-1].max()))
            kept = [np.arange(values.shape[-1]) < size[..., None] for size in sizes]
            samples = np.where(kept[-1], values, np.nan) if CHECKS[self.scenario.kind].needs_values else None
            means = [values.mean(-1, where=own) for own in kept]
            variances = [
                values.var(-1, where=own) * n / np.maximum(n - 1, 1) for own, n in zip(kept, sizes, strict=True)
            ]
        else:
            rate = self.rates(sweep, dose, metric, shape)
            hits = np.cumsum([self.random.binomial(more, rate) for more in np.diff(sizes, axis=0, prepend=0)], axis=0)
            means, variances = hits / np.array(sizes)[:, None], np.zeros_like(hits)
        prompts = tuple(f"{sweep.own_prompts} {index}" for index in range(self.design.prompts))
        kind = {
            "is_rate": metric != NUMBER,
            "random": bool(sweep.directions),
            "origin": sweep.origin,
            "values": samples,
        }
        return [
            Arm(mean, variance, size * 1.0, size * 1.0, prompts, **kind)
            for mean, variance, size in zip(means, variances, sizes, strict=True)
        ]


def looks_of(check, design):
    if not (design.sequential and check.stops_early):
        return [LAST_LOOK]
    some_prompts = [look for look in range(FIRST_LOOK, 0) if design.prompts * 2.0**look >= FEWEST_PROMPTS]
    return [*([] if check.pooled else some_prompts), *range(LOOKS)]


def simulate(scenario, design, trials, seed=0, source=Simulated):
    """The share of trials that end as `holds` and as `refuted`, and the mean share of samples that they use."""
    check = CHECKS[scenario.kind].model_validate(scenario.keys)
    evidence = source(scenario, design, trials, seed)
    looks = affordable_looks(looks_of(check, design), 1 - check.confidence, check.least_alpha(evidence))
    holds, refuted, used = np.zeros(trials, bool), np.zeros(trials, bool), np.zeros(trials)
    for evidence.look in looks:
        undecided = ~holds & ~refuted
        now_holds, now_refuted = decide(statement_of(check, evidence), (1 - check.confidence) / len(looks))
        holds, refuted = holds | (undecided & now_holds), refuted | (undecided & now_refuted)
        used[undecided] = 2.0 ** (evidence.look - LAST_LOOK)
    return {"holds": holds.mean(), "refuted": refuted.mean(), "used": used.mean()}
