"""Output that a killed run wrote after its last save: finding it, and not writing it again."""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import msgspec
from msgspec.structs import replace

from onad_cli.core.limits import BATCH_BYTES
from onad_cli.core.position import FINGERPRINT_BYTES
from onad_cli.core.text import as_bytes
from onad_cli.files.cursor import digest, whole_seconds
from onad_cli.files.source import Source

# In UTF-16 and UTF-32, NULs belong to a line end.
_LINE_END = re.compile(rb"[\r\n]\0{0,3}")


class Mark(msgspec.Struct, frozen=True):
    """Where some output starts, and how to know that file again after a rotation."""

    inode: int
    offset: int
    modified: int = 0
    before: str = ""
    """A digest of the bytes before the offset."""
    lead: int = 0
    """The length of a header or a line end there, which is no record."""
    first_size: int = 0
    first: str = ""
    """A digest of the lead and the first record."""
    end: int | None = None

    @classmethod
    def at_end(cls, descriptor: int, lead: bytes, data: bytes | memoryview) -> "Mark":
        status = os.fstat(descriptor)
        length = min(status.st_size, FINGERPRINT_BYTES)
        before = digest(os.pread(descriptor, length, status.st_size - length))
        line_end = _LINE_END.search(data)
        first = lead + data[: line_end.end() if line_end else len(data)]
        place = (status.st_ino, status.st_size, status.st_mtime_ns)
        return cls(*place, before, len(lead), len(first), digest(first))

    def is_in(self, source: Source, is_written: bool) -> bool:
        """Whether this is the file, and its first record after the mark is whole, or is not."""
        is_same = source.status.st_ino == self.inode
        if not self.before:
            return is_same
        length = min(self.offset, FINGERPRINT_BYTES)
        if digest(source.read_at(self.offset - length, length)) != self.before:
            return False
        first = source.read_exactly(self.first_size)
        if is_written or len(first) == self.first_size:
            return is_written and digest(first) == self.first
        is_untouched = source.status.st_mtime_ns == self.modified
        return bool(self.offset) or (is_same and (is_untouched or bool(first)))


@dataclass
class _Segment:
    mark: Mark
    source: Source
    matched_to: int
    end: int
    """Of its last whole line."""


def _whole_lines(data: bytes) -> int:
    """How many bytes they take."""
    last = max(data.rfind(b"\n"), data.rfind(b"\r"))
    line_end = _LINE_END.match(data, last) if last >= 0 else None
    return line_end.end() if line_end else 0


def _candidates(path: Path, mark: Mark) -> Iterator[Path]:
    yield path
    with contextlib.suppress(OSError):
        for other in sorted(path.parent.iterdir()):
            status = other.lstat()
            is_kin = other.name.startswith(path.stem) or status.st_ino == mark.inode
            is_recent = whole_seconds(status.st_mtime_ns) >= whole_seconds(mark.modified)
            if is_kin and is_recent and other.is_file():
                yield other


def _find(path: Path, mark: Mark) -> _Segment | None:
    for is_written, candidate in product((True, False), _candidates(path, mark)):
        with contextlib.suppress(OSError):
            source = Source(str(candidate), bears_damage=True)
            if mark.is_in(source, is_written):
                offset = end = mark.offset
                source.seek(offset)
                while data := source.read_exactly(BATCH_BYTES):
                    end = offset + whole if (whole := _whole_lines(data)) else end
                    offset += len(data)
                if candidate == path and end < offset and mark.end is None:
                    os.truncate(path, end)  # a torn line is no record
                end = end if mark.end is None else min(end, mark.end)
                return _Segment(mark, source, min(mark.offset + mark.lead, end), end)
            source.close()
    return None


class Unsaved:
    """The same input gives the same bytes, so they are compared instead of written.

    Whole lines are never removed: if this run gives others, they stay, and it writes after them.
    """

    def __init__(self, path: str, marks: Sequence[Mark]) -> None:
        found = [_find(Path(path), mark) for mark in marks]
        self.is_incomplete = None in found
        """Some of it was in a file that is gone."""
        self._segments = list(filter(None, found))

    @property
    def is_pending(self) -> bool:
        return any(each.matched_to < each.end for each in self._segments)

    def skip(self, data: bytes, header: bytes) -> bytes:
        """The part of these whole lines that is not there yet."""
        for each in self._segments:
            # A mark of format 1 does not say that a header follows it.
            if not each.matched_to and each.source.read_at(0, len(header)) == header:
                each.matched_to = min(len(header), each.end)
            present = each.source.read_at(
                each.matched_to, min(each.end - each.matched_to, len(data))
            )
            same = len(present)
            if not data.startswith(present):
                differs = as_bytes(present) != as_bytes(data)[:same]
                same = _whole_lines(present[: differs.argmax()])
            each.matched_to, data = each.matched_to + same, data[same:]
            if each.matched_to < each.end:
                break
        return data

    def matched(self) -> list[Mark]:
        """Marks for what has recurred, so that a further kill finds it."""
        return [
            replace(each.mark, end=each.matched_to)
            for each in self._segments
            if each.matched_to > each.mark.offset + each.mark.lead
        ]
