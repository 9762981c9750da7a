"""From a kernel's Python to machine code, and back into a process.

Importing numba takes longer than most runs do. So it only compiles: what it makes is kept as object
code with an entry of its own, and llvmlite alone loads that.
"""
