"""NDCG, bagging, reading files, saved models and the command line.

A target of 0.83 stands for "within 1.2 times the library call that bounds the work".
"""

import atexit
import io
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import windfirm as wf
from benchmarks.case import Case, Trial
from benchmarks.forest_data import friedman, web_search

BOUND = 0.83


def scratch(name, content=b""):
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    (path := Path(folder, name)).write_bytes(content)
    return path


def queries():
    random = np.random.default_rng(0)
    y = random.poisson(0.7, 1_000_000).astype(float)
    return {
        "y": y,
        "scores": y + 2 * random.normal(size=len(y)),
        "groups": np.arange(len(y)) // 100,
    }


def our_ndcg(data):
    return Trial(lambda: wf.ndcg(**data), float)


def their_ndcg(data):
    from sklearn.metrics import ndcg_score

    # Its best case: queries of one size go in as a matrix, in a single call.
    y, scores = data["y"].reshape(-1, 100), data["scores"].reshape(-1, 100)
    return Trial(lambda: ndcg_score(y, scores, k=5), float)


def bagging(data, library, member):
    from sklearn import ensemble
    from sklearn.tree import DecisionTreeRegressor

    members = {
        "trees": DecisionTreeRegressor(),
        "boosting": ensemble.HistGradientBoostingRegressor(),
    }
    kind = (wf if library == "windfirm" else ensemble).BaggingRegressor
    model = kind(members[member], 10, n_jobs=2, random_state=0)
    return Trial(
        lambda: model.fit(data["X"], data["y"]),
        lambda fitted: fitted.score(data["X_test"], data["y_test"]),
        warm_up=lambda: model.fit(data["X"][:200], data["y"][:200]),
    )


def members_alone(data, member):
    """Ten members' own fits, two at a time, on samples that are drawn already."""
    from concurrent.futures import ThreadPoolExecutor

    from sklearn import clone
    from threadpoolctl import threadpool_limits

    template = bagging(data, "windfirm", member).warm_up().estimator
    random, n_rows = np.random.default_rng(0), len(data["y"])
    draws = [np.unique(random.integers(n_rows, size=n_rows), return_counts=True) for _ in range(10)]
    samples = [(data["X"][rows], data["y"][rows], 1.0 * counts) for rows, counts in draws]

    def fit(sample):
        with threadpool_limits(1, "openmp"):
            return clone(template).fit(*sample)

    def score(fitted):
        mean = np.mean([each.predict(data["X_test"]) for each in fitted], axis=0)
        return 1 - np.mean((mean - data["y_test"]) ** 2) / data["y_test"].var()

    return Trial(lambda: list(ThreadPoolExecutor(2).map(fit, samples)), score, lambda: None)


def ranking_text():
    from sklearn.datasets import dump_svmlight_file

    data, text = web_search(5000), io.BytesIO()
    dump_svmlight_file(
        data["X"], data["y"], text, zero_based=False, query_id=np.arange(5000) // 100
    )
    return {"text": text.getvalue() * 20}


def our_ranking(data):
    path = scratch("train.txt", data.pop("text"))
    return Trial(lambda: wf.read_ranking(path), lambda read: read[1].mean())


def their_ranking(data, query_id):
    from sklearn.datasets import load_svmlight_file

    path = scratch("train.txt", data.pop("text"))
    return Trial(lambda: load_svmlight_file(path, query_id=query_id), lambda read: read[1].mean())


def table_text(megabytes):
    """Eighteen columns of numbers, one of text and a target, as a block and its repeats."""
    import pyarrow as pa
    from pyarrow import csv

    data, text = friedman(50_000, 18, dtype=np.float64), io.BytesIO()
    columns = {f"x{i}": column.round(6) for i, column in enumerate(data["X"].T)}
    columns["town"] = np.array(["Bern", "Chur", "Sion", "Zug"])[np.arange(50_000) % 4]
    csv.write_csv(pa.table(columns | {"y": data["y"].round(6)}), text)
    header, _, block = text.getvalue().partition(b"\n")
    return {
        "header": header + b"\n",
        "block": block,
        "repeats": round(megabytes * 1e6 / len(block)),
    }


