"""NDCG, bagging, reading files and saved models.

A target of 0.83 stands for "within 1.2 times the library call that bounds the work".
"""

import atexit
import io
import shutil
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import windfirm as wf
from benchmarks.case import Case, Trial
from benchmarks.forest_data import friedman, web_search

BOUND = 0.83
ONE_LINE = "pyarrow, cells of one line"
DAY_FIRST = "%d/%m/%Y %H:%M"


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


def members():
    from sklearn.ensemble import HistGradientBoostingRegressor
    from sklearn.tree import DecisionTreeRegressor

    return {"trees": DecisionTreeRegressor(), "boosting": HistGradientBoostingRegressor()}


def bagging(data, library, member):
    from sklearn import ensemble

    kind = (wf if library == "windfirm" else ensemble).BaggingRegressor
    model = kind(members()[member], 10, n_jobs=2, random_state=0)

    def warm_up():
        """Start joblib's processes for all alike; a small fit of ours would stay on threads."""
        small = ensemble.BaggingRegressor(members()[member], 4, n_jobs=2)
        for each in (small, model):
            each.fit(data["X"][:200], data["y"][:200])

    return Trial(
        lambda: model.fit(data["X"], data["y"]),
        lambda fitted: fitted.score(data["X_test"], data["y_test"]),
        warm_up,
    )


def members_alone(data, member):
    """Ten members' own fits, in two processes, on samples that are drawn already."""
    from joblib import Parallel, delayed
    from sklearn import clone

    template = members()[member]
    random, n_rows = np.random.default_rng(0), len(data["y"])
    draws = [np.unique(random.integers(n_rows, size=n_rows), return_counts=True) for _ in range(10)]
    samples = [(data["X"][rows], data["y"][rows], 1.0 * counts) for rows, counts in draws]

    def fit(sample):
        return clone(template).fit(*sample)

    def run(rows=None):
        return Parallel(2)(delayed(fit)([part[:rows] for part in sample]) for sample in samples)

    def score(fitted):
        mean = np.mean([each.predict(data["X_test"]) for each in fitted], axis=0)
        return 1 - np.mean((mean - data["y_test"]) ** 2) / data["y_test"].var()

    return Trial(run, score, partial(run, 200))


def ranking_text():
    from sklearn.datasets import dump_svmlight_file

    data, text = web_search(5000), io.BytesIO()
    dump_svmlight_file(
        data["X"], data["y"], text, zero_based=False, query_id=np.arange(5000) // 100
    )
    return {"text": text.getvalue() * 20}


def our_ranking(data):
    path = scratch("train.txt", data.pop("text"))
    warm_up = partial(wf.read_ranking, scratch("line.txt", b"1 qid:1 1:1\n"))  # Imports the parser.
    return Trial(lambda: wf.read_ranking(path), lambda read: read[1].mean(), warm_up)


def their_ranking(data, query_id):
    from sklearn.datasets import load_svmlight_file

    path = scratch("train.txt", data.pop("text"))
    return Trial(lambda: load_svmlight_file(path, query_id=query_id), lambda read: read[1].mean())


def table_text(megabytes, form="plain"):
    """Columns of numbers, one of text and a target, as a block and its repeats."""
    import pyarrow as pa
    from pyarrow import compute, csv

    rows, width = (400, 5000) if form == "5,000 columns" else (50_000, 18)
    data, text = friedman(rows, width, 0, np.float64), io.BytesIO()
    columns = {f"x{i}": column.round(6) for i, column in enumerate(data["X"].T)}
    columns["town"] = np.array(["Bern", "Chur", "Sion", "Zug"])[np.arange(rows) % 4]
    if form == "day-first dates":
        days = pa.array(np.random.default_rng(0).integers(0, 10**9, rows), pa.timestamp("s"))
        columns["day"] = compute.strftime(days, DAY_FIRST)
    csv.write_csv(pa.table(columns | {"y": data["y"].round(6)}), text)
    marks = bytes.maketrans(b",.", b";," if form == "decimal commas" else b",.")
    header, _, block = text.getvalue().translate(marks).partition(b"\n")
    return {
        "form": form,
        "header": header + b"\n",
        "block": block,
        "repeats": round(megabytes * 1e6 / len(block)),
    }


def table_file(data):
    import pyarrow.parquet
    from pyarrow import csv

    with_ids = data["form"] == "identifiers"
    path = scratch("table.csv", b"id," * with_ids + data["header"])
    with path.open("ab") as file:
        for repeat in range(data["repeats"]):
            lines = enumerate(data["block"].splitlines(True)) if with_ids else ()
            file.writelines(
                [b"u%x-%d,%s" % (i, repeat, line) for i, line in lines] or [data["block"]]
            )
    if data["form"] == "Parquet":
        pyarrow.parquet.write_table(csv.read_csv(path), path := path.with_suffix(".parquet"))
    return path


def with_pyarrow(path, form, any_cell=True):
    """It is told what read_table has to find out.

    Without `any_cell`, its default, it may misread a quoted cell that spans lines, in silence.
    """
    from pyarrow import csv, parquet

    commas = form == "decimal commas"
    parsing = csv.ParseOptions(delimiter=";" if commas else ",", newlines_in_values=any_cell)
    converting = csv.ConvertOptions(
        decimal_point="," if commas else ".", timestamp_parsers=[DAY_FIRST]
    )
    table = (
        parquet.read_table(path)
        if form == "Parquet"
        else csv.read_csv(path, parse_options=parsing, convert_options=converting)
    )
    return table.to_pandas(strings_to_categorical=True)


def reading(data, library):
    import pandas as pd
    import polars as pl

    readers = {
        "windfirm": wf.read_table,
        "pyarrow": partial(with_pyarrow, form=data["form"]),
        ONE_LINE: partial(with_pyarrow, form=data["form"], any_cell=False),
        "pandas": pd.read_csv,
        "polars": pl.read_csv,
    }
    return Trial(partial(readers[library], table_file(data)), lambda table: table["y"].mean())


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
        {
            name: partial(reading, library=name)
            for name in ("pyarrow", ONE_LINE, "pandas", "polars")
        },
        {"pyarrow": BOUND},
    ),
    *(
        Case(
            f"files read_table 200 MB, {form}",
            partial(table_text, 200, form),
            "mean y",
            partial(reading, library="windfirm"),
            {
                name: partial(reading, library=name)
                for name in ("pyarrow", ONE_LINE)[: 2 - (form == "Parquet")]
            },
            {"pyarrow": BOUND},
        )
        for form in ("decimal commas", "day-first dates", "identifiers", "5,000 columns", "Parquet")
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
