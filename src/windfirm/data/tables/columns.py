"""Decide whether a column of text cells holds numbers, dates or categories."""

from typing import Any, NamedTuple, NoReturn

import pyarrow as pa
import pyarrow.compute as pc

from windfirm.data.tables.cells import (
    GAP_MARKS,
    MANY_LEVELS,
    blank,
    every,
    matches,
    may_contain,
    thinned,
)
from windfirm.data.tables.dates import DATE_LIKE, FORMATS, fitting_formats, parse_dates
from windfirm.data.tables.numbers import NUMBER_LIKE, number_pattern, parse_flags, parse_numbers
from windfirm.data.tables.options import Options

# '36 months' and '60 months' are levels; more values than this with one unit are numbers.
MAX_LEVELS_WITH_A_UNIT = 4


class Reading(NamedTuple):
    """How a column is read: its kind, and its decimal mark or date format if it has one."""

    kind: str
    notation: str = ""


class Cells(NamedTuple):
    """A column's text, with what a message needs to point at a cell."""

    name: str
    text: Any
    first_row: int = 1

    def quote(self, value: str) -> str:
        """Say where a trimmed value first occurs."""
        row = self.first_row + max(pc.index(blank(self.text), value).as_py(), 0)
        return f"column {self.name!r} holds {value[:60]!r} in row {row}"


def readings_of(cells: Cells, options: Options, known: Reading | None) -> dict[Reading, Any]:
    """Give the column's values under each reading that fits it.

    There are two only where a mark could be a decimal or a thousands mark. With
    ``known``, the column must be of that kind.
    """
    if options.missing:
        cells = cells._replace(text=blank(cells.text, options.missing))
    kind = known.kind if known else None
    if kind in (None, "number") and (found := _as_numbers(cells.text, options)):
        return found

    coded = pc.dictionary_encode(cells.text).combine_chunks()
    words = blank(coded.dictionary)
    if kind == "category":
        return {Reading("category"): _as_categories(words, coded)}
    filled = blank(words, GAP_MARKS)
    if kind != "number" and (found := _as_dates(cells, filled, options, known)):
        return {reading: dates.take(coded.indices) for reading, dates in found.items()}
    if kind == "number" or _mostly_numbers(filled, coded.indices):
        _refuse_numbers(cells, filled.drop_null(), options, settled=kind is not None)
    if filled.null_count > words.null_count:
        mark = words.filter(filled.is_null()).drop_null()[0].as_py()
        raise ValueError(
            f"{cells.quote(mark)} among text; pass {options.spell('missing', mark)} if it "
            f"marks a gap, or {options.spell('text', cells.name)} if it is a level"
        )
    return {Reading("category"): _as_categories(words, coded)}


def _as_numbers(text: Any, options: Options) -> dict[Reading, Any]:
    marks = options.decimal or (".," if may_contain(text, b".,") else ".")
    parsed = {mark: parse_numbers(text, mark) for mark in marks}
    found = {Reading("number", mark): values for mark, values in parsed.items() if values}
    if not found:
        flags = parse_flags(text)
        return {} if flags is None else {Reading("number"): flags}
    values = list(found.values())
    unmarked = values[0].equals(values[1]) if len(values) == 2 else marks == "."
    return {Reading("number"): values[0]} if unmarked else found


def _as_categories(words: Any, coded: Any) -> Any:
    """Give cells that look the same one level, and sort the levels unless they are identifiers."""
    spelled = words
    if not every(pc.string_is_ascii(words)):
        spelled = pc.replace_substring(pc.utf8_normalize(words, "NFC"), "\xa0", " ")
    if len(spelled) > MANY_LEVELS and spelled.equals(coded.dictionary):
        return coded
    levels = pc.unique(spelled).drop_null().sort()
    return pa.DictionaryArray.from_arrays(pc.index_in(spelled, levels).take(coded.indices), levels)


def _as_dates(
    cells: Cells, words: Any, options: Options, known: Reading | None
) -> dict[Reading, Any]:
    distinct = words.drop_null()
    preferred = [form for form in (options.date_format, known and known.notation) if form]
    if not len(distinct):
        return {Reading("date", *preferred[:1]): pa.nulls(len(words), pa.timestamp("us"))}
    found = fitting_formats(distinct, preferred)
    if len(found) > 1:
        choices = " or ".join(options.spell("date_format", form) for form in found)
        raise ValueError(
            f"{cells.quote(distinct[0].as_py())}, and no date there shows whether the day or "
            f"the month comes first; pass {choices}"
        )
    if not found and (known or _share(matches(thinned(distinct), DATE_LIKE)) >= 0.5):
        sample = distinct[:1000]
        best = min(preferred + FORMATS, key=lambda form: parse_dates(sample, form).null_count)
        odd = distinct.filter(parse_dates(distinct, best).is_null())
        value = (odd if len(odd) else distinct)[0].as_py()
        raise ValueError(
            f"{cells.quote(value)}, which cannot be read as a date; pass a format such as "
            f"{options.spell('date_format', '%d/%m/%y')}, or "
            + _ways_out(cells.name, value, options, settled=known is not None)
        )
    positions = pc.index_in(words, distinct)
    return {Reading("date", form): dates.take(positions) for form, dates in found.items()}


def _mostly_numbers(words: Any, indices: Any) -> bool:
    """Say whether half of the distinct values, or of the rows, look like numbers."""
    rows, words = words.take(thinned(indices)), thinned(words)
    if max(_share(matches(cells, NUMBER_LIKE)) for cells in (words, rows)) >= 0.5:
        return True
    units = pc.extract_regex(words, r"^[+-]?\d[\d.,]*\s*(?P<unit>\D{1,8})$").drop_null()
    if len(units) <= MAX_LEVELS_WITH_A_UNIT:
        return False
    commonest = pc.max(pc.value_counts(units.field("unit")).field("counts")).as_py()
    return bool(commonest >= 0.8 * (len(words) - words.null_count))


def _refuse_numbers(cells: Cells, words: Any, options: Options, settled: bool) -> NoReturn:
    fits = [matches(words, number_pattern(mark)) for mark in options.decimal or ".,"]
    odd = words.filter(pc.invert(max(fits, key=_share)))
    value = (odd if len(odd) else words)[0].as_py()
    if matches(pa.array([value]), NUMBER_LIKE)[0].as_py() or len(odd) == len(words):
        advice = "write plain numbers with one decimal mark and no units, or pass "
    else:
        advice = "correct it, or pass "
    raise ValueError(
        f"{cells.quote(value)} {'where numbers are expected' if settled else 'among numbers'}; "
        + advice
        + _ways_out(cells.name, value, options, settled)
    )


def _ways_out(name: str, value: str, options: Options, settled: bool) -> str:
    gap = f"{options.spell('missing', value[:60])} if it marks a gap"
    return gap if settled else f"{gap}, or {options.spell('text', name)} to read categories"


def _share(mask: Any) -> float:
    return float(pc.mean(mask).as_py() or 0.0)
