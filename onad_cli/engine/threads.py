"""Keys are independent, so slow work is spread over the cores by key."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np

from onad_cli.core.batch import Batch
from onad_cli.numerics import lanes
from onad_cli.numerics.arrays import Ints

# Dealing a batch out and waking the threads takes about a millisecond.
WORTHWHILE_SECONDS = 0.004


class KeyThreads:
    """It goes by how long the last batch took. Results never depend on its choice."""

    def __init__(self) -> None:
        self._row_seconds = 0.0

    def run(self, work: Callable[[Batch, Ints], None], batch: Batch, rows: Ints, keys: int) -> None:
        started, count = time.perf_counter(), min(lanes.COUNT, keys)
        if count < 2 or len(batch) * self._row_seconds < WORTHWHILE_SECONDS:
            work(batch, rows)
        else:
            # Runs of slots, so that two threads seldom write to the same cache line.
            lane = batch.slot * count // keys
            parts = filter(len, (np.flatnonzero(lane == each) for each in range(count)))
            jobs = [partial(work, batch.take(part), rows[part]) for part in parts]
            lanes.run(jobs, own_scratch=True)
        self._row_seconds = (time.perf_counter() - started) / len(batch)
