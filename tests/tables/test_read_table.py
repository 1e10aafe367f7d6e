"""Files as people save them give the clean table, or a message with the way out."""

import bz2
import gzip
import lzma
import warnings
from decimal import Decimal

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import feather, parquet

import windfirm as wf
from windfirm.data.tables import delimited, header
from windfirm.data.tables.dates import FORMATS
from windfirm.data.tables.options import Options
from windfirm.data.tables.table import TableFile

CLEAN = (
    "day,city,area,garage\n2021-03-04,Zürich,1071.5,None\n"
    "2021-11-25,Bern,,Double\n1958-01-02,Bern,-3,\n"
)
EXPECTED = pd.DataFrame(
    {
        "day": pd.to_datetime(["2021-03-04", "2021-11-25", "1958-01-02"]).as_unit("us"),
        "city": pd.Categorical(["Zürich", "Bern", "Bern"]),
        "area": [1071.5, np.nan, -3],
        "garage": pd.Categorical(["None", "Double", None]),
    }
)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def with_dates(*dates):
    text = CLEAN
    for old, new in zip(["2021-03-04", "2021-11-25", "1958-01-02"], dates, strict=True):
        text = text.replace(old, new)
    return text


@pytest.fixture
def read(tmp_path):
    def read(content, name="data [1].csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            return wf.read_table(path, **options)

    return read


SAME = {
    "clean": CLEAN,
    "mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2).rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal comma": EUROPEAN,
    "thousands points": EUROPEAN.replace("1071", "1.071"),
    "thousands spaces": EUROPEAN.replace("1071", "1\xa0071"),
    "thousands commas": CLEAN.replace("1071.5", '"1,071.5"'),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "NA": CLEAN.replace("Bern,,", "Bern,NA,"),
    "NA and decimal comma": EUROPEAN.replace("Bern;;", "Bern;#N/A;"),
    "typographic minus": CLEAN.replace("-3", "−3"),
    "decomposed accent": CLEAN.replace("ü", "u\u0308"),
    "day first": with_dates("04/03/2021", "25/11/2021", "02/01/1958"),
    "month first": with_dates("3/4/2021 0:00", "11/25/2021 0:00", "1/2/1958 0:00"),
    "dotted dates": with_dates("04.03.2021", "25.11.2021", "02.01.1958"),
    "month names": with_dates("4 Mar 2021", "25 Nov 2021", "2 Jan 1958"),
    "offsets": with_dates("2021-03-04T01:00+01:00", "2021-11-25T00:00Z", "1958-01-02 00:00"),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_other_spellings_give_the_same_table(read, content):
    pd.testing.assert_frame_equal(read(content), EXPECTED)


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ("Flats, 2021\n\n" + EUROPEAN, "above the header, left out: 2"),
        ("Flats,,,\n,,,\n" + CLEAN, "above the header, left out: 2"),
        (CLEAN.replace("None\n", "None\n\n  \n,,,\n"), "empty rows, left out: 3"),
        (CLEAN + "Total,,1068.5,\n", "left out as a total"),
        (EXPECTED.to_csv(), "row labels"),
    ],
)
def test_what_is_left_out_is_reported(tmp_path, content, note):
    (tmp_path / "a.csv").write_text(content, encoding="utf-8")
    with pytest.warns(UserWarning, match=note):
        pd.testing.assert_frame_equal(wf.read_table(tmp_path / "a.csv"), EXPECTED)


