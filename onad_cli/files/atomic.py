"""Replacing a file so that it is always either the old one or the new one, whole."""

import contextlib
import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from onad_cli.core.errors import OnadError

_WRITE_BYTES = 1 << 18


def write_all(descriptor: int, data: bytes | memoryview) -> None:
    view = memoryview(data)
    while view:
        try:
            view = view[os.write(descriptor, view) :]
        except BlockingIOError:
            import select

            select.select([], [descriptor], [])


def sibling(path: Path, suffix: str) -> Path:
    return path.with_name(path.name + suffix)


class Replacement:
    """A new file, which `commit` puts in the place of `path`. It has the old one's permissions.

    Only one process may write `path` at a time.
    """

    def __init__(self, path: Path, new_mode: int = 0o600) -> None:
        self._path = path = Path(os.path.realpath(path))
        self._temporary = path.with_name(f".{path.name}.tmp")
        with self._reporting():
            self._temporary.unlink(missing_ok=True)
            flags = os.O_RDWR | os.O_CREAT | os.O_EXCL
            self.descriptor = os.open(self._temporary, flags, new_mode)
            with contextlib.suppress(FileNotFoundError):
                old = path.stat()
                with contextlib.suppress(PermissionError):
                    os.fchown(self.descriptor, old.st_uid, old.st_gid)
                os.fchmod(self.descriptor, stat.S_IMODE(old.st_mode))

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            with contextlib.suppress(OSError):
                self._temporary.unlink()
            raise OnadError(f"cannot write {self._path}: {error.strerror}") from None

    def write(self, pieces: Iterable[bytes], durable: bool = True) -> None:
        with self._reporting():
            waiting = bytearray()
            for piece in pieces:
                if len(waiting) + len(piece) > _WRITE_BYTES:
                    write_all(self.descriptor, bytes(waiting))
                    write_all(self.descriptor, piece)
                    waiting.clear()
                else:
                    waiting += piece
            write_all(self.descriptor, bytes(waiting))
            if durable:
                os.fsync(self.descriptor)

    def commit(self, durable: bool = True) -> None:
        with self._reporting():
            os.close(self.descriptor)
            self._temporary.replace(self._path)
        if durable:
            with contextlib.suppress(OSError):
                folder = os.open(self._path.parent, os.O_RDONLY)
                os.fsync(folder)
                os.close(folder)

    def discard(self) -> None:
        os.close(self.descriptor)
        self._temporary.unlink(missing_ok=True)


def replace_file(
    path: Path, pieces: Iterable[bytes], new_mode: int = 0o600, durable: bool = True
) -> None:
    if path.exists() and not path.is_file():
        path.write_bytes(b"".join(pieces))
        return
    replacement = Replacement(path, new_mode)
    replacement.write(pieces, durable)
    replacement.commit(durable)
