"""``windfirm predict`` and ``windfirm score``: stream a file through a saved model."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from windfirm.cli.messages import aligned, print_result
from windfirm.cli.metrics import measure, outputs
from windfirm.cli.rows import labelled_rows, plain_text, split_names
from windfirm.cli.saved import Saved
from windfirm.cli.writing import check_output, write_batches
from windfirm.data.tables.options import Options


def run_predict(
    options: Options,
    file: str,
    data: str,
    out: str | None,
    keep: tuple[str, ...],
    proba: bool,
    raw: bool,
    as_json: bool,
) -> None:
    """Write a prediction for each row, in order."""
    if out:
        check_output(out, file, data)
    saved = Saved(file)
    if proba and not hasattr(saved.model, "classes_"):
        raise ValueError(f"--proba needs a classifier, not {type(saved.model).__name__}")
    source = saved.open(data, options)
    names = list(dict.fromkeys(split_names(keep, source)))

    def batches() -> Iterator[Any]:
        for X, _, kept, usable in saved.batches(source, keep=names):
            copied = dict(zip(kept.column_names, plain_text(kept).columns, strict=True))
            predicted = _predictions(saved.model, X, proba)
            if not usable.all():
                places = pa.array(np.cumsum(usable) - 1, mask=~usable)
                predicted = {name: pa.array(v).take(places) for name, v in predicted.items()}
            if clash := copied.keys() & predicted.keys():
                raise ValueError(f"cannot keep {clash.pop()!r}: the output has such a column")
            yield pa.table(copied | predicted)

    write_batches(batches(), out, raw, as_json)


def run_score(
    options: Options,
    file: str,
    data: str,
    target: str | None,
    weight: str | None,
    group: str | None,
    k: int,
    as_json: bool,
) -> None:
    """Print the model's scores on the rows that have a target."""
    saved = Saved(file)
    model, source = saved.model, saved.open(data, options)
    roles = saved.roles(source, target, weight, group)
    results, truths = [], []
    for X, truth, *_ in saved.batches(source, roles.named):
        results += [outputs(model, X)] if len(X) else []
        truths.append(plain_text(truth))
    if not results:
        raise ValueError(f"every row of {data} has a gap in a feature")
    output = np.concatenate(results)
    if output.ndim != 1 + hasattr(model, "classes_"):
        raise ValueError("this model has several outputs; score it from Python")
    rows = labelled_rows(output, pa.concat_tables(truths, promote_options="permissive"), roles)
    scores = measure(model, rows.X, rows, k)
    print_result({"rows": len(rows.y), **scores}, aligned(scores.items()), as_json)


def _predictions(model: Any, X: Any, proba: bool) -> dict[str, Any]:
    if not len(X):
        classes = getattr(model, "classes_", np.empty(0))
        labels = pa.array(classes)[:0]
        return {"prediction": labels} | {f"probability_{c}": np.empty(0) for c in classes if proba}
    predicted = model.predict(X).reshape(len(X), -1)
    if predicted.shape[1] > 1:
        if proba:
            raise ValueError("--proba needs a model with one output")
        return {f"prediction_{index}": column for index, column in enumerate(predicted.T, 1)}
    columns = {"prediction": predicted[:, 0]}
    if proba:
        names = (f"probability_{label}" for label in model.classes_)
        columns |= zip(names, model.predict_proba(X).T, strict=True)
    return columns
