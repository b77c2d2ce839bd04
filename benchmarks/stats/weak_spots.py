"""How often a weak spot is named, by chance and where one is planted.

`python -m benchmarks.stats.weak_spots [PROMPT_RATES]`

Each trial judges `exceeds` on a recording of 40 prompts in 5 sets, with 8 samples a cell. PROMPT_RATES is the file that
`benchmarks.stats.real_calibration` takes. Its prompts do differ, so there only a named set is false.
"""

import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from octopus_check import Options, Session

PROMPTS, SETS, SAMPLES, TRIALS = 40, 5, 8, 100
SHAPE = (PROMPTS, SAMPLES)
IN_FIRST_SET = (np.arange(PROMPTS) % SETS == 0)[:, None]
Draw = Callable[[np.random.Generator], tuple[np.ndarray, np.ndarray]]  # unsteered and steered values


def rates(low, high) -> Draw:
    return lambda random: (random.random(SHAPE) < low, random.random(SHAPE) < high)


def real_rates(path: Path) -> Draw:
    populations = [own for own in json.loads(path.read_text()).values() if np.mean(own) > 0.2]

    def draw(random):
        population = populations[random.integers(len(populations))]
        return rates(0, random.choice(population, (PROMPTS, 1)))(random)

    return draw


SCENARIOS: dict[str, Draw] = {
    "alike: a rate from 10% to 50%": rates(0.1, 0.5),
    "alike: a normal number": lambda random: (random.normal(5, 1, SHAPE), random.normal(7, 1, SHAPE)),
    "alike: a count that is mostly 0": lambda random: (
        random.poisson(0.05, SHAPE),
        random.poisson(3, SHAPE) * (random.random(SHAPE) < 0.4),
    ),
    "planted: one set stays at 10%, the rest reach 50%": rates(0.1, np.where(IN_FIRST_SET, 0.1, 0.5)),
    "planted: one set stays at 10%, the rest reach 80%": rates(0.1, np.where(IN_FIRST_SET, 0.1, 0.8)),
}


def judged(session: Session, folder: Path, arms: tuple[np.ndarray, np.ndarray]):
    rows = [
        {"prompt": f"prompt {prompt}", "coefficient": at, "sample_idx": index, "value": float(value)}
        for at, values in enumerate(arms)
        for (prompt, index), value in np.ndenumerate(values)
    ]
    (folder / "rows.json").write_text(json.dumps(rows))
    sets = {f"set{own}": [f"prompt {prompt}" for prompt in range(own, PROMPTS, SETS)] for own in range(SETS)}
    document = {
        "claim": "Steering raises the value",
        "prompts": sets,
        "metrics": {"number": {"column": "value"}, "hit": {"metric": "number", "above": 0.5}},
        "sweeps": {"dose": {"features": [1], "coefficients": [0, 1], "prompts": list(sets), "recorded": "rows.json"}},
        "checks": [
            {"exceeds": {"metric": "hit" if arms[0].dtype == bool else "number", "of": {"at": 1}, "over": {"at": 0}}}
        ],
    }
    session.refresh()
    [result] = session.judge(session.define_claim(folder / "claim.yaml", document).checks, advise=False)
    assert result.verdict != "error", result.grounds
    return result


def main() -> None:
    scenarios = dict(SCENARIOS)
    if sys.argv[1:]:
        scenarios["real rates, in sets at random"] = real_rates(Path(sys.argv[1]))
    print("scenario | holds | names a set | names the first set | names prompts")
    with tempfile.TemporaryDirectory() as name, Session(Options(cache=Path(name) / "cache")) as session:
        (Path(name) / "octopus.yaml").touch()
        for scenario, draw in scenarios.items():
            random = np.random.default_rng(0)
            results = [judged(session, Path(name), draw(random)) for _ in range(TRIALS)]
            spots = [result.weak_spots for result in results if result.verdict == "holds"]
            counts = [
                sum(any(map(is_it, own)) for own in spots)
                for is_it in (lambda s: s.kind == "set", lambda s: "set0" in s.text, lambda s: s.kind == "prompts")
            ]
            print(scenario, len(spots), *counts, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
