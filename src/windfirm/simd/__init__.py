"""Vectors, pointers and random bits for kernels, in portable LLVM IR.

Each function's body is its plain meaning on arrays, which runs when the compiler is off.
"""
