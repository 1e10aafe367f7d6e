"""Fill the kernel cache ahead of the first fit: `python -m windfirm.precompile`."""

import multiprocessing
import pkgutil
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module

import joblib

import windfirm
from windfirm import jit

_WITHOUT_KERNELS = ("windfirm.plot", "windfirm.cli", "windfirm.export", "windfirm.__main__")


def kernel_names() -> list[str]:
    """Import every method, and return the names of all kernels."""
    for package in pkgutil.iter_modules(windfirm.__path__, "windfirm."):
        if package.ispkg and package.name not in _WITHOUT_KERNELS:
            path = import_module(package.name).__path__
            for module in pkgutil.walk_packages(path, f"{package.name}."):
                import_module(module.name)
    return sorted(jit.loaders)


def compile_kernels(prefix: str = "windfirm") -> None:
    """Compile, or read from the cache, every kernel whose name starts with `prefix`."""
    for name in kernel_names():
        if name.startswith(prefix):
            jit.loaders[name]()


if __name__ == "__main__":
    # By method, since a method's kernels share routines that a process compiles once.
    methods = sorted({".".join(name.split(".")[:2]) for name in kernel_names()})
    processes = min(len(methods), joblib.cpu_count())
    with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(compile_kernels, methods))
