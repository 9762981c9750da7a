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
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, compiler, serialize

_CHECKSUM_BYTES = 32


@functools.cache
def cache_folders() -> tuple[Path, ...]:
    """Where kernels are looked for, best first. They go to the first that can be written."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    first = Path(os.environ.get("ONAD_CACHE_DIR") or Path(home, "onad"))
    spare = Path(os.environ.get("TMPDIR") or "/tmp", f"onad-{os.getuid()}")
    return (first, spare) if first.is_absolute() or "ONAD_CACHE_DIR" in os.environ else (spare,)


def _is_trusted(folder: Path) -> bool:
    """The files hold machine code, so nobody else may be able to plant one."""
    status = folder.stat()
    return status.st_uid in (0, os.getuid()) and not status.st_mode & 0o002


class KernelCache(caching.NullCache):  # type: ignore[misc]
    def __init__(self, name: str, fingerprint: str, listeners: list[Callable[[], None]]) -> None:
        self._name = name
        self._fingerprint = fingerprint
        self._listeners = listeners

    def _file_name(self, signature: Any, context: Any) -> str:
        toolchain = (numba.__version__, sys.version_info[:2], numba.config.BOUNDSCHECK)
        key = (self._fingerprint, _describe(signature), context.codegen().magic_tuple(), toolchain)
        return f"{self._name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:24]}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        name = self._file_name(signature, context)
        for folder in cache_folders():
            with contextlib.suppress(OSError):
                content = (folder / name).read_bytes() if _is_trusted(folder) else b""
                checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
                if hashlib.sha256(payload).digest() == checksum:
                    return compiler.CompileResult._rebuild(context, *pickle.loads(payload))
        for listener in self._listeners:
            listener()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        payload = serialize.dumps(compiled._reduce())
        name = self._file_name(signature, compiled.target_context)
        for folder in cache_folders():
            with contextlib.suppress(OSError):
                folder.mkdir(mode=0o755, parents=True, exist_ok=True)
                if _is_trusted(folder):
                    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
                        file.write(hashlib.sha256(payload).digest() + payload)
                    Path(file.name).chmod(0o644)
                    Path(file.name).replace(folder / name)
                    return


def _describe(types: Any) -> list[Any]:
    """Argument types, with the field names that numba leaves out of a named tuple's own name."""
    return [
        (each.instance_class.__module__, each.name, each.fields, _describe(each))
        if hasattr(each, "fields")
        else str(each)
        for each in types
    ]
