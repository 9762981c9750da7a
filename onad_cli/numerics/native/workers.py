"""Compiling on every core. numba holds a lock all the while, so that takes processes."""

import functools
import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor

from onad_cli.numerics import lanes
from onad_cli.numerics.native.loader import Code
from onad_cli.numerics.native.signature import TupleType

# Each takes 250 MB, and a run has few kernels that are worth a process.
_MOST_WORKERS = 4


class _Pool:
    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(min(lanes.COUNT, _MOST_WORKERS))
        self._own = threading.local()
        self.orders: dict[str, Future[Code | None]] = {}

    def submit(self, module: str, kernel: str, signature: TupleType, name: str) -> None:
        self.orders[name] = self._threads.submit(self._ask, (module, kernel, signature, name))

    def _ask(self, order: tuple[str, str, TupleType, str]) -> Code | None:
        """None if the worker fails. The caller then compiles it, and gets to see any error."""
        try:
            worker = vars(self._own).pop("worker", None) or _start_worker()
            assert worker.stdin and worker.stdout
            worker.stdin.write(pickle.dumps(order))
            worker.stdin.flush()
            code: Code = pickle.load(worker.stdout)
        except (OSError, EOFError, pickle.PickleError, AttributeError):
            return None
        self._own.worker = worker
        return code


def _start_worker() -> subprocess.Popen[bytes]:
    """It ends when its input does. It finishes the kernel in hand, whatever becomes of the run, so
    that runs which are always cut short still fill the cache."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "onad_cli.numerics.compile_worker"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        start_new_session=True,
    )


@functools.cache
def _pool(process: int) -> _Pool:
    """One for each process, since threads do not survive a fork."""
    return _Pool()


def order(module: str, kernel: str, signature: TupleType, name: str) -> Future[Code | None]:
    """Orders are taken up in turn, and each only once."""
    if name not in (pool := _pool(os.getpid())).orders:
        pool.submit(module, kernel, signature, name)
    return pool.orders[name]
