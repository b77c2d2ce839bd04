"""How a sweep's samples were made, the conditions that this tells, and the fingerprint of what was asked for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Literal

from pydantic import BaseModel, ConfigDict, field_validator

from octopus_check.checks.selections import Conditions
from octopus_check.claims.claim import members
from octopus_check.claims.measurable import listed
from octopus_check.claims.sweeps.identity import INTERVENTION_KEYS, interventions_of
from octopus_check.claims.sweeps.recording_keys import SHAPE_KEYS
from octopus_check.claims.sweeps.stated_conditions import applied, settings_by_excuse
from octopus_check.claims.sweeps.sweep import Sweep
from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.samples import Member, tidied
from octopus_check.core.digests import digest
from octopus_check.core.parsing.references import LocalFile, PublishedFile
from octopus_check.core.parsing.settings import Setup

REPEAT_CHARACTERS = 100  # a text this long does not come up twice by chance
REPEATED_PROMPTS = "repeated prompts"  # in `left_out`, for rows of a file of prompts
MANY_TEXTS = 4  # two runs do not give the same set of this many different texts by chance
# Any other key of a sweep, a new one too, is part of its fingerprint as it is written.
COUNTED_ELSEWHERE = {*Setup.model_fields, *INTERVENTION_KEYS, *SHAPE_KEYS}
COUNTED_AS_RESOLVED = {"also", "coefficients", "match", "prompts", "recorded"}
NOT_COUNTED = {"unit_name", "allow_biased"}  # they change no sample


class Origin(BaseModel):
    """Settings that a recording and its claim both leave out are absent."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
    evidence: Literal["live", "recorded"]
    generates: bool = True  # False for a sweep that reads its prompts
    model: dict[str, str] = {}
    sae: str | None = None
    sae_commits: dict[str, str] = {}  # of each SAE from the hub that steered, by its name
    layers: tuple[int, ...] = ()
    features: tuple[Member, ...] = ()  # or components, if taken one at a time, in the order of the directions
    hooks: tuple[str, ...] = ()  # the names of its hook points, unless all are the outputs of `layers`
    sampling: dict[str, int | float] = {}
    stop: tuple[int, ...] | None = None  # only where an entry without it would be stale; see `decoding_change`
    seed: int | None = None
    norms: tuple[float, ...] | None = None  # of the added vector, at each of the sweep's coefficients
    norm_is_guess: bool = False
    norms_are_relative: bool = False  # to the residual norm, which a recording need not give
    files: dict[str, str] = {}  # a recording's, with their digests
    joined_answers: int = 0  # in a sweep that reads, those that continue their prompt's last word
    first_words: int = 0  # prompts whose own first token is in the first position
    idle_prompts: int = 0  # on which a patch or a mean comes before the first token that differs
    silent: tuple[int, ...] = ()  # the directions whose clamp changed nothing, as a recording marks them
    has_completions: bool = True  # False for a recording of values alone, which the guard cannot read
    has_textless_baseline: bool = False  # True if only its steered rows have them
    system: str | None = None  # that a recording's rows state, where the sweep does not
    prompts: str | None = None  # a digest of those that a recording's rows state, where `id` names its units
    has_damage: bool = False  # True for a recording of a sweep that reads, if it has the guard's column
    left_out: dict[str, int] = {}  # a recording's rows that `best` or `repeats` passed over, by cause
    folders: dict[str, str] = {}  # of a local model or SAE, with their digests
    revision: int = 0  # of the engine's fixes that bear on these samples
    variance_explained: dict[str, float] = {}  # only in locks and reports up to formats 4 and 3

    @field_validator("hooks")
    @classmethod
    def _beyond_layers(cls, hooks: tuple[str, ...]) -> tuple[str, ...]:
        return () if all(name.endswith(("hook_resid_post", "hook_resid_pre")) for name in hooks) else hooks

    @property
    def hook_names(self) -> tuple[str, ...]:
        return self.hooks or tuple(HookPoint(layer).name for layer in self.layers)

    def independent(self, texts: Sequence[str]) -> int:
        """Repeats count once, unless they are short answers that free sampling can be expected to repeat."""
        free = is_random_enough(self.sampling)
        counted_once = {text for text in texts if not free or len(text) >= REPEAT_CHARACTERS}
        return len(counted_once) + sum(text not in counted_once for text in texts)


def is_random_enough(sampling: Mapping[str, float]) -> bool:
    is_warm = sampling.get("temperature", 0) >= 0.5 and sampling.get("top_k") != 1
    return is_warm and sampling.get("top_p", 1) >= 0.5 >= sampling.get("min_p", 0)


def fingerprint(sweep: Sweep, content: Callable[[LocalFile | PublishedFile], str]) -> str:
    """Of all that a claim says about a sweep. Keys at their defaults are left out, so new keys keep old locks valid."""
    spec, left_out = sweep.spec, COUNTED_ELSEWHERE | COUNTED_AS_RESOLVED | NOT_COUNTED
    return digest(
        sweep.setup.model_dump(mode="json", exclude=None if sweep.generates else {"sampling"}, exclude_defaults=True),
        interventions_of(sweep, content),
        spec.model_dump(mode="json", exclude=left_out, exclude_defaults=True),
        sweep.coefficients,
        sorted(members(sweep.prompts)),
        sweep.matched and fingerprint(sweep.matched, content),
        *([] if spec.recorded else untidy_prompts(sweep)),
        *sorted((prompt.id, prompt.details) for prompt in listed(sweep.prompts) if prompt.details),
    )


def untidy_prompts(sweep: Sweep) -> list[str]:
    """The prompts that their ids do not tell exactly. A model sees a trailing space, though an id leaves it out."""
    return sorted(prompt.text for prompt in listed(sweep.prompts) if prompt.text != tidied(prompt.text))


def measured_conditions(
    sweep: Sweep, coefficients: Sequence[float], prompts: tuple[str, ...], origin: Origin
) -> Conditions:
    stated = applied(sweep, coefficients)
    return Conditions(
        prompts=prompts,
        settings=settings_by_excuse(origin.model, origin.sampling, sweep.generates, origin.prompts),
        norms=origin.norms and tuple(origin.norms[sweep.coefficients.index(at)] for at in coefficients),
        norm_is_guess=origin.norm_is_guess,
        site=sweep.site(coefficients) + ", in residual norms" * origin.norms_are_relative,
        layers=origin.layers,
        applied=replace(stated, hooks=origin.hook_names, system=stated.system or origin.system),
    )
