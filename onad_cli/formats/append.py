"""Adding our fields to records' own bytes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from onad_cli.core.text import Text, as_bytes, float_list
from onad_cli.formats.spans import Spans
from onad_cli.numerics.arrays import Bytes, Floats, Ints
from onad_cli.numerics.jit import helper, kernel
from onad_cli.numerics.vectors import copy

_COMMA, _OPEN_BRACE, _LOWER_N, _SPACE, _RETURN, _NEWLINE = b",{n \r\n"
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
def _copy(source: Bytes, out: Bytes, at: int) -> int:
    copy(source, out[at:])
    return at + len(source)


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
        at = _copy(cuts.data[cuts.start[row] : cuts.cut[row]], out, at)
        last = at - 1
        while is_json and out[last] <= _SPACE:
            last -= 1
        # The first field of an empty object has no comma before it.
        skip = int(is_json and out[last] == _OPEN_BRACE)
        for which in range(2):
            at = _copy(pieces[edges[which] + skip : edges[which + 1]], out, at)
            if numbers[first] == _LOWER_N:
                at, first = _copy(pieces[edges[NULL] : edges[NULL + 1]], out, at), first + 5
            else:
                number, target, length = numbers[first:-1], out[at:], 0
                for byte in number:
                    if byte == _COMMA:
                        break
                    target[np.uint64(length)] = byte
                    length += 1
                at, first = at + length, first + length + 1
            skip = 0
        at = _copy(pieces[edges[tails[row]] : edges[tails[row] + 1]], out, at)
        if len(extra[1]):
            at = _copy(extra[0][extra[1][row] : extra[2][row]], out, at)
        at = _copy(cuts.data[cuts.cut[row] : cuts.stop[row]], out, at)
        if out[at - 1] != _NEWLINE and out[at - 1] != pieces[edges[LINE_END + 1] - 1]:
            at -= out[at - 1] == _RETURN
            at = _copy(pieces[edges[LINE_END] : edges[LINE_END + 1]], out, at)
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
    out = np.empty(size + rows * sum(map(len, fixed)), np.uint8)
    edges = np.append(0, pieces.end)
    spans = extra.spans
    return out.data[: _append(cuts, numbers, pieces.data, edges, tails, spans, layout.is_json, out)]
