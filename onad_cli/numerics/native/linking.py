"""numba, stopped short of machine code.

It would optimise and assemble each helper with all that it calls, again at every level of nesting.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numba
from llvmlite import binding
from numba import types
from numba.core import cgutils, codegen, compiler


class Unassembled(codegen.JITCodeLibrary):  # type: ignore[misc]
    """A function's own code, which calls that of others by name."""

    def add_ir_module(self, module: Any) -> None:
        self._final_module.link_in(binding.parse_assembly(cgutils.normalize_ir_text(str(module))))

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    @property
    def codegen(self) -> Any:
        return self

    def set_env(self, name: str, environment: Any) -> None:
        """Only code that makes Python objects has a use for one."""


class _LinkOnly(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        self.state.library = Unassembled(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


def dispatcher_of(function: Callable[..., Any], is_inlined: bool) -> Any:
    dispatcher = numba.njit(
        function,
        _nrt=False,
        error_model="numpy",
        forceinline=is_inlined,
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
        pipeline_class=_LinkOnly,
    )
    # Each constant among a call's arguments would otherwise compile the function anew.
    template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda given, named: template(
        tuple(map(types.unliteral, given)), named
    )
    return dispatcher


def modules_of(library: Any, seen: set[Any]) -> Iterator[Any]:
    """Its own, and those of all that it calls."""
    if library not in seen:
        seen.add(library)
        yield library._get_module_for_linking()
        for callee in library._linking_libraries:
            yield from modules_of(callee, seen)
