"""``windfirm fit``: validate, fit and save."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import has_fit_parameter

import windfirm as wf
from windfirm.cli.messages import aligned, print_result, say
from windfirm.cli.metrics import measure, outputs
from windfirm.cli.models import make_estimator
from windfirm.cli.rows import Rows, split_names
from windfirm.cli.training import Request, check_gaps, choose_task, find_roles, read_rows
from windfirm.cli.writing import check_output
from windfirm.data.tables.columns import Reading
from windfirm.data.tables.options import Options
from windfirm.data.tables.table import TableFile
from windfirm.storage.models import write_model


def run_fit(request: Request, options: Options) -> None:
    """Do what the request asks."""
    if request.holdout and request.cv:
        raise ValueError("pass --holdout or --cv, not both")
    check_output(request.out, request.data)
    file = TableFile(request.data, replace(options, text=()))
    roles = find_roles(request, file)
    text = [*split_names(options.text, file), *filter(None, [roles.group])]
    file.readings |= {file.find(name): Reading("category") for name in text}
    if roles.weight:
        file.readings[roles.weight] = Reading("number")

    with wf.connect(request.cluster) if request.cluster else nullcontext():
        rows = read_rows(request, file, roles)
        task = choose_task(request, file, roles, rows.y)
        if task == "classify" and rows.y.dtype.kind == "f":
            rows = rows._replace(y=rows.y.astype(np.int64))
        estimator = make_estimator(request.model, task, request.settings)
        check_gaps(request, estimator, rows.X)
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
