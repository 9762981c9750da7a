"""Which slot each key's state lives in, and which key gives way when there are too many."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from onad_cli.core.batch import Batch
from onad_cli.core.text import Text, key_hashes
from onad_cli.numerics.arrays import Array, Flags, Ints
from onad_cli.numerics.jit import helper, kernel
from onad_cli.numerics.keyed import Keyed, counts, strings

UNKNOWN = -1
_USED, _CLOCK, _NEXT_VICTIM, _QUEUED_AT, _EVICTED = range(5)


class Table(NamedTuple):
    """A chained hash table of slots."""

    heads: Ints
    links: Ints
    hashes: Ints
    last_seen: Ints
    victims: Ints
    """Slots from the least recently seen on, as they stood at the clock time `_QUEUED_AT`."""
    registers: Ints


@helper
def _unlink(table: Table, slot: int) -> None:
    bucket = table.hashes[slot] & (len(table.heads) - 1)
    before = table.heads[bucket]
    if before == slot:
        table.heads[bucket] = table.links[slot]
        return
    while table.links[before] != slot:
        before = table.links[before]
    table.links[before] = table.links[slot]


@helper
def _free_slot(table: Table) -> int:
    registers = table.registers
    if registers[_USED] < len(table.hashes):
        registers[_USED] += 1
        return int(registers[_USED] - 1)
    while registers[_NEXT_VICTIM] < len(table.victims):
        slot = int(table.victims[registers[_NEXT_VICTIM]])
        registers[_NEXT_VICTIM] += 1
        if table.last_seen[slot] <= registers[_QUEUED_AT]:
            _unlink(table, slot)
            registers[_EVICTED] += 1
            return slot
    return UNKNOWN


@kernel
def _assign(table: Table, hashes: Ints, admit: bool, slots: Ints, is_new: Flags) -> int:
    """Returns how many rows got a slot before the table needed growing or a new victim queue."""
    for row in range(len(hashes)):
        bucket = hashes[row] & (len(table.heads) - 1)
        slot = table.heads[bucket]
        while slot != UNKNOWN and table.hashes[slot] != hashes[row]:
            slot = table.links[slot]
        if admit:
            if slot == UNKNOWN:
                slot = _free_slot(table)
                if slot == UNKNOWN:
                    return row
                table.hashes[slot] = hashes[row]
                table.links[slot] = table.heads[bucket]
                table.heads[bucket] = slot
                is_new[row] = True
            table.registers[_CLOCK] += 1
            table.last_seen[slot] = table.registers[_CLOCK]
        slots[row] = slot
    return len(hashes)


class Keys(Keyed):
    """Gives out the slots of `owner`, whose arrays it grows and resets as keys come and go."""

    def __init__(self, owner: Keyed, fields: Sequence[str]) -> None:
        super().__init__()
        self.keep(names=strings(len(fields)), last_seen=counts())
        self.owner, self._fields = owner, fields
        self.grouped = bool(fields)
        self.most = 1
        self._registers = np.zeros(5, np.int64)

    def __len__(self) -> int:
        return int(self._registers[_USED])

    @property
    def names(self) -> Array:
        return self.arrays["names"][: len(self)]

    def key_of(self, slot: int) -> dict[str, str]:
        return dict(zip(self._fields, self.names[slot].tolist(), strict=True))

    def take_evictions(self) -> int:
        evicted = int(self._registers[_EVICTED])
        self._registers[_EVICTED] = 0
        return evicted

    def open(self, used: int) -> None:
        """Prepare `used` fresh slots. Fill them, then call `index`."""
        self._registers[_USED] = used
        self.owner.grow(max(used, 1))
        self.owner.reset(slice(0, used))

    def index(self) -> None:
        """Build the table from the names. Raises ValueError if a key stands twice."""
        if not self.grouped:
            return
        used, last_seen = len(self), self.arrays["last_seen"]
        hashes = key_hashes(tuple(Text.of(column) for column in self.names.T))
        self._registers[_USED] = 0
        self._table = Table(
            heads=np.full(1 << (2 * len(last_seen)).bit_length(), UNKNOWN),
            links=np.empty_like(last_seen),
            hashes=np.empty_like(last_seen),
            last_seen=last_seen,
            victims=np.empty(0, np.int64),
            registers=self._registers,
        )
        scratch = self._table._replace(last_seen=last_seen.copy())
        _assign(scratch, hashes, True, np.empty_like(hashes), np.zeros(used, np.bool_))
        self._registers[_CLOCK] = last_seen.max()
        if len(self) != used:
            raise ValueError("a key stands twice")

    def hashes(self) -> Ints:
        return self._table.hashes[: len(self)]

    def segments(
        self, batch: Batch, admit: bool, on_reuse: Callable[[Ints, Ints], None] | None = None
    ) -> Iterator[tuple[int, Batch]]:
        """Runs of rows, with their offset, in each of which a slot belongs to one key only.

        A segment must be processed before the next is asked for. Without `admit`, a new key
        gets the slot UNKNOWN. `on_reuse` gets slots and rows just before new keys take over.
        """
        if not self.grouped:
            yield 0, batch
            return
        hashes, done = key_hashes(batch.keys), 0
        while done < len(batch):
            slots = np.empty(len(batch) - done, np.int64)
            is_new = np.zeros(len(slots), np.bool_)
            count = _assign(self._table, hashes[done:], admit, slots, is_new)
            if count:
                rows = batch if count == len(batch) else batch.take(slice(done, done + count))
                if len(new := np.flatnonzero(is_new)):
                    if on_reuse:
                        on_reuse(slots[new], done + new)
                    self._welcome(rows, new, slots)
                yield done, rows.in_slots(slots[:count])
            done += count
            if done < len(batch):
                self._make_room()

    def _welcome(self, batch: Batch, rows: Ints, slots: Ints) -> None:
        fresh = slots[rows]
        last_seen = self.arrays["last_seen"][fresh]
        self.owner.reset(fresh)
        self.arrays["last_seen"][fresh] = last_seen
        for position, text in enumerate(batch.keys):
            self.arrays["names"][fresh, position] = text.take(rows).strings()

    def _make_room(self) -> None:
        if len(self) < self.most:
            self.owner.grow(min(self.most, max(16, 4 * len(self))))
            self.index()
        else:
            self._table = self._table._replace(victims=np.argsort(self.arrays["last_seen"]))
            self._registers[_NEXT_VICTIM] = 0
            self._registers[_QUEUED_AT] = self._registers[_CLOCK]
