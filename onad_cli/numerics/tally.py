"""Counts of an endless supply of words in fixed memory. The rarest of a bucket gives way."""

from typing import Any, Protocol

from onad_cli.numerics.arrays import Floats, Ints
from onad_cli.numerics.jit import helper
from onad_cli.numerics.keyed import amounts, counts

WAYS = 8


class Tally(Protocol):
    @property
    def hashes(self) -> Ints: ...
    @property
    def weights(self) -> Floats: ...


def tally_size(capacity: int) -> int:
    """Whole buckets, a power of two of them."""
    return max(WAYS, 1 << (capacity - 1).bit_length())


def tally_arrays(columns: int, capacity: int) -> dict[str, Any]:
    size = tally_size(capacity)
    return {"hashes": counts(columns, size), "weights": amounts(columns, size)}


@helper
def entry_of(m: Tally, slot: int, column: int, word: int) -> int:
    """Where the word is counted or, if it is not, the entry that it would take over."""
    first = word & (m.hashes.shape[2] - WAYS)
    hashes, weights = m.hashes[slot, column, first:], m.weights[slot, column, first:]
    for way in range(WAYS):
        if hashes[way] == word:
            return int(first + way)
    rarest = 0
    for way in range(1, WAYS):
        rarest = way if weights[way] < weights[rarest] else rarest
    return int(first + rarest)


@helper
def weight_of(m: Tally, slot: int, column: int, word: int) -> float:
    entry = entry_of(m, slot, column, word)
    return float(m.weights[slot, column, entry]) if m.hashes[slot, column, entry] == word else 0.0


@helper
def count_word(m: Tally, slot: int, column: int, word: int) -> int:
    """Add one, and return the word's entry. A new word has the weight 1 there."""
    entry = entry_of(m, slot, column, word)
    if m.hashes[slot, column, entry] != word:
        m.hashes[slot, column, entry], m.weights[slot, column, entry] = word, 0.0
    m.weights[slot, column, entry] += 1.0
    return entry
