"""Finding each line's name, labels, value and time, and the type that its family gives it."""

from typing import Any, NamedTuple

import numpy as np

from onad_cli.numerics.arrays import Array, Bytes, Ints
from onad_cli.numerics.jit import helper, kernel, routine

TYPES = ("untyped", "gauge", "counter", "sum", "bucket", "created")
_UNTYPED, _GAUGE, _COUNTER, _SUM, _BUCKET, _CREATED, _COUNT, COMMENT, BAD = range(9)
_PLACES = "name name_end value value_end time time_end first stop kind count_line"
SAMPLE = np.dtype([(name, np.int64) for name in _PLACES.split()])
"""Its labels are those from `first` up to `stop`. A sum's `count_line` has its count."""
_SPACE, _TAB, _HASH, _OPEN, _CLOSE, _QUOTE, _BACKSLASH, _EQUALS, _COMMA = b' \t#{}"\\=,'
_LOWER_N, _NEWLINE, _ZERO, _NINE = b"n\n09"
_IN_NAME = np.array([(chr(byte).isalnum() and byte < 128) or byte in b"_:" for byte in range(256)])
_MOST_LABELS = 1000


def _code(word: bytes) -> int:
    return int.from_bytes(word[:7]) | len(word) << 56


_TYPE, _TOTAL, _CREATED_END = map(_code, (b"TYPE", b"_total", b"_created"))
_BUCKET_END, _SUM_END, _COUNT_END = map(_code, (b"_bucket", b"_sum", b"_count"))
_IS_COUNTER, _IS_HISTOGRAM, _IS_SUMMARY = map(_code, (b"counter", b"histogram", b"summary"))
_IS_UNTYPED, _IS_UNKNOWN = map(_code, (b"untyped", b"unknown"))


class Found(NamedTuple):
    samples: Array
    labels: Ints
    """Four rows: where each label's name starts and ends, and where its value does."""


@helper
def _word(text: Bytes, start: int, end: int) -> int:
    packed = 0
    for byte in text[start : min(end, start + 7)]:
        packed = packed << 8 | int(byte)
    return packed | min(end - start, 127) << 56


@helper
def _skip(text: Bytes, at: int, end: int, blanks: bool) -> int:
    """Past the blanks, or past all else."""
    while at < end and (text[at] == _SPACE or text[at] == _TAB) == blanks:
        at += 1
    return at


@routine
def _name(text: Bytes, at: int, end: int) -> tuple[int, int, int]:
    """Its start and end, and the place after it, or -1. Quoted text is unescaped in place."""
    if at < end and text[at] == _QUOTE:
        start = stop = at = at + 1
        while at < end and text[at] != _QUOTE:
            byte = text[at]
            if byte == _BACKSLASH and at + 1 < end:
                after = text[at + 1]
                if (after == _LOWER_N) | (after == _QUOTE) | (after == _BACKSLASH):
                    byte, at = _NEWLINE if after == _LOWER_N else after, at + 1
            text[stop], stop, at = byte, stop + 1, at + 1
        return start, stop, at + 1 if at < end else -1
    start = at
    while at < end and _IN_NAME[text[at]]:
        at += 1
    return start, at, at if at > start and not _ZERO <= text[start] <= _NINE else -1


@routine
def _order(text: Bytes, start: int, end: int, other: int, other_end: int) -> int:
    for at in range(min(end - start, other_end - other)):
        if text[start + at] != text[other + at]:
            return 1 if text[start + at] > text[other + at] else -1
    return (end - start) - (other_end - other)


@routine
def _labels(text: Bytes, at: int, end: int, sample: Any, labels: Ints) -> int:
    """Put them in the order of their names. Returns the place after the brace, or -1."""
    while True:
        at = _skip(text, at + 1, end, True)
        if at < end and text[at] == _CLOSE:
            return at + 1
        is_quoted = at < end and text[at] == _QUOTE
        name, name_end, at = _name(text, at, end)
        at = _skip(text, at, end, True) if at >= 0 else end
        if at < end and text[at] == _EQUALS:
            at = _skip(text, at + 1, end, True)
            if at == end or text[at] != _QUOTE or sample.stop - sample.first == _MOST_LABELS:
                return -1
            value, value_end, at = _name(text, at, end)
            place, order = sample.stop, 1
            while order > 0 and place > sample.first:
                order = _order(text, labels[0, place - 1], labels[1, place - 1], name, name_end)
                for part in range(4 * (order > 0)):
                    labels[part, place] = labels[part, place - 1]
                place -= order > 0
            labels[0, place], labels[1, place] = name, name_end
            labels[2, place], labels[3, place] = value, value_end
            sample.stop += 1
            at = _skip(text, at, end, True) if at >= 0 and order else end
        elif is_quoted and sample.name == sample.name_end:
            sample.name, sample.name_end = name, name_end
        else:
            return -1
        if at == end or text[at] != _COMMA:
            return at + 1 if at < end and text[at] == _CLOSE else -1


