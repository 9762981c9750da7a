"""Hashes and random numbers that are the same on every machine and in every release."""

import numpy as np

from onad_cli.numerics.arrays import Bytes, Floats, Ints
from onad_cli.numerics.jit import helper, kernel

_FNV_OFFSET = np.uint64(0xCBF29CE484222325)
_FNV_PRIME = np.uint64(0x100000001B3)
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MIX_1 = np.uint64(0xBF58476D1CE4E5B9)
_MIX_2 = np.uint64(0x94D049BB133111EB)


@helper
def _scramble(bits: np.uint64) -> np.uint64:
    """The finaliser of SplitMix64 (Steele, Lea and Flood 2014)."""
    bits = (bits ^ (bits >> np.uint64(30))) * _MIX_1
    bits = (bits ^ (bits >> np.uint64(27))) * _MIX_2
    return bits ^ (bits >> np.uint64(31))


@kernel
def hash_spans(data: Bytes, start: Ints, end: Ints, hashes: Ints) -> None:
    """Fold each span into its entry of `hashes`. Results are positive, so 0 can mean "none"."""
    for row in range(len(start)):
        bits = _FNV_OFFSET ^ np.uint64(hashes[row])
        for position in range(start[row], end[row]):
            bits = (bits ^ np.uint64(data[position])) * _FNV_PRIME
        hashes[row] = np.int64(_scramble(bits) >> np.uint64(2)) + 1


@helper
def uniform(draws: Ints, slot: int) -> float:
    """The next number in [0, 1) of a key's sequence, whose whole state is `draws[slot]`."""
    draws[slot] += 1
    return float(_scramble(np.uint64(draws[slot]) * _GOLDEN) >> np.uint64(11)) * 2.0**-53


@helper
def below(draws: Ints, slot: int, limit: int) -> int:
    return int(uniform(draws, slot) * limit)


def first_draw(seed: int) -> int:
    """Where a seed's sequence starts: far enough from the next seed's that they never meet."""
    return seed << 40


@kernel
def _fill_uniform(draws: Ints, out: Floats) -> None:
    for position in range(len(out)):
        out[position] = uniform(draws, 0)


def seeded_uniform(seed: int, *shape: int) -> Floats:
    out = np.empty(shape)
    _fill_uniform(np.array([first_draw(seed)]), out.reshape(-1))
    return out


def seeded_normal(seed: int, *shape: int) -> Floats:
    radius, angle = seeded_uniform(seed, 2, *shape)
    normal = np.sqrt(-2 * np.log1p(-radius)) * np.cos(2 * np.pi * angle)
    # Maths libraries differ in the last bit; a model must not when it changes hosts.
    rounded: Floats = np.round(normal * 2**20) / 2**20
    return rounded


def seeded_choices(seed: int, rows: int, count: int, among: int) -> Ints:
    """For each row, `count` different numbers below `among`. The rows use them all about evenly."""
    per_shuffle = among // count + (among % count > 0)
    shuffles = np.argsort(seeded_uniform(seed, rows // per_shuffle + 1, among), kind="stable")
    wrapped = shuffles[:, np.arange(per_shuffle * count) % among]
    return np.ascontiguousarray(wrapped.reshape(-1, count)[:rows])
