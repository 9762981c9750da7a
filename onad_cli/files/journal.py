"""What a run has done since its last save, kept beside the state in case it is killed.

Before any output, the journal says where in which file it starts and, under `--new-only`, which
files the run found and how far it means to read each. The next run reads the same again, and
writes only what is not there yet.
"""

import contextlib
from pathlib import Path
from typing import NamedTuple

import msgspec

from onad_cli.files.atomic import replace_file, sibling
from onad_cli.files.cursor import Cursor
from onad_cli.files.unsaved import Mark


class Stretch(NamedTuple):
    """A file is read from its cursor up to `end`. `Resume` says what the rest means."""

    path: str
    end: int | None
    may_grow: bool
    is_rotated: bool


class Look(NamedTuple):
    """When a run looked at its logs, and when the newest had been written to."""

    now: float
    heard_at: float
    after: Stretch | None
    """The last of what it then set out to read."""


class Entry(msgspec.Struct, frozen=True):
    progress: tuple[int, ...]
    """The counts of the saved state that it carries on from. They outlast an edit of that state."""
    marks: dict[str, list[Mark]] = {}
    cursors: list[Cursor] | None = None
    plan: list[Stretch] = []
    looks: list[Look] = []
    """Buckets close by these, so they are replayed too."""


class _Format1(msgspec.Struct):
    """As it lies beside a state of format 1: its checksum, and each file's inode and size."""

    state: str
    files: dict[str, tuple[int, int]]


class Journal:
    def __init__(self, state: Path) -> None:
        self._path = sibling(state, ".journal")

    def read(self, progress: tuple[int, ...], checksum: str) -> Entry:
        """What a run left that started from this state, and never saved."""
        with contextlib.suppress(FileNotFoundError):
            text = self._path.read_bytes()
            with contextlib.suppress(msgspec.DecodeError):
                if (entry := msgspec.json.decode(text, type=Entry)).progress == progress:
                    return entry
            with contextlib.suppress(msgspec.DecodeError):
                if (old := msgspec.json.decode(text, type=_Format1)).state == checksum:
                    return Entry(progress, {p: [Mark(*place)] for p, place in old.files.items()})
        return Entry(progress)

    def write(self, entry: Entry) -> None:
        replace_file(self._path, [msgspec.json.encode(entry)])

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)
