import math
from typing import Annotated, Any, NamedTuple, Self

import numpy as np

from onad_cli.config.values import Value, doc, validate
from onad_cli.numerics.arrays import Floats, Ints
from onad_cli.numerics.jit import kernel
from onad_cli.numerics.keyed import Keyed, counts, floats
from onad_cli.numerics.moments import finite, offset
from onad_cli.stages.stage import Rows
from onad_cli.stages.transformer import AdderOptions, Out, Transformer

Steps = Annotated[int, doc("How many records back.", ge=1, le=1_000_000)]


class Lags(tuple[int, ...], Value):
    @classmethod
    def parse(cls, raw: Any) -> Self:
        steps = validate(raw if isinstance(raw, list) and raw else [raw], list[Steps])
        return cls(dict.fromkeys(steps))

    def plain(self) -> list[int]:
        return list(self)

    @classmethod
    def schema(cls) -> dict[str, Any]:
        return {"title": "integers", "type": ["integer", "array"], "items": {"type": "integer"}}


class Model(NamedTuple):
    ring: Floats
    newest: Ints
    lags: Ints
    subtracts: bool


@kernel
def _look_back(m: Model, rows: Rows, out: Out) -> None:
    length = m.ring.shape[1]
    for row in range(len(rows.slot)):
        slot = rows.slot[row]
        now = m.newest[slot] = m.newest[slot] + 1 if m.newest[slot] + 1 < length else 0
        for column in range(rows.values.shape[1]):
            value = rows.values[row, column]
            for index in range(len(m.lags)):
                earlier = m.ring[slot, now - m.lags[index], column]
                result = finite(offset(value, earlier)) if m.subtracts else earlier
                out.values[row, column * len(m.lags) + index] = result
            m.ring[slot, now, column] = value


def declare_ring(owner: Keyed, width: int, lags: tuple[int, ...], subtracts: bool) -> None:
    owner.declare(
        Model,
        ring=floats(max(lags), width, fill=math.nan, history=True),
        newest=counts(most=max(lags) - 1, history=True),
        lags=np.array(lags),
        subtracts=subtracts,
    )


class Lag(Transformer):
    """Add the key's earlier values as `NAME.lag1`, `NAME.lag2`..."""

    class Options(AdderOptions, frozen=True, kw_only=True):
        lags: Annotated[Lags, doc("How many records back: one number, or a list.")] = Lags([1])

    kernel = _look_back

    def prepare(self) -> None:
        self.produce(self.derived(f".lag{lag}" for lag in self.options.lags), self.options.keep)
        declare_ring(self, self.width, self.options.lags, subtracts=False)
