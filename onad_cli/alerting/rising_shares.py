"""A share that has risen beyond chance. The model sees the share, but not of how many it is."""

import math
from typing import Any, NamedTuple

import numpy as np

from onad_cli.config.settings import Config
from onad_cli.core.batch import Batch
from onad_cli.core.limits import WARM_UP
from onad_cli.numerics.arrays import Array, Flags, Floats, Ints
from onad_cli.numerics.jit import kernel
from onad_cli.numerics.keyed import Keyed, named

# Real shares vary more than chance alone allows, so each is also held to its own worst so far.
_WORSE = 1.5
# A day of minutes.
_FADE = 1 - 1 / 1440
# A rise that stays is normal after a few dozen buckets.
_CREEP = 1.03


class SharesState(NamedTuple):
    usual: Array


class Rise(NamedTuple):
    row: int
    field: str
    share: float
    usual: float
    surprise: float


class _Rises(NamedTuple):
    """By row and column."""

    expected: Floats
    surprise: Floats
    """0 where it is no news."""


@kernel
def _follow(
    m: SharesState,
    slots: Ints,
    learn: Flags,
    counts: Floats,
    shares: Floats,
    bar: float,
    out: _Rises,
) -> None:
    for row, slot in enumerate(slots):
        for column, share in enumerate(shares[row]):
            own: Any = m.usual[slot, column]
            if math.isnan(share):
                continue
            usual, count, surprise = (own.hits + 0.5) / (own.records + 1), counts[row], 0.0
            if share > usual and share * count > 1.5:
                # Chernoff's bound on the binomial tail.
                surprise = count * share * math.log(share / usual)
                if share < 1:
                    surprise += count * (1 - share) * math.log((1 - share) / (1 - usual))
            is_news = own.buckets >= WARM_UP and surprise > max(bar, _WORSE * own.worst)
            out.surprise[row, column], out.expected[row, column] = surprise * is_news, usual
            if learn[row] and is_news:
                own.worst = max(own.worst, bar / _WORSE) * _CREEP
            elif learn[row]:
                own.worst, own.buckets = max(own.worst * _FADE, surprise), own.buckets + 1
                own.hits = own.hits * _FADE + share * count
                own.records = own.records * _FADE + count


class RisingShares(Keyed):
    def __init__(self, columns: dict[str, int]) -> None:
        super().__init__()
        self.columns = columns
        self.declare(SharesState, usual=named(len(columns), fields="hits records buckets worst"))

    @classmethod
    def of(cls, config: Config, numbers: tuple[str, ...]) -> "RisingShares | None":
        shares = {each.column for each in config.buckets.measure if each.function == "share"}
        columns = {name: at for at, name in enumerate(numbers) if name in shares}
        return cls(columns) if columns and not config.buckets.peers else None

    def follow(self, batch: Batch, learn: Flags, rate: float) -> list[Rise]:
        assert batch.buckets is not None
        shares = np.ascontiguousarray(batch.values[:, list(self.columns.values())])
        counts, found = batch.buckets["count"].astype(float), _Rises(*np.zeros((2, *shares.shape)))
        bar = -math.log(max(rate, 1e-300))
        _follow(self.model, batch.slot, learn, counts, shares, bar, found)
        names = list(self.columns)
        return [
            Rise(row, names[at], *(each.item(row, at) for each in (shares, *found)))
            for row, at in np.argwhere(found.surprise).tolist()
        ]
