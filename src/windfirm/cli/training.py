"""Read the training data of ``windfirm fit``, and say how it was read."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.utils import get_tags

from windfirm.cli.messages import aligned, say
from windfirm.cli.rows import Roles, Rows, count_gaps, labelled_rows, rows_with_gaps, split_names
from windfirm.data.frames import kind_of
from windfirm.data.tables.columns import Reading
from windfirm.data.tables.formats import RankingFile
from windfirm.data.tables.table import TableFile
from windfirm.runtime import read_parquet

# A target with no more distinct integers than this could be classes or amounts.
FEW_INTEGERS = 20


@dataclass(frozen=True)
class Request:
    """The command's arguments, apart from those on how to read the file."""

    model: str
    data: str
    target: str | None
    out: str
    task: str | None
    settings: tuple[str, ...]
    use: tuple[str, ...]
    drop: tuple[str, ...]
    complete_rows: bool
    weight: str | None
    group: str | None
    k: int
    holdout: float | None
    cv: int | None
    cluster: str | None
    checkpoint: str | None
    as_json: bool


def find_roles(request: Request, file: TableFile) -> Roles:
    """Name the columns that are not features."""
    target, group = request.target, request.group
    if isinstance(file.source, RankingFile):
        target = target or "label"
        group = group or ("qid" if "qid" in file.source.names else None)
    if target is None:
        raise ValueError(f"pass --target, one of {', '.join(map(repr, file.source.names[:30]))}")
    weight, group = (name and file.find(name) for name in (request.weight, group))
    roles = Roles(file.find(target), weight, group)
    if len(set(roles.named)) < len(roles.named):
        raise ValueError("--target, --weight and --group must name different columns")
    return roles


def read_rows(request: Request, file: TableFile, roles: Roles) -> Rows:
    """Read the features and the other columns, and say how each was read."""
    use, drop = ([file.find(n) for n in split_names(x, file)] for x in (request.use, request.drop))
    if clash := [name for name in roles.named if name in use + drop]:
        raise ValueError(f"{clash[0]!r} is no feature anyway; take it out of --use and --drop")
    use = list(dict.fromkeys(use))
    by_workers = request.cluster and getattr(file.source, "file_format", "") == "parquet"
    if by_workers and not (request.complete_rows or file.options.missing):
        features = [n for n in use or file.source.names if n not in roles.named + drop]
        X, table = _read_on_workers(file, features, roles)
        empty = []
    else:
        table = file.read(use + roles.named if use else None, drop)
        if absent := [name for name in roles.named if name not in table.column_names]:
            raise ValueError(f"column {absent[0]!r} has no name in the header; give it one")
        features = [name for name in table.column_names if name not in roles.named]
        empty = [name for name in features if table[name].null_count == len(table)]
        features = [name for name in features if table[name].null_count < len(table)]
        X = table.select(features)
    say(*file.report(), "Columns:")
    parts = {name: f"{role}: " for role, name in roles._asdict().items()}
    parts |= dict.fromkeys(empty, "left out: ")
    listed = [*roles.named, *features, *empty]
    say(*aligned((name, parts.get(name, "") + _describe(file, table, name)) for name in listed))
    if not features:
        raise ValueError(f"{request.data} has no column left to use as a feature")
    rows = labelled_rows(X, table, roles)
    if request.complete_rows:
        incomplete = rows_with_gaps(rows.X)
        say(f"Left out for a gap in a feature: {incomplete.sum():,}")
        if incomplete.all():
            raise ValueError("no row is complete; --drop the columns with most gaps")
        rows = rows.where(~incomplete)
    return rows


def _read_on_workers(file: TableFile, features: list[str], roles: Roles) -> tuple[Any, Any]:
    """Leave the features to the workers, and fetch only the other columns."""
    frame = read_parquet(file.path, features + roles.named)
    schema = file.source.dataset.schema  # type: ignore[attr-defined]
    for name in frame.columns:
        stored = kind_of(name, schema.field(name).type)
        if (
            name not in roles.named
            and file.readings.setdefault(name, Reading(stored)).kind != stored
        ):
            frame = frame.astype({name: "category"})
        elif stored == "number" and frame[name].dtype == "category":
            frame = frame.astype({name: "float64"})  # Dask makes levels of year=2024 folders.
    fetched = pa.Table.from_pandas(frame[roles.named].compute(), preserve_index=False)
    return frame[features], file.convert({name: fetched[name] for name in roles.named})


def _describe(file: TableFile, table: Any, name: str) -> str:
    kind, notation = file.readings[name]
    if table.schema.get_field_index(name) < 0:
        return f"{kind}, read by the workers"
    column, words = table[name], [kind]
    if kind == "category":
        words.append(f"{len(column.unique().drop_null()):,} levels")
    elif notation and notation != ".":
        words.append("decimal comma" if notation == "," else notation)
    if missing := count_gaps(column):
        words.append(f"{missing:,} missing")
    return ", ".join(words)


def choose_task(request: Request, file: TableFile, roles: Roles, y: NDArray[Any]) -> str:
    """Return "classify" or "regress", unless the target leaves it open."""
    task, name, kind = request.task, roles.target, file.readings[roles.target].kind
    whole = kind == "number" and bool(np.all(y == np.floor(y)) and np.isfinite(y).all())
    if kind == "date":
        raise ValueError(f"the target {name!r} holds dates; give it as a number of days")
    if task == "regress" and kind == "category":
        raise ValueError(f"cannot regress: the target {name!r} holds text, such as {y[0]!r}")
    if task == "classify" and kind == "number" and not whole:
        raise ValueError(f"the target {name!r} holds fractions; if they are classes, pass --text")
    flags = y.dtype.kind == "b" and request.model != "theil-sen"
    if task is None and (kind == "category" or flags):
        task = "classify"
    elif task is None:
        ranking = isinstance(file.source, RankingFile) and roles.group
        unclear = whole and request.model != "theil-sen" and not ranking
        if unclear and (distinct := len(np.unique(y))) <= FEW_INTEGERS:
            raise ValueError(
                f"the target {name!r} holds only {distinct} distinct integers; pass "
                "--task classify or --task regress"
            )
        task = "regress"
    say(f"Classifying {name!r}" if task == "classify" else f"Regressing {name!r}")
    return task


def check_gaps(request: Request, estimator: Any, X: Any) -> None:
    """Refuse missing values that the model does not take, naming the option that helps."""
    if isinstance(X, pa.Table) and not get_tags(estimator).input_tags.allow_nan:
        for name in (name for name in X.column_names if count_gaps(X[name])):
            raise ValueError(
                f"column {name!r} has missing values, which {request.model} does not accept; "
                "pass --complete-rows to leave those rows out, or --drop the column"
            )
