"""One input as a stream of UTF-8 bytes: a file, a compressed file, or a pipe."""

import codecs
import contextlib
import fcntl
import os
import select
import stat
import sys
from dataclasses import dataclass
from typing import BinaryIO

from onad_cli.core.errors import OnadError
from onad_cli.core.limits import BATCH_BYTES
from onad_cli.core.position import Position
from onad_cli.files.compression import MAGIC_BYTES, Unpacker, unpacker_for

STDIN = "-"
_OVERLAP, _LINE_BYTES = 256, 1 << 14
# No text starts so, even in UTF-32.
_HOLE = bytes(4)


@dataclass
class Resume:
    """How `--new-only` wants a stretch of a file read, and what came of it."""

    position: Position
    end: int | None
    """Where to stop, in the file's own bytes, once unpacked."""
    may_grow: bool
    """A last line with no line end is then still being written, and is left for the next run."""
    is_rotated: bool
    is_named: bool
    earlier: Position
    """Where the log's file before this one ended: its format and its header carry over."""
    is_at_rest: bool
    """Whether its last record is taken to have all its lines."""
    is_read_through: bool = False
    """Set by the reader, which also moves `position`: nothing is left, not even half a line."""


def _open(path: str) -> BinaryIO:
    """Without waiting for a named pipe's writer: that wait belongs where signals are heard."""
    if path == STDIN:
        return os.fdopen(0, "rb", 0, closefd=False)
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK * (sys.platform == "linux"))
    os.set_blocking(descriptor, True)
    return os.fdopen(descriptor, "rb", 0)


