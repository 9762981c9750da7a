"""Holding records back for a first stage that fills gaps from later records."""

from collections import deque
from collections.abc import Iterator
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np

from onad_cli.core.batch import Batch
from onad_cli.core.text import key_hashes


class Splittable(Protocol):
    def split(self, count: int) -> tuple[Self, Self]: ...


Cargo = TypeVar("Cargo", bound=Splittable)


class Lookahead(Generic[Cargo]):
    """Lets batches through, each with its cargo, once `Batch.ahead` is known for their rows."""

    def __init__(self, stage: Any) -> None:
        self._stage = stage
        self._held: deque[tuple[Cargo, Batch]] = deque()

    def push(self, cargo: Cargo, batch: Batch) -> Iterator[tuple[Cargo, Batch]]:
        self._held.append((cargo, batch))
        return self._release(final=False)

    def flush(self) -> Iterator[tuple[Cargo, Batch]]:
        return self._release(final=True)

    def _release(self, final: bool) -> Iterator[tuple[Cargo, Batch]]:
        if not (self._stage and self._held):
            yield from (self._held.popleft() for _ in range(len(self._held)))
            return
        batches = [batch for _, batch in self._held]
        ahead, decided = self._stage.look_ahead(
            np.concatenate([batch.values for batch in batches]),
            np.concatenate([batch.time for batch in batches]),
            np.concatenate([key_hashes(b.keys) if b.keys else b.slot for b in batches]),
        )
        decided = len(ahead) if final else decided
        while self._held and (decided or not len(self._held[0][1])):
            cargo, batch = self._held.popleft()
            if decided < len(batch):
                cargo, rest = cargo.split(decided)
                self._held.appendleft((rest, batch.take(slice(decided, None))))
                batch = batch.take(slice(0, decided))
            batch.ahead, ahead = ahead[: len(batch)], ahead[len(batch) :]
            decided -= len(batch)
            yield cargo, batch
