import csv
import io
import json

import pytest

from selecttta import InputError
from selecttta_text.records import read_records

ROWS = [["007", 'He said "no", twice', "NA"], ["2", "naïve; dull", ""], ["3", '"Up" is fine', "x"]]


def written(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def read(tmp_path, name, content, **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(read_records(str(tmp_path / name), **options))


TABLE = [["id", "text", "note"], *ROWS]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", written(TABLE)),
        ("a.CSV", "\ufeff" + written(TABLE, lineterminator="\n")),
        ("a.csv", written(TABLE, delimiter=";")),
        ("a.csv", written(TABLE, lineterminator="\r")),
        ("a.csv", written(TABLE, delimiter="^", quoting=csv.QUOTE_ALL).replace("^", ", ")),
        ("a.csv", "Review, March 2024\n" + written(TABLE)),
        ("a.csv", "Review\n" + written(TABLE, delimiter=";")),
        ("a.csv", "sep=;\r\n" + written(TABLE, delimiter=";")),
        ("a.csv", "Reviews, March,\n\n" + written([*TABLE[:2], [], ["", "", ""], *TABLE[2:]])),
        ("a.tsv", written(TABLE, delimiter="\t")),
        ("a.tsv", written(TABLE, delimiter="\t", quoting=csv.QUOTE_ALL)),
        ("a.tsv", "".join("\t".join(row) + "\n" for row in TABLE)),
        ("a.jsonl", "\n\n".join(json.dumps(dict(zip(TABLE[0], row, strict=True))) for row in ROWS)),
    ],
)
def test_files_as_people_save_them(tmp_path, name, content):
    records = read(tmp_path, name, content)
    assert [record.fields for record in records] == [dict(zip(TABLE[0], row, strict=True)) for row in ROWS]
    assert [record.input["text"] for record in records] == [row[1] for row in ROWS]


@pytest.mark.parametrize("name", ["a.csv", "a.tsv"])
@pytest.mark.parametrize("columns", [slice(None), slice(None, None, -1)])
def test_quoted_line_breaks(tmp_path, name, columns):
    rows = [row[columns] for row in (["text", "id"], ["two\r\nlines", "1"], ["one", "2"])]
    records = read(tmp_path, name, written(rows, delimiter="," if name == "a.csv" else "\t"))
    assert [record.input["text"] for record in records] == ["two\r\nlines", "one"]


@pytest.mark.parametrize("line", ["{text}\t{number}\n", "{number}\t{text}\n"])
def test_stray_quotes_in_tsv_swallow_no_row(tmp_path, line):
    texts = ["text", '"opens', "plain", 'closes"', '"whole"']
    records = read(tmp_path, "a.tsv", "".join(line.format(text=text, number=1) for text in texts))
    assert [record.input["text"] for record in records] == texts[1:]


def test_column_names(tmp_path):
    assert len(read(tmp_path, "a.csv", "text,label\nwhy?,question\nso,comment\nok,text\n")) == 3
    [record] = read(tmp_path, "a.csv", "Review ,Label\ngood,POS\n", labelled=True)
    assert (record.input, record.target) == ({"text": "good"}, "POS")
    [record] = read(tmp_path, "a.csv", "sentence1,Sentence2\none,two\n")
    assert record.input == {"text": "one", "text_pair": "two"}
    [record] = read(tmp_path, "a.csv", "q,a\none,two\n", column="A", pair_column="q")
    assert record.input == {"text": "two", "text_pair": "one"}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "one\n\nNA\n \n\n"),
        ("a.csv", "id,text\n1,one\n2\n3,NA\n"),
        ("a.csv", 'text\none\n""\nNA\n'),
        ("a.tsv", "text\none\n\nNA\n\n"),
        ("a.jsonl", '{"text": "one"}\n{"id": 2}\n"NA"\n'),
        ("a.jsonl", '{"text": "one"}\n{"text": NaN}\n{"Text": "NA"}\n'),
    ],
)
def test_a_missing_text_keeps_its_row(tmp_path, name, content):
    found = [(record.input, record.note) for record in read(tmp_path, name, content)]
    assert found == [({"text": "one"}, None), (None, "missing text"), ({"text": "NA"}, None)]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "title,summary\na,b\n", "title.*summary.*--column"),
        ("a.csv", "review,comment\na,b\n", "--column"),
        ("a.csv", "just one text\n", "--column"),
        ("a.csv", "text,id\ngood, but long,1\n", "line 2 has 3 fields"),
        ("a.csv", 'text,id\nfine,1\n"open,2\nnext,3\n', "line 3 has a stray quote"),
        ("a.tsv", 'text\n"two\nlines"\n', "stray or may hold a line break"),
        ("a.csv", "feedback\ngood\nbad\ncomment\ndull\n", "feedback.*--column"),
        ("a.csv", 'id,feedback\n1,fine\n2,"plot; content; cast"\n3,a; b\n', "feedback.*--column"),
        ("a.tsv", "id\tfeedback\n1\tplot, content, cast\n2\ta, b\n", "feedback.*--column"),
        ("a.csv", "text,text\na,b\n", "'text' twice"),
        ("a.csv", "text\ncafé\n".encode("cp1252"), "--encoding"),
        ("a.txt", "good\n".encode("utf-16-le"), "--encoding"),
        ("a.jsonl", '{"text": "a"}\n{"text": \n', "line 2 is not JSON"),
        ("a.jsonl", '{"words": "a"}\n', "words.*--column"),
        ("a.xlsx", "PK", "--format"),
    ],
)
def test_an_ambiguous_file_gets_a_message(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, name, content)


def test_a_named_encoding(tmp_path):
    assert read(tmp_path, "a.csv", "text\ncafé\n".encode("utf-16"), encoding="utf-16")[0].input == {
        "text": "café"
    }
