"""The decorators that make numba kernels.

Kernels run without numba's memory runtime. They cannot allocate (scratch space is an argument),
and in return their array views cost no reference counting.
"""

import functools
import hashlib
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from types import FunctionType
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, cast

import numpy as np

from onad_cli.numerics import compiling
from onad_cli.numerics.native.signature import TupleType, classes_of, type_of

if TYPE_CHECKING:
    from onad_cli.numerics.native.loader import Code, Entry

Function = TypeVar("Function", bound=Callable[..., Any])

_loading_lock, _compiling_lock = threading.Lock(), threading.Lock()
# A forked child would wait for ever for numba's and LLVM's locks, if another thread held them.
for _lock in (_loading_lock, _compiling_lock):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


class _Compiled:
    """A function that kernels may call."""

    def __init__(self, function: Callable[..., Any], is_inlined: bool = False) -> None:
        self.function, self._is_inlined = cast(FunctionType, function), is_inlined
        functools.update_wrapper(self, function)  # type: ignore[arg-type]

    @functools.cached_property
    def _dispatcher(self) -> Any:
        from onad_cli.numerics.native.linking import dispatcher_of

        return dispatcher_of(self.function, self._is_inlined)

    @property
    def _numba_type_(self) -> Any:
        """How numba recognises this object where a kernel calls it."""
        return self._dispatcher._numba_type_

    @functools.cached_property
    def fingerprint(self) -> str:
        """A digest of all that is compiled in: this code, its callees and their constants."""
        code = self.function.__code__
        own = [code.co_code, code.co_consts, code.co_names, self._is_inlined]
        return hashlib.sha256(repr([*own, *map(_identity, self._used)]).encode()).hexdigest()

    @functools.cached_property
    def size(self) -> int:
        """Of its bytecode and its callees', by which to guess how long it takes to compile."""
        callees = (each.size for each in self._used if isinstance(each, _Compiled))
        return len(self.function.__code__.co_code) + sum(callees)

    @property
    def _used(self) -> list[object]:
        named = [self.function.__globals__.get(name) for name in self.function.__code__.co_names]
        return named + [cell.cell_contents for cell in self.function.__closure__ or ()]


class Kernel(_Compiled):
    named: ClassVar[dict[str, "Kernel"]] = {}
    loaded: ClassVar[set[str]] = set()
    """The names of the cache's files that this process has needed."""
    first_call_seconds = 0.0
    """Spent on loading and compiling, which a measure of speed leaves out."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._name = f"{function.__module__}.{function.__qualname__}"
        self._entries: list[tuple[Entry, tuple[object, ...]]] = []
        Kernel.named[self._name] = self

    def __call__(self, *arguments: Any) -> Any:
        for entry, classes in self._entries:
            if (result := entry(arguments, classes)) is not classes:
                return result
        signature, started = cast(TupleType, type_of(arguments)), time.perf_counter()
        if (noted := compiling.noted.get()) is not None:
            noted.append((self, signature))
            return 0
        entry, classes = self._load(signature), tuple(classes_of(arguments))
        self._entries.append((entry, classes))
        Kernel.first_call_seconds += time.perf_counter() - started
        return entry(arguments, classes)

    def _load(self, signature: TupleType) -> "Entry":
        from onad_cli.numerics.native import cache, loader

        name = cache.file_name(self._name, self.fingerprint, signature)
        if not (code := cache.find(name)):
            with compiling.under_way():
                ordered = self.order(signature)
                code = (ordered and ordered.result()) or self.compile(signature, name)
        with _loading_lock:
            Kernel.loaded.add(name)
            return loader.load(code)

    def order(self, signature: TupleType) -> "Future[Code | None] | None":
        """Have another process compile it, if that is allowed and needed."""
        from onad_cli.numerics.native import cache, workers

        name = cache.file_name(self._name, self.fingerprint, signature)
        if not compiling.may_start_workers or cache.find(name):
            return None
        return workers.order(self.function.__module__, self._name, signature, name)

    def compile(self, signature: TupleType, name: str) -> "Code":
        from onad_cli.numerics.native import cache

        # A worker may find another version of the source than the run that asks did.
        assert name == cache.file_name(self._name, self.fingerprint, signature)
        with _compiling_lock:
            from onad_cli.numerics.native.compiler import compile_kernel

            code = compile_kernel(self._dispatcher, signature, name)
        cache.keep(code)
        return code


class _Inlined(_Compiled):
    """Has the two attributes that numba's inliner looks for."""

    targetoptions: ClassVar = {"inline": "always"}

    @property
    def py_func(self) -> FunctionType:
        return self.function


def _identity(value: object) -> object:
    if isinstance(value, _Compiled):
        return value.fingerprint
    if isinstance(value, type):
        return getattr(value, "_fields", None)
    if isinstance(value, np.ndarray):
        return value.tobytes()
    return value if isinstance(value, int | float | tuple | np.generic) else None


def kernel(function: Function) -> Function:
    """A loop that Python calls. It releases the GIL and is cached on disk."""
    return cast(Function, Kernel(function))


def named_kernel(function: Function, after: Callable[..., Any]) -> Function:
    """A kernel that a factory made for a stage. Names must differ between stages."""
    function.__module__, function.__qualname__ = after.__module__, f"{after.__name__}_rows"
    return kernel(function)


def helper(function: Function) -> Function:
    """A step that only kernels call, inlined into them."""
    return cast(Function, _Compiled(function, is_inlined=True))


def view(function: Function) -> Function:
    """A helper that returns part of an array, which is only allowed once numba has inlined it."""
    return cast(Function, _Inlined(function))


def routine(function: Function) -> Function:
    """A large or rare step that only kernels call, kept out of their inner loops."""
    return cast(Function, _Compiled(function))
