import os
import stat
import subprocess
import sys
from concurrent.futures import CancelledError

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import toy_methods as toy
from real_clusters import until
from sklearn.linear_model import Ridge

import windfirm as wf

X, y = np.arange(12.0).reshape(6, 2), np.arange(6.0)


def count_runs(folder):
    return len((folder / "runs").read_text().splitlines()) if (folder / "runs").exists() else 0


@pytest.fixture(params=["threads", "cluster"])
def anywhere(request):
    if request.param == "cluster":
        request.getfixturevalue("cluster")


@pytest.mark.usefixtures("anywhere")
def test_a_job_returns_at_once_and_fits_a_copy(tmp_path):
    estimator = toy.Draws(tmp_path, pause=0.02, random_state=0)
    job = wf.submit(estimator, X, y)
    ended = []
    job.add_done_callback(ended.append)
    assert not job.done()
    with pytest.raises(TimeoutError):
        job.result(0.01)
    model = job.result()
    assert not hasattr(estimator, "members_")
    assert model.members_ == toy.Draws(tmp_path, random_state=0).fit(X, y).members_
    assert until(lambda: ended) == [job]
    assert (job.progress.stage, job.progress.fraction) == ("finished", 1)
    assert repr(job) == "<Job Draws: finished 40/40>"
    assert job.partial() is model
    assert not job.cancel()


@pytest.mark.usefixtures("anywhere")
def test_a_cancelled_job_keeps_its_finished_members(tmp_path):
    job = wf.submit(toy.Draws(tmp_path, pause=0.1), X, y)
    until(lambda: job.progress.done >= 2)
    assert job.cancel()
    with pytest.raises(CancelledError):
        job.result()
    assert 2 <= len(job.partial()) <= count_runs(tmp_path) < 40


def test_a_failed_job_raises_its_error():
    job = wf.submit(toy.Means(), X, y, sample_weight=-y)
    with pytest.raises(ValueError, match="negative"):
        job.result()
    with pytest.raises(ValueError, match="no partial model"):
        job.partial()


def test_a_checkpoint_resumes_after_the_client_was_killed(tmp_path):
    folder = tmp_path / "checkpoint"
    script = f"""
import numpy as np, toy_methods as toy, windfirm as wf
X, y = np.arange(12.0).reshape(6, 2), np.arange(6.0)
wf.submit(toy.Draws({str(tmp_path)!r}, 0.05, n_jobs=1), X, y, checkpoint={str(folder)!r}).result()
"""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([sys.executable, "-c", script], env=environment) as client:
        until(lambda: count_runs(tmp_path) >= 20)
        client.kill()
    model = wf.submit(toy.Draws(str(tmp_path), 0.05), X, y, checkpoint=folder).result()
    assert count_runs(tmp_path) <= 41
    assert model.members_ == {
        i: np.random.default_rng(s).random() for i, s in enumerate(model.seeds_)
    }
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700


TABLE = {"a": [1.0, 2, 3, 4, 5, 6], "b": list("uvwuvw")}
OTHER = {"a": [1.0, 2, 3, 4, 5, 6], "b": list("uvwuvv")}


@pytest.mark.parametrize(
    "make", [pd.DataFrame, pl.DataFrame, lambda table: dd.from_pandas(pd.DataFrame(table), 2)]
)
def test_a_checkpoint_of_another_fit_is_refused(tmp_path, make):
    def fit(table=TABLE, target=y, **parameters):
        estimator = toy.Draws(tmp_path, **parameters)
        return wf.submit(estimator, make(table), target, checkpoint=f"memory://{tmp_path}").result()

    assert fit().members_ == fit(n_jobs=1).members_
    assert count_runs(tmp_path) == 40
    for change, name in [
        ({"table": OTHER}, "X"),
        ({"target": -y}, "y"),
        ({"pause": 0.001}, "pause"),
    ]:
        with pytest.raises(ValueError, match=f"another fit: it differs in {name};"):
            fit(**change)


def test_a_damaged_checkpoint_names_the_file(tmp_path):
    folder = tmp_path / "checkpoint"
    wf.submit(toy.Draws(tmp_path), X, y, checkpoint=folder).result()
    (victim,) = folder.glob("*/7")
    victim.write_bytes(victim.read_bytes()[:-1])
    with pytest.raises(ValueError, match="/7 is damaged"):
        wf.submit(toy.Draws(tmp_path), X, y, checkpoint=folder).result()


def test_other_estimators_run_as_jobs_but_without_a_checkpoint(tmp_path):
    assert wf.submit(Ridge(), X, y).result().score(X, y) > 0.99
    with pytest.raises(ValueError, match="not with Ridge"):
        wf.submit(Ridge(), X, y, checkpoint=tmp_path)


@pytest.mark.slow
def test_a_notebook_shows_live_bars_for_jobs_and_verbose_fits(tmp_path):
    nbformat = pytest.importorskip("nbformat")
    nbclient = pytest.importorskip("nbclient")
    cells = [
        f"import sys; sys.path[:] = {sys.path!r}; import toy_methods as toy, windfirm as wf",
        f"job = wf.submit(toy.Draws({str(tmp_path)!r}, 0.05), [[1.0]], [1.0]); job",
        "job.result(); import time; time.sleep(0.2)",
        f"toy.Draws({str(tmp_path)!r}, verbose=True).fit([[1.0]], [1.0]);",
    ]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    nbclient.execute(notebook, cwd=tmp_path)
    bars = [notebook.cells[i].outputs[0].data["text/html"] for i in (1, 3)]
    assert bars[0] == '<progress value="1.000"></progress> Draws: finished 40/40'
    assert bars[1] == '<progress value="1.000"></progress> draws 40/40'
