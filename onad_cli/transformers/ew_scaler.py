import math
from typing import Annotated, Any

from onad_cli.config.values import doc
from onad_cli.transformers.standard_scaler import MomentOptions, StandardScaler

Alpha = Annotated[
    Annotated[float, doc("", ge=1e-12, le=1)] | None, doc("The weight of each new value.")
]
HalfLife = Annotated[
    Annotated[float, doc("", gt=0, le=1e12)] | None,
    doc("Or the number of records after which a value's weight has halved."),
]


def smoothing_weight(options: Any, default_half_life: float) -> float:
    if options.alpha and options.half_life:
        raise ValueError("give alpha or half_life, not both")
    return options.alpha or -math.expm1(-math.log(2) / (options.half_life or default_half_life))


class EwScaler(StandardScaler):
    """Scale by an exponentially weighted mean and variance.

    Until 1/alpha values have come, they all weigh the same. The default half-life is 50,000
    records, far longer than any detector's default memory.
    """

    class Options(MomentOptions, frozen=True, kw_only=True):
        alpha: Alpha = None
        half_life: HalfLife = None

        def __post_init__(self) -> None:
            smoothing_weight(self, 1)

    def prepare(self) -> None:
        self.memory = 1 / smoothing_weight(self.options, 50_000)
        super().prepare()
