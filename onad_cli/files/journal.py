"""Appending to files exactly once, though a run may be killed between its output and its save.

Before any output, a journal beside the state notes each file's size and the state's checksum. If
the next run finds that same checksum, what lies past those sizes was written after the last save.
That run produces the same bytes again, so it compares instead of writing until it has caught up.
"""

import os
import stat
from itertools import takewhile
from pathlib import Path

import orjson

from onad_cli.core.errors import OnadError
from onad_cli.files.atomic import replace_file, sibling, write_all


class Sink:
    """An open descriptor that records go to."""

    def __init__(self, descriptor: int, name: str) -> None:
        self.descriptor, self.name = descriptor, name
        self.is_file = stat.S_ISREG(os.fstat(descriptor).st_mode)
        self.is_terminal = os.isatty(descriptor)

    def write(self, data: bytes | memoryview) -> None:
        try:
            write_all(self.descriptor, data)
        except BrokenPipeError:
            raise
        except OSError as error:
            raise OnadError(f"cannot write to {self.name}: {error.strerror}") from None

    def sync(self) -> None:
        try:
            if self.is_file:
                os.fsync(self.descriptor)
        except OSError as error:
            raise OnadError(f"cannot write to {self.name}: {error.strerror}") from None

    def first_bytes(self) -> bytes:
        """The start of what earlier runs wrote."""
        return b""


class Appender(Sink):
    def __init__(self, path: str) -> None:
        is_stream = Path(path).exists() and not Path(path).is_file()
        access = os.O_WRONLY if is_stream else os.O_RDWR
        try:
            super().__init__(os.open(path, access | os.O_CREAT | os.O_APPEND, 0o666), path)
        except OSError as error:
            raise OnadError(f"cannot write to {path}: {error.strerror}") from None
        self.path = os.path.realpath(path)
        self.unsaved = 0
        """How many bytes at the file's end come from a run that did not save."""
        self._will_recur = False
        self._is_started = False

    @property
    def mark(self) -> list[int]:
        status = os.fstat(self.descriptor)
        return [status.st_ino, max(status.st_size - self.unsaved, 0)]

    def recover(self, mark: list[int], will_recur: bool) -> None:
        """`will_recur` says that this run reads again whatever the killed one read."""
        inode, size = self.mark
        if inode == mark[0] and self.is_file:
            self.unsaved, self._will_recur = max(size - mark[1], 0), will_recur

    def first_bytes(self) -> bytes:
        return os.pread(self.descriptor, min(self.mark[1], 1 << 20), 0) if self.is_file else b""

    def write(self, data: bytes | memoryview) -> None:
        if self.unsaved and data:
            data = self._catch_up(bytes(data))
        elif not self._is_started and data and self.is_file and (size := self.mark[1]):
            is_open_line = os.pread(self.descriptor, 1, size - 1) not in b"\r\n\0"
            super().write(b"\n" * is_open_line)
        self._is_started |= bool(data) or bool(self.unsaved)
        super().write(data)

    def _catch_up(self, data: bytes) -> bytes:
        """The part of `data` that the file does not have yet."""
        position = self.mark[1]
        present = os.pread(self.descriptor, min(self.unsaved, len(data)), position)
        if data.startswith(present):
            self.unsaved -= len(present)
            return data[len(present) :]
        if self._will_recur:
            os.ftruncate(self.descriptor, position)
        else:
            # Those records came from a pipe and exist nowhere else. Only a torn line goes.
            start = position + max(self.unsaved - (1 << 20), 0)
            last = os.pread(self.descriptor, 1 << 20, start)
            os.ftruncate(self.descriptor, start + last.rfind(b"\n") + 1)
            pairs = zip(present.splitlines(True), data.splitlines(True), strict=False)
            data = data[sum(len(old) for old, _ in takewhile(lambda p: p[0] == p[1], pairs)) :]
        self.unsaved = 0
        return data


class Journal:
    def __init__(self, state: Path, files: list[Appender], checksum: str, will_recur: bool) -> None:
        self._path, self._files = sibling(state, ".journal"), [f for f in files if f.is_file]
        try:
            left = orjson.loads(self._path.read_bytes())
        except (FileNotFoundError, orjson.JSONDecodeError):
            left = {}
        for file in self._files:
            if left.get("state") == checksum and file.path in left["files"]:
                file.recover(left["files"][file.path], will_recur)
        self.note(checksum)

    def note(self, checksum: str) -> None:
        """The state with this checksum accounts for all that has been written."""
        if self._files:
            marks = {file.path: file.mark for file in self._files}
            replace_file(self._path, orjson.dumps({"state": checksum, "files": marks}))

    def close(self, checksum: str) -> None:
        if any(file.unsaved for file in self._files):
            self.note(checksum)
        else:
            self._path.unlink(missing_ok=True)
