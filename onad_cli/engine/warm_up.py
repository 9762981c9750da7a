"""Holding each key's first records, until there are enough to learn from safely."""

import math
from collections.abc import Sequence

import numpy as np

from onad_cli.core.batch import Batch, Column, numeric
from onad_cli.core.limits import WARM_UP
from onad_cli.core.text import Text
from onad_cli.numerics.arrays import Array, Ints
from onad_cli.numerics.counting import count_up
from onad_cli.numerics.keyed import Keyed, counts, floats, strings


class WarmUp(Keyed):
    def __init__(self, columns: Sequence[Column], looks_ahead: bool) -> None:
        super().__init__()
        width = len(numeric(columns))
        self._texts = [column.name for column in columns if column.kind != "number"]
        self._matrices = ["values", "time", "label", *(["ahead"] if looks_ahead else [])]
        self.keep(records=counts())
        self._held = self.adopt("held", Keyed())
        self._held.keep(
            values=floats(WARM_UP, width, gaps=True), texts=strings(WARM_UP, len(self._texts))
        )
        self._held.keep(time=floats(WARM_UP, fill=math.nan), label=floats(WARM_UP, fill=math.nan))
        if looks_ahead:
            self._held.keep(ahead=floats(WARM_UP, 2 * width, gaps=True))

    @property
    def records(self) -> Ints:
        return self.arrays["records"]

    @property
    def held(self) -> dict[str, Array]:
        return self._held.arrays

    def admit(self, batch: Batch) -> Ints:
        """Count the rows to learn, and hold the early ones. Returns how many came before each."""
        age = count_up(self.records, batch.slot, batch.learn)
        if len(early := ((age < WARM_UP) & batch.learn).nonzero()[0]):
            place, held = (batch.slot[early], age[early]), self._held.arrays
            for name in self._matrices:
                held[name][place] = getattr(batch, name)[early]
            for position, name in enumerate(self._texts):
                held["texts"][(*place, position)] = batch.texts[name].take(early).strings()
        return age

    def release(self, slots: Ints) -> Batch:
        """The held rows of these keys, key after key."""
        rows = len(slots) * WARM_UP
        held = {n: a[slots].reshape(rows, *a.shape[2:]) for n, a in self._held.arrays.items()}
        self._held.clear(slots)
        return Batch(
            held["values"],
            held["time"],
            held["label"],
            ahead=held.get("ahead"),
            slot=slots.repeat(WARM_UP),
            active=np.ones(rows, np.bool_),
            learn=np.ones(rows, np.bool_),
            texts={name: Text.of(held["texts"][:, at]) for at, name in enumerate(self._texts)},
        )
