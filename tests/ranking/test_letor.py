"""Ranking files, real and awkward."""

import gzip

import fsspec
import numpy as np
import pytest
from sklearn.datasets import load_svmlight_file

import windfirm as wf
from windfirm.data.tables import svmlight


@pytest.mark.parametrize(
    ("name", "shape", "n_queries"),
    [
        ("mslr_train.txt.gz", (5000, 136), 43),
        ("mslr_test.txt.gz", (5000, 136), 43),
        ("mq2008_train.txt.gz", (9630, 46), 471),
        ("mq2008_test.txt.gz", (2874, 46), 156),
        ("rank.train.gz", (3005, 300), 201),
        ("rank.test.gz", (768, 300), 50),
    ],
)
def test_real_files_equal_one_whole_read(shared, name, shape, n_queries):
    path = shared / "ranking" / name
    X, y, groups = wf.read_ranking(path)
    whole, labels, ids = load_svmlight_file(path, zero_based=False, query_id=True)
    if not len(ids):
        ids = np.repeat(np.arange(n_queries), np.loadtxt(path.with_suffix(".query"), dtype=int))
    assert (X.shape, len(set(groups))) == (shape, n_queries)
    np.testing.assert_array_equal(X, whole.toarray())
    np.testing.assert_array_equal(y, labels)
    np.testing.assert_array_equal(groups, ids)


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.setattr(svmlight, "BLOCK_BYTES", 12)

    def write(text, sizes=None):
        if sizes is not None:
            (tmp_path / "data [1].query").write_text(sizes)
        path = tmp_path / "data [1].gz"
        path.write_bytes(gzip.compress(text.encode()))
        return path

    return write


@pytest.mark.parametrize("sparse", [False, True])
def test_marks_comments_blank_lines_and_absent_last_features(write, sparse):
    path = write("\ufeff# a long title line\r\n2 qid:9 2:5 \r\n\r\n0 qid:4 1:1 #doc 3:3\r\n1 qid:9")
    X, y, groups = wf.read_ranking(path, n_features=3, sparse=sparse, dtype=np.float32)
    assert X.dtype == np.float32
    assert (X.toarray() if sparse else X).tolist() == [[0, 5, 0], [1, 0, 0], [0, 0, 0]]
    assert (y.tolist(), groups.tolist()) == ([2, 0, 1], [9, 4, 9])


def test_side_file_gives_the_queries(write):
    assert wf.read_ranking(write("1 1:1\n" * 5, "2\r\n3\r\n"))[2].tolist() == [0, 0, 1, 1, 1]


def test_zero_based_file_without_queries_at_a_url():
    with fsspec.open("memory://ranking/plain.txt", "w") as file:
        file.write("1 0:3 1:4\n")
    X, _, groups = wf.read_ranking("memory://ranking/plain.txt", zero_based=True)
    assert (X.tolist(), groups) == ([[3, 4]], None)


@pytest.mark.parametrize(
    ("text", "sizes", "options", "message"),
    [
        ("", None, {}, "no rows"),
        ("1 1:1\n" * 4 + "1 1:x\n", None, {}, "line 5 of .*'1 1:x'"),
        ("1 qid:1 1:1\n1 1:1\n", None, {}, "some lines only"),
        ("1 0:1\n", None, {}, "zero_based=True"),
        ("1 4:1\n", None, {"n_features": 3}, "4 features, more than n_features=3"),
        ("1 2000000000:1\n", None, {}, "sparse=True"),
        ("1 1:1\n", "2\n", {}, "add up to 2, but .* has 1 rows"),
        ("1 1:1\n", "one\n", {}, "number of rows of each query"),
        ("1 1:1\n", None, {"dtype": int}, "float32 or float64"),
    ],
)
def test_bad_files_are_explained(write, text, sizes, options, message):
    with pytest.raises(ValueError, match=message):
        wf.read_ranking(write(text, sizes), **options)


def test_an_endless_line_is_refused(write, monkeypatch):
    monkeypatch.setattr(svmlight, "MAX_LINE_BYTES", 100)
    with pytest.raises(ValueError, match="limit of 100 bytes"):
        wf.read_ranking(write("1" * 1000))