@pytest.mark.parametrize(
    ("content", "message", "options", "expected"),
    [
        ("a,b\n1,0\n?,0\n", "'\\?' in row 2 among numbers", {"missing": "?"}, [1, None]),
        ("a,b\n1,0\nNone,0\n", "missing=\\['None'\\]", {"text": ["a"]}, ["1", "None"]),
        ("a,b\n-,0\n-,0\n-,0\n7,0\n", "'-' in row 1", {"missing": "-"}, [None] * 3 + [7]),
        ("a,b\nDE,0\nNA,0\n", "'NA' in row 2 among text", {"text": "a"}, ["DE", "NA"]),
        ("a,b\nDE,0\nNA,0\n", "missing=\\['NA'\\]", {"missing": "NA"}, ["DE", None]),
        ("a,b\n$5,0\n$6,0\n", "no units", {"text": "a"}, ["$5", "$6"]),
        ("a;b\n1.234;0\n", "decimal=','", {"decimal": ","}, [1234]),
        ('a,b\n"1,234",0\n', "thousands mark", {"decimal": ","}, [1.234]),
        ("a;b\n1.5;0\n1,5;0\n", "one decimal mark", {"text": "a"}, ["1.5", "1,5"]),
        ("a,b\n01/02/2024,0\n", "comes first", {"date_format": "%d/%m/%Y"}, ["2024-02-01"]),
        ("a,b\n31/01/99,0\n", "as a date", {"date_format": "%d/%m/%y"}, ["1999-01-31"]),
        ("a,b\n2024-01-31,0\n2024-02-30,0\n", "'2024-02-30' in row 2", None, None),
        ("a,b\n31/01/2024,0\n30/02/2024,0\n", "'30/02/2024' in row 2", None, None),
        ("a,b\n31/01/2024,0\n15/02/24,0\n", "'15/02/24' in row 2", None, None),
        ("7,x\n8,y\n", "header=False", {"header": False}, [7, 8]),
        ("7,8\n1,2\n", "header=True", {"header": True}, [1]),
        ("x,x\na,b\n1,2\n", "skip=1", {"skip": 1}, [1]),
        ("a,b\né,1\n".encode("cp1252"), "cp1252", {"encoding": "cp1252"}, ["é"]),
        ("a\tb\né\t1\n".encode("utf-16"), "utf-16", {"encoding": "utf-16"}, ["é"]),
        ("a\tb\né\t1\n".encode("utf-16-le"), "utf-16", {"encoding": "utf-16-le"}, ["é"]),
        (b"a,b\n" + b"x,1\n" * 9000 + b"\xe9,1\n", "not utf-8", None, None),
        ("a,b\n1,2\n3\n4,5\n", "1 cells, but the header .* has 2: '3'", None, None),
        ("a,b\n1,2\n3,4,5\n6,7,8\n", "should name the 3 columns", None, None),
        ("a,b\n" + "".join(f"{i} kg,0\n" for i in range(9)), "'0 kg'", None, None),
        ("", "no rows", None, None),
        ("a,b\n", "no rows", None, None),
        ("a,b", "no rows", None, None),
        (gzip.compress(b"a,b", mtime=0), "add .gz", None, None),
        ("column2,,b\n1,2,3\n", "without a name", None, None),
        (b"PK\x03\x04", "save the table as CSV", None, None),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_an_unclear_file_names_the_option_that_settles_it(
    read, content, message, options, expected
):
    with pytest.raises(ValueError, match=message):
        read(content)
    if options:
        column = read(content, **options).iloc[:, 0]
        column = column.astype(str) if "date_format" in options else column
        assert [None if pd.isna(value) else value for value in column] == expected


def test_other_columns_settle_a_mark(read):
    assert read("a;b\n1.234;0,5\n")["a"].tolist() == [1234]
    assert read("a;b\n1.234;0.5\n")["a"].tolist() == [1.234]
    assert read("a,b\n1.234,5\n")["a"].tolist() == [1.234]


def test_levels_flags_and_long_integers_keep_their_meaning(read):
    table = read("class,term,on,id\n1st,36 months,TRUE,9007199254740993\n2nd,60 months,false,1\n")
    assert table.to_dict("list") == {
        "class": ["1st", "2nd"],
        "term": ["36 months", "60 months"],
        "on": [True, False],
        "id": [9007199254740993, 1],
    }


@pytest.mark.parametrize(
    ("usual", "late", "expected"),
    [
        ("0,5", "1.234", 1234),
        ("0,5", "1.5", "one decimal mark"),
        ("0.5", "1,5", "one decimal mark"),
        ("2024-01-31", "2024-02-30", "cannot be read as a date"),
        ("2024-01-31", "2024-02-01T01:00+01:00", pd.Timestamp("2024-02-01")),
    ],
)
def test_cells_below_the_first_lines_are_judged_alike(read, usual, late, expected):
    content = "a;b\n" + f"{usual};0\n" * 300 + f"{late};0\n"
    if isinstance(expected, str):
        with pytest.raises(ValueError, match=expected):
            read(content)
    else:
        assert read(content)["a"].iloc[-1] == expected


def test_a_late_fraction_or_word_is_noticed(read):
    assert read("a\n" + "1\n" * 30_000 + "2.5\n")["a"].iloc[-1] == 2.5
    with pytest.raises(ValueError, match="'oops' in row 30001"):
        read("a\n" + "1\n" * 30_000 + "oops\n")


@pytest.mark.parametrize(
    ("content", "note"),
    [('a,b\n1,"x\n2,y\n', "quote is left open"), ("a,b\nNew,1\nnew.,2\n", "several spellings")],
)
def test_likely_slips_are_reported(read, content, note):
    with pytest.raises(UserWarning, match=note):
        read(content)


numbers = st.floats(allow_nan=False, allow_infinity=False)


@given(st.lists(numbers, min_size=1, max_size=5), st.sampled_from([",.", ";,", "\t.", "\t,"]))
def test_numbers_survive_exactly(values, marks):
    frame = pd.DataFrame({"a": values, "b": 0.5})
    frame.to_csv("memory://numbers.csv", sep=marks[0], decimal=marks[1], index=False)
    pd.testing.assert_frame_equal(wf.read_table("memory://numbers.csv"), frame, check_exact=True)


@pytest.mark.parametrize("form", FORMATS[1::5])
def test_dates_survive_each_format(read, form):
    times = pd.Series(pd.date_range("1958-01-01", periods=99, freq="9871min", unit="us"))
    times = times if ":" in form else times.dt.floor("D")
    content = pd.DataFrame({"a": times.dt.strftime(form), "b": 0}).to_csv(index=False)
    assert read(content)["a"].tolist() == times.tolist()


def test_like_reads_columns_as_before(read):
    train = read("day;code;size\n25/11/2021;A7;0,5\n26/11/2021;?;1\n", missing="?")
    new = read("day;code;size\n01/02/2022;007;1.250\n;?;\n", like=train)
    assert new.iloc[0].tolist() == [pd.Timestamp("2022-02-01"), "007", 1250]
    assert new.iloc[1].isna().all()
    model = wf.ExtraTreesRegressor(1).fit(train, [1, 2])
    new = read("SIZE,note,day,code\n2,x,,007\n", like=model)
    assert (list(new), new["code"][0], new["day"].dtype.kind) == (list(train), "007", "M")
    with pytest.raises(ValueError, match="'big' in row 1 where numbers are expected"):
        read("day,code,size\n2022-01-01,a,big\n", like=model)
    with pytest.raises(ValueError, match="'44260' in row 1, which cannot be read as a date"):
        read("day,code,size\n44260,a,1\n", like=model)


def test_batches_keep_to_one_notation(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "MAX_LINE_BYTES", 16)
    path = tmp_path / "a.csv"

    def column(text):
        path.write_text(text)
        batches = TableFile(str(path), Options()).batches(["a"])
        return [value for table, _ in batches for value in table["a"].to_pylist()]

    assert column("a;b\n" + "0,5;0\n" * 9 + "1.234;0\n" * 9) == [0.5] * 9 + [1234] * 9
    with pytest.raises(ValueError, match="changes its notation"):
        column("a\tb\n" + "1.234\t0\n" * 9 + "1.234,5\t0\n" * 9)


def test_compressed_parquet_and_feather_files(read, tmp_path):
    for module, name in [(gzip, "a.csv.GZ"), (bz2, "a.csv.bz2"), (lzma, "a.csv.xz")]:
        pd.testing.assert_frame_equal(read(module.compress(CLEAN.encode()), name), EXPECTED)
    EXPECTED.set_index(np.array([5, 3, 9])).to_parquet(tmp_path / "a")
    feather.write_feather(EXPECTED, tmp_path / "b")
    with fsspec.open("memory://tables/c", "wb") as file:
        EXPECTED.to_parquet(file)
    for path in (tmp_path / "a", tmp_path / "b", "memory://tables/c"):
        pd.testing.assert_frame_equal(wf.read_table(path), EXPECTED)


@pytest.mark.parametrize("line", [b"1,2\n", b"1 1:2\n"])
def test_a_compressed_file_that_is_cut_short_is_refused(read, line):
    with pytest.raises(ValueError, match="cut short"):
        read(gzip.compress(b"#a,b\n" + line * 20_000)[:-9], "a.gz")


def test_typed_columns_follow_the_options(tmp_path):
    columns = {"zip": [8001, -1], "price": [Decimal("1.5"), None], "tags": [[1], []]}
    parquet.write_table(pa.table(columns), tmp_path / "a")
    table = wf.read_table(tmp_path / "a", columns=["zip", "price"], text="zip")
    assert (table["zip"].tolist(), table["price"][0]) == (["8001", "-1"], 1.5)
    assert wf.read_table(tmp_path / "a", columns="zip", missing=[-1])["zip"].isna().sum() == 1
    with pytest.raises(ValueError, match="'tags' holds list"):
        wf.read_table(tmp_path / "a")


def test_numbers_stored_as_text_are_reported(tmp_path):
    parquet.write_table(pa.table({"price": ["1.5", "NA", "7"]}), tmp_path / "a")
    with pytest.warns(UserWarning, match="'price' that look like numbers"):
        assert wf.read_table(tmp_path / "a")["price"].tolist() == ["1.5", "NA", "7"]


def test_a_parquet_folder_is_read_in_natural_order(tmp_path):
    with pytest.raises(ValueError, match="no Parquet files"):
        wf.read_table(tmp_path)
    (tmp_path / "year=2020").mkdir()
    for part in range(12):
        parquet.write_table(pa.table({"a": [part]}), tmp_path / f"year=2020/part.{part}.parquet")
    assert wf.read_table(tmp_path).to_dict("list") == {"a": [*range(12)], "year": [2020] * 12}


def test_svmlight_becomes_named_columns(read):
    table = read("# title\n2 qid:4 1:0.5\n0 qid:5 3:7 # note\n")
    expected = {"label": [2, 0], "qid": [4, 5], "f1": [0.5, 0], "f2": [0, 0], "f3": [0, 7]}
    assert table.to_dict("list") == expected
    assert read("1 0:3\n", columns=["f0", "f9"]).to_dict("list") == {"f0": [3], "f9": [0]}


def test_every_shared_csv_equals_what_pandas_reads(shared):
    paths = sorted(shared.glob("*/*.csv*"))
    assert paths
    for path in paths:
        ours = wf.read_table(path)
        theirs = pd.read_csv(path, keep_default_na=False, na_values=[""])
        theirs = theirs.apply(lambda cells: cells.str.strip() if cells.dtype == "str" else cells)
        ours = ours.astype(dict.fromkeys(ours.select_dtypes(exclude="number"), "str"))
        pd.testing.assert_frame_equal(ours, theirs, check_exact=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"decimal": "'"}, "decimal must be"),
        ({"delimiter": "::"}, "one ASCII character"),
        ({"skip": -1}, "skip must be"),
        ({"encoding": "klingon"}, "unknown encoding"),
        ({"columns": ["town"]}, "no column 'town'; its columns are 'day'"),
        ({"like": 3}, "like must be"),
    ],
)
def test_bad_options_are_named(read, options, message):
    with pytest.raises(ValueError, match=message):
        read(CLEAN, **options)


