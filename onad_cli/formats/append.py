"""Adding our fields to records' own bytes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from onad_cli.core.text import Text, as_bytes, float_list
from onad_cli.formats.spans import Spans
from onad_cli.numerics.arrays import Bytes, Floats, Ints
from onad_cli.numerics.jit import helper, kernel
from onad_cli.numerics.octets import equal, first_marked, octet_at, put_octet, put_span

_COMMA, _OPEN_BRACE, _CLOSE_BRACKET, _LOWER_N, _SPACE, _RETURN, _NEWLINE = b",{]n \r\n"
BEFORE_SCORE, BEFORE_P, NULL, LINE_END, FIRST_TAIL = range(5)


class Cuts(NamedTuple):
    """Records' bytes, each with the place where our fields go."""

    data: Bytes
    start: Ints
    cut: Ints
    stop: Ints

    @classmethod
    def of(cls, text: Text, closing: int = 0) -> "Cuts":
        return cls(text.data, text.start, text.end - closing, text.end)

    @classmethod
    def own(cls, spans: Spans, rows: Ints) -> "Cuts":
        chosen = slice(None) if len(rows) == len(spans.start) else rows
        return cls(as_bytes(spans.data), spans.start[chosen], spans.end[chosen], spans.stop[chosen])


@dataclass(frozen=True)
class Layout:
    before_score: bytes
    before_p: bytes
    null: bytes
    line_end: bytes
    is_json: bool


@helper
def _put_piece(out: Bytes, at: int, pieces: Bytes, edges: Ints, which: int, skip: int) -> int:
    return put_span(out, at, pieces, edges[np.uint64(which)] + skip, edges[np.uint64(which + 1)])


@helper
def _put_number(out: Bytes, at: int, numbers: Bytes, first: int) -> int:
    """One of a JSON array. Returns its length."""
    length = 0
    while True:
        octet = octet_at(numbers, first + length)
        put_octet(out, at + length, octet)
        marks = equal(octet, _COMMA) | equal(octet, _CLOSE_BRACKET)
        if marks:
            return length + first_marked(marks)
        length += 8


@kernel
def _append(
    cuts: Cuts,
    numbers: Bytes,
    pieces: Bytes,
    edges: Ints,
    tails: Ints,
    extra: tuple[Bytes, Ints, Ints],
    is_json: bool,
    out: Bytes,
) -> int:
    at, first = 0, 1
    for row in range(len(tails)):
        at = put_span(out, at, cuts.data, cuts.start[row], cuts.cut[row])
        last = at - 1
        while is_json and out[np.uint64(last)] <= _SPACE:
            last -= 1
        # The first field of an empty object has no comma before it.
        skip = int(is_json and out[np.uint64(last)] == _OPEN_BRACE)
        for which in range(2):
            at, skip = _put_piece(out, at, pieces, edges, which, skip), 0
            length = _put_number(out, at, numbers, first)
            is_null, first = numbers[np.uint64(first)] == _LOWER_N, first + length + 1
            at = _put_piece(out, at, pieces, edges, NULL, 0) if is_null else at + length
        at = _put_piece(out, at, pieces, edges, tails[row], 0)
        if len(extra[1]):
            at = put_span(out, at, extra[0], extra[1][row], extra[2][row])
        at = put_span(out, at, cuts.data, cuts.cut[row], cuts.stop[row])
        ending = out[np.uint64(at - 1)]
        if ending != _NEWLINE and ending != pieces[edges[LINE_END + 1] - 1]:
            at = _put_piece(out, at - (ending == _RETURN), pieces, edges, LINE_END, 0)
    return at


def append_fields(
    cuts: Cuts,
    score: Floats,
    p: Floats,
    layout: Layout,
    usual: bytes,
    special: dict[int, bytes],
    extra: Text,
) -> memoryview:
    """Each record with its score, its p, and the `usual` tail or, by row, a `special` one.

    Then comes its `extra` text, unless there is none at all.
    """
    rows = len(score)
    pairs = np.empty(2 * rows)
    pairs[::2], pairs[1::2] = score, p
    numbers = float_list(pairs)
    fixed = [layout.before_score, layout.before_p, layout.null, layout.line_end, usual]
    pieces = Text.of_bytes([*fixed, *special.values()])
    tails = np.full(rows, FIRST_TAIL)
    if special:
        tails[list(special)] = FIRST_TAIL + 1 + np.arange(len(special))
    size = int(cuts.stop[-1] - cuts.start[0]) + len(numbers) + len(pieces.data)
    size += int((extra.end - extra.start).sum())
    out = np.empty(size + rows * sum(map(len, fixed)) + 8, np.uint8)
    edges = np.append(0, pieces.end)
    spans = extra.spans
    return out.data[: _append(cuts, numbers, pieces.data, edges, tails, spans, layout.is_json, out)]
