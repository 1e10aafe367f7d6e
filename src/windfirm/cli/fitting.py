"""``windfirm fit``: read a file, say how it was read, validate, fit and save."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

import windfirm as wf
from windfirm.cli.messages import aligned, print_result, say
from windfirm.cli.metrics import measure, outputs
from windfirm.cli.models import make_estimator
from windfirm.cli.rows import Roles, Rows, gaps, labelled_rows, rows_with_gaps, split_names
from windfirm.cli.writing import check_output
from windfirm.data.frames import kind_of
from windfirm.data.tables.columns import Reading
from windfirm.data.tables.formats import RankingFile
from windfirm.data.tables.options import Options
from windfirm.data.tables.table import TableFile
from windfirm.runtime import read_parquet
from windfirm.storage.models import write_model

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


def run_fit(request: Request, options: Options) -> None:
    """Do what the request asks."""
    if request.holdout and request.cv:
        raise ValueError("pass --holdout or --cv, not both")
    check_output(request.out, request.data)
    file = TableFile(request.data, replace(options, text=()))
    roles = _roles(request, file)
    text = [*split_names(options.text, file), *filter(None, [roles.group])]
    file.readings |= {file.find(name): Reading("category") for name in text}
    if roles.weight:
        file.readings[roles.weight] = Reading("number")

    with wf.connect(request.cluster) if request.cluster else nullcontext():
        rows = _read(request, file, roles)
        task = _task(request, file, roles, rows.y)
        if task == "classify" and rows.y.dtype.kind == "f":
            rows = rows._replace(y=rows.y.astype(np.int64))
        estimator = make_estimator(request.model, task, request.settings)
        _check_gaps(request, estimator, rows.X)
        folds = [
            _validate(request, estimator, rows, test, number)
            for number, test in enumerate(_tests(request, estimator, task, rows), 1)
        ]
        started = time.perf_counter()
        model = _fit(request, estimator, rows, "all")
        seconds = time.perf_counter() - started

    names = [*model.schema_.names, roles.target, *filter(None, [roles.weight])]
    readings = {name: list(file.readings[name]) for name in names}
    training = {**roles._asdict(), "missing": list(options.missing), "readings": readings}
    training |= {"rows": len(rows.y), "complete_rows": request.complete_rows}
    write_model(model, request.out, training)

    scores = {name: float(np.mean([fold[name] for fold in folds])) for name in _common(folds)}
    lines = [f"{type(model).__name__} fitted in {seconds:.2f} s and saved to {request.out}"]
    if folds:
        lines += [f"Mean of {len(folds)} folds:" if request.cv else "On the hold-out:"]
    result = {"model": type(model).__name__, "task": task, "file": request.out}
    summary = {"rows": len(rows.y), "seconds": seconds, "scores": scores, "folds": folds}
    lines += aligned(scores.items())
    if hasattr(model, "oob_score_"):
        summary["oob_score"] = model.oob_score_
        lines += [f"Out of bag: {model.oob_score_:.6g}"]
    summary["columns"] = {name: file.readings[name]._asdict() for name in names}
    print_result(result | summary, lines, request.as_json)


def _roles(request: Request, file: TableFile) -> Roles:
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


def _read(request: Request, file: TableFile, roles: Roles) -> Rows:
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
    if missing := gaps(column).sum():
        words.append(f"{missing:,} missing")
    return ", ".join(words)


def _task(request: Request, file: TableFile, roles: Roles, y: NDArray[Any]) -> str:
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


def _check_gaps(request: Request, estimator: Any, X: Any) -> None:
    if isinstance(X, pa.Table) and not get_tags(estimator).input_tags.allow_nan:
        for name in (name for name in X.column_names if gaps(X[name]).any()):
            raise ValueError(
                f"column {name!r} has missing values, which {request.model} does not accept; "
                "pass --complete-rows to leave those rows out, or --drop the column"
            )


def _tests(request: Request, estimator: Any, task: str, rows: Rows) -> Iterator[NDArray[np.bool_]]:
    """Yield the held-out rows of each fold: whole queries, or else each class in proportion."""
    if not (request.holdout or request.cv):
        return
    import pandas as pd

    units = np.arange(len(rows.y)) if rows.groups is None else pd.factorize(rows.groups)[0]
    n_units = int(units.max()) + 1
    if n_units < (request.cv or 2):
        what = "rows" if rows.groups is None else "queries"
        raise ValueError(f"there are too few {what} to hold some out: {n_units}")
    # Never unseeded: a checkpoint resumes only on the same rows.
    seed = getattr(estimator, "random_state", 0)
    order = np.random.default_rng(abs(seed) if isinstance(seed, int) else 0).permutation(n_units)
    if task == "classify" and rows.groups is None:
        order = order[np.argsort(pd.factorize(rows.y)[0][order], kind="stable")]
    place = np.argsort(order)[units]
    if request.holdout:
        count = min(max(1, round(request.holdout * n_units)), n_units - 1)
        yield (place + 1) * count // n_units > place * count // n_units
    for fold in range(folds := request.cv or 0):
        yield place % folds == fold


def _validate(
    request: Request, estimator: Any, rows: Rows, test: NDArray[np.bool_], number: int
) -> dict[str, float]:
    say(f"Fit {number}, holding out {test.sum():,} of {len(test):,} rows")
    name = f"fold {number} of {request.cv}" if request.cv else f"holdout {request.holdout}"
    model, held = _fit(request, estimator, rows.where(~test), name), rows.where(test)
    return measure(model, outputs(model, held.X), held, request.k)


def _fit(request: Request, estimator: Any, rows: Rows, part: str) -> Any:
    verbose = estimator.verbose
    estimator.set_params(verbose=verbose or sys.stderr.isatty())
    checkpoint = request.checkpoint and os.path.join(request.checkpoint, part.replace(" ", "-"))
    arguments = {"sample_weight": rows.weight}
    if has_fit_parameter(estimator, "groups"):
        arguments["groups"] = rows.groups
    job = wf.submit(estimator, rows.X, rows.y, checkpoint=checkpoint, **arguments)
    estimator.set_params(verbose=verbose)
    try:
        return job.result().set_params(verbose=verbose)
    except KeyboardInterrupt:
        job.cancel()
        with suppress(Exception):
            job.result(timeout=10)  # Let it free its workers and its progress bar.
        raise


def _common(folds: list[dict[str, float]]) -> list[str]:
    return [name for name in (folds[0] if folds else ()) if all(name in fold for fold in folds)]
