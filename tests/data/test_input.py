import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError
from toy_methods import Means

import windfirm as wf
from windfirm.data import UNSEEN, Column, Needs
from windfirm.data.features import encode, learn
from windfirm.data.targets import check_target, check_weight

NAN = np.nan
ANY = Needs(allow_nan=True, sparse=True)
TABLE = {
    "size": [1.5, None, 3.0],
    "count": [1, 2, None],
    "flag": [True, False, True],
    "town": ["b", None, "None"],
    "day": [dt.date(1969, 12, 31), dt.date(1970, 1, 2), None],
    "time": [
        dt.datetime(1970, 1, 1, 0, 0, 1, 500_000),
        None,
        dt.datetime(2023, 11, 14, 22, 13, 20),
    ],
    "wait": [dt.timedelta(minutes=1), dt.timedelta(0), None],
    "clock": [dt.time(1), dt.time(0, 1), None],
    "price": [Decimal("1.25"), Decimal("2.50"), None],
}
CODED = [
    [1.5, 1, 1, 1, -86400, 1.5, 60, 3600, 1.25],
    [NAN, 2, 0, NAN, 86400, NAN, 0, 60, 2.5],
    [3, NAN, 1, 0, NAN, 1.7e9, NAN, NAN, NAN],
]
LIBRARIES = [pd.DataFrame, pl.DataFrame, pa.table]


@pytest.mark.parametrize("make", LIBRARIES)
def test_every_library_gives_the_same_codes(make):
    X, schema = learn(make(TABLE), ANY)
    np.testing.assert_array_equal(X, CODED)
    assert schema.columns[2:5] == (
        Column("flag"),
        Column("town", "category", ("None", "b"), True),
        Column("day", "date", (), True),
    )
    for other in LIBRARIES:
        np.testing.assert_array_equal(encode(other(TABLE), ANY, schema)[0], CODED)


@pytest.mark.parametrize(
    "column",
    [
        pd.Categorical(["b", "a", None], categories=["z", "b", "a"]),
        pd.array(["b", "a", None], dtype="string"),
        pd.Series(["b", "a", NAN], dtype=object),
        pl.Series(["b", "a", None], dtype=pl.Categorical),
        pl.Series(["b", "a", None], dtype=pl.Enum(["z", "b", "a"])),
        pa.chunked_array(
            [pa.array(["b"]).dictionary_encode(), pa.array(["a", None]).dictionary_encode()]
        ),
    ],
)
def test_levels_are_the_sorted_values_that_occur(column):
    make = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "pyarrow": pa.table}
    X, schema = learn(make[type(column).__module__.split(".")[0]]({"c": column}), ANY)
    assert schema.columns[0].levels == ("a", "b")
    np.testing.assert_array_equal(X[:, 0], [1, 0, NAN])


def test_a_level_is_matched_by_its_text_and_a_new_one_is_unseen():
    schema = learn(pd.DataFrame({"zone": pd.Categorical([10, 2])}), ANY)[1]
    X = encode(pd.DataFrame({"zone": [2.0, NAN, 10.0, 7.0]}), ANY, schema)[0]
    np.testing.assert_array_equal(X[:, 0], [1, NAN, 0, UNSEEN])


def test_time_zones_give_the_instant():
    noon = pd.to_datetime(["1970-01-01 12:00"]).tz_localize("Etc/GMT-2")
    assert learn(pd.DataFrame({"t": noon}), ANY)[0].item() == 10 * 3600


@pytest.mark.parametrize(
    ("X", "expected"),
    [
        (np.ma.array([[1, 2]], mask=[[0, 1]]), [[1, NAN]]),
        (np.array([["1970-01-02", "NaT"]], dtype="datetime64[D]"), [[86400, NAN]]),
        (np.array([[255, 0]], dtype=np.uint8), [[255, 0]]),
        (
            pd.DataFrame({"a": pd.array([1, None], dtype="Int64"), "b": [1.0, 2]}),
            [[1, 1], [NAN, 2]],
        ),
        (pd.DataFrame({"a": np.float32([1]), "b": np.int32([2**24 + 1])}), [[1, 2**24 + 1]]),
        (pl.DataFrame({"a": np.float32([1]), "b": np.int32([2**24 + 1])}), [[1, 2**24 + 1]]),
        (pd.DataFrame({"a": pd.Series([1, 2.5, None], dtype=object)}), [[1], [2.5], [NAN]]),
    ],
)
def test_values_are_kept_exactly(X, expected):
    np.testing.assert_array_equal(learn(X, ANY)[0], expected)


@pytest.mark.parametrize("order", "CF")
def test_float_arrays_are_not_copied(order):
    X = np.ones((4, 3), dtype=np.float32, order=order)
    assert learn(X, ANY)[0] is X


