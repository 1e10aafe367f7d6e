"""Rank documents with a line, extra trees, bagged boosted trees and bagged LambdaMART.

    python examples/learning_to_rank.py TRAIN TEST

TRAIN and TEST are SVMlight/LETOR files, such as a fold of MSLR-WEB10K. LambdaMART
needs LightGBM, and the picture matplotlib.
"""

import argparse
import time
from importlib.util import find_spec

from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import windfirm as wf

TREES_PER_BAG = 50


def ensembles(n_trees):
    """Give each model, with the same number of trees in all."""
    bags = {"n_estimators": max(1, n_trees // TREES_PER_BAG), "random_state": 0}
    boosting = {"learning_rate": 0.05, "min_samples_leaf": 20, "max_leaf_nodes": 15}
    boosted = HistGradientBoostingRegressor(
        max_iter=TREES_PER_BAG, early_stopping=False, **boosting
    )
    models = {
        "extra trees": wf.ExtraTreesRegressor(n_trees, random_state=0),
        "bagged boosted trees": wf.BaggingRanker(boosted, **bags),
    }
    if find_spec("lightgbm"):
        from lightgbm import LGBMRanker

        ranker = LGBMRanker(
            n_estimators=TREES_PER_BAG, learning_rate=0.05, num_leaves=15, verbose=-1
        )
        models["bagged LambdaMART"] = wf.BaggingRanker(ranker, **bags)
    else:
        print("LambdaMART is left out: LightGBM is not installed")
    return models


def draw(models, baseline, X, y, groups):
    import matplotlib.pyplot as plt

    figure, ax = plt.subplots(figsize=(6.4, 4), layout="constrained")
    ax.axhline(baseline, color="grey", linestyle="--", label="linear")
    for name, model in models.items():
        size = TREES_PER_BAG if isinstance(model, wf.BaggingRanker) else 1
        wf.plot.score_by_trees(model, X, y, groups=groups, trees_per_member=size, label=name, ax=ax)
    figure.savefig("learning_to_rank.png")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("train")
    parser.add_argument("test")
    parser.add_argument("--trees", type=int, default=500, help="in each ensemble; 500")
    parser.add_argument("--cluster", help="anything that windfirm.connect takes; a local one")
    arguments = parser.parse_args()
    X, y, groups = wf.read_ranking(arguments.train)
    X_test, y_test, test_groups = wf.read_ranking(arguments.test, n_features=X.shape[1])

    def evaluate(name, model, **fit_arguments):
        started = time.perf_counter()
        model.fit(X, y, **fit_arguments)
        seconds = time.perf_counter() - started
        score = wf.ndcg(y_test, model.predict(X_test), test_groups, k=5)
        print(f"{name:<22} NDCG@5 {score:.3f}   fit {seconds:5.1f} s")
        return score

    baseline = evaluate("linear", make_pipeline(StandardScaler(), Ridge()))
    models = ensembles(arguments.trees)
    with wf.connect(arguments.cluster):
        for name, model in models.items():
            queries = {"groups": groups} if isinstance(model, wf.BaggingRanker) else {}
            evaluate(name, model, **queries)
    if find_spec("matplotlib"):
        draw(models, baseline, X_test, y_test, test_groups)


if __name__ == "__main__":
    main()
