"""A process that compiles the kernels which a run orders, until its input ends."""

import gc
import os
import pickle
import sys
from importlib import import_module

from onad_cli.numerics.jit import Kernel
from onad_cli.numerics.native import cache


def serve() -> None:
    # numba makes many objects, and most of them stay.
    gc.set_threshold(100_000, 50, 1000)
    from numba.core.registry import cpu_target

    from onad_cli.numerics.native.linking import Unassembled

    # Nothing runs in this process, so numba's own helpers need no machine code either.
    cpu_target.target_context.codegen()._library_class = Unassembled
    orders, answers, sys.stdout = os.fdopen(0, "rb"), os.fdopen(1, "wb"), sys.stderr
    while orders.peek(1):
        module, kernel, signature, name = pickle.load(orders)
        import_module(module)
        pickle.dump(cache.find(name) or Kernel.named[kernel].compile(signature, name), answers)
        answers.flush()


if __name__ == "__main__":
    serve()
    os._exit(0)
