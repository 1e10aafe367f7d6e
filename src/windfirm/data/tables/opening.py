"""Open a path or URL as bytes, unpacked if its name says that it is compressed."""

import gzip
import lzma
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import fsspec


@contextmanager
def open_bytes(path: str) -> Iterator[Any]:
    """Open a file for reading; a fault in its compression becomes a message that names it."""
    try:
        with fsspec.open(path, compression="infer", expand=False) as file:
            yield file
    except (EOFError, gzip.BadGzipFile, zlib.error, lzma.LZMAError) as error:
        raise ValueError(
            f"{path} is cut short, or not compressed as its name says: {error}"
        ) from None


def open_for_arrow(path: str) -> AbstractContextManager[Any]:
    """Do as `open_bytes`. Arrow reads a plain local file itself, without Python in between."""
    import pyarrow as pa

    filesystem, inner = fsspec.url_to_fs(path)
    is_plain = "file" in filesystem.protocol and not fsspec.utils.infer_compression(path)
    return pa.memory_map(inner) if is_plain else open_bytes(path)