class Source:
    """A hole of NULs at the start is no part of it. A truncation leaves one under a writer that
    does not append.

    Where compressed data is damaged, a source that `bears_damage` ends; any other raises.
    """

    def __init__(self, path: str, encoding: str | None = None, bears_damage: bool = False) -> None:
        self.name = "stdin" if path == STDIN else path
        self.file = _open(path)
        self.status = os.fstat(self.file.fileno())
        self.is_regular = stat.S_ISREG(self.status.st_mode)
        self.resume: Resume | None = None
        self.damage = ""
        self._bears_damage = bears_damage
        self._encoding = encoding if encoding and codecs.lookup(encoding).name != "utf-8" else None
        self._start = self.file.tell() if self.is_regular else 0
        self.magic = self._bytes_at(self._start, MAGIC_BYTES) if self.is_regular else b""
        self._unpacker_for = unpacker_for(self.magic)
        self.has_hole = self.magic.startswith(_HOLE)
        if self.has_hole:
            self._start = self._end_of_hole()
        self._first = self._bytes_at(self._start, _OVERLAP) if self.is_regular else b""
        self._open_stream()
        if stat.S_ISFIFO(self.status.st_mode) and hasattr(fcntl, "F_SETPIPE_SZ"):
            with contextlib.suppress(OSError):
                fcntl.fcntl(self.file, fcntl.F_SETPIPE_SZ, BATCH_BYTES)

    @property
    def is_compressed(self) -> bool:
        return self._unpacker_for is not None

    @property
    def is_verbatim(self) -> bool:
        """Whether an offset in the stream is one in the file, past any hole."""
        return not (self.is_compressed or self._encoding)

    @property
    def size(self) -> int | None:
        """As it was opened. That of compressed data is not known."""
        return None if self.is_compressed else max(self.status.st_size - self._start, 0)

    def _bytes_at(self, offset: int, size: int) -> bytes:
        return os.pread(self.file.fileno(), size, offset)

    def _end_of_hole(self) -> int:
        offset = self._start
        with contextlib.suppress(OSError):
            offset = os.lseek(self.file.fileno(), offset, os.SEEK_DATA)
        while piece := self._bytes_at(offset, 1 << 16):
            if rest := piece.lstrip(b"\0"):
                return offset + len(piece) - len(rest)
            offset += len(piece)
        return offset if self._bears_damage else self._start

    def _open_stream(self) -> None:
        if self.is_regular:
            self.file.seek(self._start)
        plain = Unpacker(self.file.read, ())
        self._stream = self._unpacker_for(self.file) if self._unpacker_for else plain
        self._offset, self._raw_offset, self._unread, self._recent = 0, 0, b"", b""
        self._is_exhausted, self._failure = False, ""
        decoder = self._encoding and codecs.getincrementaldecoder(self._encoding)
        self._decoder = decoder("surrogateescape") if decoder else None

    def close(self) -> None:
        self.file.close()

    def wait(self, timeout: float | None, wake: int | None = None) -> bool:
        """Whether `read` would return at once. The wait also ends when `wake` is readable."""
        if self.is_regular or self._is_exhausted or self._unread:
            return True
        watched = [self.file.fileno()] if wake is None else [self.file.fileno(), wake]
        return watched[0] in select.select(watched, [], [], timeout)[0]

    def read(self, size: int = BATCH_BYTES) -> bytes:
        """Whatever is there, up to about `size`. Check `has_ended` for the end."""
        data, self._unread = self._unread[:size], self._unread[size:]
        if not data and not self._is_exhausted:
            data = self._read_raw(size)
            if self._decoder:
                is_final = self._is_exhausted and not self._bears_damage
                try:
                    data = self._decoder.decode(data, is_final).encode(errors="surrogateescape")
                except UnicodeError as error:
                    raise OnadError(f"cannot read {self.name}: {error}") from None
        self._offset += len(data)
        return data

    def to_line_end(self, size: int) -> int:
        """This size or a little less, such that a plain file's read ends with a line, if it can."""
        if not (self.is_regular and self.is_verbatim and size > _LINE_BYTES):
            return size
        last = self._bytes_at(self._start + self._offset + size - _LINE_BYTES, _LINE_BYTES)
        at = last.rfind(b"\n") if len(last) == _LINE_BYTES else -1
        return size if at < 0 else size - _LINE_BYTES + at + 1

    def _read_raw(self, size: int) -> bytes:
        if self._failure:
            raise OnadError(f"cannot read {self.name}: {self._failure}")
        end = self.resume.end if self.resume else None
        size = size if end is None else min(size, end - self._raw_offset)
        data = self._read_pieces(size)
        if not (self.is_regular or self._raw_offset) and unpacker_for(data[:MAGIC_BYTES]):
            raise OnadError(f"{self.name} is compressed: unpack it first, or name the file")
        if self.is_compressed and not self._raw_offset:
            self.has_hole |= data.startswith(_HOLE)
            data = data.lstrip(b"\0") if self.has_hole else data
        if self.resume and not self.is_compressed and not self._follows_on(data):
            # The file was truncated and refilled under us: these bytes belong to the next run.
            self._is_exhausted = True
            return b""
        self._raw_offset += len(data)
        self._is_exhausted |= end is not None and self._raw_offset >= end
        return data

    def _read_pieces(self, size: int) -> bytes:
        pieces = []
        try:
            while size > 0 and not self._is_exhausted:
                piece = self._stream.read(size)
                self._is_exhausted = piece == b""
                pieces.append(piece or b"")
                size -= len(pieces[-1])
                if not self.wait(0):
                    break
        except self._stream.damage as error:
            if self._bears_damage:
                self.damage, self._is_exhausted = str(error), True
            else:
                self._failure = str(error)
        return b"".join(filter(None, pieces))

    def _follows_on(self, data: bytes) -> bool:
        recent, self._recent = self._recent, data[-_OVERLAP:]
        before = self._start + self._raw_offset - len(recent)
        return self._bytes_at(before, len(recent)) == recent and not self.is_truncated()

    def give_up(self, damage: str) -> None:
        self.damage, self._is_exhausted, self._unread = damage, True, b""

    def is_truncated(self) -> bool:
        """Whether a plain file no longer starts as it did when it was opened."""
        return self._bytes_at(self._start, len(self._first)) != self._first

    def seek(self, offset: int, before: bytes = b"") -> None:
        """Go to an offset in the stream of a regular file, or to its end.

        `before` is what lies just before it, by which a later truncation is noticed.
        """
        if self.is_verbatim:
            self.file.seek(self._start + offset)
            self._offset = self._raw_offset = offset
            self._unread, self._recent, self._is_exhausted = b"", before[-_OVERLAP:], False
            return
        if offset < self._offset or not offset:
            self._open_stream()
        while self._offset < offset and not self.has_ended:
            self.read_exactly(min(offset - self._offset, BATCH_BYTES))

    def read_exactly(self, size: int) -> bytes:
        """`size` bytes, or fewer at the end."""
        data = b""
        while len(data) < size and not self.has_ended:
            data += self.read(max(size - len(data), len(_HOLE)))
        self._unread = data[size:] + self._unread
        self._offset -= len(data[size:])
        return data[:size]

    def read_at(self, offset: int, size: int) -> bytes:
        self.seek(offset)
        return self.read_exactly(size)

    def length(self) -> int:
        """Of the stream. Unless it is verbatim, this reads it through."""
        if self.is_verbatim:
            return self.size or 0
        self.seek(1 << 62)
        return self._offset

    @property
    def has_ended(self) -> bool:
        return self._is_exhausted and not self._unread

    @property
    def bytes_read(self) -> int:
        return self.file.tell() if self.is_regular and not self.file.closed else self._offset
