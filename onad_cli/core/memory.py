"""How much memory this process may use."""

import contextlib
import functools
import os
import resource
from collections.abc import Iterator
from pathlib import Path, PurePosixPath


def _cgroup_limits(root: Path) -> Iterator[int]:
    """Those of its control group and of all above it, in version 2 or 1."""
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers and "memory" not in controllers.split(","):
                continue
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            group = PurePosixPath(path.lstrip("/"))
            for folder in (group, *group.parents):
                with contextlib.suppress(OSError, ValueError):
                    yield int((root / "sys/fs/cgroup" / controllers / folder / name).read_text())


@functools.cache
def usable_memory(root: Path = Path("/")) -> int:
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    own = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return min([physical, *_cgroup_limits(root), *(limit for limit in own if limit > 0)])


def keep_freed_memory() -> None:
    """glibc hands each batch's buffers back to the system, and faulting them in again is slow."""
    import ctypes

    trim_threshold, mmap_threshold = -1, -3
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(trim_threshold, 64 << 20)
        mallopt(mmap_threshold, 8 << 20)
