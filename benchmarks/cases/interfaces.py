"""The methods through a cluster, the command line and a grid search."""

import atexit
import subprocess
import sys
from functools import partial

import numpy as np

import windfirm as wf
from benchmarks.case import Case, RScript, Trial
from benchmarks.cases import earth, files, forest, theilsen
from benchmarks.forest_data import clusters, friedman

SPLINES = {"max_degree": 2, "max_terms": 41, "thresh": 0}


def on_workers(contender, data):
    """Starting the cluster is not timed; sending the data and the model is."""
    atexit.register(wf.connect(n_workers=2, threads_per_worker=1).close)
    trial = contender(data)
    trial.warm_up = trial.run
    return trial


def cluster_case(title, data, metric, ours, peers, target=2):
    """The peers run as they do best on the same two cores: without a cluster."""
    ours = partial(on_workers, ours)
    return Case(f"interfaces two workers, {title}", data, metric, ours, peers, {"fastest": target})


def forest_on_workers(title, name, trees, data, peer):
    local = forest.case(title, name, trees, data, (peer,))
    return cluster_case(
        f"{title}, {name}, {trees} trees", data, local.metric, local.ours, local.peers
    )


FIT_BY_HAND = """
import sys, windfirm as wf
from pyarrow import csv
table = csv.read_csv(sys.argv[1])
wf.save(wf.{}.fit(table.drop_columns("y"), table["y"]), sys.argv[2])
"""
PREDICT_BY_HAND = """
import sys, pyarrow as pa, windfirm as wf
from pyarrow import csv
predicted = wf.load(sys.argv[1]).predict(csv.read_csv(sys.argv[2]).drop_columns("y"))
csv.write_csv(pa.table({"prediction": predicted}), sys.argv[3])
"""
# Fits so small that they cannot hide the reading.
COMMANDS = {
    "extra-trees": (
        ["--n-estimators", "4", "--max-depth", "8"],
        "ExtraTreesRegressor(4, max_depth=8, random_state=0)",
    ),
    "earth": ([], "EarthRegressor()"),
    "theil-sen": (
        ["--max-subpopulation", "10000"],
        "TheilSenRegressor(max_subpopulation=10000, random_state=0)",
    ),
}


def python(*arguments):
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


def fit_command(data, model, by_hand):
    small, out = files.table_file(data | {"repeats": 1}), files.scratch("model.wf")
    options, estimator = COMMANDS[model]

    def run(path):
        ours = ["-m", "windfirm", "fit", model, path, "--target", "y", *options, "--out", out]
        python(*(["-c", FIT_BY_HAND.format(estimator), path, out] if by_hand else ours))

    def score(_):
        table = wf.read_table(small)
        return wf.load(out).score(table.drop(columns="y"), table["y"])

    # The first process to touch gigabytes of a virtual machine pays seconds for them.
    whole = partial(run, files.table_file(data))
    return Trial(whole, score, whole)


def predict_command(data, by_hand):
    small, out = files.table_file(data | {"repeats": 1}), files.scratch("out.csv")
    table, model = wf.read_table(small), files.scratch("model.wf")
    fitted = wf.ExtraTreesRegressor(20, max_depth=8, random_state=0)
    wf.save(fitted.fit(table.drop(columns="y"), table["y"]), model)

    def run(path):
        ours = ["-m", "windfirm", "predict", model, path, "--out", out]
        python(*(["-c", PREDICT_BY_HAND, model, path, out] if by_hand else ours))

    def score(_):
        return wf.read_table(out)["prediction"].mean()

    return Trial(partial(run, files.table_file(data)), score, partial(run, small))


def command_case(title, megabytes, metric, command):
    peers = {"pyarrow and the same calls": partial(command, by_hand=True)}
    data, ours = partial(files.table_text, megabytes), partial(command, by_hand=False)
    name = f"interfaces command line, {title}, {megabytes:,} MB of CSV"
    return Case(name, data, metric, ours, peers, {"fastest": files.BOUND})


def searching(make, grid, jobs, data):
    """Everyone searches in the way that suits them: `jobs` processes, or their own threads."""
    from sklearn.model_selection import GridSearchCV

    search = GridSearchCV(make(), grid, n_jobs=jobs)
    return Trial(
        lambda: search.fit(data["X"], data["y"]),
        lambda fitted: fitted.score(data["X_test"], data["y_test"]),
    )


def search_case(title, grid, ours, peers):
    fits = 5 * int(np.prod([len(values) for values in grid.values()]))
    return Case(
        f"interfaces grid search, {fits} fits of 500 x 10, {title}",
        partial(friedman, 500, 10, dtype=np.float64),
        "R²",
        partial(searching, ours, grid, None),
        {name: partial(searching, make, grid, 2) for name, make in peers.items()},
        {"fastest": 2},
    )


def their_forest(library):
    return forest.make(library, forest.RF, 50).set_params(n_jobs=1)


def their_line():
    from sklearn.linear_model import TheilSenRegressor

    return TheilSenRegressor(random_state=0)


def their_splines():
    from pyearth import Earth

    return Earth()


CASES = [
    cluster_case(
        "Theil–Sen, 100,000 x 10",
        partial(theilsen.plane, 100_000, 10),
        theilsen.ERROR,
        theilsen.ours,
        {"scikit-learn": partial(theilsen.scikit_learn, n_jobs=2)},
    ),
    cluster_case(
        "Earth, 60,000 x 20, 41 terms",
        partial(earth.friedman, 60_000),
        "R²",
        partial(earth.ours, "fit", SPLINES),
        {"R earth": RScript("earth.R", "fit", "degree = 2, nk = 41, thresh = 0")},
    ),
    forest_on_workers("100,000 x 20", forest.RF, 60, partial(friedman, 100_000, 20), forest.INTEL),
    forest_on_workers(
        "100,000 x 50", forest.ETC, 170, partial(clusters, 100_000, 50, 3), forest.SKLEARN
    ),
    cluster_case(
        "bagging 10 trees, 160,000 x 20",
        partial(friedman, 160_000, 20),
        "R²",
        partial(files.bagging, library="windfirm", member="trees"),
        {"the members' own fits": partial(files.members_alone, member="trees")},
        files.BOUND,
    ),
    command_case("fit extra-trees", 1000, "R²", partial(fit_command, model="extra-trees")),
    command_case("fit earth", 200, "R²", partial(fit_command, model="earth")),
    command_case("fit theil-sen", 200, "R²", partial(fit_command, model="theil-sen")),
    command_case("predict", 200, "mean", predict_command),
    search_case(
        "random forests of 50 trees",
        {"max_features": [0.3, 0.6, 1.0], "min_samples_leaf": [1, 3, 10]},
        partial(forest.make, forest.OURS, forest.RF, 50),
        {library: partial(their_forest, library) for library in forest.TWO},
    ),
    search_case(
        "Theil–Sen",
        {"max_subpopulation": [1000, 3000], "fit_intercept": [True, False]},
        lambda: wf.TheilSenRegressor(random_state=0),
        {"scikit-learn": their_line},
    ),
    search_case(
        "Earth",
        {"max_degree": [1, 2], "penalty": [2.0, 3.0]},
        lambda: wf.EarthRegressor(),
        {"py-earth2": their_splines},
    ),
]
