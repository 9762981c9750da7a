"""How far a file was read, and how to know it again under any name."""

import hashlib
from typing import Annotated, Any, Literal

import msgspec

from onad_cli.core.position import Position

Offset = Annotated[int, msgspec.Meta(ge=0, le=1 << 62)]
SECOND = 10**9
"""In the unit of files' times."""


def whole_seconds(modified: int) -> int:
    """Some packers keep a file's time only to the second."""
    return modified // SECOND


def lost_from(offset: int, line: int) -> str:
    if not offset:
        return "any lines that it gained are lost"
    return f"any lines after line {line - 1:,} are lost"


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


class Cursor(
    msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True
):
    log: str
    """The path that the run was given: this file's, or the one that it was rotated from."""
    path: str
    offset: Offset
    line: Annotated[int, msgspec.Meta(ge=1, le=1 << 62)]
    head_size: Offset
    head: str
    tail: str
    """Digests of the file's first bytes, and of those before the offset."""
    columns: tuple[str, ...] = ()
    format: str = ""
    skipped: Literal["", "backlog", "copy"] = ""
    """Why the file is never read. The offset then only serves to know it again."""
    original: str = ""
    """For a copy: the path of the file that it repeats."""
    finished: str = ""
    """For a rotated file that was read to its end: its size and time then."""
    inode: str = ""
    modified: int = 0
    """In nanoseconds. This and the inode only speak where the content says too little."""
    was_idle: bool = False
    """The file had not changed since the run before."""
    copied: int = 0
    """When a copy of the live log was made, as copytruncate makes one."""
    folders: tuple[str, ...] = ()
    """Where else the log's rotated files are kept."""

    @classmethod
    def at(cls, position: Position, log: str, path: str, **more: Any) -> "Cursor":
        return cls(
            log=log,
            path=path,
            offset=position.offset,
            line=position.line,
            head_size=len(position.head),
            head=digest(position.head),
            tail=digest(position.tail),
            columns=position.columns,
            format=position.format,
            **more,
        )

    @property
    def is_live(self) -> bool:
        return self.path == self.log

    @property
    def loss(self) -> str:
        return lost_from(self.offset, self.line)
