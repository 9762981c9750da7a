"""Helpers are only ever linked into kernels, so they need no machine code of their own.

numba would optimise and assemble each with all that it calls, again at every level of nesting.
"""

from typing import Any

from numba.core import codegen, compiler


class _Unassembled(codegen.JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        """The kernel that it is linked into is optimised."""

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    @property
    def codegen(self) -> Any:
        return self

    def set_env(self, name: str, environment: Any) -> None:
        """Only code that makes Python objects has a use for one."""


class LinkOnly(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Unassembled(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
