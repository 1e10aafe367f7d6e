"""``windfirm show``: describe a saved model, and draw it."""

import os
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

import windfirm as wf
from windfirm.atomic import atomic_write
from windfirm.cli.messages import aligned, print_result, say
from windfirm.cli.rows import Rows, labelled_rows, plain_text
from windfirm.cli.saved import Saved
from windfirm.data.tables.options import Options
from windfirm.text import printable

MAX_LISTED = 20
_FIGURES = ("oob_score_", "intercept_", "coef_", "scale_", "refined_", "gcv_", "rsq_", "grsq_")


def run_show(
    options: Options,
    file: str,
    data: str | None,
    plots: str | None,
    target: str | None,
    as_json: bool,
) -> None:
    """Print the summary, and write the pictures if a folder is named."""
    if data and not plots:
        raise ValueError("DATA is only used for pictures; pass --plots FOLDER too")
    saved = Saved(file)
    model, result, lines = saved.model, *_describe(saved)
    if plots:
        if not find_spec("matplotlib"):
            raise RuntimeError("pictures need matplotlib: pip install matplotlib")
        rows = _read(saved, data, options, target) if data else None
        result["plots"] = _draw(_pictures(model, rows), plots)
    print_result(result, lines, as_json)


def _describe(saved: Saved) -> tuple[dict[str, Any], list[str]]:
    model, training = saved.model, saved.training
    result = {
        "model": type(model).__name__,
        "parameters": model.get_params(deep=False),
        "target": training.get("target"),
        "rows": training.get("rows"),
        "features": {name: column.kind for name, column in saved.columns.items()},
    }
    lines = [repr(model)]
    if training:
        lines.append(f"Fitted to {training['target']!r} on {training['rows']:,} rows")
    if hasattr(model, "classes_"):
        result["classes"] = classes = list(model.classes_)
        more = ", ..." * (len(classes) > MAX_LISTED)
        lines.append(printable(f"Classes: {', '.join(map(str, classes[:MAX_LISTED]))}{more}"))
    result |= {name[:-1]: getattr(model, name) for name in _FIGURES if hasattr(model, name)}
    if hasattr(model, "summary"):
        result["summary"] = model.summary()
        lines.append(model.summary())
    if hasattr(model, "oob_score_"):
        lines.append(f"Out-of-bag score: {model.oob_score_:.6g}")
    if hasattr(model, "feature_importances_"):
        values = zip(saved.columns, model.feature_importances_.tolist(), strict=True)
        ranked = sorted(values, key=lambda pair: -pair[1])
        result["importances"] = dict(ranked)
        lines.append(f"Importance, the top {min(len(ranked), MAX_LISTED)} of {len(ranked)}:")
        lines += aligned((name, f"{value:.4f}") for name, value in ranked[:MAX_LISTED])
    return result, lines


def _read(saved: Saved, data: str, options: Options, target: str | None) -> Rows:
    file = saved.open(data, options)
    roles = saved.roles(file, target, None, None)
    features, truths, *_ = zip(*saved.batches(file, roles.named), strict=True)
    X = _joined(features) if saved.features else np.concatenate(features)
    rows = labelled_rows(X, _joined(truths), roles)
    return rows._replace(y=pd.Series(rows.y, name=roles.target))  # The name labels an axis.


def _joined(tables: Any) -> Any:
    return pa.concat_tables(map(plain_text, tables), promote_options="permissive")


def _pictures(model: Any, rows: Rows | None) -> dict[str, Callable[[], Any]]:
    import matplotlib

    matplotlib.use("agg")
    plot, pictures = wf.plot, {}
    if hasattr(model, "feature_importances_"):
        pictures["importances"] = partial(plot.importances, model)
    if hasattr(model, "basis_"):
        pictures["pruning"] = partial(plot.pruning_curve, model)
        pictures["basis"] = partial(plot.basis_graph, model)
        if any(model.basis_):
            pictures["effects"] = partial(plot.effects, model)
        if any(len(term) > 1 for term in model.basis_):
            pictures["pair"] = partial(plot.pair_effect, model)
    elif rows is None:
        if not pictures:
            raise ValueError("this model's picture shows data: windfirm show FILE DATA --plots ...")
    elif hasattr(model, "staged_predict"):
        groups = None if hasattr(model, "classes_") else rows.groups
        pictures["score"] = partial(plot.score_by_trees, model, rows.X, rows.y, groups=groups)
    else:
        pictures["fit"] = partial(plot.robust_fit, model, rows.X, rows.y)
    return dict(pictures)


def _draw(pictures: dict[str, Callable[[], Any]], folder: str) -> list[str]:
    import fsspec
    import matplotlib.pyplot as plt

    filesystem, inner = fsspec.url_to_fs(folder)
    filesystem.makedirs(inner, exist_ok=True)
    paths = []
    for name, draw in pictures.items():
        draw()
        paths.append(os.path.join(folder, f"{name}.png"))
        with atomic_write(paths[-1]) as file:
            plt.gcf().savefig(file, format="png", dpi=120, bbox_inches="tight")
        plt.close()
        say(f"Wrote {paths[-1]}")
    return paths
