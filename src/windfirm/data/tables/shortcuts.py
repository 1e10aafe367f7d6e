"""Pick the columns that the CSV reader can parse itself, because they start beyond doubt."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from windfirm.data.tables.cells import GAP_MARKS
from windfirm.data.tables.options import Options

_WHOLE = re.compile(r"-?[0-9]{1,18}")
_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}[.,][0-9]{3}")
_FRACTION = {mark: re.compile(rf"-?[0-9]*[{mark}]?[0-9]+([eE][+-]?[0-9]+)?") for mark in ".,"}
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?")


def plain_types(
    starts: Mapping[str, Sequence[str]], kinds: Mapping[str, str], options: Options
) -> tuple[dict[str, Any], str]:
    """Give those columns' types and their decimal mark. ``kinds`` holds what is fixed already."""
    if options.missing:
        return {}, "."
    filled = {name: {*cells} - {"", *GAP_MARKS} for name, cells in starts.items()}
    shown = {name: _mark_of(cells) for name, cells in filled.items()}
    decimal = options.decimal or ("," if {*shown.values()} - {None} == {","} else ".")
    types = {}
    for name, cells in filled.items():
        if not cells:
            continue
        if kinds.get(name, "number") == "number" and shown[name] == decimal:
            types[name] = pa.float64()
        elif kinds.get(name, "number") == "number" and all(map(_WHOLE.fullmatch, cells)):
            types[name] = pa.int64()
        elif kinds.get(name, "date") == "date" and all(map(_ISO.fullmatch, cells)):
            types |= {} if options.date_format else {name: pa.timestamp("us")}
    return types, decimal


def _mark_of(cells: set[str]) -> str | None:
    """Give the decimal mark of plain numbers, if one of them cannot be a thousands mark."""
    for mark, fraction in _FRACTION.items():
        clear = any(mark in cell and not _THOUSANDS.fullmatch(cell) for cell in cells)
        if clear and all(map(fraction.fullmatch, cells)):
            return mark
    return None
