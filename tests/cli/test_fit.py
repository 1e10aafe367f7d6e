"""`windfirm fit` gives the library's model, and says what it did."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import windfirm as wf

FEATURES = ["area", "sold", "garage"]
TREES = "fit extra-trees flats.csv --target price --n-estimators 3 --out m.wf"


@pytest.mark.parametrize(
    ("command", "model"),
    [
        ("theil-sen --max-subpopulation=99", wf.TheilSenRegressor(max_subpopulation=99)),
        ("earth --set max_degree=2 --smooth", wf.EarthRegressor(max_degree=2, smooth=True)),
        ("random-forest --n_estimators 3 --max-depth None", wf.RandomForestRegressor(3)),
        (
            "extra-trees --n-estimators 3 --max-features sqrt",
            wf.ExtraTreesRegressor(3, max_features="sqrt"),
        ),
    ],
)
def test_each_model_is_the_librarys_from_a_clean_or_an_untidy_file(run, flats, command, model):
    untidy = flats.to_csv(sep=";", decimal=",", date_format="%d.%m.%Y", index=False)
    Path("untidy.csv").write_text(
        f"\ufeffFlats sold\n\n{untidy};;;;\n9;50;1.1.2021;None;NA\n", "utf-8"
    )
    if "random_state" in model.get_params():
        model.set_params(random_state=0)
    expected = model.fit(flats[FEATURES], flats["price"]).predict(flats[FEATURES])
    for data in ("flats.csv", "untidy.csv"):
        said = run(f"fit {command} --target price {data} --drop id --out m.wf").stderr
        np.testing.assert_array_equal(wf.load("m.wf").predict(flats[FEATURES]), expected)
    for words in ("Regressing 'price'", "for lack of a target: 1", "empty rows, left out: 1"):
        assert words in said
    for words in ("number, decimal comma", "date, %d.%m.%Y", "category, 3 levels"):
        assert words in said


def test_few_integers_need_a_task_and_text_does_not(run, flats):
    flats.assign(price=flats["price"] // 100, lift=flats["area"] > 60).to_csv(
        "flats.csv", index=False
    )
    assert "--task classify or --task regress" in run(TREES, fails=True).stderr
    assert run(f"{TREES} --task regress --json").json["model"] == "ExtraTreesRegressor"
    for options, classes in [
        ("--task classify", [0, 1, 2]),
        ("--target garage", ["Double", "None", "Single"]),
        ("--target lift", [False, True]),
    ]:
        assert "Classifying" in run(f"{TREES} {options}").stderr
        assert list(map(repr, wf.load("m.wf").classes_.tolist())) == list(map(repr, classes))


@pytest.fixture
def fits(monkeypatch):
    """The arguments of every fit."""
    seen, submit = [], wf.submit
    monkeypatch.setattr(wf, "submit", lambda *a, **k: seen.append((*a, k)) or submit(*a, **k))
    return seen


@pytest.mark.parametrize(("split", "held"), [("--holdout 0.2", [2]), ("--cv 3", [4, 3, 3])])
def test_queries_stay_whole_and_roles_are_no_features(run, flats, fits, split, held):
    table = flats.assign(id=range(90), query=np.arange(90) % 10, w=np.arange(90) % 4 + 1)
    table.to_csv("flats.csv", index=False)
    result = run(f"{TREES} --weight w --group query {split} --k 3 --json").json
    names = ["id", *FEATURES]
    assert wf.load("m.wf").schema_.names == names
    assert len(fits[-1][2]) == 90
    for (_, X, _, _), fold, count in zip(fits[:-1], result["folds"], held, strict=True):
        train = table["id"].isin(X["id"].to_pylist())
        assert len(set(table["query"][~train]) - set(table["query"][train])) * 9 == sum(~train)
        assert sum(~train) == 9 * count
        model = wf.ExtraTreesRegressor(3, random_state=0)
        model.fit(table[names][train], table["price"][train], table["w"][train])
        test = table[~train]
        assert fold["r2"] == pytest.approx(model.score(test[names], test["price"], test["w"]))
        ndcg = wf.ndcg(test["price"], model.predict(test[names]), test["query"], k=3)
        assert fold["ndcg@3"] == pytest.approx(ndcg)


def test_a_holdout_keeps_the_classes_in_proportion(run, flats, fits):
    flats.assign(price=["rare"] * 10 + ["usual"] * 80).to_csv("flats.csv", index=False)
    assert "On the hold-out:\n  accuracy" in run(f"{TREES} --holdout 0.2").stdout
    assert (sum(fits[0][2] == "rare"), len(fits[0][2])) == (8, 72)


def test_choosing_columns_and_rows(run, flats):
    flats.assign(void=None, area=flats["area"].mask(flats.index < 4)).to_csv(
        "flats.csv", index=False
    )
    assert "void    left out: number, 90 missing" in run(TREES).stderr
    said = run(f"{TREES} --use ID,area --text id --complete-rows --bootstrap --oob-score")
    assert "gap in a feature: 4" in said.stderr
    assert "Warning: " in said.stderr
    assert "Out of bag" in said.stdout
    first, second = wf.load("m.wf").schema_.columns
    assert (first.levels[0], second.has_missing) == ("00004", False)


def test_a_checkpoint_resumes_and_refuses_other_parameters(run):
    command = f"{TREES} --random-state None --checkpoint kept --cv 2 --json"
    first, saved = run(command).json, Path("m.wf").read_bytes()
    assert (run(command).json["scores"], Path("m.wf").read_bytes()) == (first["scores"], saved)
    assert "differs in max_depth" in run(f"{command} --max-depth 2", fails=True).stderr


def test_workers_read_a_parquet_folder_and_give_the_local_model(run, flats, cluster):
    table = flats.assign(price=flats["price"].mask(flats.index % 7 == 0), zone=flats.index % 4)
    for year in (2020, 2021):
        Path(f"parts/year={year}").mkdir(parents=True)
    for part in range(12):
        rows = table[8 * part : 8 * part + 8]
        rows.to_parquet(f"parts/year={2020 + part // 11}/part.{part}.parquet", index=False)
    command = f"{TREES.replace('flats.csv', 'parts')} --drop id --text zone --holdout 0.3 --json"
    local = run(command).json
    expected = run("predict m.wf parts").stdout
    result = run(f"{command} --cluster {cluster.scheduler.address}")
    assert "read by the workers" in result.stderr
    assert (result.json["scores"], result.json["rows"]) == (local["scores"], 77)
    assert run("predict m.wf parts").stdout == expected


def test_ctrl_c_cancels_the_fit(run, monkeypatch):
    jobs, result = [], wf.Job.result

    def interrupted(job, timeout=None):
        jobs.append(job)
        if timeout is None:
            raise KeyboardInterrupt
        return result(job, timeout)

    monkeypatch.setattr(wf.Job, "result", interrupted)
    assert "Aborted" in run(f"{TREES} --n-estimators 200000", fails=True).stderr
    assert (jobs[0].progress.stage, Path("m.wf").exists()) == ("cancelled", False)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit earth absent.csv --target price --out m.wf", "absent.csv does not exist"),
        ("fit earth flats.csv --out m.wf", "pass --target, one of 'id'"),
        ("fit lasso flats.csv --out m.wf", "'lasso' is not one of"),
        (f"{TREES} --target cost", "no column 'cost'"),
        (f"{TREES} --target sold", "holds dates"),
        (f"{TREES} --target garage --task regress", "cannot regress"),
        (f"{TREES} --task classify", "holds fractions"),
        (f"{TREES} --max-dept 3", "did you mean 'max_depth'"),
        (f"{TREES} --max-depth deep", "max_depth"),
        (f"{TREES} --set deep", "NAME=VALUE"),
        (f"{TREES} --holdout 0.2 --cv 3", "not both"),
        (f"{TREES} --group garage --cv 4", "too few queries"),
        (f"{TREES} --weight price", "different columns"),
        (f"{TREES} --weight garage", "where numbers are expected"),
        (f"{TREES} --group garage --missing None", "'garage' is empty in row"),
        (f"{TREES} --use price", "no feature anyway"),
        (f"{TREES} --drop id,area --drop sold,garage", "no column left"),
        (f"{TREES} --out flats.csv", "would replace the input"),
        (f"{TREES} --out nowhere/m.wf", "does not exist"),
        (f"{TREES} --cluster absent.yaml", "scheduler file"),
        ("fit theil-sen flats.csv --target garage --out m.wf", "only regresses"),
    ],
)
def test_a_mistake_is_one_message(run, command, message):
    result = run(command, fails=True)
    assert message in result.stderr.splitlines()[-1]
    assert (result.stdout, Path("m.wf").exists()) == ("", False)


def test_messages_spell_options_as_typed_and_debug_shows_the_traceback(run):
    Path("flats.csv").write_text("a,price\n1,2\nno idea,3\n")
    assert "--missing 'no idea' if it marks a gap, or --text a" in run(TREES, fails=True).stderr
    with pytest.raises(ValueError, match="no idea"):
        run(f"--debug {TREES}")


def test_help_shows_examples_without_loading_the_library(run):
    command = [sys.executable, "-X", "importtime", "-m", "windfirm", "fit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "windfirm fit earth" in done.stdout
    assert "numpy" not in done.stderr
    for name in ("", "predict", "score", "show", "check"):
        assert "Examples:" in run(f"{name} --help").stdout


@pytest.mark.slow
def test_every_shared_csv_fits_as_it_is(run, shared):
    targets = {"ozone1": "O3", "etitanic": "survived", "airquality": "Ozone", "letter": "lettr"}
    targets |= {"ames": "Sale_Price", "california": "median_house_value", "diamonds": "price"}
    paths = sorted(shared.glob("*/*.csv*"))
    assert paths
    for path in paths:
        table = pd.read_csv(path)
        target = targets.get(path.name.split(".")[0], table.columns[-1])
        task = {"survived": "classify", "Cover_Type": "classify", "stack.loss": "regress"}.get(
            target
        )
        options = f"--target {target} --n-estimators 2 --max-depth 4" + f" --task {task}" * bool(
            task
        )
        result = run(f"fit extra-trees {path} {options} --out m.wf --json").json
        assert result["rows"] == table[target].notna().sum()
        assert run(f"predict m.wf {path}").stdout.count("\n") == len(table) + 1
