"""Small methods on each of the runtime's patterns, which workers can import."""

import os
import signal
import time

import numpy as np
from sklearn.base import RegressorMixin

from windfirm.estimator import Estimator, lazy_rows
from windfirm.runtime import root_seed


def scaled_sum(factor, values, pause=0.0):
    time.sleep(pause)
    return factor * values.sum()


def total(block, pause=0.0):
    time.sleep(pause)
    return block.sum()


def doubled(block):
    return 2 * block


def fail(_):
    raise ZeroDivisionError("from the task")


def kill_own_worker(spec, *_):
    if spec == 1:
        os.kill(os.getpid(), signal.SIGKILL)


def logged(spec, values, folder, pause):
    """Leave one line for each run, so that a test can count the work."""
    time.sleep(pause)
    with open(f"{folder}/runs", "a") as file:
        file.write(f"{spec} {os.getpid()}\n")
    return spec * values.sum()


def held_after(spec, values, folder, count):
    """Be `logged`, but after `count` runs wait for a file named go."""
    (runs := folder / "runs").touch()
    while len(runs.read_text().splitlines()) >= count and not (folder / "go").exists():
        time.sleep(0.01)
    return logged(spec, values, folder, 0.03)


class RunningSums:
    """Each shard adds its part times the sum of all messages so far."""

    def __init__(self, pause=0.0):
        self.pause = pause
        self.factor = 0.0

    def open(self, part, spread):
        return {"part": part, "sum": 0.0}

    def advance(self, message, spread):
        self.factor += sum(spread(np.sum, [message]))
        return self.factor

    def step(self, state, message, spread):
        time.sleep(self.pause)
        state["sum"] += self.factor * state["part"].sum()
        return state["sum"], os.getpid()


class Means(RegressorMixin, Estimator):
    """Keeps the data as a driver would see it, and predicts the sum of the coded features."""

    def __init__(self, n_jobs=None, verbose=False):
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X, y, sample_weight=None):
        with self._training(X, y, sample_weight) as data:
            self.seen_ = data.executor.fetch(data.parts(1)[0])
        return self

    @lazy_rows
    def predict(self, X):
        return np.nansum(self._features(X, new_gaps=False), axis=1)

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def draw(seed, folder, pause):
    logged(0, np.zeros(1), folder, pause)
    return np.random.default_rng(seed).random()


class Draws(Estimator):
    """Forty slow random members, each of which leaves a line in `folder`."""

    def __init__(self, folder, pause=0.0, random_state=None, n_jobs=None, verbose=False):
        self.folder = folder
        self.pause = pause
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X, y):
        with self._training(X, y) as data:
            seeds = root_seed(self.random_state).spawn(40)
            members = {}
            data.executor.offer_partial(lambda: dict(members))
            members.update(
                data.executor.stream(draw, seeds, self.folder, self.pause, label="draws")
            )
            self.seeds_, self.members_ = seeds, members
        return self
