"""Simulated sweeps with a known truth, judged by the product's own checks."""

import zlib
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from scipy import optimize, special

from octopus_check.checks.base import CHECKS, Picked
from octopus_check.language.sweeps import LOOKS, Samples
from octopus_check.metrics.base import Book
from octopus_check.plan import affordable_looks
from octopus_check.stats.arms import Arm
from octopus_check.stats.logic import decide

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
    sets: int = 1


@dataclass(frozen=True)
class SimulatedSweep:
    """The population mean of each metric at each coefficient."""

    means: dict
    directions: int = 0
    direction_sd: float = 0.0  # with no `directions`, the sweep is itself one such random direction
    samples: int | None = None  # in place of the design's
    own_prompts: bool = False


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


class Simulated:
    """Many independent data sets at once, behind the interface that checks read."""

    book = Book({})

    def __init__(self, scenario, design, trials, seed):
        self.scenario, self.design, self.trials, self.look = scenario, design, trials, LOOKS - 1
        self.random = np.random.default_rng([seed, zlib.crc32(repr((scenario.name, design)).encode())])
        self.prompt_effects, self.cells = {}, {}

    def pick(self, selection):
        name = selection.sweep or next(iter(self.scenario.sweeps))
        sweep = self.scenario.sweeps[name]
        doses = selection.at or tuple(map(float, range(len(next(iter(sweep.means.values()))))))
        return Picked(name, doses, "", sweep.directions, steered=True)

    def is_recorded(self, selection):
        return False

    def arm(self, selection, metric):
        picked = self.pick(selection)
        [dose] = picked.coefficients
        if (key := (picked.sweep, int(dose), metric)) not in self.cells:
            self.cells[key] = self._draw(self.scenario.sweeps[picked.sweep], int(dose), metric)
        return self.cells[key][self.look]

    def _sizes(self, sweep, shape):
        """Each cell's samples at each look."""
        samples = sweep.samples or self.design.samples
        if samples == UNEQUAL:
            return [self.random.choice([4, 8, 25, 100], shape[1:])] * LOOKS
        drawn = Samples(max=samples) if self.design.sequential else Samples(exactly=samples)
        return [np.full(shape[1:], drawn.at_look(look)) for look in range(LOOKS)]

    def _draw(self, sweep, dose, metric):
        design, normal = self.design, self.random.standard_normal
        shape = (self.trials, design.prompts, sweep.directions or 1)
        if (key := (metric, sweep.own_prompts)) not in self.prompt_effects:
            self.prompt_effects[key] = normal((*shape[:2], 1))
        sds = (
            (0, 0, 0) if self.scenario.fixed_prompts else (design.prompt_sd, design.interaction_sd, sweep.direction_sd)
        )
        effect = sds[0] * self.prompt_effects[key] + sds[1] * normal(shape) + sds[2] * normal((shape[0], 1, shape[2]))
        truth, sd, sizes = sweep.means[metric][dose], float(np.linalg.norm(sds)), self._sizes(sweep, shape)
        if metric == NUMBER:  # log-normal samples, with log-normal effects
            values = truth * np.exp(effect[..., None] + normal((*shape, sizes[-1].max())) - (sd**2 + 1) / 2)
            kept = [np.arange(values.shape[-1]) < size[..., None] for size in sizes]
            means = [values.mean(-1, where=own) for own in kept]
            variances = [
                values.var(-1, where=own) * n / np.maximum(n - 1, 1) for own, n in zip(kept, sizes, strict=True)
            ]
        else:
            rate = special.expit(intercept(truth, sd) + effect)
            hits = np.cumsum([self.random.binomial(more, rate) for more in np.diff(sizes, axis=0, prepend=0)], axis=0)
            means, variances = hits / np.array(sizes)[:, None], np.zeros_like(hits)
        prompts = tuple(f"{sweep.own_prompts} {index}" for index in range(design.prompts))
        strata = tuple(index % design.sets for index in range(design.prompts))
        return [
            Arm(mean, variance, size * 1.0, size * 1.0, prompts, strata, metric != NUMBER, bool(sweep.directions))
            for mean, variance, size in zip(means, variances, sizes, strict=True)
        ]


def simulate(scenario, design, trials, seed=0):
    """The share of trials that end as `holds` and as `refuted`, and the mean share of samples that they use."""
    check = CHECKS[scenario.kind].model_validate(scenario.keys)
    evidence = Simulated(scenario, design, trials, seed)
    looks = list(range(LOOKS)) if design.sequential and check.stops_early else [LOOKS - 1]
    looks = affordable_looks(looks, 1 - check.confidence, check.least_alpha(evidence))
    holds, refuted, used = np.zeros(trials, bool), np.zeros(trials, bool), np.zeros(trials)
    for evidence.look in looks:
        undecided = ~holds & ~refuted
        now_holds, now_refuted = decide(check.statement(evidence), (1 - check.confidence) / len(looks))
        holds, refuted = holds | (undecided & now_holds), refuted | (undecided & now_refuted)
        used[undecided] = 2.0 ** (evidence.look + 1 - LOOKS)
    return {"holds": holds.mean(), "refuted": refuted.mean(), "used": used.mean()}
