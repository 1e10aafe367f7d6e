"""Tell a file's format from its first bytes, and read the formats that carry types."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any, Protocol

import fsspec
import numpy as np
import pyarrow as pa

from windfirm.data.tables.delimited import DelimitedFile
from windfirm.data.tables.opening import open_bytes
from windfirm.data.tables.options import Options
from windfirm.data.tables.svmlight import Lines, check_dense_size, read_lines

_SVMLIGHT = re.compile(
    rb"(\xef\xbb\xbf)?(?:[ \t]*(?:#[^\n]*)?\r?\n)*[ \t]*[-+\d.eE]+[ \t]+(qid|\d+):[-+\w.]+(\s|$)"
)


class Source(Protocol):
    """An open file. Where it is not ``typed``, its text is still to be parsed."""

    typed: bool
    delimiter: str
    decimal: str
    names: list[str]

    def read(self, columns: list[str] | None, kinds: Mapping[str, str]) -> Any: ...

    def batches(self, columns: list[str]) -> Iterator[Any]: ...


def open_source(path: str, options: Options, notes: Counter[str]) -> Source:
    """Open a file, or a folder of Parquet files."""
    filesystem, inner = fsspec.url_to_fs(path)
    if filesystem.isdir(inner):
        return ArrowFiles(path, "parquet")
    if not filesystem.exists(inner):
        raise FileNotFoundError(f"{path} does not exist")
    if not filesystem.isfile(inner):
        raise ValueError(f"{path} is a pipe or a device; save the data to a file first")
    with open_bytes(path) as file:
        start = file.read(1 << 14)
    if start.startswith((b"PAR1\x15", b"ARROW1\0")):
        return ArrowFiles(path, "parquet" if start.startswith(b"PAR1") else "feather")
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise ValueError(f"{path} is a spreadsheet or an archive; save the table as CSV")
    if start.startswith(b"\x1f\x8b"):
        raise ValueError(f"{path} is compressed with gzip; add .gz to its name")
    if options.delimiter is None and _SVMLIGHT.match(start):
        return RankingFile(path)
    return DelimitedFile(path, options, notes)


class ArrowFiles:
    """A Parquet or Feather file, or a folder of Parquet files."""

    typed, delimiter, decimal = True, "", ""

    def __init__(self, path: str, file_format: str) -> None:
        from pyarrow import dataset

        filesystem, inner = fsspec.url_to_fs(path)
        # Arrow reads local files itself, without Python in between.
        local = "file" in filesystem.protocol
        self.file_format = file_format
        self.dataset = dataset.dataset(
            inner, format=file_format, filesystem=None if local else filesystem, partitioning="hive"
        )
        if not self.dataset.files:
            raise ValueError(f"{path} holds no Parquet files")
        self.names = [n for n in self.dataset.schema.names if not n.startswith("__index_level_")]

    def read(self, columns: list[str] | None, kinds: Mapping[str, str]) -> Any:
        """Read every row."""
        settings = {"schema": self.dataset.schema, "columns": columns or self.names}
        return pa.concat_tables(file.to_table(**settings) for file in self._files())

    def batches(self, columns: list[str]) -> Iterator[Any]:
        """Read a row group or a record batch at a time."""
        settings = {"schema": self.dataset.schema, "columns": columns}
        for file in self._files():
            if self.file_format == "parquet":
                yield from (group.to_table(**settings) for group in file.split_by_row_group())
                continue
            with file.open() as stream:
                reader = pa.ipc.open_file(stream)
                for index in range(reader.num_record_batches):
                    yield pa.Table.from_batches([reader.get_batch(index)]).select(columns)

    def _files(self) -> list[Any]:
        """Put part.2 before part.10, as Dask does."""

        def natural(file: Any) -> list[Any]:
            parts = re.split(r"(\d+)", file.path)
            return [int(part) if i % 2 else part for i, part in enumerate(parts)]

        return sorted(self.dataset.get_fragments(), key=natural)


class RankingFile:
    """An SVMlight/LETOR file, as the columns label, qid, f1, f2 and so on."""

    typed, delimiter, decimal = True, "", ""

    def __init__(self, path: str) -> None:
        self.path = path
        has_queries = next(read_lines(path)).groups is not None
        # Any feature may be asked for: one that the file lacks is 0.
        self.names = ["label", "qid"] if has_queries else ["label"]

    def read(self, columns: list[str] | None, kinds: Mapping[str, str]) -> Any:
        """Read every row; without ``columns``, every feature up to the highest."""
        blocks = list(read_lines(self.path))
        if columns is None:
            width = max(block.X.shape[1] for block in blocks)
            check_dense_size(self.path, sum(len(block.y) for block in blocks), width - 1)
            first = 0 if any((block.X.indices == 0).any() for block in blocks) else 1
            columns = self.names + [f"f{index}" for index in range(first, width)]
        return _as_table(blocks, columns)

    def batches(self, columns: list[str]) -> Iterator[Any]:
        """Read a few megabytes at a time."""
        lines = read_lines(self.path)
        while blocks := list(islice(lines, 16)):
            yield _as_table(blocks, columns)


def is_feature(name: str) -> bool:
    """Say whether this is the name of a feature of an SVMlight file."""
    return bool(re.fullmatch(r"f\d{1,6}", name))


def _as_table(blocks: list[Lines], columns: list[str]) -> Any:
    features = [name for name in columns if is_feature(name)]
    indices = [int(name[1:]) for name in features]
    width = max(indices, default=0) + 1
    labels = np.concatenate([block.y for block in blocks])
    dense, row = np.empty((len(features), len(labels))), 0
    for block in blocks:
        block.X.resize(len(block.y), width)
        dense[:, row : row + len(block.y)] = block.X[:, indices].toarray().T
        row += len(block.y)
    found: dict[str, Any] = {"label": labels, **dict(zip(features, dense, strict=True))}
    if "qid" in columns:
        found["qid"] = np.concatenate([np.asarray(block.groups) for block in blocks])
    return pa.table({name: found[name] for name in columns})
