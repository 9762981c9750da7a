"""Running independent jobs on all cores. Kernels release the GIL, so threads are enough."""

import functools
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")
_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_ASKED = os.environ.get("ONAD_THREADS", "")
COUNT = max(int(_ASKED), 1) if _ASKED.isdigit() else min(_CORES, 16)


class _Local(threading.local):
    lane = 0
    is_busy = False


_local = _Local()


def current() -> int:
    return _local.lane


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(COUNT)


def _in_lane(lane: int, job: Callable[[], Result]) -> Result:
    _local.lane, _local.is_busy = lane, True
    return job()


def run(jobs: Sequence[Callable[[], Result]], own_scratch: bool = False) -> list[Result]:
    """Jobs that run the same stages need `own_scratch`. Within a job, further ones run in turn,
    but the first of jobs that share no stage may spread out again."""
    if COUNT == 1 or len(jobs) == 1 or _local.is_busy:
        return [job() for job in jobs]
    pool, here = _pool(os.getpid()), jobs[: not own_scratch]
    others = enumerate(jobs[len(here) :])
    futures = [pool.submit(_in_lane, lane * own_scratch, job) for lane, job in others]
    return [job() for job in here] + [future.result() for future in futures]
