"""Vectors, pointers and random bits for kernels, as LLVM IR that compiles for any CPU.

Each function's body is its plain meaning on arrays, which runs when the compiler is off.
"""
