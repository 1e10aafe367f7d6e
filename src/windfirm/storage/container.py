"""The bytes of a model file: a preamble, a JSON document and raw arrays, under checksums."""

import json
import math
import re
import struct
import zlib
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from windfirm.storage.state import FORMAT, check_format

MAGIC = b"WINDFIRM"
# Magic, format, size and CRC-32 of the document, size and CRC-32 of the arrays.
PREAMBLE = struct.Struct("<8sIQIQI")
MAX_DOCUMENT_BYTES = 1 << 28
_DTYPE = re.compile(r"\|(b1|[iu]1)|<([iu][248]|f[248]|U[1-9]\d{0,5}|[Mm]8\[(D|[mun]?s)\])")


def write_container(file: IO[bytes], content: Any, arrays: list[NDArray[Any]]) -> None:
    """Write JSON-ready content and the arrays that it refers to by position."""
    arrays = [np.asarray(a, dtype=a.dtype.newbyteorder("<"), order="C") for a in arrays]
    table = [[array.dtype.str, array.shape] for array in arrays]
    document = json.dumps({"arrays": table, "content": content}, allow_nan=False).encode()
    if len(document) > MAX_DOCUMENT_BYTES:
        raise ValueError(
            f"the model's names and levels take {len(document):,} bytes, above the limit of "
            f"{MAX_DOCUMENT_BYTES:,}; drop ID-like columns, or use pickle"
        )
    checksum = 0
    for array in arrays:
        checksum = zlib.crc32(_bytes_of(array), checksum)
    size = sum(array.nbytes for array in arrays)
    file.write(PREAMBLE.pack(MAGIC, FORMAT, len(document), zlib.crc32(document), size, checksum))
    file.write(document)
    for array in arrays:
        file.write(_bytes_of(array))


def read_container(
    file: IO[bytes], name: str, size: int, max_bytes: int
) -> tuple[Any, list[NDArray[Any]]]:
    """Read what :func:`write_container` wrote, allocating no more than the file holds."""
    preamble = file.read(PREAMBLE.size)
    if not preamble.startswith(MAGIC):
        raise ValueError(f"{name} is not a windfirm model file, as wf.save writes them")
    if len(preamble) < PREAMBLE.size:
        raise ValueError(f"{name} is truncated: it has only {size} bytes")
    _, version, document_size, document_sum, arrays_size, arrays_sum = PREAMBLE.unpack(preamble)
    check_format(version, name)
    expected = PREAMBLE.size + document_size + arrays_size
    if size != expected:
        fault = "truncated" if size < expected else "too long"
        raise ValueError(f"{name} is {fault}: it has {size:,} bytes and should have {expected:,}")
    if size > max_bytes:
        raise ValueError(f"{name} has {size:,} bytes, above the limit max_bytes={max_bytes:,}")
    if document_size > MAX_DOCUMENT_BYTES:
        raise ValueError(f"{name} has a header above the limit of {MAX_DOCUMENT_BYTES:,} bytes")

    altered = ValueError(f"{name} was altered or damaged: its checksum is wrong; copy it again")
    text = file.read(document_size)
    if zlib.crc32(text) != document_sum:
        raise altered
    try:
        document = json.loads(text)
        content, layouts = document["content"], _layouts(document["arrays"], arrays_size)
        arrays = [np.empty(shape, dtype) for dtype, shape in layouts]
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise ValueError(f"{name} is not a valid model: its header is wrong ({error})") from None
    checksum = 0
    for array in arrays:
        file.readinto(_bytes_of(array))  # type: ignore[attr-defined]
        checksum = zlib.crc32(_bytes_of(array), checksum)
    if checksum != arrays_sum or not all(map(_holds_its_type, arrays)):
        raise altered
    return content, arrays


def is_storable(dtype: np.dtype[Any]) -> bool:
    """Say whether arrays of this type can be written as they are."""
    return bool(_DTYPE.fullmatch(dtype.newbyteorder("<").str))


def _layouts(table: Any, size: int) -> list[tuple[np.dtype[Any], list[int]]]:
    layouts = []
    for code, shape in table:
        sizes_fit = len(shape) <= 8 and all(type(n) is int and 0 <= n < 2**40 for n in shape)
        if not (_DTYPE.fullmatch(code) and sizes_fit):
            raise ValueError("an array has an unknown type or shape")
        layouts.append((np.dtype(code), shape))
    if sum(dtype.itemsize * math.prod(shape) for dtype, shape in layouts) != size:
        raise ValueError("the arrays do not fill the file")
    return layouts


def _holds_its_type(array: NDArray[Any]) -> bool:
    """Check the two types for which some bytes are no value."""
    if array.dtype.kind == "b":
        return bool(array.view(np.uint8).max(initial=0) <= 1)
    return array.dtype.kind != "U" or array.reshape(-1).view(np.uint32).max(initial=0) <= 0x10FFFF


def _bytes_of(array: NDArray[Any]) -> memoryview:
    return array.reshape(-1).view(np.uint8).data
