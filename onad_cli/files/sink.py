"""Where bytes go: a descriptor, or a file that is appended to and may be rotated."""

import contextlib
import os
import stat
from collections.abc import Callable
from pathlib import Path

from onad_cli.core.errors import OnadError
from onad_cli.files.atomic import write_all
from onad_cli.files.unsaved import Mark, Unsaved

Bytes = bytes | memoryview
_MOST_HEADER_BYTES = 1 << 20


class Sink:
    def __init__(self, descriptor: int, name: str) -> None:
        self.descriptor, self.name = descriptor, name
        self.is_file = stat.S_ISREG(os.fstat(descriptor).st_mode)
        self.is_terminal = os.isatty(descriptor)
        self.preamble = b""
        """What a new file starts with. It goes out with the first write, even an empty one."""
        self._is_started = False

    def write(self, data: Bytes) -> None:
        if not self._is_started:
            self._is_started = True
            self.send(self.preamble)
        self.send(data)

    def send(self, data: Bytes) -> None:
        try:
            write_all(self.descriptor, data)
        except BrokenPipeError:
            raise
        except OSError as error:
            raise self._failure(error) from None

    def sync(self) -> None:
        try:
            if self.is_file:
                os.fsync(self.descriptor)
        except OSError as error:
            raise self._failure(error) from None

    def _failure(self, error: OSError) -> OnadError:
        return OnadError(f"cannot write to {self.name}: {error.strerror}")

    def first_bytes(self) -> bytes:
        """The start of what earlier runs wrote."""
        return b""


class Appender(Sink):
    """When the file is rotated, writing goes on at its path."""

    def __init__(self, path: str) -> None:
        self.name, self.path = path, os.path.abspath(path)
        super().__init__(self._open(), path)
        self.is_text = True
        """If not, the file is whole only once it is closed, and no rotation is followed."""
        self.marks: list[Mark] = []
        """Where the output lies that the saved state does not account for."""
        self.unsaved: Unsaved | None = None
        """Such output of a killed run, while this one has not caught up with it."""
        self.on_mark: Callable[[], None] = lambda: None
        """Called when a mark is added, before any byte is written there."""
        self.on_mismatch: Callable[[], None] = lambda: None
        """Called if some of the killed run's output does not recur."""
        self._is_marked = False
        self._size = 0

    def _open(self) -> int:
        is_stream = Path(self.path).exists() and not Path(self.path).is_file()
        access = os.O_WRONLY if is_stream else os.O_RDWR
        try:
            return os.open(self.path, access | os.O_CREAT | os.O_APPEND, 0o666)
        except OSError as error:
            raise self._failure(error) from None

    def first_bytes(self) -> bytes:
        return os.pread(self.descriptor, _MOST_HEADER_BYTES, 0) if self.is_file else b""

    def write(self, data: Bytes) -> None:
        if not self.is_file:
            super().write(data)
            return
        if self.unsaved and data:
            data = self.unsaved.skip(bytes(data), self.preamble)
            if not data:
                return
            self.stop_matching()
        size = self._follow_rotation()
        if self._is_marked:
            self.send(data)
        else:
            lead = self._lead(size)
            if data:
                self.marks.append(Mark.at_end(self.descriptor, lead, data))
                self.on_mark()
                self._is_marked = True
            self.send(lead + data)
            size += len(lead)
        self._size = size + len(data)

    def _follow_rotation(self) -> int:
        """Returns the size of the file that is now at the path."""
        ours, is_ours = os.fstat(self.descriptor), not self.is_text
        with contextlib.suppress(FileNotFoundError):
            is_ours = is_ours or os.path.samestat(ours, Path(self.path).stat())
        if not is_ours:
            self.sync()
            self.descriptor, old = self._open(), self.descriptor
            os.close(old)
            ours = os.fstat(self.descriptor)
        self._is_marked &= is_ours and ours.st_size >= self._size
        return ours.st_size

    def _lead(self, size: int) -> bytes:
        if not size:
            return self.preamble
        is_open_line = os.pread(self.descriptor, 1, size - 1) not in b"\r\n\0"
        return b"\n" * (is_open_line and self.is_text)

    def recover(self, marks: list[Mark], ending: bytes) -> bool:
        """Take up after a killed run. Returns whether all that it wrote was found.

        A file that is not text is unreadable without its `ending`, and is then begun again.
        """
        if self.is_text:
            self.marks, self.unsaved = list(marks), Unsaved(self.path, marks)
            return not self.unsaved.is_incomplete
        status = os.fstat(self.descriptor)
        last = os.pread(self.descriptor, len(ending), max(status.st_size - len(ending), 0))
        is_whole = last == ending and status.st_size > len(ending)
        if not is_whole and any(mark.inode == status.st_ino for mark in marks):
            os.ftruncate(self.descriptor, 0)
        return True

    @property
    def is_catching_up(self) -> bool:
        return bool(self.unsaved and self.unsaved.is_pending)

    def stop_matching(self) -> None:
        if self.is_catching_up:
            self.on_mismatch()
        if self.unsaved:
            self.marks, self.unsaved = self.unsaved.matched(), None

    def forget_marks(self) -> None:
        """A saved state now accounts for all that has been written."""
        self.marks, self._is_marked = [], False
