"""`windfirm predict`, `score`, `show` and `check`."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from sklearn import metrics

import windfirm as wf
from windfirm.cli import checking, saved
from windfirm.data.tables import delimited

FEATURES = ["area", "sold", "garage"]
TREES = "fit extra-trees flats.csv --drop id --n-estimators 3 --max-depth 3 --out m.wf --target"


def table_of(text):
    return pd.read_csv(io.StringIO(text), dtype={"id": str})


def test_predictions_stream_in_order_with_ids_as_typed(run, flats, monkeypatch):
    run(f"{TREES} price")
    monkeypatch.setattr(delimited, "MAX_LINE_BYTES", 500)
    monkeypatch.setattr(saved, "BATCH_ROWS", 5)
    expected = flats[["id"]].assign(prediction=wf.load("m.wf").predict(flats[FEATURES]))
    flats[flats.columns[::-1]].to_csv("other.csv", sep=";", decimal=",", index=False)
    flats.to_parquet("flats.parquet", row_group_size=20)
    flats.to_feather("flats.feather", chunksize=20)
    for data in ("flats.csv", "other.csv", "flats.parquet", "flats.feather"):
        found = table_of(run(f"predict m.wf {data} --keep id").stdout)
        pd.testing.assert_frame_equal(found, expected, check_exact=True)
    for out in ("p.csv", "p.tsv.gz", "p.parquet", "p.feather"):
        assert run(f"predict m.wf flats.csv --keep id --out {out}").stdout == ""
        found = wf.read_table(out, text="id").astype({"id": str})
        pd.testing.assert_frame_equal(found, expected, check_exact=True)
    lines = run("predict m.wf flats.csv --keep id --json").stdout.splitlines()
    assert list(map(json.loads, lines)) == expected.to_dict("records")


def test_columns_are_read_as_at_the_fit(run):
    Path("a.csv").write_text(
        "code,day,y\n01,25/01/2020,1.5\n1,01/02/2020,2.5\nx,01/03/2020,3.5\n?,,4.5"
    )
    run("fit extra-trees a.csv --target y --text code --missing ? --n-estimators 2 --out m.wf")
    Path("b.csv").write_text("code,day\n1,01/02/2020\n?,\n7,\n")
    result = run("predict m.wf b.csv")
    assert result.stdout.split()[:3] == ["prediction", "2.5", "4.5"]
    assert "level of 'code' the model has not seen: 1" in result.stderr


def test_a_model_of_complete_rows_leaves_the_others_blank(run, flats, monkeypatch):
    flats.assign(area=flats["area"].mask(flats.index < 7)).to_csv("flats.csv", index=False)
    command = "fit theil-sen flats.csv --target price --use area --out m.wf"
    assert "pass --complete-rows" in run(command, fails=True).stderr
    run(f"{command} --complete-rows")
    monkeypatch.setattr(saved, "BATCH_ROWS", 5)
    result = run("predict m.wf flats.csv --keep id")
    expected = np.r_[[np.nan] * 7, wf.load("m.wf").predict(flats[["area"]][7:])]
    np.testing.assert_allclose(table_of(result.stdout)["prediction"], expected)
    assert "not predicted: 7" in result.stderr
    assert run("score m.wf flats.csv --json").json["rows"] == 83


def test_formulas_are_escaped_except_in_raw_and_parquet_output(run):
    cells = ["=1+1", "@cmd", " -2+3", "+x;=y", "\tz", "-5", 'say "a,b"', "plain"]
    table = pd.DataFrame({"=id": cells, "x": range(8), "y": ["=A1", "b"] * 4})
    table.to_csv("a.csv", index=False)
    run("fit extra-trees a.csv --target y --use x --n-estimators 2 --out m.wf")
    result = run("predict m.wf a.csv --keep =id")
    header, *rows = csv.reader(io.StringIO(result.stdout))
    assert header == ["'=id", "prediction"]
    assert [row[0] for row in rows] == ["'" + cell for cell in cells[:5]] + cells[5:]
    assert [row[1] for row in rows] == ["'=A1", "b"] * 4
    assert "runs them: 10" in result.stderr
    run("predict m.wf a.csv --keep =id --out p.parquet")
    raw = table_of(run("predict m.wf a.csv --keep =id --raw").stdout)
    for exact in (raw, pd.read_parquet("p.parquet")):
        assert exact.to_numpy().tolist() == table[["=id", "y"]].to_numpy().tolist()


def test_scores_and_probabilities_equal_scikit_learns(run, flats):
    run(f"{TREES} garage")
    model, X = wf.load("m.wf"), flats[["area", "sold", "price"]]
    chances = table_of(run("predict m.wf flats.csv --proba").stdout)
    assert list(chances)[1:] == [f"probability_{label}" for label in model.classes_]
    np.testing.assert_array_equal(chances.iloc[:, 1:], model.predict_proba(X))
    assert run("score m.wf flats.csv --json").json == pytest.approx(
        {
            "rows": 90,
            "accuracy": model.score(X, flats["garage"]),
            "log_loss": metrics.log_loss(flats["garage"], model.predict_proba(X)),
        }
    )

    flats.assign(w=flats.index + 1).to_csv("flats.csv", index=False)
    run(f"{TREES} price --weight w")
    pair = flats["price"], wf.load("m.wf").predict(flats[FEATURES])
    weight = {"sample_weight": flats.index + 1}
    assert run("score m.wf flats.csv --json").json == pytest.approx(
        {
            "rows": 90,
            "r2": metrics.r2_score(*pair, **weight),
            "rmse": metrics.root_mean_squared_error(*pair, **weight),
            "mae": metrics.mean_absolute_error(*pair, **weight),
        }
    )
    flats.to_csv("flats.csv", index=False)
    assert "without the weight column 'w'" in run("score m.wf flats.csv").stderr


@pytest.mark.parametrize("task", ["", "--task classify"])
def test_ranking_files_need_no_column_names(run, task):
    rng = np.random.default_rng(0)
    lines = [f"{i % 3} qid:{i // 6} 1:{i % 3 + rng.normal():.3f} 2:{i}" for i in range(60)]
    Path("train.txt").write_text("\n".join(lines) + " 5:1\n")
    Path("test.txt").write_text("\n".join(lines[:30]))
    run(f"fit extra-trees train.txt --n-estimators 3 --max-depth 2 --out m.wf {task}")
    X, y, groups = wf.read_ranking("test.txt", n_features=5)
    model = wf.load("m.wf")
    scores = model.predict_proba(X) @ [0, 1, 2] if task else model.predict(X)
    assert run("score m.wf test.txt --k 2 --json").json["ndcg@2"] == wf.ndcg(y, scores, groups, 2)


def test_models_saved_from_python_work_too(run, flats):
    bag = wf.BaggingRegressor(wf.ExtraTreesRegressor(1), 2).fit(flats[FEATURES], flats["price"])
    wf.save(bag, "m.wf")
    expected = bag.score(flats[FEATURES], flats["price"])
    assert run("score m.wf flats.csv --target price --json").json["r2"] == pytest.approx(expected)
    assert "pass --target" in run("score m.wf flats.csv", fails=True).stderr
    assert run("show m.wf --json").json["features"]["sold"] == "date"

    X = flats[["area"]].to_numpy()
    wf.save(wf.ExtraTreesRegressor(1).fit(X, np.c_[X, -X]), "m.wf")
    assert "1 columns without names" in run("predict m.wf flats.csv", fails=True).stderr
    found = table_of(run("predict m.wf flats.csv --keep id,sold,garage,price").stdout)
    np.testing.assert_allclose(found[["prediction_1", "prediction_2"]], np.c_[X, -X], rtol=1e-6)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("predict flats.csv flats.csv", "not a windfirm model"),
        ("predict m.wf flats.csv --proba", "needs a classifier"),
        ("predict m.wf flats.csv --out m.wf", "would replace the input"),
        ("predict m.wf flats.csv --keep key", "no column 'key'"),
        ("predict m.wf late.csv --out p.csv", "'huge' in row 91"),
        ("predict m.wf flats.csv --out p.xlsx", "use .csv"),
        ("score m.wf flats.csv --target cost", "no column 'cost'"),
        ("show m.wf flats.csv", "--plots"),
    ],
)
def test_a_mistake_is_one_message_and_leaves_no_file(run, command, message, monkeypatch):
    run(f"{TREES} price")
    monkeypatch.setattr(delimited, "MAX_LINE_BYTES", 500)
    Path("late.csv").write_text(Path("flats.csv").read_text() + "1,huge,2020-01-01,None,1\n")
    assert message in run(command, fails=True).stderr
    assert sorted(map(str, Path().iterdir())) == ["flats.csv", "late.csv", "m.wf"]


@pytest.mark.parametrize(
    ("model", "words", "pictures"),
    [
        ("theil-sen --max-subpopulation 99", "garage", {"fit"}),
        ("earth", "GCV", {"importances", "pruning", "basis", "effects"}),
        ("random-forest --n-estimators 3 --oob-score", "Out-of-bag", {"importances", "score"}),
    ],
)
def test_show_describes_and_draws(run, model, words, pictures):
    run(f"fit {model} flats.csv --target price --drop id --out m.wf")
    assert words in run("show m.wf").stdout
    result = run("show m.wf flats.csv --plots pictures --json").json
    assert (result["target"], result["rows"]) == ("price", 90)
    assert {Path(path).stem for path in result["plots"]} == pictures
    assert all(imread(path).std() > 0.01 for path in result["plots"])


def test_show_lists_classes_draws_pairs_and_asks_for_data(run, flats):
    run(f"{TREES} garage")
    assert "Classes: Double, None, Single" in run("show m.wf").stdout
    X = np.random.default_rng(0).random((200, 2))
    wf.save(wf.EarthRegressor(max_degree=2).fit(X, X[:, 0] * X[:, 1]), "m.wf")
    assert "pictures/pair.png" in run("show m.wf --plots pictures").stderr
    wf.save(wf.TheilSenRegressor().fit(X[:, :1], X[:, 1]), "m.wf")
    assert "show FILE DATA" in run("show m.wf --plots pictures", fails=True).stderr


@pytest.mark.slow
def test_check_describes_this_machine(run):
    (machine,) = run("check --json").json["workers"]
    assert machine["versions"]["windfirm"] == wf.__version__
    assert min(machine["threads"], machine["memory"], machine["compile_seconds"]) > 0


@pytest.mark.slow
def test_check_compiles_on_every_worker_or_names_those_that_differ(run, cluster, monkeypatch):
    command = f"check --cluster {cluster.scheduler.address} --workers 3"
    assert run(command).stdout.count("1 threads, 4.0 GB, kernels ready") == 3
    newer = checking.package_versions() | {"windfirm": "9.9"}
    monkeypatch.setattr(checking, "package_versions", lambda: newer)
    result = run(command, fails=True)
    assert "(client: 9.9)" in result.stdout
    assert "install windfirm 9.9 on tcp://127.0.0.1" in result.stderr
