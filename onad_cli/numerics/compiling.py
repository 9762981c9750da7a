"""What the rest of the program knows of compiling, which takes seconds."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

may_start_workers = False
"""The command does. A library leaves it to its caller to start processes."""
listeners: list[Callable[[], None]] = []
"""Each is called when a kernel is needed that is not in the cache."""
noted: ContextVar[list[Any] | None] = ContextVar("noted", default=None)
_under_way: list[None] = []


@contextlib.contextmanager
def under_way() -> Iterator[None]:
    _under_way.append(None)
    for listener in listeners:
        listener()
    try:
        yield
    finally:
        _under_way.pop()


def is_under_way() -> bool:
    return bool(_under_way)


@contextlib.contextmanager
def ahead(most: int | None = None) -> Iterator[None]:
    """Kernels that are new to the process are not run, but ordered, the `most` largest first.

    It is for calls on no rows, in which they would do nothing.
    """
    token = noted.set(calls := list[Any]())
    try:
        yield
    finally:
        noted.reset(token)
    for kernel, signature in sorted(calls, key=lambda call: -call[0].size)[:most]:
        kernel.order(signature)
