"""Saved models come back exactly, and a file that is not right is refused."""

import functools
import io
import json
import os
import pickle
import subprocess
import sys
import zlib

import joblib
import loader_fuzzing
import numpy as np
import pytest
import saved_models
from saved_models import NAMES, answers
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge

import windfirm as wf
from windfirm.atomic import atomic_write
from windfirm.storage import container, state

fit = functools.cache(saved_models.fit)


@pytest.fixture
def path(tmp_path):
    wf.save(fit("ExtraTreesRegressor"), tmp_path / "model.wf")
    return tmp_path / "model.wf"


@pytest.mark.parametrize("name", NAMES)
def test_files_pickles_and_joblib_give_the_same_model(name, tmp_path):
    model = fit(name)
    wf.save(model, tmp_path / "a.wf")
    joblib.dump(model, tmp_path / "a.joblib")
    mapped = joblib.load(tmp_path / "a.joblib", mmap_mode="r")
    for twin in (wf.load(tmp_path / "a.wf"), pickle.loads(pickle.dumps(model)), mapped):
        np.testing.assert_array_equal(answers(twin), answers(model))
        assert (repr(twin), vars(twin).keys()) == (repr(model), vars(model).keys())
        wf.save(twin, tmp_path / "b.wf")
        assert (tmp_path / "b.wf").read_bytes() == (tmp_path / "a.wf").read_bytes()


@pytest.mark.parametrize("name", NAMES)
def test_models_saved_by_earlier_releases_still_answer(name):
    paths = list(saved_models.FOLDER.glob(f"*/{name}.wf"))
    assert paths
    for path in paths:
        expected = np.load(path.with_name("answers.npz"))[name]
        np.testing.assert_allclose(answers(wf.load(path)), expected, rtol=1e-6, atol=1e-9)


def test_odd_parameters_and_labels_survive():
    options = {"max_depth": np.int64(3), "random_state": np.random.default_rng(0)}
    labels = np.array(["2020-01-01", "2021-01-01"], dtype="datetime64[D]")
    model = wf.ExtraTreesClassifier(2, **options).fit([[0], [1]], labels)
    model.note_ = {(1, 2): float("inf"), "record": {3}, "big": np.arange(3, dtype=">i4")}
    wf.save(model, "memory://odd.wf")
    twin = wf.load("memory://odd.wf")
    assert (type(twin.max_depth), twin.random_state) == (np.int64, None)
    assert twin.note_.pop("big").tolist() == [0, 1, 2]
    assert twin.note_ == {(1, 2): np.inf, "record": (3,)}
    np.testing.assert_array_equal(twin.predict([[0], [1]]), labels)


def test_a_plain_column_costs_few_bytes(tmp_path):
    X = np.eye(2, 10_000)
    X[0, 5] = np.nan
    model = wf.ExtraTreesRegressor(1).fit(X, [0, 1])
    wf.save(model, tmp_path / "wide.wf")
    assert wf.load(tmp_path / "wide.wf").schema_ == model.schema_
    # Eight bytes are the column's importance.
    assert max((tmp_path / "wide.wf").stat().st_size, len(pickle.dumps(model))) < 10 * 10_000


def test_what_needs_code_is_sent_to_pickle(path):
    before, bag = path.read_bytes(), wf.BaggingRegressor(Ridge(), 2).fit([[0], [1]], [0, 1])
    for model, message in [(bag, "estimator holds a Ridge"), (Ridge(), "not one of windfirm's")]:
        with pytest.raises(TypeError, match=f"{message}.*pickle"):
            wf.save(model, path)
    with pytest.raises(NotFittedError):
        wf.save(wf.ExtraTreesRegressor(), path)
    assert path.read_bytes() == before


