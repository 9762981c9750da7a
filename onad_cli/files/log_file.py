"""One open file of a log, and whether a cursor fits it."""

import contextlib
import fcntl
import functools
import sys
from dataclasses import replace
from typing import Any

import msgspec

from onad_cli.core.position import FINGERPRINT_BYTES, Position
from onad_cli.files.cursor import Cursor, digest
from onad_cli.files.source import Source

_FS_IOC_GETVERSION = 0x80087601
# A file that is never read is known by this much of it: more than any header, and quick to unpack.
_SAMPLE_BYTES = 1 << 20


class LogFile:
    def __init__(self, log: str, path: str, encoding: str | None) -> None:
        self.log, self.path = log, path
        self.source = Source(path, encoding, bears_damage=True)
        self.position = Position(path)
        """All before it has been read."""
        self.cursor: Cursor | None = None
        """What an earlier run left for it."""
        self.skipped = ""
        self.original: LogFile | None = None
        self.copied = 0

    @property
    def is_live(self) -> bool:
        return self.path == self.log

    @property
    def modified(self) -> int:
        return self.source.status.st_mtime_ns

    @property
    def stamp(self) -> str:
        return f"{self.source.status.st_size} bytes at {self.modified}"

    @functools.cached_property
    def inode(self) -> str:
        """With its generation where the system tells it, since the number is soon used again."""
        generation = b""
        if sys.platform == "linux":
            with contextlib.suppress(OSError):
                generation = fcntl.ioctl(self.source.file, _FS_IOC_GETVERSION, bytes(8))[:4]
        return f"{self.source.status.st_ino}:{generation.hex()}"

    @functools.cached_property
    def head(self) -> bytes:
        return self.source.read_at(0, FINGERPRINT_BYTES)

    @property
    def is_short(self) -> bool:
        """Whether another file could well start with all that this one holds."""
        return len(self.head) < FINGERPRINT_BYTES

    @property
    def is_finished(self) -> bool:
        return bool(self.skipped or (self.cursor and self.cursor.finished == self.stamp))

    def _before(self, offset: int) -> bytes:
        length = min(offset, FINGERPRINT_BYTES)
        return self.source.read_at(offset - length, length)

    def locate(self, cursor: Cursor) -> Position | None:
        """The cursor's place in this file, if the bytes are those that it knows."""
        if digest(self.head[: cursor.head_size]) != cursor.head:
            return None
        if digest(tail := self._before(cursor.offset)) != cursor.tail:
            return None
        place = (cursor.offset, cursor.line, self.head[: cursor.offset], tail)
        return Position(self.path, *place, cursor.columns, cursor.format)

    def is_wreck_of(self, cursor: Cursor) -> bool:
        """Whether it starts like the cursor's file, as far as it goes, and breaks off too soon."""
        is_cut = len(self.head) < cursor.head_size
        if self.source.is_compressed and (
            is_cut or digest(self.head[: cursor.head_size]) == cursor.head
        ):
            return self.source.length() < max(cursor.offset, cursor.head_size) and bool(
                self.source.damage
            )
        return False

    def is_copy_of(self, other: "LogFile") -> bool:
        """Whether all that it holds is the start of the other."""
        if not other.head.startswith(self.head):
            return False
        length = self.source.length()
        return self._before(length) == other._before(length)

    def sample(self) -> Position:
        """A place by which to know it, though it is not read."""
        data = self.source.read_at(0, _SAMPLE_BYTES)
        return Position(self.path).after(data, len(data), 1)

    def is_sampled_by(self, cursor: Cursor) -> bool:
        """A longer file that only starts like a small one that was skipped is another file."""
        return bool(self.locate(cursor)) and (
            (cursor.skipped == "backlog" and cursor.inode in ("", self.inode))
            or cursor.offset == self.sample().offset
        )

    def as_cursor(self, is_read_through: bool, folders: list[str]) -> Cursor:
        is_closed = self.source.is_compressed or not self.is_live
        known = self.cursor
        facts: dict[str, Any] = {
            "log": self.log,
            "path": self.path,
            "skipped": self.skipped,
            "original": self.original.path if self.original and self.skipped else "",
            "inode": self.inode,
            "modified": self.modified,
            "was_idle": self.is_live and bool(known and known.modified == self.modified),
            "copied": self.copied,
            "folders": tuple(folders),
            "finished": self.stamp if self.is_finished or (is_closed and is_read_through) else "",
        }
        if known and self.is_finished and known.skipped == self.skipped:
            return msgspec.structs.replace(known, **facts)
        position = self.sample() if self.skipped else self.position
        return Cursor.at(replace(position, head=max(self.head, position.head, key=len)), **facts)
