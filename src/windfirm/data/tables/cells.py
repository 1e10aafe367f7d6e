"""Tidy and search columns of text cells."""

import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# Among numbers or dates these can only mean a gap. 'None' may mean zero, so it is not here.
GAP_MARKS = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "\\N")


# More distinct cells than this are identifiers, and a sample of them is judged.
MANY_LEVELS = 1 << 15


def thinned(cells: Any) -> Any:
    """Give all the cells, or `MANY_LEVELS` drawn at random, the same on every run."""
    if len(cells) <= MANY_LEVELS:
        return cells
    return cells.take(np.random.default_rng(0).integers(len(cells), size=MANY_LEVELS))


def blank(cells: Any, marks: Iterable[str] = ()) -> Any:
    """Trim the cells, and make the empty ones and the given marks null."""
    cells = pc.utf8_trim_whitespace(cells)
    gaps = pc.is_in(cells, pa.array(["", *marks]))
    return pc.if_else(gaps, None, cells) if pc.any(gaps).as_py() else cells


def may_contain(cells: Any, characters: bytes) -> bool:
    """Say at memory speed whether any cell might hold one of these ASCII characters."""
    texts = (bytes(chunk.buffers()[2] or b"") for chunk in cells.chunks)
    return any(character in text for text in texts for character in characters)


def matches(cells: Any, pattern: str) -> Any:
    """Mark the cells that the pattern matches from end to end."""
    return pc.match_substring_regex(cells, f"^(?:{pattern})$")


def every(mask: Any) -> bool:
    """Say whether the mask is true wherever it is not null."""
    return bool(pc.all(mask, min_count=0).as_py())


def tidy_name(name: str) -> str:
    """Give text that looks the same one spelling: trimmed, composed, with plain spaces."""
    return unicodedata.normalize("NFC", name).replace("\xa0", " ").strip()


def find_column(name: str, names: Iterable[str], path: str) -> str:
    """Find a column by its name, or failing that by its name in another letter case."""
    names = list(names)
    if name in names:
        return name
    alike = [other for other in names if tidy_name(other).lower() == tidy_name(name).lower()]
    if len(alike) == 1:
        return alike[0]
    listed = ", ".join(repr(other[:40]) for other in names[:30]) + ", ..." * (len(names) > 30)
    raise ValueError(f"{path} has no column {name!r}; its columns are {listed}")
