"""What a muted window leaves behind: if it held an anomaly, the key's recent history is cleared.

Lags, running means and evidence follow muted records too, and would alert just after the window.
"""

from collections.abc import Iterator

import numpy as np

from onad_cli.core.batch import Batch
from onad_cli.numerics.arrays import Flags, Ints, all_of, any_of
from onad_cli.numerics.counting import count_up
from onad_cli.numerics.keyed import Keyed, counts


class Muting(Keyed):
    def __init__(self, stages: Keyed) -> None:
        super().__init__()
        self._stages = stages
        self.keep(is_disturbed=counts(most=1, history=True))

    def stretches(self, batch: Batch, rows: Ints, anomaly: Flags) -> Iterator[tuple[Batch, Ints]]:
        """The rows, cut where a key's window ends. Each part must be scored before the next."""
        is_disturbed = self.arrays["is_disturbed"]
        if all_of(batch.learn) and not any_of(is_disturbed[batch.slot]):
            yield batch, rows
            return
        order = np.argsort(batch.slot, kind="stable")
        slot, learn = batch.slot[order], batch.learn[order]
        is_first = np.diff(slot, prepend=-1) != 0
        resumes = np.empty_like(learn)
        resumes[order] = learn & np.where(is_first, is_disturbed[slot] > 0, ~np.roll(learn, 1))
        stretch = count_up(np.zeros_like(is_disturbed), batch.slot, resumes)
        stretch += resumes
        order = np.argsort(stretch, kind="stable")
        for part in np.split(order, np.flatnonzero(np.diff(stretch[order])) + 1):
            resumed = batch.slot[part[resumes[part]]]
            self._stages.rewind(resumed[is_disturbed[resumed] > 0])
            is_disturbed[resumed] = 0
            yield batch.take(part), rows[part]
            is_disturbed[batch.slot[part[anomaly[rows[part]] & ~batch.learn[part]]]] = 1