def test_a_newer_pickle_or_file_is_refused(path, monkeypatch):
    with monkeypatch.context() as newer:
        newer.setattr(state, "FORMAT", 3)
        newer.setattr(container, "FORMAT", 3)
        pickled = pickle.dumps(fit("ExtraTreesRegressor"))
        wf.save(fit("ExtraTreesRegressor"), path)
    for load in (lambda: pickle.loads(pickled), lambda: wf.load(path)):
        with pytest.raises(ValueError, match=r"format 3.*upgrade windfirm"):
            load()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda content: content[:-1], "truncated"),
        (lambda content: content[:20], "truncated"),
        (lambda content: content + b"\0", "too long"),
        (lambda content: content.replace(b"Bern", b"Born"), "altered"),
        (lambda content: content[:-1] + bytes([content[-1] ^ 1]), "altered"),
        (lambda content: pickle.dumps(Ridge()), "not a windfirm model"),
    ],
)
def test_a_damaged_file_is_refused(path, change, message):
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(ValueError, match=message):
        wf.load(path)


def test_oversized_and_absent_files_are_refused(path, monkeypatch):
    with pytest.raises(ValueError, match="max_bytes=100"):
        wf.load(path, max_bytes=100)
    with pytest.raises(FileNotFoundError):
        wf.load(path.parent)
    monkeypatch.setattr(container, "MAX_DOCUMENT_BYTES", 100)
    for call in (lambda: wf.load(path), lambda: wf.save(fit("ExtraTreesRegressor"), path)):
        with pytest.raises(ValueError, match="limit of 100"):
            call()


@pytest.mark.parametrize(
    "table", [[["|O", [1]]], [["<f8", [2**39]]], [["<f8", [-1, -1]]], [["<f8"]], "[" * 100_000]
)
def test_a_header_cannot_ask_for_objects_or_memory(path, table):
    text = (
        table if isinstance(table, str) else json.dumps({"arrays": table, "content": 0})
    ).encode()
    sums = len(text), zlib.crc32(text), 8, zlib.crc32(bytes(8))
    path.write_bytes(container.PREAMBLE.pack(container.MAGIC, 1, *sums) + text + bytes(8))
    with pytest.raises(ValueError, match="header is wrong"):
        wf.load(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda model: model.update(estimator="connect"), "unknown estimator"),
        (lambda model: model["attributes"].update(_check_state=None), "replace part of the class"),
        (lambda model: model["attributes"].update(n_features_in_=9), "columns"),
        (lambda model: model["attributes"].pop("schema_"), "columns"),
        (lambda model: model["attributes"].update(extra={"array": 0}), "used twice"),
        (lambda model: model.update(attributes={}), "not fitted"),
    ],
)
def test_a_forged_file_is_checked(path, change, message):
    content = path.read_bytes()
    document, arrays = container.read_container(io.BytesIO(content), "", len(content), 10**9)
    change(document["model"])
    with path.open("wb") as file:
        container.write_container(file, document, arrays)
    with pytest.raises(ValueError, match=f"not a valid model.*{message}"):
        wf.load(path)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(path):
    before = path.read_bytes()

    def interrupted():
        with atomic_write(path) as file:
            file.write(b"half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert (path.read_bytes(), os.listdir(path.parent)) == (before, [path.name])


def test_writing_keeps_links_and_permissions_and_replaces_only_files(path):
    path.chmod(0o600)
    (link := path.with_name("link")).symlink_to(path)
    with atomic_write(link) as file:
        file.write(b"new")
    assert (link.is_symlink(), path.read_bytes(), path.stat().st_mode & 0o777) == (1, b"new", 0o600)
    os.mkfifo(pipe := path.with_name("pipe"))
    for target, message in [(pipe, "a device"), (path.parent / "no" / "a", "does not exist")]:
        with pytest.raises(OSError, match=message):
            wf.save(fit("ExtraTreesRegressor"), target)


@pytest.mark.slow
def test_fuzzing_finds_no_crash_hang_or_wrong_load():
    command = [sys.executable, loader_fuzzing.__file__, "2000"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    assert "damaged and refused: 2000" in done.stdout
