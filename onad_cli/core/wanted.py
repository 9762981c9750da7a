"""What a run asks of a pipeline, besides the five fields."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Wanted:
    features: bool = False
    """The transformed columns."""
    band: bool = False
    incident: bool = False
    template: bool = False
    events: bool = False
    """Whether those of incidents reach anyone. Until they do, a model keeps its unsent ones."""


SCORES = Wanted()
