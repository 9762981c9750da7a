"""Columns of text as spans of one buffer, which kernels can read and rows can share."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import orjson

from onad_cli.numerics.arrays import Bytes, Floats, Ints, Selection
from onad_cli.numerics.hashing import hash_spans
from onad_cli.numerics.jit import kernel
from onad_cli.numerics.vectors import copy


def as_bytes(buffer: object) -> Bytes:
    """A read-only view, since a writable one would compile every kernel a second time."""
    view: Bytes = np.frombuffer(buffer, np.uint8)  # type: ignore[call-overload]
    view.flags.writeable = False
    return view


def pick(array: Ints, rows: Selection) -> Ints:
    return np.ascontiguousarray(array[rows])


@kernel
def _pack(data: Bytes, start: Ints, end: Ints, out: Bytes) -> None:
    size = 0
    for row in range(len(start)):
        copy(data[start[row] : end[row]], out[size:])
        size += end[row] - start[row]


@dataclass(frozen=True, slots=True)
class Text:
    """UTF-8 strings. An empty one is a missing value."""

    data: Bytes
    start: Ints
    end: Ints

    @classmethod
    def of_bytes(cls, items: list[bytes]) -> "Text":
        lengths = np.fromiter(map(len, items), np.int64, len(items))
        end = lengths.cumsum()
        return cls(as_bytes(b"".join(items)), end - lengths, end)

    @classmethod
    def of(cls, strings: Iterable[str]) -> "Text":
        return cls.of_bytes([string.encode(errors="replace") for string in strings])

    @classmethod
    def empty(cls, rows: int) -> "Text":
        return cls(as_bytes(b""), np.zeros(rows, np.int64), np.zeros(rows, np.int64))

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, row: int) -> str:
        return self.data[self.start[row] : self.end[row]].tobytes().decode(errors="replace")

    def __reduce__(self) -> tuple[object, ...]:
        packed = self.packed()
        return _restore, (packed.data, packed.start, packed.end)

    @property
    def spans(self) -> tuple[Bytes, Ints, Ints]:
        """As a kernel takes it."""
        return self.data, self.start, self.end

    def take(self, rows: Selection) -> "Text":
        return Text(self.data, pick(self.start, rows), pick(self.end, rows))

    def packed(self) -> "Text":
        """The same strings, end to end in a buffer of their own."""
        lengths = self.end - self.start
        end = lengths.cumsum()
        data = np.empty(int(lengths.sum()), np.uint8)
        _pack(self.data, self.start, self.end, data)
        return Text(as_bytes(data), end - lengths, end)

    def grouped(self, owners: Ints, wanted: Ints) -> "Text":
        """For each that is wanted, all its strings as one. They lie end to end, sorted by owner."""
        edges = np.append(0, self.end)
        first, stop = np.searchsorted(owners, wanted), np.searchsorted(owners, wanted, "right")
        return Text(self.data, edges[first], edges[stop])

    def replaced(self, rows: Ints, others: "Text") -> "Text":
        start, end = self.start.copy(), self.end.copy()
        start[rows], end[rows] = others.start + len(self.data), others.end + len(self.data)
        return Text(as_bytes(np.concatenate([self.data, others.data])), start, end)

    def strings(self) -> list[str]:
        view = self.data.data
        spans = zip(self.start.tolist(), self.end.tolist(), strict=True)
        return [str(view[start:end], "utf-8", "replace") for start, end in spans]

    def hashes(self, seeds: Ints | None = None) -> Ints:
        hashes = np.zeros(len(self), np.int64) if seeds is None else seeds
        hash_spans(self.data, self.start, self.end, hashes)
        return hashes

    def distinct(self) -> tuple[list[str], Ints]:
        """The different strings, and for each row the position of its own among them."""
        _, first, inverse = np.unique(self.hashes(), return_index=True, return_inverse=True)
        return self.take(first).strings(), inverse


def float_list(numbers: Floats) -> Bytes:
    """A JSON array: for each, the shortest text that reads back the same, or null."""
    return as_bytes(orjson.dumps(np.ascontiguousarray(numbers), option=orjson.OPT_SERIALIZE_NUMPY))


def float_text(numbers: Floats) -> Text:
    data = float_list(numbers)
    edges = np.concatenate([[0], np.flatnonzero(data == ord(",")), [len(data) - 1]])
    return Text(data, edges[: len(numbers)] + 1, edges[1 : len(numbers) + 1])


def _restore(data: Bytes, start: Ints, end: Ints) -> Text:
    return Text(as_bytes(data), start.copy(), end.copy())


@dataclass(frozen=True, slots=True)
class Words:
    """For each row, the words from `first` up to `stop`. A category is a row of one word."""

    text: Text
    first: Ints
    stop: Ints

    @classmethod
    def whole(cls, text: Text) -> "Words":
        first = np.arange(len(text))
        return cls(text, first, first + (text.end > text.start))

    def take(self, rows: Selection) -> "Words":
        return Words(self.text, pick(self.first, rows), pick(self.stop, rows))

    def lists(self) -> list[list[str]]:
        words = self.text.strings()
        return [words[first:stop] for first, stop in zip(self.first, self.stop, strict=True)]


def key_hashes(fields: tuple[Text, ...]) -> Ints:
    hashes = np.zeros(len(fields[0]), np.int64)
    for text in fields:
        text.hashes(hashes)
    return hashes


def number_text(numbers: Floats) -> Text:
    """Such that `1.0` is `1`, and a missing number is empty."""
    text = float_text(numbers + 0.0)
    is_whole = (text.data[text.end - 2] == ord(".")) & (text.data[text.end - 1] == ord("0"))
    return Text(
        text.data, text.start, np.where(np.isfinite(numbers), text.end - 2 * is_whole, text.start)
    )
