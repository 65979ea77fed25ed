"""Lines and Csv, against Python's csv module, and on files as people save them."""

import csv
import gzip
import io
import pickle
import re

import numpy as np
import pytest
import shardline as sl
from builders import write
from hypothesis import given
from hypothesis import strategies as st

FIELDS = {"n": sl.Int("id"), "x": sl.Float("price", dtype="float64"), "text": sl.Text("note")}
CLEAN = 'id,price,note\n1,2.5,café\n2,-0.25,"a, ""b"""\n3,1200,z\n'
EXPECTED = {"n": [1, 2, 3], "x": [2.5, -0.25, 1200], "text": ["café", 'a, "b"', "z"]}
SEMICOLONS = 'id;price;note\n1;2,5;café\n2;-0,25;"a, ""b"""\n3;1200;z\n'


def table(folder, content, fields=FIELDS, **options):
    path = write(folder / "a.csv", content.encode() if isinstance(content, str) else content)
    [batch] = sl.Loader(sl.Csv(path, **options), fields, 100)
    return {name: list(column) for name, column in batch.items()}


SAVED = {
    "clean": (CLEAN, {}),
    "bom": (CLEAN.encode("utf-8-sig"), {}),
    "crlf": (CLEAN.replace("\n", "\r\n"), {}),
    "cr": (CLEAN.replace("\n", "\r"), {}),
    "no last line break": (CLEAN.rstrip(), {}),
    "utf-16": (CLEAN.encode("utf-16"), {}),
    "utf-16 big-endian": (("\ufeff" + CLEAN).encode("utf-16-be"), {}),
    "gzip": (gzip.compress(CLEAN.encode()), {}),
    "semicolons": (SEMICOLONS.replace("2,5", "2.5").replace("0,25", "0.25"), {}),
    "tabs": (SEMICOLONS.replace(";", "\t").replace("2,5", "2.5").replace("0,25", "0.25"), {}),
    "excel's first line": ("sep=,\n" + CLEAN, {}),
    "empty rows": ("\n" + CLEAN.replace("\n2", "\n\n,,\n  \n2") + "\n,,\n", {}),
    "another case": (CLEAN.replace("id,price", "ID,Price"), {}),
    "spaces": (CLEAN.replace("id,price,", "id, price, ").replace("1200,z", " 1200, z"), {}),
    "trailing delimiters": (CLEAN.replace("\n", ",\n"), {}),
    "joined exports": (CLEAN.replace("\n3", '\n\ufeff"ID",price,note\n3'), {}),
    "joined files": (CLEAN.replace("\n3", "\nid,price,note\n3"), {}),
}
AMBIGUOUS = {
    "decimal commas": (SEMICOLONS, {"decimal": ","}),
    "grouped digits": (CLEAN.replace("1200", '"1,200"'), {"thousands": ","}),
    "title": ("Prices of May\n\n" + CLEAN, {"skip": 2}),
    "title with delimiters": ("Prices of May,,\n" + CLEAN, {"skip": 1}),
    "no header": (CLEAN.partition("\n")[2], {"names": ["id", "price", "note"]}),
    "cp1252": (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
    "utf-16 without a mark": (CLEAN.encode("utf-16-le"), {"encoding": "utf-16-le"}),
}


@pytest.mark.parametrize("name", SAVED | AMBIGUOUS)
def test_a_file_as_people_save_it_gives_the_clean_files_result(tmp_path, name):
    content, options = (SAVED | AMBIGUOUS)[name]
    assert table(tmp_path, content, **options) == EXPECTED


@pytest.mark.parametrize("name", AMBIGUOUS)
def test_an_ambiguous_file_names_the_option_to_set(tmp_path, name):
    content, [option] = AMBIGUOUS[name]
    with pytest.raises(sl.DataError, match=rf"a\.csv.*{option}="):
        table(tmp_path, content)


@pytest.mark.parametrize(
    "files",
    [
        ["Sales\nprice;city\n1;x\n"],
        ["Sales,May\nprice,city\n1,x\n"],
        ["1.5,Rome\n2.5,Oslo\n"],
        ["prise,city\n1,x\n"],
        ["price,city\n1,x\n", "2,y\n3,z\n"],
    ],
)
def test_defaults_do_not_hide_a_wrong_header(tmp_path, files):
    data = sl.Csv([write(tmp_path / f"{n}.csv", text.encode()) for n, text in enumerate(files)])
    fields = {"price": sl.Float("price", default=0), "city": sl.Text("city", default="")}
    with pytest.raises(sl.DataError, match=rf"{len(files) - 1}\.csv.*'price' is missing.*skip="):
        sl.Loader(data[:1], fields, 1, on_error="skip")


def test_a_default_stands_in_for_a_column_that_only_some_files_have(tmp_path):
    data = sl.Csv([write(tmp_path / "0", b"a\n1\n"), write(tmp_path / "1", b"a,b\n2,3\n")])
    [batch] = sl.Loader(data, {"a": sl.Int("a"), "b": sl.Int("b", default=0)}, 2)
    assert batch["b"].tolist() == [0, 3]


@pytest.mark.parametrize(
    ("cell", "options"),
    [
        ("1234,5", {"decimal": ","}),
        ("1 234.5", {"thousands": " "}),
        ("1\u202f234.5", {"thousands": " "}),
        ("1'234.5", {"thousands": "'"}),
    ],
)
def test_a_single_column_of_numbers_as_countries_write_them(tmp_path, cell, options):
    content, price = f'price\n{cell}\n""\n', {"x": sl.Float("price", default=0)}
    assert table(tmp_path, content, price, **options) == {"x": [1234.5, 0]}
    with pytest.raises(sl.DataError, match=f"{next(iter(options))}="):
        table(tmp_path, content, price)


def test_a_list_keeps_its_commas_and_a_byte_order_is_not_guessed(tmp_path):
    pair = {"x": sl.Float("x", shape=2)}
    assert table(tmp_path, "x;y\n[1,5];0\n", pair, decimal=",")["x"][0].tolist() == [1, 5]
    assert table(tmp_path, CLEAN.encode("utf-16"), encoding="utf-16") == EXPECTED
    with pytest.raises(sl.DataError, match="utf-16-be"):
        table(tmp_path, CLEAN.encode("utf-16-be"), encoding="utf-16")


def test_a_point_that_may_group_digits_is_not_guessed(tmp_path):
    content, price = "id;price\n1;1.200\n", {"x": sl.Float("price", dtype="float64")}
    with pytest.raises(sl.DataError, match=r"1\.200.*decimal="):
        table(tmp_path, content, price)
    assert table(tmp_path, content, price, decimal=".") == {"x": [1.2]}
    assert table(tmp_path, content, price, decimal=",", thousands=".") == {"x": [1200]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1,2\n3\n", "offset 8.*1 cells"),
        ("a,b\n1,2\n3,4,5\n", "3 cells"),
        ('a,b\n1,"2\n3,4\n', "quote"),
        ("a,a\n1,2\n", "two columns"),
        ("a,b;c\n1,2;3\n", "delimiter="),
        ("", "before its header"),
    ],
)
def test_a_broken_table_is_refused_when_it_is_opened(tmp_path, content, message):
    with pytest.raises(sl.DataError, match=message):
        sl.Csv(write(tmp_path / "a.csv", content.encode()))


