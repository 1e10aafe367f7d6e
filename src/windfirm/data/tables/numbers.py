"""Parse text cells as numbers, with a decimal point or a decimal comma."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from windfirm.data.tables.cells import GAP_MARKS, blank, every, matches, may_contain

# A failing cast is slow, so each is first tried on this many cells.
HEAD = 64
_SPACES = " '’\xa0\u202f\u2009"
_SIGNS = r"[\s\p{Zs}\p{Sc}%‰°<>≤≥~()+\-−–='\"]*"
# What a reader would call a number, with its signs: $1,200, (95), <0.5, 12 %.
NUMBER_LIKE = rf"{_SIGNS}[.,]?\p{{Nd}}[\p{{Nd}}.,{_SPACES}]*(?:[eE][+-]?\d+)?{_SIGNS}"


def number_pattern(decimal: str) -> str:
    """Give the pattern of a number with this decimal mark, thousands marks allowed."""
    group = f"[{'.' if decimal == ',' else ','}{_SPACES}]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+)"
    digits = rf"(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)"
    return rf"[+\-−]?(?:{digits}(?:[eE][+-]?\d+)?|(?i:inf|infinity))"


def parse_numbers(cells: Any, decimal: str) -> Any:
    """Give the cells as int64 or float64, or None unless all are numbers or gaps."""
    if len(cells) > HEAD and parse_numbers(cells[:HEAD], decimal) is None:
        return None
    if decimal == "." and (values := _cast(cells)) is not None:
        return values
    cells = blank(cells, GAP_MARKS)
    group = "." if decimal == "," else ","
    if not may_contain(cells, group.encode()):
        values = _cast(pc.replace_substring(cells, ",", ".") if decimal == "," else cells)
        if values is not None:
            return values
    if not every(matches(cells, number_pattern(decimal))):
        return None
    cells = pc.replace_substring_regex(cells, f"[{group}{_SPACES}]", "")
    return _cast(pc.replace_substring(pc.replace_substring(cells, ",", "."), "−", "-"))


def parse_flags(cells: Any) -> Any:
    """Give the cells as booleans, or None unless all are true, false or gaps."""
    for part in (cells[:HEAD], cells):
        words = pc.utf8_lower(blank(part, GAP_MARKS))
        if not every(pc.or_(pc.equal(words, "true"), pc.equal(words, "false"))):
            return None
    return pc.equal(words, "true")


def _cast(cells: Any) -> Any:
    # The cast to integers would also take 0x1F, which is more likely a code.
    whole = every(matches(cells[:HEAD], r"-?\d+"))
    for dtype in [pa.int64()] * whole + [pa.float64()]:
        try:
            cells[:HEAD].cast(dtype)
            return cells.cast(dtype)
        except pa.ArrowInvalid:
            continue
    return None
