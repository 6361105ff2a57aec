import csv
import datetime
import gzip
import io
import json

import openpyxl
import pandas as pd
import pytest

import selecttta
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
RECORDS = [dict(zip(TABLE[0], row, strict=True)) for row in ROWS]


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
        ("a.csv", written([[*row, ""] for row in TABLE])),
        ("a.csv", "Details,,Values\n" + written(TABLE)),
        ("a.csv", "Exported by,Ann,\n,,\n" + written(TABLE)),
        ("a.csv", written(TABLE).encode("cp1252")),
        ("a.tsv", written(TABLE, delimiter="\t").encode("utf-16")),
        ("a.csv", written(TABLE).encode("utf-16-be")),
        ("a.CSV.GZ", gzip.compress(written(TABLE).encode(), mtime=0)),
        ("a.json", json.dumps(RECORDS, indent=2)),
        ("a.json", "\n".join(map(json.dumps, RECORDS))),
        ("a.jsonl", "\n\n".join(map(json.dumps, RECORDS))),
    ],
)
def test_files_as_people_save_them(tmp_path, name, content):
    records = read(tmp_path, name, content)
    assert [record.fields for record in records] == RECORDS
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
        ("a.csv", "text\nnaïve\n".encode() + "café\n".encode("cp1252"), "--encoding"),
        ("a.txt", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "--encoding"),
        ("a.csv", ",feedback,type\n0,Why?,question\n1,Good,praise\n", "feedback.*--column"),
        ("a.tsv", "feedback\ttype\n1\tWhy?\tquestion\n2\tGood\tpraise\n", "feedback.*--column"),
        ("a.csv", "id,tags\na,plot;content;cast\nb,x;y\n", "tags.*--column"),
        ("a.csv", "Comment,by Ann,,\nid,text,a,b\n1,good,x,y\n", "line 1 or line 2"),
        ("a.json", '{"text": {"0": "a", "1": "b"}}', "one record for each text"),
        ("a.json", '[{"text": "a"},\n', "the array is not JSON"),
        ("a.csv.gz", gzip.compress(b"text\ngood\n", mtime=0)[:-9], "ended before"),
        ("a.csv.gz", "text\ngood\n", "Not a gzipped"),
        ("a.parquet", "text\ngood\n", "not a readable Parquet"),
        ("a.xlsx", "PK", "not a readable workbook"),
        ("a.jsonl", '{"text": "a"}\n{"text": \n', "line 2 is not JSON"),
        ("a.jsonl", '{"words": "a"}\n', "words.*--column"),
        ("a.docx", "PK", "--format"),
    ],
)
def test_an_ambiguous_file_gets_a_message(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, name, content)


@pytest.mark.parametrize(
    ("text", "encoding", "options"),
    [
        ("però è così", "cp1252", {}),
        ("it’s £5", "cp1252", {}),
        ("Это очень хороший фильм, и я буду смотреть его снова", "cp1251", {}),
        ("źle", "cp1250", {"encoding": "cp1250"}),
    ],
)
def test_an_encoding_shows_only_far_down(tmp_path, text, encoding, options):
    content = ("plain words\n" * 20_000 + text).encode(encoding)
    assert read(tmp_path, "a.txt", content, **options)[-1].input == {"text": text}


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "xlsx", "parquet"])
@pytest.mark.parametrize("index", [[0, 1], ["a", "b"]])
def test_files_as_pandas_writes_them(tmp_path, suffix, index):
    texts = ["Why is it so slow?", "I love this app"]
    frame = pd.DataFrame({"text": texts, "type": ["question", "complaint"]}, index)
    {"xlsx": frame.to_excel, "parquet": frame.to_parquet}.get(suffix, frame.to_csv)(tmp_path / f"a.{suffix}")
    assert [record.input["text"] for record in read_records(str(tmp_path / f"a.{suffix}"))] == texts


def test_a_workbook_s_table_is_found_on_any_sheet(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "a.xlsx"
    book.active.append(["About this export"])
    sheet = book.create_sheet("March")
    for row in (["Reviews"], [], ["id", "text", "day"], [7, "good", datetime.date(2024, 3, 1)], ["007", 1.5]):
        sheet.append(row)
    book.save(path)
    expected = [{"id": "7", "text": "good", "day": "2024-03-01"}, {"id": "007", "text": "1.5", "day": ""}]
    assert [record.fields for record in read_records(str(path))] == expected
    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(InputError, match="March.*--sheet"):
        read_records(str(path))
    assert [record.fields for record in read_records(str(path), sheet="March")] == expected


def test_json_output_is_strict(tmp_path, estimator):
    row = {"text": "good", "x": [float("inf"), 1.5], "day": datetime.date(2024, 3, 1), "raw": b"abc"}
    pd.DataFrame([row]).to_parquet(tmp_path / "a.parquet")
    (tmp_path / "a.jsonl").write_text(
        '{"text": "good", "x": [1e999, 1.5], "day": "2024-03-01", "raw": "YWJj"}'
    )
    for name in ("a.jsonl", "a.parquet"):
        selecttta.classify(tmp_path / name, model=estimator, out=tmp_path / "out.jsonl")
        record = json.loads((tmp_path / "out.jsonl").read_text(), parse_constant=pytest.fail)
        assert (record["x"], record["day"], record["raw"]) == ([None, 1.5], "2024-03-01", "YWJj")
