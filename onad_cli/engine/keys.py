"""Which slot each key's state lives in."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from onad_cli.core.batch import Batch
from onad_cli.core.keys import Key, key_fields
from onad_cli.core.text import Text, key_hashes
from onad_cli.engine.key_table import REGISTERS, SAVED, UNKNOWN, Arrivals, Table, assign
from onad_cli.numerics.arrays import Array, Flags, Floats, Ints
from onad_cli.numerics.keyed import Keyed, counts, named, strings

_LARGE_MODEL_BYTES = 128 << 20
_SLOTS_A_MOVE = 1024


class Keys(Keyed):
    """Gives out the slots of `owner`, whose arrays it grows and resets as keys come and go."""

    def __init__(self, owner: Keyed, fields: Sequence[str]) -> None:
        super().__init__()
        self.keep(names=strings(len(fields)), last_seen=counts(), longest_gap=counts())
        self.keep(times=named(fields="time longest_wait"))
        self.owner, self._fields = owner, fields
        self.grouped = bool(fields)
        self.most = 1
        self.key_bytes = 0
        self._registers = np.zeros(1, REGISTERS)

    def __len__(self) -> int:
        return int(self._registers["used"][0])

    @property
    def names(self) -> Array:
        return self.arrays["names"][: len(self)]

    @property
    def clock(self) -> int:
        """The records so far."""
        return int(self._registers["clock"][0])

    def all(self) -> list[Key]:
        return list(map(tuple, self.names.tolist()))

    def key_of(self, slot: int) -> dict[str, str]:
        return key_fields(self._fields, self.names[slot].tolist())

    def take_losses(self) -> tuple[int, int]:
        """Since the last call: the keys that were dropped, and the rows that got no slot."""
        losses = int(self._registers["dropped"][0]), int(self._registers["refused"][0])
        self._registers["dropped"] = self._registers["refused"] = 0
        return losses

    def turnover(self) -> list[int]:
        """What it takes, besides the arrays, to carry on dropping the same keys."""
        return list(self._registers[list(SAVED)].item()) if self.grouped else []

    def resume_turnover(self, saved: Sequence[int]) -> None:
        for name, value in zip(SAVED, saved, strict=False):
            self._registers[name] = value

    def _room_for(self, keys: int) -> int:
        """Slots that are not used take no memory, and a large model is slow to copy."""
        is_large = keys * self.key_bytes > _LARGE_MODEL_BYTES
        return max(self.most, keys) if is_large and self.grouped else keys

    def open(self, used: int, may_grow: bool = False) -> None:
        """Prepare `used` fresh slots. Fill them, then call `index`."""
        self._registers["used"] = used
        self.owner.grow(max(self._room_for(used) if may_grow else used, 1))
        self.owner.reset(slice(0, used))

    def index(self) -> None:
        """Build the table from the names. Raises ValueError if a key stands twice."""
        if not self.grouped:
            return
        used, last_seen = len(self), self.arrays["last_seen"]
        hashes = key_hashes(tuple(Text.of(column) for column in self.names.T))
        heads = np.full(1 << (2 * len(last_seen)).bit_length(), UNKNOWN)
        links, own, *unused = np.empty((4, len(last_seen)), np.int64)
        times = self.layout["times"].for_kernel(self.arrays["times"])
        scratch = Table(
            heads,
            links,
            own,
            unused[0],
            unused[1],
            np.zeros_like(times),
            np.zeros(1, REGISTERS),
            used,
        )
        assign(scratch, _arrivals(hashes, np.ones(used, np.bool_)), True)
        if scratch.registers["used"][0] != used:
            raise ValueError("a key stands twice")
        gaps = self.arrays["longest_gap"]
        self._table = Table(heads, links, own, last_seen, gaps, times, self._registers, 0)
        self._registers["clock"] = max(self.clock, last_seen.max())

    def keep_only(self, slots: Ints) -> None:
        """These, in rising order, move to the front, a few at a time so as to need no memory."""
        for first in range(0, len(slots), _SLOTS_A_MOVE):
            part = slots[first : first + _SLOTS_A_MOVE]
            self.owner.copy_slots(slice(first, first + len(part)), self.owner, part)
        self._registers["used"] = len(slots)
        self.index()

    def knows(self, hashes: Ints) -> Flags:
        assign(self._table, found := _arrivals(hashes, np.zeros(len(hashes), np.bool_)), False)
        return found.slots != UNKNOWN  # type: ignore[no-any-return]

    def segments(
        self,
        batch: Batch,
        admit: bool,
        on_reuse: Callable[[Ints, Ints], None] | None = None,
        may_join: Flags | None = None,
    ) -> Iterator[tuple[int, Batch]]:
        """Runs of rows, with their offset, in each of which a slot belongs to one key only.

        A segment must be processed before the next is asked for. A key that is not admitted gets
        the slot UNKNOWN. `on_reuse` gets slots and rows just before new keys take over.
        """
        if not self.grouped:
            yield 0, batch
            return
        hashes, done = key_hashes(batch.keys), 0
        may_join = np.ones(len(batch), np.bool_) if may_join is None else may_join
        while done < len(batch):
            found = _arrivals(hashes[done:], may_join[done:], batch.time[done:])
            if count := assign(self._table._replace(most=self.most), found, admit):
                rows = batch if count == len(batch) else batch.take(slice(done, done + count))
                if len(new := np.flatnonzero(found.is_new[:count])):
                    if on_reuse:
                        on_reuse(found.slots[new], done + new)
                    self._welcome(rows, new, found.slots[new])
                yield done, rows.in_slots(found.slots[:count])
            done += count
            if done < len(batch) and len(self) < self.most:
                self.owner.grow(self._room_for(min(self.most, max(16, 4 * len(self)))))
                self.index()

    def _welcome(self, batch: Batch, rows: Ints, slots: Ints) -> None:
        seen = {name: self.arrays[name][slots] for name in ("last_seen", "longest_gap", "times")}
        self.owner.reset(slots)
        for name, values in seen.items():
            self.arrays[name][slots] = values
        for position, text in enumerate(batch.keys):
            self.arrays["names"][slots, position] = text.take(rows).strings()


def _arrivals(hashes: Ints, may_join: Flags, times: Floats | None = None) -> Arrivals:
    times = np.full(len(hashes), np.nan) if times is None else times
    return Arrivals(hashes, may_join, times, np.empty_like(hashes), np.zeros(len(hashes), np.bool_))
