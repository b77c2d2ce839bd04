"""What is applied to an arm, as far as the fairness of a comparison turns on it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Applied:
    edits: bool = True  # False if it leaves the activations alone, as a baseline or a system prompt does
    directions: frozenset[object] = frozenset()  # each feature or vector that it steers along; empty if unknown
    is_control: bool = False  # whether those are drawn at random
    sae: str | None = None  # the name of the SAE that gives its layer
    steering: str = ""  # equal for arms whose edits are the same, dose and all
    system: str | None = None
    hooks: tuple[str, ...] = ()  # the names of the hook points that it steers; empty if unknown
