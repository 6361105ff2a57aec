from hypothesis import given
from hypothesis import strategies as st

from selecttta_text.revision import Edit, Revision

TEXTS = st.text("ab 😀,", max_size=12)


@given(TEXTS, st.data())
def test_edits_of_edits_count_characters_of_the_original(text, data):
    revision, expected = Revision(text), text
    for _ in range(3):
        bounds = sorted(data.draw(st.lists(st.integers(0, len(expected)), max_size=6)))
        places = zip(bounds[::2], bounds[1::2], strict=False)
        edits = [Edit(start, end, data.draw(TEXTS), "test") for start, end in places]
        revision = revision.then(edits)
        for start, end, replacement, _ in reversed(edits):
            expected = expected[:start] + replacement + expected[end:]
        assert revision.text == expected
        bounds = [bound for edit in revision.edits for bound in edit[:2]]
        assert bounds == sorted(bounds)


@given(TEXTS, TEXTS, TEXTS)
def test_a_revision_can_become_any_text(first, second, third):
    assert Revision(first).becoming(second, "one").becoming(third, "two").text == third


def test_edits_on_one_place_become_one():
    revision = Revision("a terr\u200bibel film").becoming("a terribel film", "characters")
    revision = revision.then([Edit(2, 10, "terrible", "spelling")])
    assert revision.edits == (Edit(2, 11, "terrible", "characters+spelling"),)


def test_a_place_is_traced_back():
    original = "@bob u met Ann in #NewYork today"
    edits = [Edit(0, 5, "", "handle"), Edit(5, 6, "you", "chat"), Edit(18, 26, "New York", "hashtag")]
    whole = Revision(original).then(edits)

    def source(revision, part):
        start = revision.text.index(part)
        return original[slice(*revision.source(start, start + len(part)))]

    assert whole.text == "you met Ann in New York today"
    parts = ("you", "Ann", "York", "in New", "today")
    assert [source(whole, part) for part in parts] == ["u", "Ann", "#NewYork", "in #NewYork", "today"]
    window = whole.between(11, 26)
    assert (window.text, source(window, "Ann in New York")) == ("Ann in New York", "Ann in #NewYork")
