"""A hash table of slots. When it is full, a new key may only take the place of an idle one."""

import math
from typing import Any, NamedTuple

import numpy as np

from onad_cli.numerics.arrays import Array, Flags, Floats, Ints
from onad_cli.numerics.jit import helper, kernel

UNKNOWN, _NOT_YET = -1, -2
SAVED = ("clock", "hand", "probe", "probe_seen", "probe_gap")
"""Time is counted in records. The probe is a dropped key, whose return shows that it was not idle,
and how long others must be given."""
REGISTERS = np.dtype([(name, np.int64) for name in ("used", "dropped", "refused", *SAVED)])
# A key is idle after this many of its longest absence, and two turns of all keys.
_GAPS_TO_IDLE, _TURNS_TO_IDLE = 4, 2
_SLOTS_TRIED = 8
# A probe is awaited for this many times the patience that it was dropped with.
_PROBE_PATIENCE = 64


class Table(NamedTuple):
    heads: Ints
    links: Ints
    hashes: Ints
    last_seen: Ints
    longest_gap: Ints
    times: Array
    """Those of each key's last record, and its longest absence, in seconds. 0 if unknown."""
    registers: Array
    most: int


class Arrivals(NamedTuple):
    hashes: Ints
    may_join: Flags
    times: Floats
    slots: Ints
    is_new: Flags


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
def _free_slot(table: Table, newcomer: int, time: float, began: int) -> int:
    """_NOT_YET if the table must grow first, or the rows since `began` be dealt with."""
    r: Any = table.registers[0]
    if r.used < table.most:
        if r.used == len(table.hashes):
            return _NOT_YET
        r.used += 1
        return int(r.used - 1)
    if newcomer == r.probe:
        r.probe, r.probe_gap = 0, r.clock - r.probe_seen
    patience = _TURNS_TO_IDLE * max(r.used, r.probe_gap)
    for step in range(_SLOTS_TRIED):
        slot = (r.hand + step) % r.used
        seen = table.last_seen[slot]
        # One round of a fleet that has just grown is many records, but hardly any time.
        last: Any = table.times[slot]
        is_recent = abs(time - last.time) <= _GAPS_TO_IDLE * last.longest_wait > 0
        if (
            r.clock - seen > max(patience, _GAPS_TO_IDLE * table.longest_gap[slot])
            and not is_recent
        ):
            if seen > began:
                return _NOT_YET
            if not r.probe or r.clock - r.probe_seen > _PROBE_PATIENCE * patience:
                r.probe_gap //= 1 + (r.probe != 0)
                r.probe, r.probe_seen = table.hashes[slot], seen
            _unlink(table, slot)
            r.hand, r.dropped = slot + 1, r.dropped + 1
            return int(slot)
    r.hand, r.refused = (r.hand + _SLOTS_TRIED) % r.used, r.refused + 1
    return UNKNOWN


@helper
def _note_time(last: Any, time: float) -> None:
    """One wrong time can only double the longest wait."""
    if math.isfinite(time):
        wait, longest = (time - last.time) * (last.time != 0), last.longest_wait
        last.time = time
        last.longest_wait = max(min(wait, 2 * longest) if longest else wait, longest * (1 - 2**-8))


@kernel
def assign(table: Table, rows: Arrivals, learns: bool) -> int:
    """Returns how many rows were dealt with. Those that get no slot have UNKNOWN."""
    r: Any = table.registers[0]
    began = r.clock
    for row, key in enumerate(rows.hashes):
        bucket = key & (len(table.heads) - 1)
        slot = table.heads[bucket]
        while slot != UNKNOWN and table.hashes[slot] != key:
            slot = table.links[slot]
        if slot == UNKNOWN and learns and rows.may_join[row]:
            slot = _free_slot(table, key, rows.times[row], began)
            if slot == _NOT_YET:
                return row
            if slot != UNKNOWN:
                table.hashes[slot], table.links[slot] = key, table.heads[bucket]
                table.heads[bucket], rows.is_new[row] = slot, True
                table.last_seen[slot], table.longest_gap[slot] = r.clock + 1, 0
                table.times[slot].time = table.times[slot].longest_wait = 0.0
        r.clock += learns
        if slot != UNKNOWN and learns:
            gap, longest = r.clock - table.last_seen[slot], table.longest_gap[slot]
            # An old absence is forgotten over some hundreds of the key's records.
            table.longest_gap[slot] = max(gap, longest - (longest >> 8))
            table.last_seen[slot] = r.clock
            _note_time(table.times[slot], rows.times[row])
        rows.slots[row] = slot
    return len(rows.hashes)
