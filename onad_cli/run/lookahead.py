"""Holding rows back for a first stage that fills gaps from later ones."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from onad_cli.core.batch import Batch
from onad_cli.core.text import key_hashes
from onad_cli.formats.records import Records

Pair = tuple[Records | None, Batch]
"""A batch, and its records if they are yet to be written."""


def split_pair(pair: Pair, count: int) -> tuple[Pair, Pair]:
    records, batch = pair
    first, rest = (None, None) if records is None else records.split(count)
    return (first, batch.take(slice(0, count))), (rest, batch.take(slice(count, None)))


class Lookahead:
    """Lets batches through once `Batch.ahead` is known for their rows."""

    def __init__(self, stage: Any) -> None:
        self._stage = stage
        self._held: deque[Pair] = deque()

    def push(self, records: Records | None, batch: Batch) -> Iterator[Pair]:
        if not self._stage:
            return iter([(records, batch)])
        self._held.append((records, batch))
        return self._release(final=False)

    def flush(self) -> Iterator[Pair]:
        return self._release(final=True)

    def _release(self, final: bool) -> Iterator[Pair]:
        if not self._held:
            return
        batches = [batch for _, batch in self._held]
        ahead, decided = self._stage.look_ahead(
            np.concatenate([batch.values for batch in batches]),
            np.concatenate([batch.time for batch in batches]),
            np.concatenate([key_hashes(b.keys) if b.keys else b.slot for b in batches]),
        )
        decided = len(ahead) if final else decided
        while self._held and (decided or not len(self._held[0][1])):
            records, batch = pair = self._held.popleft()
            if decided < len(batch):
                (records, batch), rest = split_pair(pair, decided)
                self._held.appendleft(rest)
            batch.ahead, ahead = ahead[: len(batch)], ahead[len(batch) :]
            decided -= len(batch)
            yield records, batch
