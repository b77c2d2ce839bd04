"""Whatever weakens a verdict. Every report shows each remark beside it, on a pass too."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

RemarkKind = Literal["scope", "waiver", "guard", "dropped", "assumption", "weak_spot"]


class Remark(BaseModel):
    model_config = ConfigDict(frozen=True)
    kind: RemarkKind
    text: str
