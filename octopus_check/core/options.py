"""Choices of the person who runs a study. None of them can be set from a study's files."""

import os
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path
from typing import Literal, TextIO, get_args

from octopus_check.core.errors import ClaimError, unknown
from octopus_check.core.files import absolute

EvidenceMode = Literal["auto", "recorded", "live", "lock"]
EnginePath = Literal["auto", "plain", "fast", "graphs"]
CONSENTS = ("python", "remote-code")
RERUN_IN_LOCK = "the lock keeps the samples of a study's own seeds; leave out --claims-seed (--seed) to update it"


def default_cache() -> Path:
    import platformdirs

    return Path(os.environ.get("OCTOPUS_CHECK_CACHE") or platformdirs.user_cache_dir("octopus-check"))


@dataclass(frozen=True)
class Options:
    evidence: EvidenceMode = "auto"
    cache: Path = field(default_factory=default_cache)  # or a `str`
    device: str | None = None
    engine: EnginePath = "auto"
    workers: int = 0
    scheduler: str | None = None
    allow: tuple[str, ...] = ()
    progress: TextIO | None = None
    traceback: bool = False  # whether an `error` keeps the traceback of its cause
    seed: int | None = None  # judge on new samples, which this seeds

    def __post_init__(self) -> None:
        object.__setattr__(self, "cache", absolute(self.cache))
        object.__setattr__(self, "device", self.device and str(self.device))  # it may be a torch.device
        object.__setattr__(self, "allow", (self.allow,) if isinstance(self.allow, str) else tuple(self.allow))
        for kind, value, choices in (
            ("evidence mode", self.evidence, EvidenceMode),
            ("engine", self.engine, EnginePath),
        ):
            if value not in get_args(choices):
                raise ClaimError(unknown(kind, value, get_args(choices)))
        for consent in self.consents:
            if consent not in CONSENTS and not consent.startswith(("http://", "https://")):
                raise ClaimError(unknown("consent", consent, (*CONSENTS, "the address of a judge endpoint")))
        if self.seed is not None:
            self._verify_seed(self.seed)
        if self.workers < 0 or (self.workers and self.scheduler):
            raise ClaimError("give either a positive number of workers or the address of a scheduler")

    def _verify_seed(self, seed: object) -> None:
        if not isinstance(seed, Integral) or int(seed) < 0:
            raise ClaimError(f"the seed must be a whole number from 0 up, and {seed!r} is not")
        object.__setattr__(self, "seed", int(seed))  # it may be NumPy's
        if self.evidence == "lock":
            raise ClaimError(
                "the lock has no new samples; leave out either --claims-seed (--seed) or the evidence `lock`"
            )

    @property
    def consents(self) -> set[str]:
        listed = ",".join((*self.allow, os.environ.get("OCTOPUS_CHECK_ALLOW", "")))
        return {consent.strip().rstrip("/") for consent in listed.split(",") if consent.strip()}

    def require(self, consent: str, action: str) -> None:
        if consent.rstrip("/") not in self.consents:
            raise ClaimError(
                f"{action} needs your consent. If you trust this study, pass --claims-allow={consent} to pytest "
                f"(--allow to octopus-check), or set OCTOPUS_CHECK_ALLOW={consent}"
            )