def table_file(data):
    path = scratch("table.csv", data["header"])
    with path.open("ab") as file:
        file.writelines([data["block"]] * data["repeats"])
    return path


def reading(data, library):
    import pandas as pd
    import polars as pl
    from pyarrow import csv

    readers = {
        "windfirm": wf.read_table,
        "pyarrow": lambda path: csv.read_csv(path).to_pandas(strings_to_categorical=True),
        "pandas": pd.read_csv,
        "polars": pl.read_csv,
    }
    return Trial(partial(readers[library], table_file(data)), lambda table: table["y"].mean())


BY_HAND = """
import sys, windfirm as wf
from pyarrow import csv
table = csv.read_csv(sys.argv[1])
model = wf.ExtraTreesRegressor(4, max_depth=8, random_state=0)
wf.save(model.fit(table.drop_columns("y"), table["y"]), sys.argv[2])
"""


def command_line(data, by_hand):
    """A whole process, with a fit so small that it cannot hide the reading."""
    small, out = table_file(data | {"repeats": 1}), scratch("model.wf")

    def run(path):
        options = ["--target", "y", "--n-estimators", "4", "--max-depth", "8", "--out", out]
        ours = ["-m", "windfirm", "fit", "extra-trees", path, *options]
        command = ["-c", BY_HAND, path, out] if by_hand else ours
        subprocess.run([sys.executable, *command], check=True, capture_output=True)

    def score(_):
        table = wf.read_table(small)
        return wf.load(out).score(table.drop(columns="y"), table["y"])

    return Trial(partial(run, table_file(data)), score, partial(run, small))


def storing(data, library, step):
    import joblib
    from sklearn import ensemble

    ours = library == "windfirm"
    model = (wf if ours else ensemble).ExtraTreesRegressor(30, n_jobs=2, random_state=0)
    save, load = (wf.save, wf.load) if ours else (joblib.dump, joblib.load)
    save(model.fit(data["X"], data["y"]), path := scratch("model"))
    return Trial(
        partial(save, model, path) if step == "save" else partial(load, path),
        lambda _: load(path).score(data["X_test"], data["y_test"]),
        size=lambda _: path.stat().st_size,
    )


CASES = [
    Case(
        "files ndcg 1,000,000 rows in 10,000 queries",
        queries,
        "NDCG@5",
        our_ndcg,
        {"scikit-learn": their_ndcg},
        {"fastest": 2},
    ),
    *(
        Case(
            f"files bagging 10 members, {member}, {rows:,} x 20",
            partial(friedman, rows, 20),
            "R²",
            partial(bagging, library="windfirm", member=member),
            {
                "scikit-learn": partial(bagging, library="scikit-learn", member=member),
                "the members' own fits": partial(members_alone, member=member),
            },
            {"the members' own fits": BOUND},
        )
        for member, rows in [("trees", 50_000), ("boosting", 20_000)]
    ),
    Case(
        "files read_ranking 100,000 x 136",
        ranking_text,
        "mean label",
        our_ranking,
        {
            "scikit-learn": partial(their_ranking, query_id=True),
            "the same, no query ids": partial(their_ranking, query_id=False),
        },
        {"the same, no query ids": BOUND},
    ),
    Case(
        "files read_table 200 MB of CSV",
        partial(table_text, 200),
        "mean y",
        partial(reading, library="windfirm"),
        {name: partial(reading, library=name) for name in ("pyarrow", "pandas", "polars")},
        {"pyarrow": BOUND},
    ),
    Case(
        "files command line, 1 GB of CSV to a saved model",
        partial(table_text, 1000),
        "R²",
        partial(command_line, by_hand=False),
        {"pyarrow and the fit": partial(command_line, by_hand=True)},
        {"fastest": BOUND},
    ),
    *(
        Case(
            f"files {step} 30 extra trees of 100,000 rows",
            partial(friedman, 100_000, 10),
            "R²",
            partial(storing, library="windfirm", step=step),
            {"scikit-learn, joblib": partial(storing, library="scikit-learn", step=step)},
            {"fastest": 2},
        )
        for step in ("save", "load")
    ),
]