CELL = st.text('ab é,;\t"\n\r', max_size=6)


@given(st.lists(st.tuples(CELL, CELL), min_size=1, max_size=9), st.sampled_from(",;\t"))
def test_cells_are_those_that_the_csv_module_wrote(scratch, rows, delimiter):
    csv.writer(text := io.StringIO(newline=""), delimiter=delimiter).writerows(
        [("n", "a", "b"), *((n, *row) for n, row in enumerate(rows))]
    )
    fields = {name: sl.Text(name, default="") for name in "ab"}
    found = table(scratch, text.getvalue(), fields, delimiter=delimiter)
    assert list(zip(found["a"], found["b"], strict=True)) == [
        tuple(re.sub("\r\n?", "\n", cell) for cell in row) for row in rows
    ]


def test_an_empty_cell_takes_the_default_or_is_an_error_with_its_line(tmp_path):
    content = 'id,price,note\n1,NA,"two\nlines"\n,3,\n'
    fields = {
        "n": sl.Int("id", default=-1),
        "x": sl.Float("price", default=0),
        "text": sl.Text("note", default="-"),
    }
    expected = {"n": [1, -1], "x": [0, 3], "text": ["two\nlines", "-"]}
    assert table(tmp_path, content, fields, missing="NA") == expected
    with pytest.raises(sl.DataError, match=r"a\.csv:4.*default="):
        table(tmp_path, content, {"n": sl.Int("id")})


def test_files_may_order_their_columns_differently(tmp_path):
    write(tmp_path / "0.csv", b"a,b\n1,2\n")
    write(tmp_path / "1.csv", b"B;a\n4;3\n")
    data = sl.Csv(str(tmp_path / "*.csv"))
    assert (data.names, data.column(sl.Int("b")).tolist()) == (["a", "b"], [2, 4])
    assert (data[0]["__key__"], data[0]["a"]) == ("0.csv:2", b"1")


def test_rows_longer_than_one_read_keep_their_cells(tmp_path):
    notes = ['"\n' * 700_000, "b"]
    csv.writer(text := io.StringIO(newline="")).writerows([("n", "note"), *enumerate(notes)])
    assert table(tmp_path, text.getvalue(), {"note": sl.Text("note")}) == {"note": notes}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_lines_are_those_that_python_reads(tmp_path, encoding, end):
    lines = ["title", ' a "é,', "", "b\tc "]
    path = write(tmp_path / "a.txt", end.join([*lines, ""]).encode(encoding))
    assert sl.Lines(path, keep_empty=True).column(sl.Text("text")) == lines
    assert sl.Lines([path, path], skip=1).column(sl.Text("text")) == [lines[1], lines[3]] * 2


def test_lines_of_json_and_of_numbers(tmp_path):
    data = sl.Lines(write(tmp_path / "a.jsonl", b'{"a": [1, 2]}\n{"a": [3, 4]}\n'))
    np.testing.assert_array_equal(data.column(sl.Int("text", path="a", shape=2)), [[1, 2], [3, 4]])
    assert sl.Lines(io.BytesIO(b"1.5\n2\n")).column(sl.Float("text")).tolist() == [1.5, 2]


def test_a_file_that_changes_is_noticed(tmp_path):
    data = sl.Lines(path := write(tmp_path / "a.txt", b"one\ntwo\n"))
    stored = pickle.dumps(data)
    write(path, b"three\nfour\nfive\n")
    with pytest.raises(sl.Error, match="changed"):
        data.column(sl.Text("text"))
    with pytest.raises(sl.DataError, match="changed"):
        pickle.loads(stored)


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("word,tag\nWord,Tag\nword ,x\n", {}, ["Word", "word "]),
        ("word,tag\na,b\n", {"names": ["word", "tag"]}, ["word", "a"]),
        ("word\na\nword\nb\n", {}, ["a", "word", "b"]),
    ],
)
def test_row_of_data_that_looks_like_the_header_is_kept(tmp_path, content, options, expected):
    assert table(tmp_path, content, {"word": sl.Text("word")}, **options) == {"word": expected}
