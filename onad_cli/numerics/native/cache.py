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
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import llvmlite
import numpy as np
from llvmlite import binding

from onad_cli.numerics.native.loader import Code
from onad_cli.numerics.native.signature import TupleType, described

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


@functools.cache
def _toolchain() -> str:
    """All that decides the machine code, besides the kernel. numba is not imported to ask it."""
    numba = find_spec("numba")
    assert numba and numba.origin
    sources = [Path(numba.origin).with_name("_version.py"), *Path(__file__).parent.glob("*.py")]
    settings = {name: value for name, value in os.environ.items() if name.startswith("NUMBA_")}
    # An image may be built for a kind of processor, and not for that of the host.
    cpu = settings.pop("NUMBA_CPU_NAME", None) or binding.get_host_cpu_name()
    features = settings.pop("NUMBA_CPU_FEATURES", "" if cpu == "generic" else None)
    features = binding.get_host_cpu_features().flatten() if features is None else features
    parts = [
        sorted(path.read_bytes() for path in sources),
        (llvmlite.__version__, np.__version__, sys.implementation.cache_tag),
        (binding.get_process_triple(), cpu, features, settings.get("NUMBA_BOUNDSCHECK")),
    ]
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def file_name(kernel_name: str, fingerprint: str, signature: TupleType) -> str:
    key = repr((fingerprint, described(signature), _toolchain()))
    return f"{kernel_name}-{hashlib.sha256(key.encode()).hexdigest()[:24]}"


def find(name: str) -> Code | None:
    for folder in cache_folders():
        with contextlib.suppress(OSError):
            content = _read(folder, name)
            checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            if hashlib.sha256(payload).digest() == checksum:
                code = Code(*pickle.loads(payload))
                if folder != cache_folders()[0] == writable_folder():
                    _write(cache_folders()[0], code)
                return code
    return None


def _is_writable(folder: Folder) -> bool:
    with contextlib.suppress(OSError):
        folder.path.mkdir(mode=folder.mode, parents=True, exist_ok=True)
        return _is_trusted(folder) and os.access(folder.path, os.W_OK)
    return False


def writable_folder() -> Folder | None:
    return next(filter(_is_writable, cache_folders()), None)


def refused_folder() -> Path | None:
    """The first, if it is there but is not trusted."""
    with contextlib.suppress(OSError):
        return None if _is_trusted(first := cache_folders()[0]) else first.path
    return None


def _write(folder: Folder, code: Code) -> bool:
    payload = pickle.dumps(tuple(code))
    with contextlib.suppress(OSError), tempfile.TemporaryDirectory(dir=folder.path) as scratch:
        (file := Path(scratch, code.name)).write_bytes(hashlib.sha256(payload).digest() + payload)
        file.chmod(folder.mode & 0o644)
        file.replace(folder.path / code.name)
        return True
    return False


def keep(code: Code) -> None:
    """If that fails, a later run compiles it again."""
    for folder in filter(_is_writable, cache_folders()):
        if _write(folder, code):
            return
