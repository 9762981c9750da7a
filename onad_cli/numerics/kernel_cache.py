"""Compiled kernels on disk, one checksummed file for each kernel and signature.

This stands in for numba's own cache, which fails where nothing is writable, trusts damaged files
and misses an edit to a callee in another module.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite
import numba
import numpy as np
from numba.core import caching, compiler, serialize

from onad_cli.numerics import compiling

_CHECKSUM_BYTES = 32


class Folder(NamedTuple):
    path: Path
    mode: int


@functools.cache
def cache_folders() -> tuple[Folder, ...]:
    """Where kernels are looked for, best first. They go to the first that can be written."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    # Others may read the first, so that an image built by root serves any user.
    first = Folder(Path(os.environ.get("ONAD_CACHE_DIR") or Path(home, "onad")), 0o755)
    spare = Folder(Path(os.environ.get("TMPDIR") or "/tmp", f"onad-{os.getuid()}"), 0o700)
    return (
        (first, spare) if first.path.is_absolute() or "ONAD_CACHE_DIR" in os.environ else (spare,)
    )


def _is_ours(status: os.stat_result) -> bool:
    return status.st_uid in (0, os.getuid())


def _is_safe(status: os.stat_result) -> bool:
    """The files hold machine code, so nobody else may be able to plant one."""
    return _is_ours(status) and not status.st_mode & 0o022


def _is_trusted(folder: Folder) -> bool:
    """Whoever owns a link on the way to it can point that anywhere."""
    path = folder.path.absolute()
    links = (step.lstat() for step in (path, *path.parents) if step.is_symlink())
    if not (all(map(_is_ours, links)) and _is_safe(status := path.stat())):
        return False
    if status.st_uid == os.getuid() and status.st_mode & 0o077 & ~folder.mode:
        path.chmod(folder.mode)
    return True


def _read(folder: Folder, name: str) -> bytes:
    if not _is_trusted(folder):
        return b""
    with os.fdopen(os.open(folder.path / name, os.O_RDONLY | os.O_NOFOLLOW), "rb") as file:
        return file.read() if _is_safe(os.fstat(file.fileno())) else b""


class KernelCache(caching.NullCache):  # type: ignore[misc]
    def __init__(self, name: str, fingerprint: str) -> None:
        self._name = name
        self._fingerprint = fingerprint

    def _file_name(self, signature: Any, context: Any) -> str:
        versions = [each.__version__ for each in (numba, llvmlite, np)]
        toolchain = (versions, sys.version_info[:2], numba.config.BOUNDSCHECK)
        key = (self._fingerprint, _describe(signature), context.codegen().magic_tuple(), toolchain)
        return f"{self._name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:24]}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        name = self._file_name(signature, context)
        for folder in cache_folders():
            with contextlib.suppress(OSError):
                content = _read(folder, name)
                checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
                if hashlib.sha256(payload).digest() == checksum:
                    return compiler.CompileResult._rebuild(context, *pickle.loads(payload))
        compiling.begin()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        compiling.end()
        payload = serialize.dumps(compiled._reduce())
        name = self._file_name(signature, compiled.target_context)
        for folder in cache_folders():
            with contextlib.suppress(OSError):
                folder.path.mkdir(mode=folder.mode, parents=True, exist_ok=True)
                if _is_trusted(folder):
                    with tempfile.NamedTemporaryFile(dir=folder.path, delete=False) as file:
                        file.write(hashlib.sha256(payload).digest() + payload)
                    Path(file.name).chmod(folder.mode & 0o644)
                    Path(file.name).replace(folder.path / name)
                    return


def _describe(types: Any) -> list[Any]:
    """Argument types, with the field names that numba leaves out of a named tuple's own name."""
    return [
        (each.instance_class.__module__, each.name, each.fields, _describe(each))
        if hasattr(each, "fields")
        else str(each)
        for each in types
    ]
