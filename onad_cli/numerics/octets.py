"""Eight bytes of text at a time."""

import numpy as np

from onad_cli.numerics.arrays import Bytes
from onad_cli.numerics.jit import helper
from onad_cli.numerics.vectors import copy

_ONES, _HIGH_BITS = np.uint64(0x0101010101010101), np.uint64(0x8080808080808080)
# For more, a vector loop pays for its setting up.
_FEW_BYTES = 192


@helper
def octet_at(data: Bytes, at: int) -> np.uint64:
    """The first byte is the lowest, and those past the end are 0. It compiles to one load."""
    octet, first = np.uint64(0), np.uint64(at)
    if at + 8 <= len(data):
        for step in range(8):
            octet |= np.uint64(data[first + np.uint64(step)]) << np.uint64(8 * step)
        return octet
    while at < len(data):
        octet |= np.uint64(data[at]) << np.uint64(8 * (at - np.int64(first)))
        at += 1
    return octet


@helper
def below(octet: np.uint64, limit: int) -> np.uint64:
    """Marks for the bytes that are less than a limit of up to 128. Only the first mark is sure."""
    return (octet - _ONES * np.uint64(limit)) & ~octet & _HIGH_BITS


@helper
def equal(octet: np.uint64, byte: int) -> np.uint64:
    return below(octet ^ _ONES * np.uint64(byte), 1)


@helper
def first_marked(marks: np.uint64) -> int:
    """Its place; 8 if there is none."""
    before = ~marks & (marks - np.uint64(1))
    return int(np.int64(((before >> np.uint64(7)) & _ONES) * _ONES >> np.uint64(56)))


@helper
def put_octet(out: Bytes, at: int, octet: np.uint64) -> None:
    for step in range(8):
        out[np.uint64(at) + np.uint64(step)] = octet >> np.uint64(8 * step)


@helper
def put_span(out: Bytes, at: int, data: Bytes, start: int, end: int) -> int:
    """Returns the place after it. Up to eight more bytes are overwritten."""
    if end - start > _FEW_BYTES:
        copy(data[start:end], out[at:])
    else:
        for step in range(0, end - start, 8):
            put_octet(out, at + step, octet_at(data, start + step))
    return at + end - start
