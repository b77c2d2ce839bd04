"""What `steer` tries, as a sweep, and how a line that is typed in its interactive mode changes that."""

import shlex
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from octopus_check.cli.common import numbers
from octopus_check.core.errors import ClaimError, explained, unknown

if TYPE_CHECKING:
    from octopus_check.claims.sweeps.sweep import Sweep
    from octopus_check.session import Session

DIRECTIONS = ("features", "each_feature", "random_features", "mean_difference")
# The options of a line, with the number of values that each takes; None is for a list.
OPTIONS = {
    **dict.fromkeys(("--features", "--feature", "--each-feature", "--coefficients", "--prompts")),
    **dict.fromkeys(("--random-features", "--system", "--scale", "--prompt", "--samples"), 1),
    "--mean-difference": 2,
}
HELP = "Type coefficients, a prompt, or options such as --feature 32. The rest stays as it is. An empty line ends."


@dataclass(frozen=True)
class SteeringTrial:
    features: list[str] | None
    each_feature: list[str] | None
    random_features: int | None
    mean_difference: tuple[str, str] | None
    system: str | None
    coefficients: list[str] | None
    scale: str | None
    prompt: list[str] | None
    prompts: list[str] | None
    samples: int
    generate: bool

    def sweep(self, session: "Session", study: Path) -> "Sweep":
        chosen = self._own_prompts(session, study)
        keys = self._steering() | {"prompts": [*chosen, *(self.prompts or ())]}
        keys |= {"samples": self.samples} if self.generate else {"generate": False}
        return session.define_sweep(study, keys, prompts=chosen)

    def _steering(self) -> dict[str, Any]:
        keys = {key: value for key in DIRECTIONS if (value := getattr(self, key))}
        if sets := keys.pop("mean_difference", None):
            keys["vector"] = {"mean_difference": {"of": sets[0], "over": sets[1]}}
        if not keys and (self.system is None or self.coefficients or self.scale):
            raise ClaimError("say what to steer: --features, --each-feature, --random-features or --mean-difference")
        if keys:
            keys |= {"coefficients": self._doses(), "scale": self.scale or "residual"}
        return keys if self.system is None else keys | {"system": self.system}

    def _doses(self) -> list[float]:
        from octopus_check.core.parsing.values import number

        usual = ["0", "1", "2"] if self.scale == "activation" else ["0", "0.3", "0.6"]
        # A control has no unsteered cells.
        doses = numbers(self.coefficients or (usual[1:] if self.random_features else usual), number)
        if self.scale is None and max(map(abs, doses)) > 10:
            raise ClaimError(
                "coefficients are in residual norms, so these are huge; say --scale absolute or --scale residual"
            )
        return doses

    def _own_prompts(self, session: "Session", study: Path) -> dict[str, Any]:
        if self.prompt or self.prompts:
            return {"typed": self.prompt} if self.prompt else {}
        if not (sets := session.study(study).prompts):
            raise ClaimError("the study has no prompts; give --prompt TEXT")
        from octopus_check.claims.prompts.pairs import written_details

        first = session.prompts(next(iter(sets.values())))[0]
        messages = [{"role": role, "content": content} for role, content in first.messages]
        return {"first": [{"messages": messages, **written_details(first)}]}

    def after(self, line: str) -> "SteeringTrial":
        """New directions replace those of any kind, and so do new prompts."""
        changes = _changes(line.strip())
        for rivals in (DIRECTIONS, ("prompt", "prompts")):
            if any(key in changes for key in rivals):
                changes = dict.fromkeys(rivals) | changes
        return replace(self, **changes)


def _changes(line: str) -> dict[str, Any]:
    from octopus_check.core.parsing.values import NUMBER

    if line.startswith("--"):
        return dict(_option(name, values) for name, values in _by_option(line).items())
    words = line.replace(",", " ").split()
    return {"coefficients": words} if words and all(map(NUMBER.fullmatch, words)) else {"prompt": [line]}


def _by_option(line: str) -> dict[str, list[str]]:
    with explained("cannot read the options"):
        words = shlex.split(line)
    grouped: dict[str, list[str]] = {}
    values: list[str] = []
    for word in words:
        if word.startswith("--"):
            name, _, value = word.partition("=")
            values = grouped[name] = [value] if value else []
        else:
            values.append(word)
    return grouped


def _option(name: str, values: list[str]) -> tuple[str, Any]:
    if name not in OPTIONS:
        raise ClaimError(unknown("option", name, OPTIONS))
    key, count = "features" if name == "--feature" else name[2:].replace("-", "_"), OPTIONS[name]
    if count is None:
        values = [item for value in values for item in value.split(",") if item]
    if not values or count not in (None, len(values)):
        raise ClaimError(f"{name} takes {count or 'one or more'} value{'s' * (count != 1)}; put a text in quotes")
    return key, values[0] if count == 1 and key != "prompt" else values