def test_input_past_the_limits_is_refused(read):
    with pytest.raises(ValueError, match="line above the limit"):
        read("x" * header.MAX_LINE_BYTES)
    with pytest.raises(ValueError, match="row above the limit"):
        read('a,b\n1,2\n1,"' + "x\n" * 3 * header.MAX_LINE_BYTES)
    with pytest.raises(ValueError, match="100,001 columns"):
        read("a," * 100_000 + "a\n")
    with pytest.raises(FileNotFoundError, match="does not exist"):
        wf.read_table("memory://absent.csv")


def test_cells_that_span_lines_far_down_a_large_file_stay_whole(tmp_path):
    """The quoted cell covers the place where the reader would cut the file."""
    rows = "".join(f"{i},plain\n" for i in range(320_000))
    tall = "7,looks like a row\n" * 20_000
    (path := tmp_path / "notes.csv").write_text(f'n,note\n{rows}1,"{tall}"\n{rows}')
    assert len(rows) < 1 << 22 < len(rows) + len(tall)
    with pytest.warns(UserWarning, match="span lines"):
        table = wf.read_table(path)
    assert (len(table), table["note"][320_000]) == (640_001, tall.strip())


@pytest.mark.parametrize("padded", [False, True])
def test_very_many_levels_are_read_as_typed(tmp_path, padded):
    ids = [f"u{i * 7919 % 50_000}" for i in range(60_000)]
    cells = [*ids[:-1], ids[-1] + " " * padded]
    (path := tmp_path / "ids.csv").write_text("id,n\n" + "".join(f"{each},1\n" for each in cells))
    assert wf.read_table(path)["id"].tolist() == ids


@pytest.mark.parametrize("names", [["id"], ["id", "n", "key"], ["n", "key", "id"]])
def test_very_many_stored_levels_keep_their_places_gaps_and_order(tmp_path, names):
    levels = [f"u{i}" for i in range(40_000, 0, -1)]
    ids = pd.Categorical([None, *levels[::-1]], levels, ordered=True)
    frame = pd.DataFrame({"id": ids, "n": np.arange(len(ids)), "key": ids.as_unordered()})[names]
    frame.to_feather(path := tmp_path / "ids.feather")
    pd.testing.assert_frame_equal(wf.read_table(path), frame)