def test_repeated_sparse_entries_are_summed_in_a_copy():
    X = sparse.csr_array(([1.0, 2.0, NAN], [0, 0, 1], [0, 2, 3]))
    coded, schema = learn(X, ANY)
    assert (coded.nnz, coded[0, 0], X.nnz) == (2, 3, 3)
    assert [column.has_missing for column in schema.columns] == [False, True]


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (pd.DataFrame({"a": [1, 2], "b": [1, np.inf]}), "column 'b' holds infinity"),
        (pd.DataFrame({"a": [1, 2], "b": ["x", None]}), "column 'b' has missing values"),
        (np.pad([[NAN]], ((300_000, 0), (1, 0))), "column 'x1' has missing values"),
        (pd.DataFrame({"price": [1.5, "n/a"]}), "column 'price' mixes .* 'n/a'"),
        (pl.DataFrame({"tags": [[1], [2]]}), "column 'tags' holds"),
        (pd.DataFrame({"a": []}), "0 rows"),
        ([["a", 1.0]], "text columns work when X is a pandas"),
    ],
)
def test_bad_features_are_named(X, message):
    with pytest.raises(ValueError, match=message):
        learn(X, Needs())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X: X[["b", "a"]], "column 'b' stands where 'a' stood"),
        (lambda X: X.rename(columns={"a": "A"}), "it lacks 'a', and it adds 'A'"),
        (lambda X: X.assign(a=["1", "2"]), "column 'a' holds text, such as '1', but held numbers"),
        (lambda X: X.assign(a=[1, NAN]), "column 'a' has missing values .* had none"),
        (lambda X: np.zeros((2, 2)), "column 'b' held categories"),
        (lambda X: np.zeros((2, 3)), "X has 3 features"),
    ],
)
def test_other_columns_at_predict_are_refused(change, message):
    X = pd.DataFrame({"a": [1.0, 2.0], "b": ["u", "v"]})
    with pytest.raises(ValueError, match=message):
        Means().fit(X, [0, 1]).predict(change(X))


def test_integer_column_names_work_and_keep_their_order():
    X = pd.DataFrame(np.eye(2))
    model = Means().fit(X, [0, 1])
    assert not hasattr(model, "feature_names_in_")
    assert list(model.predict(X)) == [1, 1]
    with pytest.raises(ValueError, match="stands where"):
        model.predict(X[[1, 0]])


def test_a_failed_fit_leaves_the_last_one_whole():
    model = Means()
    with pytest.raises(NotFittedError):
        model.predict([[1.0]])
    model.fit(pd.DataFrame({"a": [1.0]}), [1])
    with pytest.raises(KeyboardInterrupt), model._training(np.eye(2), [0, 1]):
        raise KeyboardInterrupt
    assert (model.n_features_in_, list(model.feature_names_in_)) == (1, ["a"])


@pytest.mark.parametrize(
    "y",
    [["b", "a", "b"], pd.Series(["b", "a", "b"]), pl.Series([True, False, True]), [5.0, 2.0, 5.0]],
)
def test_classes_are_sorted_and_keep_their_values(y):
    codes, classes = check_target(y, 3, Needs(classes=True))
    assert list(codes) == [1, 0, 1]
    assert list(classes[codes]) == list(y)


@pytest.mark.parametrize(
    ("y", "classes", "message"),
    [
        ([1.0, NAN], False, "missing .* first in row 1"),
        (np.ma.array([1.0, 2.0], mask=[1, 0]), False, "missing .* first in row 0"),
        (["a", "b"], False, "must hold numbers"),
        (np.array([1, 2], dtype="datetime64[D]"), False, "holds dates"),
        ([1.0], False, "X has 2 rows, but y has the shape"),
        (["a", None], True, "missing .* first in row 1"),
        (np.array(["a", 1], dtype=object), True, "mixes kinds"),
        ([0.5, 1.0], True, "continuous"),
    ],
)
def test_bad_targets_are_explained(y, classes, message):
    with pytest.raises(ValueError, match=message):
        check_target(y, 2, Needs(classes=classes))


@pytest.mark.parametrize(
    ("weight", "message"), [([1, -1], "negative in row 1"), ([0, 0], "zero"), ([1], "shape")]
)
def test_bad_weights_are_explained(weight, message):
    with pytest.raises(ValueError, match=message):
        check_weight(weight, 2)


@pytest.mark.parametrize("name", ["EarthRegressor", "RandomForestRegressor", "ExtraTreesRegressor"])
def test_a_text_column_that_was_empty_at_fit_takes_text_later(name, tmp_path):
    X = pd.DataFrame({"x": np.arange(30.0), "note": pd.Series([None] * 30, dtype="str")})
    wf.save(getattr(wf, name)().fit(X, X.x), tmp_path / "model")
    model = wf.load(tmp_path / "model")
    np.testing.assert_array_equal(model.predict(X.assign(note="new")), model.predict(X))


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float32])
@pytest.mark.parametrize("values", [[0, 1], [1, 1], [9, 0, 3], [-2, 5], [70_000, 2]])
def test_whole_labels_are_coded_by_their_order(values, dtype):
    labels = np.array(values * 3).astype(dtype)
    codes, classes = check_target(labels, len(labels), Needs(classes=True))
    expected, places = np.unique(labels, return_inverse=True)
    assert (classes.dtype, codes.dtype) == (labels.dtype, np.int32)
    assert (classes.tolist(), codes.tolist()) == (expected.tolist(), places.tolist())
