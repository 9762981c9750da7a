"""The decorators that make numba kernels, without importing numba until one is called.

Kernels run without numba's memory runtime. They cannot allocate (scratch space is an argument),
and in return their array views cost no reference counting and they load faster.
"""

import functools
import hashlib
import threading
import time
from collections.abc import Callable
from types import FunctionType
from typing import Any, ClassVar, TypeVar, cast

import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

_creation_lock = threading.RLock()


class Kernel:
    first_call_seconds = 0.0
    """Mostly loading and compiling, which a measure of speed leaves out."""

    def __init__(self, function: Callable[..., Any], **options: bool) -> None:
        self.function = cast(FunctionType, function)
        self.options = options
        self._dispatcher: Any = None
        self._has_run = False
        functools.update_wrapper(self, function)

    def __call__(self, *arguments: Any) -> Any:
        if self._has_run:
            return self._dispatcher(*arguments)
        started = time.perf_counter()
        result = self._create()(*arguments)
        self._has_run = True
        Kernel.first_call_seconds += time.perf_counter() - started
        return result

    @property
    def _numba_type_(self) -> Any:
        """How numba recognises this object where another kernel calls it."""
        return self._create()._numba_type_

    def _create(self) -> Any:
        with _creation_lock:
            if self._dispatcher is None:
                import numba

                from onad_cli.numerics.kernel_cache import KernelCache
                from onad_cli.numerics.linking import LinkOnly

                options: dict[str, Any] = dict(self.options)
                if self.options.get("no_cpython_wrapper"):
                    options["pipeline_class"] = LinkOnly
                dispatcher = numba.njit(
                    _nrt=False, error_model="numpy", no_cfunc_wrapper=True, **options
                )(self.function)
                if self.options.get("nogil"):
                    name = f"{self.function.__module__}.{self.function.__qualname__}"
                    dispatcher._cache = KernelCache(name, self.fingerprint)
                self._dispatcher = dispatcher
            return self._dispatcher

    @functools.cached_property
    def fingerprint(self) -> str:
        """A digest of all that is compiled in: this code, its callees and their constants."""
        code = self.function.__code__
        used = [self.function.__globals__.get(name) for name in code.co_names]
        used += [cell.cell_contents for cell in self.function.__closure__ or ()]
        parts = [code.co_code, code.co_consts, code.co_names, self.options, *map(_identity, used)]
        return hashlib.sha256(repr(parts).encode()).hexdigest()


class _Inlined(Kernel):
    """Has the two attributes that numba's inliner looks for."""

    targetoptions: ClassVar = {"inline": "always"}

    @property
    def py_func(self) -> FunctionType:
        return self.function


def _identity(value: object) -> object:
    if isinstance(value, Kernel):
        return value.fingerprint
    if isinstance(value, np.ndarray):
        return value.tobytes()
    return value if isinstance(value, int | float | tuple | np.generic) else None


def kernel(function: Function) -> Function:
    """A loop that Python calls. It releases the GIL and is cached on disk."""
    return cast(Function, Kernel(function, nogil=True))


def named_kernel(function: Function, after: Callable[..., Any]) -> Function:
    """A kernel that a factory made for a stage. Compiled symbols must differ between stages."""
    function.__module__, function.__qualname__ = after.__module__, f"{after.__name__}_rows"
    return kernel(function)


def helper(function: Function) -> Function:
    """A step that only kernels call, inlined into them."""
    return cast(Function, Kernel(function, forceinline=True, no_cpython_wrapper=True))


def view(function: Function) -> Function:
    """A helper that returns part of an array, which is only allowed once numba has inlined it."""
    return cast(Function, _Inlined(function))


def routine(function: Function) -> Function:
    """A large or rare step that only kernels call, kept out of their inner loops."""
    return cast(Function, Kernel(function, no_cpython_wrapper=True))