@helper
def _read_sample(text: Bytes, at: int, end: int, sample: Any, labels: Ints) -> bool:
    if text[at] != _OPEN:
        sample.name, sample.name_end, at = _name(text, at, end)
    if at >= 0:
        at = _skip(text, at, end, True)
        at = _labels(text, at, end, sample, labels) if at < end and text[at] == _OPEN else at
    if at < 0:
        return False
    sample.value = _skip(text, at, end, True)
    sample.value_end = _skip(text, sample.value, end, False)
    at = sample.time = sample.time_end = _skip(text, sample.value_end, end, True)
    # What follows a hash is an exemplar.
    if at < end and text[at] != _HASH:
        sample.time_end = _skip(text, at, end, False)
        at = _skip(text, sample.time_end, end, True)
    has_parts = sample.name < sample.name_end and sample.value < sample.value_end
    return bool(has_parts and (at == end or text[at] == _HASH))


@helper
def _kind(text: Bytes, sample: Any, family: int, family_end: int, declared: int) -> int:
    stem = min(sample.name + family_end - family, sample.name_end)
    ending = _word(text, stem, sample.name_end)
    if declared and not _order(text, sample.name, stem, family, family_end):
        if declared == _IS_COUNTER and (not ending or ending == _TOTAL):
            return _COUNTER
        if ending == _CREATED_END:
            return _CREATED
        if declared in (_IS_HISTOGRAM, _IS_SUMMARY) and ending in (_SUM_END, _COUNT_END):
            return _SUM if ending == _SUM_END else _COUNT
        if not ending and declared not in (_IS_UNTYPED, _IS_UNKNOWN):
            return _GAUGE
    last = _word(text, max(sample.name_end - 7, sample.name), sample.name_end)
    return _BUCKET if last == _BUCKET_END and sample.stop > sample.first else _UNTYPED


@routine
def _is_count_of(text: Bytes, count: Any, total: Any, labels: Ints) -> bool:
    is_same = count.kind == _COUNT and count.stop - count.first == total.stop - total.first
    is_same = is_same and not _order(
        text, count.name, count.name_end - 6, total.name, total.name_end - 4
    )
    for at in range((total.stop - total.first) * is_same):
        own, other = total.first + at, count.first + at
        is_same &= not _order(
            text, labels[2, own], labels[3, own], labels[2, other], labels[3, other]
        )
    return bool(is_same)


@kernel
def scan(text: Bytes, start: Ints, end: Ints, out: Found) -> None:
    """`out.samples` must be all zeros."""
    family = family_end = declared = used = 0
    for line in range(len(start)):
        sample: Any = out.samples[line]
        at, stop = _skip(text, start[line], end[line], True), end[line]
        sample.kind, sample.first, sample.stop, sample.count_line = COMMENT, used, used, line
        if at < stop and text[at] == _HASH:
            at = _skip(text, at + 1, stop, True)
            after = _skip(text, at, stop, False)
            if _word(text, at, after) == _TYPE:
                family, family_end, at = _name(text, _skip(text, after, stop, True), stop)
                at = _skip(text, at, stop, True) if at >= 0 else stop
                declared = _word(text, at, _skip(text, at, stop, False))
        elif at < stop and _read_sample(text, at, stop, sample, out.labels):
            sample.kind, used = _kind(text, sample, family, family_end, declared), sample.stop
        elif at < stop:
            sample.kind, sample.stop = BAD, used
    for line in range(len(start)):
        sample = out.samples[line]
        for other in range(max(line - 1, 0), min(line + 2, len(start)) * (sample.kind == _SUM)):
            if _is_count_of(text, out.samples[other], sample, out.labels):
                sample.count_line = other
    for line, sample in enumerate(out.samples):
        if sample.kind == _COUNT or (sample.kind == _SUM and sample.count_line == line):
            sample.kind = _COUNTER
