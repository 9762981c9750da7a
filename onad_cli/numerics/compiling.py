"""Whether a kernel is being compiled, which takes seconds and cannot be interrupted."""

from collections.abc import Callable

listeners: list[Callable[[], None]] = []
"""Each is called when a compilation begins."""
_under_way: list[None] = []


def begin() -> None:
    _under_way.append(None)
    for listener in listeners:
        listener()


def end() -> None:
    _under_way.pop()


def is_under_way() -> bool:
    return bool(_under_way)
