"""Whatever weakens a verdict, such as a weak spot. Every report shows each remark beside it."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

RemarkKind = Literal["scope", "waiver", "guard", "dropped", "assumption", "weak_spot"]
SpotKind = Literal["set", "slot", "rewording", "prompts"]


class Remark(BaseModel):
    model_config = ConfigDict(frozen=True)
    kind: RemarkKind
    text: str
    gist: str | None = None  # what a claim's finding says in its place


class WeakSpot(BaseModel):
    """Prompts on which the effect is absent or reversed. It is a description, and not a verdict."""

    kind: SpotKind
    text: str  # one sentence, with both values
    prompts: list[str]  # the weakest few
    value: float  # the check's quantity on these prompts
    elsewhere: float  # and on the others, or for a rewording on the same prompts as written
