"""A kernel and all that it calls, as one piece of object code."""

from typing import Any

from llvmlite import binding
from numba.core.compiler_lock import global_compiler_lock

from onad_cli.numerics.native.entry import entry_module, numba_type
from onad_cli.numerics.native.linking import modules_of
from onad_cli.numerics.native.loader import Code
from onad_cli.numerics.native.signature import TupleType


def compile_kernel(dispatcher: Any, signature: TupleType, name: str) -> Code:
    with global_compiler_lock:
        dispatcher.compile(types := tuple(map(numba_type, signature.members)))
        compiled = dispatcher.overloads[types]
        module = binding.parse_assembly(str(entry_module(name, signature, compiled)))
        for part in modules_of(compiled.library, set()):
            module.link_in(part, preserve=True)
        for symbol in (*module.functions, *module.global_variables):
            if not symbol.is_declaration and symbol.name != name:
                symbol.linkage = "internal"
        machine = compiled.target_context.codegen()._tm
        passes = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(3))
        passes.getModulePassManager().run(module, passes)
        symbols = (*module.functions, *module.global_variables)
        needs = [s.name for s in symbols if s.is_declaration and not s.name.startswith("llvm.")]
        return Code(name, machine.emit_object(module), tuple(needs))
