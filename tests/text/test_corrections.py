import csv
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import selecttta
from selecttta.cli import main


def test_edits_point_into_the_original():
    text = "😀 a tеrri\u200bble and gorgeuos film"
    found = selecttta.repair(text)
    assert (found.original, found.text) == (text, "😀 a terrible and gorgeous film")
    assert [(text[start:end], new, kind) for start, end, new, kind in found.edits] == [
        ("tеrri\u200bble", "terrible", "characters"),
        ("gorgeuos", "gorgeous", "spelling"),
    ]


def test_confidence_falls_where_corrections_compete():
    sound, plain, doubtful = selecttta.repair(
        iter(["a good film", "a gorgeuos film", "a terible film with no hart or sould"])
    )
    assert (sound.edits, sound.confidence) == ((), 1)
    assert 1 > plain.confidence > 0.9 > doubtful.confidence > 0


def test_the_users_words_are_kept():
    assert selecttta.repair("the ibuyit form is terible").text != "the ibuyit form is terrible"
    for options in ({"words": ["ibuyit"]}, {"reference": ["fill in the iBuyIt form"]}):
        assert selecttta.repair("the ibuyit form is terible", **options).text == "the ibuyit form is terrible"


@given(st.lists(st.sampled_from([*"ab ´\u200bо😀\n", "terible ", "isn t ", "clichÃ© ", "g00d"])).map("".join))
def test_the_edits_make_the_text(text):
    found = selecttta.repair(text)
    for start, end, replacement, _ in reversed(found.edits):
        text = text[:start] + replacement + text[end:]
    assert text == found.text


def test_the_command_keeps_every_record(tmp_path, capsys):
    source, out = tmp_path / "in.csv", tmp_path / "out.csv"
    source.write_text("id,text\n007,a gorgeuos film\n2,\n3,fine\n")
    assert main(["repair", str(source)]) == 0
    first, empty, sound = map(json.loads, capsys.readouterr().out.splitlines())
    assert first["repair_edits"] == [{"start": 2, "end": 10, "replacement": "gorgeous", "kind": "spelling"}]
    assert (first["id"], empty["repaired"], sound["repaired"]) == ("007", None, "fine")
    assert main(["repair", str(source), "--out", str(out)]) == 0
    assert [row["repaired"] for row in csv.DictReader(out.open())] == ["a gorgeous film", "", "fine"]
    assert main(["repair", str(source), "--out", str(source)]) == 2
    assert "it is the input" in capsys.readouterr().err


@pytest.mark.parametrize("texts", [None, b"bytes", ["fine", None], {"text": "fine"}])
def test_what_is_no_text_is_refused(texts):
    with pytest.raises(selecttta.SelectTTAError):
        selecttta.repair(texts)
