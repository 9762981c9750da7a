"""One input as a stream of UTF-8 bytes: a file, a compressed file, or a pipe."""

import codecs
import contextlib
import fcntl
import os
import select
import stat
import sys
import zlib
from dataclasses import dataclass
from typing import Any, BinaryIO

from onad_cli.core.errors import OnadError
from onad_cli.core.limits import BATCH_BYTES
from onad_cli.core.position import Position

STDIN = "-"
_OVERLAP = 256


@dataclass(frozen=True)
class Resume:
    """How `--new-only` wants a file read."""

    position: Position
    may_grow: bool
    """A last line with no line end is then still being written, and is left for the next run."""
    is_rotated: bool = False


def _open(path: str) -> BinaryIO:
    """Without waiting for a named pipe's writer: that wait belongs where signals are heard."""
    if path == STDIN:
        return os.fdopen(0, "rb", 0, closefd=False)
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK * (sys.platform == "linux"))
    os.set_blocking(descriptor, True)
    return os.fdopen(descriptor, "rb", 0)


class Source:
    def __init__(self, path: str, encoding: str | None = None) -> None:
        self.name = "stdin" if path == STDIN else path
        self.file = _open(path)
        self.status = os.fstat(self.file.fileno())
        self.is_regular = stat.S_ISREG(self.status.st_mode)
        self.resume: Resume | None = None
        self.earlier_columns: tuple[str, ...] = ()
        """The names to use if this is CSV that continues another file with no header of its own."""
        self._start = self.file.tell() if self.is_regular else 0
        self._encoding = encoding if encoding and codecs.lookup(encoding).name != "utf-8" else None
        self.magic = magic = (
            os.pread(self.file.fileno(), 4, self._start) if self.is_regular else b""
        )
        self._packing = {b"\x1f\x8b": "gzip", b"\x28\xb5": "zstd"}.get(magic[:2])
        self._open_stream()
        if stat.S_ISFIFO(self.status.st_mode) and hasattr(fcntl, "F_SETPIPE_SZ"):
            with contextlib.suppress(OSError):
                fcntl.fcntl(self.file, fcntl.F_SETPIPE_SZ, BATCH_BYTES)

    @property
    def is_compressed(self) -> bool:
        return self._packing is not None

    def _open_stream(self) -> None:
        self._stream: Any = self.file
        self._damage: tuple[type[Exception], ...] = (UnicodeError,)
        self._offset, self._unread, self._recent = 0, b"", b""
        self.is_exhausted = False
        if self._packing == "gzip":
            import gzip

            self._stream = gzip.GzipFile(fileobj=self.file)
            self._damage += (EOFError, zlib.error, gzip.BadGzipFile)
        elif self._packing:
            from onad_cli.files.zstd import ZstdError, ZstdFile

            self._stream = ZstdFile(self.file)
            self._damage += (EOFError, ZstdError)
        decoder = self._encoding and codecs.getincrementaldecoder(self._encoding)
        self._decoder = decoder("surrogateescape") if decoder else None

    def close(self) -> None:
        self.file.close()

    def wait(self, timeout: float | None, wake: int | None = None) -> bool:
        """Whether `read` would return at once. The wait also ends when `wake` is readable."""
        if self.is_regular or self.is_exhausted or self._unread:
            return True
        watched = [self.file.fileno()] if wake is None else [self.file.fileno(), wake]
        return watched[0] in select.select(watched, [], [], timeout)[0]

    def read(self, size: int = BATCH_BYTES) -> bytes:
        """Whatever is there, up to about `size`. Check `is_exhausted` for the end."""
        data, self._unread = self._unread[:size], self._unread[size:]
        if not data and not self.is_exhausted:
            try:
                data = self._read_raw(size)
                if self._decoder:
                    text = self._decoder.decode(data, self.is_exhausted)
                    data = text.encode(errors="surrogateescape")
            except self._damage as error:
                raise OnadError(f"cannot read {self.name}: {error}") from None
        self._offset += len(data)
        return data

    def _read_raw(self, size: int) -> bytes:
        pieces = []
        while size > 0 and not self.is_exhausted:
            piece = self._stream.read(size)
            self.is_exhausted = piece == b""
            pieces.append(piece or b"")
            size -= len(pieces[-1])
            if not self.wait(0):
                break
        data = b"".join(piece for piece in pieces if piece)
        if self.resume and self._stream is self.file and data:
            # If the file was truncated and refilled under us, these bytes belong to the next run.
            before = self.file.tell() - len(data) - len(self._recent)
            if os.pread(self.file.fileno(), len(self._recent), before) != self._recent:
                self.is_exhausted = True
                return b""
            self._recent = data[-_OVERLAP:]
        return data

    def seek(self, offset: int) -> None:
        """Go to an offset in the decoded stream of a regular file, or to its end."""
        if self._stream is self.file and not self._decoder:
            self.file.seek(self._start + offset)
            self._offset, self._unread, self._recent = offset, b"", b""
            self.is_exhausted = False
            return
        if offset < self._offset:
            self.file.seek(self._start)
            self._open_stream()
        while self._offset < offset and (self._unread or not self.is_exhausted):
            self.read_exactly(min(offset - self._offset, BATCH_BYTES))

    def read_exactly(self, size: int) -> bytes:
        """`size` bytes, or fewer at the end."""
        data = b""
        while len(data) < size and (self._unread or not self.is_exhausted):
            data += self.read(max(size - len(data), 4))
        self._unread = data[size:] + self._unread
        self._offset -= len(data[size:])
        return data[:size]

    def expect(self, tail: bytes) -> None:
        """Say what lies just before the current offset, so that a truncation is noticed."""
        self._recent = b"" if self._decoder else tail[-_OVERLAP:]

    @property
    def has_ended(self) -> bool:
        return self.is_exhausted and not self._unread

    @property
    def bytes_read(self) -> int:
        return self.file.tell() if self.is_regular and not self.file.closed else self._offset
