"""Principal components of a stream, in memory for features x components.

Blocks of rows drive a power iteration that starts from the components so far (History PCA: Yang,
Hsieh and Wang 2018), so their signs and order stay steady. Early blocks, seen through poorer
components, are slowly forgotten, as in CCIPCA (Weng, Zhang and Hwang 2003).
"""

import math
from typing import Any, Protocol

import numpy as np

from onad_cli.numerics.arrays import Floats, Ints
from onad_cli.numerics.jit import helper, routine
from onad_cli.numerics.keyed import amounts, counts, floats
from onad_cli.numerics.moments import Moments, moment_arrays
from onad_cli.numerics.vectors import add_scaled, dot

_AMNESIA = 2.0
_LONGEST_BLOCK = 32
_TINY = 1e-280


class Subspace(Moments, Protocol):
    @property
    def components(self) -> Floats: ...
    @property
    def strengths(self) -> Floats:
        """The variance along each component."""

    @property
    def block(self) -> Floats:
        """The sum of each of the block's rows times its projections."""

    @property
    def in_block(self) -> Ints: ...
    @property
    def rows_seen(self) -> Ints: ...
    @property
    def centred(self) -> Floats:
        """Scratch space: the row in hand."""


def subspace_arrays(width: int, count: int) -> dict[str, Any]:
    return moment_arrays(width) | {
        "components": floats(count, width),
        "strengths": amounts(count),
        "block": floats(count, width),
        "in_block": counts(),
        "rows_seen": counts(),
        "centred": np.zeros(width),
    }


@routine
def orthonormalise(vectors: Floats, index: int) -> float:
    """Take the earlier vectors out of one, and scale it to 1. Returns its length before that."""
    own, largest, first_length = vectors[index], _TINY, -1.0
    for value in own:
        largest = max(largest, abs(value))
    for column in range(len(own)):
        own[column] /= largest
    for axis in range(len(own) + 1):
        for earlier in range(2 * index):
            add_scaled(own, vectors[earlier % index], -dot(own, vectors[earlier % index]))
        length = math.sqrt(dot(own, own))
        first_length = length if first_length < 0 else first_length
        if length > 1e-8:
            break
        # With no variance left for it, a component is any direction that is still free.
        for column in range(len(own)):
            own[column] = 1.0 + 1e3 * (column == axis)
    for column in range(len(own)):
        own[column] /= length
    return first_length * largest


@routine
def _absorb_block(m: Subspace, slot: int, weight: float) -> None:
    components, block = m.components[slot], m.block[slot]
    for index in range(len(components)):
        for column in range(components.shape[1]):
            old = (1.0 - weight) * m.strengths[slot, index] * components[index, column]
            components[index, column] = old + weight * block[index, column] / m.in_block[slot]
            block[index, column] = 0.0
        m.strengths[slot, index] = orthonormalise(components, index)
    m.in_block[slot] = 0


@helper
def learn_subspace(m: Subspace, slot: int, memory: float) -> None:
    """Learn the row in `centred`."""
    for index in range(m.components.shape[1]):
        add_scaled(m.block[slot, index], m.centred, dot(m.components[slot, index], m.centred))
    m.in_block[slot] += 1
    m.rows_seen[slot] += 1
    span = min(m.rows_seen[slot] / (1.0 + _AMNESIA), memory)
    if m.in_block[slot] >= min(_LONGEST_BLOCK, span / 8):
        _absorb_block(m, slot, min(m.in_block[slot] / span, 0.5))


class ExactSubspaces:
    """The singular vectors of each key's centred rows, for training. Memory is features squared."""

    def __init__(self) -> None:
        self._factors: dict[int, Floats] = {}
        self._rows: dict[int, int] = {}

    def add(self, slots: Ints, centred: Floats) -> None:
        order = np.argsort(slots, kind="stable")
        for rows in filter(len, np.split(order, np.flatnonzero(np.diff(slots[order])) + 1)):
            slot = int(slots[rows[0]])
            stack = np.vstack([self._factors.get(slot, centred[:0]), np.nan_to_num(centred[rows])])
            is_tall = len(stack) > 2 * stack.shape[1]
            self._factors[slot] = np.asarray(np.linalg.qr(stack, "r")) if is_tall else stack
            self._rows[slot] = self._rows.get(slot, 0) + len(rows)

    def store(self, m: Subspace) -> None:
        count, width = m.components.shape[1:]
        for slot, factor in self._factors.items():
            padded = np.vstack([factor, np.zeros((max(count - len(factor), 0), width))])
            _, singular, vectors = np.linalg.svd(padded, full_matrices=False)
            vectors = vectors[:count]
            signs = np.sign(vectors[np.arange(count), np.abs(vectors).argmax(axis=1)])
            m.components[slot] = vectors * signs[:, None]
            m.strengths[slot] = singular[:count] ** 2 / self._rows[slot]
            m.block[slot], m.in_block[slot] = 0.0, 0
