"""How far a file was read, and how to know it again under any name."""

import hashlib

import msgspec

from onad_cli.core.position import FINGERPRINT_BYTES, Position
from onad_cli.files.source import Source


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


class Cursor(
    msgspec.Struct, forbid_unknown_fields=True, frozen=True, kw_only=True, omit_defaults=True
):
    log: str
    """The path that the run was given: this file's, or the one that it was rotated from."""
    path: str
    offset: int
    line: int
    head: str
    tail: str
    """Digests of the first bytes, and of those before the offset. Inodes are reused; these not."""
    columns: tuple[str, ...] = ()
    is_backlog: bool = False
    """It had been rotated before the first run, and is never read."""
    finished: str = ""
    """For a rotated file that was read to its end: its size and time then."""

    def __post_init__(self) -> None:
        if not (0 <= self.offset < 1 << 62 and 0 < self.line < 1 << 62):
            raise ValueError("a cursor is out of range")

    @classmethod
    def at(cls, position: Position, log: str, path: str, **more: bool | str) -> "Cursor":
        return cls(
            log=log,
            path=path,
            offset=position.offset,
            line=position.line,
            head=digest(position.head),
            tail=digest(position.tail),
            columns=position.columns,
            **more,  # type: ignore[arg-type]
        )

    def locate(self, source: Source, head: bytes, stamp: str) -> Position | None:
        """This place in a file that starts with `head`, if it is the same file."""
        length = min(self.offset, FINGERPRINT_BYTES)
        if digest(head[:length]) != self.head:
            return None
        tail = b""
        if stamp != self.finished:
            source.seek(self.offset - length)
            if digest(tail := source.read_exactly(length)) != self.tail:
                return None
        return Position(source.name, self.offset, self.line, head[:length], tail, self.columns)
