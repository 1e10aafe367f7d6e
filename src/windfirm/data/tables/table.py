"""Read a file as typed columns, whole or in batches, each column in one way throughout."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from windfirm.data.frames import kind_of
from windfirm.data.tables.cells import (
    GAP_MARKS,
    MANY_LEVELS,
    blank,
    every,
    find_column,
    matches,
    tidy_name,
)
from windfirm.data.tables.columns import Cells, Reading, readings_of
from windfirm.data.tables.dates import DATE_LIKE, ISO
from windfirm.data.tables.formats import RankingFile, is_feature, open_source
from windfirm.data.tables.numbers import NUMBER_LIKE
from windfirm.data.tables.options import Options


def as_frame(table: Any) -> pd.DataFrame:
    """Convert to pandas. pyarrow would make a Python string of each of a million identifiers."""
    coded = {
        name: column.chunk(0)
        for name, column in zip(table.column_names, table.columns, strict=True)
        if pa.types.is_dictionary(column.type) and len(column.chunks) == 1
        if len(column.chunk(0).dictionary) > MANY_LEVELS
    }
    frame = table.drop_columns(list(coded)).to_pandas(date_as_object=False)
    for name, cells in coded.items():
        codes, levels = cells.indices.cast(pa.int64()).fill_null(-1), cells.dictionary.to_pandas()
        column = pd.Categorical.from_codes(codes.to_numpy(), levels, cells.type.ordered)
        frame.insert(table.column_names.index(name), name, column)
    return frame


class TableFile:
    """A user's file.

    ``readings`` says how each column was read. It starts from ``known``, the readings
    at fit: their kinds are binding, and their notations settle what this file leaves
    open. ``notes`` counts what was left out or looks wrong.
    """

    def __init__(
        self, path: str, options: Options, known: Mapping[str, Reading] | None = None
    ) -> None:
        self.path, self.options = path, options
        self.notes: Counter[str] = Counter()
        self.source = open_source(path, options, self.notes)
        self._names = set(self.source.names)
        self.readings = dict(known or {})
        self._text = {self.find(name) for name in options.text}
        # Columns whose notation this file has shown; later batches must keep to it.
        self._settled: set[str] = set()

    def find(self, name: str) -> str:
        """Give the file's own spelling of a column's name."""
        if name in self._names or (isinstance(self.source, RankingFile) and is_feature(name)):
            return name
        return find_column(name, self.source.names, self.path)

    def has(self, name: str) -> bool:
        """Say whether :meth:`find` finds the column."""
        return name in self._names or tidy_name(name).lower() in map(str.lower, self._names)

    def read(self, columns: Sequence[str] | None = None, drop: Sequence[str] = ()) -> Any:
        """Read these columns, under these names, or all but ``drop``, as an Arrow table."""
        found = None if columns is None else [self.find(name) for name in columns]
        dropped = {self.find(name) for name in drop}
        kinds = dict.fromkeys(dropped | self._text, "category")
        kinds |= {
            self.find(name): how.kind for name, how in self.readings.items() if self.has(name)
        }
        raw = self.source.read(None if found is None else list(dict.fromkeys(found)), kinds)
        if not len(raw):
            raise ValueError(f"{self.path} has no rows")
        names = raw.column_names if columns is None else columns
        pairs = zip(names, found or names, strict=True)
        cells = {name: raw[own] for name, own in pairs if own not in dropped}
        del raw
        table = self.convert(cells)
        for name, column in zip(table.column_names, table.columns, strict=True):
            if not self.source.typed and pa.types.is_dictionary(column.type):
                self._note_near_levels(name, column.chunk(0).dictionary[:MANY_LEVELS])
        return table

    def batches(
        self, columns: Sequence[str], keep: Sequence[str] = ()
    ) -> Iterator[tuple[Any, Any]]:
        """Yield batches of ``columns``, each with its ``keep`` columns as they were typed."""
        own = {name: self.find(name) for name in (*columns, *keep)}
        row = 1
        for raw in self.source.batches(list(dict.fromkeys(own.values()))):
            if len(raw):
                table = self.convert({name: raw[own[name]] for name in columns}, row)
                yield table, raw.select([own[name] for name in keep])
                row += len(raw)
        if row == 1:
            raise ValueError(f"{self.path} has no rows")

    def report(self) -> list[str]:
        """Give the notes as sentences."""
        return [f"{self.path}: {note}: {count:,}" for note, count in self.notes.items() if count]

    def convert(self, columns: dict[str, Any], first_row: int = 1) -> Any:
        """Turn the file's raw columns into a typed table; ``columns`` is emptied."""

        def convert(name: str) -> tuple[Cells | None, dict[Reading, Any]]:
            # Taking the text out frees it as soon as its column is parsed.
            cells = Cells(name, columns.pop(name), first_row)
            found = self._readings_of(cells)
            return cells if len(found) > 1 else None, found

        names = list(columns)
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            results = list(pool.map(convert, names))
        shown = {reading for cells, found in results if cells is None for reading in found}
        marks = {reading.notation for reading in shown if reading.kind == "number"} - {""}
        converted = {}
        for name, (cells, found) in zip(names, results, strict=True):
            reading = next(iter(found)) if cells is None else self._settle(cells, found, marks)
            converted[name] = found[reading]
            before = self.readings.get(name)
            if name in self._settled and reading.notation and reading != before:
                option = "decimal" if reading.kind == "number" else "date_format"
                raise ValueError(
                    f"column {name!r} changes its notation at or after row {first_row}; pass "
                    f"{self.options.spell(option, reading.notation)} if that holds throughout"
                )
            if reading.notation or before is None:
                self.readings[name] = reading
            if reading.notation:
                self._settled.add(name)
        return pa.table(converted)

    def _readings_of(self, cells: Cells) -> dict[Reading, Any]:
        known = self.readings.get(cells.name)
        if known is None and cells.name in self._text:
            known = Reading("category")
        values = cells.text
        if not self.source.typed:
            if values.type == pa.string():
                return readings_of(cells, self.options, known)
            notations = {pa.float64(): self.source.decimal, pa.int64(): ""}
            return {
                Reading(kind_of(cells.name, values.type), notations.get(values.type, ISO)): values
            }
        if pa.types.is_decimal(values.type) or pa.types.is_null(values.type):
            values = values.cast(pa.float64())
        kind = kind_of(cells.name, values.type)
        if known is None or known.kind == kind:
            if self.options.missing and kind != "date":
                marked = pc.is_in(values.cast(pa.string()), pa.array(self.options.missing))
                values = pc.if_else(marked, None, values)
            if known is None and kind == "category":
                self._note_stored_numbers(cells.name, values)
            return {Reading(kind): values}
        return readings_of(cells._replace(text=values.cast(pa.string())), self.options, known)

    def _settle(self, cells: Cells, found: dict[Reading, Any], marks: set[str]) -> Reading:
        """Choose between 1.234 and 1,234 by the other columns, the fit or the delimiter."""
        known = self.readings.get(cells.name)
        point, comma = (found[Reading("number", mark)] for mark in ".,")
        value = blank(cells.text).filter(pc.not_equal(point, comma))[0].as_py()
        usual = "," if self.source.delimiter == ";" else "."
        if known and cells.name in self._settled:
            return known
        if len(marks) == 1:
            return Reading("number", *marks)
        if known and known.notation and (known.notation == usual or known.notation in value):
            return known
        if usual == "." and "." in value:
            return Reading("number", ".")
        raise ValueError(
            f"{cells.quote(value)}, and nothing shows whether that is a decimal or a thousands "
            f"mark; pass {self.options.spell('decimal', '.')} or "
            f"{self.options.spell('decimal', ',')}"
        )

    def _note_stored_numbers(self, name: str, values: Any) -> None:
        start = blank(values[:1000].cast(pa.string()), GAP_MARKS).drop_null()
        if len(start) and every(matches(start, f"{NUMBER_LIKE}|{DATE_LIKE}")):
            note = f"rows of {name!r} that look like numbers or dates but are stored as categories"
            self.notes[note] += len(values)

    def _note_near_levels(self, name: str, levels: Any) -> None:
        plain = pc.utf8_rtrim(pc.utf8_lower(pc.utf8_normalize(levels, "NFKC")), ".")
        counts = pc.value_counts(plain)
        repeated = counts.field("values").filter(pc.greater(counts.field("counts"), 1))
        if len(repeated):
            one, other = levels.filter(pc.equal(plain, repeated[0]))[:2].to_pylist()
            note = f"levels of {name!r} with several spellings, kept apart ({one!r}, {other!r})"
            self.notes[note] += len(repeated)
