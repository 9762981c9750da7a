"""Object code, made callable."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import binding

Entry = Callable[[tuple[Any, ...], tuple[object, ...]], Any]
_ENTRY = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object, ctypes.py_object)


class Code(NamedTuple):
    name: str
    content: bytes
    needs: tuple[str, ...]
    """The symbols that it takes from the process: Python's, and those of the C library."""


@functools.cache
def _engine() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine()
    return binding.create_mcjit_compiler(binding.parse_assembly(""), machine)


@functools.cache
def load(code: Code) -> Entry:
    engine = _engine()
    if not all(map(binding.address_of_symbol, code.needs)):
        # numba has functions of its own for a few things, such as `math.lgamma`.
        from numba.core.registry import cpu_target

        cpu_target.target_context.refresh()
    engine.add_object_file(binding.ObjectFileRef.from_data(code.content))
    engine.finalize_object()
    return _ENTRY(engine.get_function_address(code.name))
