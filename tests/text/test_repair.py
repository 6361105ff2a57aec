import functools
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import OSA

import selecttta
from selecttta_text.repair.letters import LetterModel
from selecttta_text.repair.lexicon import load_lexicon
from selecttta_text.repair.literacy import Literacy
from selecttta_text.repair.search import WordIndex
from selecttta_text.repair.suspects import Speller
from selecttta_text.repair.tokens import distinct_words, prose_tokens
from selecttta_text.views.readable import respelling


def respeller(lexicon="en", words=(), reach=50_000):
    return respelling(Speller(load_lexicon(lexicon), words, Literacy()), (), reach, is_cased=True)


def repaired(text, **options):
    return [view for _, view in respeller(**options).propose(text).views]


@pytest.mark.parametrize(
    ("damaged", "meant"),
    [
        ("a gorgeuos film", "a gorgeous film"),
        ("Absolutly terible acting , $5.99  wasted!", "Absolutely terrible acting , $5.99  wasted!"),
        ("Awsome phone, Very Dissapointed", "Awesome phone, Very Disappointed"),
        ("the acting is g00d", "the acting is good"),
        ("an exceIlent fiIm", "an excellent film"),
        ("thís fílm ís térríblé", "this film is terrible"),
        ("it was terible<br /><br />and *awfull*", "it was terrible<br /><br />and *awful*"),
        ("the ﬁrst α-helix binds at κ = 2", "the first α-helix binds at κ = 2"),
        ("it doedn't work", "it doesn't work"),
        ("i did not recieve it", "i did not receive it"),
        ("teh plot is wierd", "the plot is weird"),
        ("a woncierful and rnoving story", "a wonderful and moving story"),
        ("this was t3rr1bl3 and du11", "this was terrible and dull"),
        ("what a w@ste of time", "what a waste of time"),
        ("sooooo goooood", "so good"),
        ("a terr ible ending", "a terrible ending"),
        ("it was a w f u l", "it was awful"),
        ("thismovieisgreat", "this movie is great"),
        ("i reallyloved the ending", "i really loved the ending"),
        ("a tеrriblе mоviе, а mess", "a terrible movie, a mess"),
        ("ｇｒｅａｔ 𝐟𝐢𝐥𝐦", "great film"),
        ("aw\u200bful pl\u00adot", "awful plot"),
        ("a clichÃ©d story", "a clichéd story"),
        ("THIS IS A TERRIBLE FILM. I HATED IT", "This is a terrible film. I hated it"),
        ("tje plot is terible", "the plot is terrible"),
        ("thanks frnds", "thanks friends"),
        ("it isn´t terible", "it isn't terrible"),
        ("it isn t terible", "it isn't terrible"),
        ("we couldn ' t recieve it", "we couldn't receive it"),
        ("i can t recomend this", "i can't recommend this"),
        ("far tooooo long", "far too long"),
        ("THIS IS TERRIBEL", "This is terrible"),
        (
            "@bobb says Siobhan's iPhone x5 is terible #awfull",
            "@bobb says Siobhan's iPhone x5 is terrible #awfull",
        ),
    ],
)
def test_damage_is_undone(damaged, meant):
    assert repaired(damaged)[0] == meant


@pytest.mark.parametrize(
    "text",
    [
        "It's a well-made film, isn't it? I'd say 9/10.",
        "the ui is janky",
        "we moved to pydantic",
        "pip install uvicorn fastapi",
        "NASA",
        "model t480s has a poor screen",
        "restaurant agreable",
        "ngl this slaps, lowkey bussin fr, no cap, big yeet energy",
        "that fit is hella sus but he got rizz, thicc stonks",
        "Siobhan met Xiomara and Tadhg at Nkemelu's in Ouagadougou.",
        "Kaelyn loved it. Jaxson did not.",
        "kieslowski , tarkovsky and miyazaki meet almodóvar",
        "Der Film war leider sehr langweilig und die Schauspieler waren miserabel.",
        "Fantastisch! Tolles Produkt, gerne wieder.",
        "Ce film est magnifique, mais l'histoire reste décevante et ennuyeuse.",
        "Un acteur formidable dans une comedie interessante",
        "La película es excelente y muy divertida",
        "Filamu hii ni nzuri sana, nimeipenda",
        "Это очень хороший фильм, а сюжет ужасен",
        "the ending was sehr schlecht",
        "def parse_args(argv): return dict(kwargs, retval=strcmp(a, b))",
        "run `git chekout` then sudo systemctl restart nginx",
        "the dataloader and hyperparameter configs use numpy and pytorch",
        "my RTX4090 and s10 beat the a51, ps5, i5 and 4s at 1080p",
        "see https://exampel.com/graet or mail jhon@exampel.com @graet #awsome",
        "metoprolol and atorvastatin reduce TNFα by 5μg in β-cells",
        "an uninvolving, overladen tale of haplessness",
        "NASA and the FBI, a.k.a. M*A*S*H",
        "a naïve café 👩\u200d👩\u200d👧 می\u200cخواهم",
    ],
)
def test_sound_text_gets_no_view(text):
    assert repaired(text) == []


@pytest.mark.parametrize(
    "sound",
    [
        "an anxiogenic drug",
        "cerebral infarctions",
        "a hepatoprotective octapeptide",
        "the dose was 200mgkg",
        "I want 75 x36size",
        "exchange rate between mxn and eur",
        "order on ur site",
        "l0th birthday",
        "back in 2oo5",
    ],
)
def test_terms_measures_and_codes_keep_their_spelling(sound):
    assert repaired(sound) == []
    assert repaired(f"{sound} is terible")[0] == f"{sound} is terrible"


@pytest.mark.parametrize("text", ["the greyt shelter", "si te miro los labios", "can t cells kill it"])
def test_a_word_is_not_respelt_for_being_near_another(text):
    assert repaired(text) == []


@pytest.mark.parametrize(
    ("lexicon", "text"),
    [
        ("hi", "यह फ़िल्म बहुत अच्छी थी और कलाकारों का अभिनय मंत्रमुग्ध करने वाला था"),
        ("hi", "पुस्तकालयों में विद्यार्थिनियाँ शांतिपूर्वक पढ़ रही थीं"),
        ("ta", "இந்தப் படம் மிகவும் அருமையாக இருந்தது, நடிகர்களின் நடிப்பும் பாராட்டுக்குரியதாகவே இருந்தது"),
        ("ta", "நான் நேற்று கடைக்குச் சென்று காய்கறிகளையும் பழங்களையும் வாங்கிக்கொண்டேன்"),
        ("bn", "এই সিনেমাটি খুব ভালো ছিল এবং অভিনেতাদের অভিনয়ও প্রশংসনীয়"),
    ],
)
def test_combining_marks_belong_to_their_word(lexicon, text):
    assert repaired(text, lexicon=lexicon) == []


def test_a_typo_among_combining_marks_is_repaired():
    assert repaired("यह सरकरा बहुत अच्छी है", lexicon="hi")[0] == "यह सरकार बहुत अच्छी है"


def test_only_what_the_model_can_reach_is_repaired():
    assert repaired("a terible film and terible", reach=22)[0] == "a terrible film and terible"


def test_rival_corrections_are_separate_views():
    views = repaired("a terible film with a baf taste and no hart or sould")
    assert len(set(views)) > 1
    assert all("a terrible film" in view for view in views)


def test_shouting_is_left_for_an_uncased_model(sentiment):
    assert selecttta.wrap(sentiment).explain("THIS IS A TERRIBLE FILM")[0].n_views == 0


def test_both_texts_of_a_pair_get_the_same_correction():
    views = repaired(("the weathr was awfull in the strom", "a strom brought awfull weathr"))
    assert views[0] == ("the weather was awful in the storm", "a storm brought awful weather")
    assert all(first.split()[-1] == second.split()[1] for first, second in views)


def test_the_users_words_are_kept_and_restored():
    assert repaired("i love my gorgeuos", words=["Gorgeuos"]) == []
    assert repaired("the zorblaxx broke", words=["zorblax"])[0] == "the zorblax broke"


def test_another_languages_lexicon(tmp_path):
    assert (
        repaired("der Film ist wunderbra und spannnend", lexicon="de")[0]
        == "der Film ist wunderbar und spannend"
    )
    assert repaired("this wonderful movie was boring", lexicon="de") == []
    (tmp_path / "words.txt").write_text("\ufefffilamu 50\r\nnzuri 80\r\n\r\nsana\r\n", encoding="utf-8")
    assert repaired("filamu nzrui sana", lexicon=tmp_path / "words.txt")[0] == "filamu nzuri sana"
    with pytest.raises(selecttta.OptionError, match="nor one of.* de,"):
        repaired("x", lexicon="german")


@given(st.text() | st.text("abeoit 0135@$'.-Aé\u200bо", max_size=60))
def test_any_text_gives_valid_repairs(text):
    proposal = respeller().propose(text)
    assert 0 <= proposal.damage <= 1
    assert bool(proposal.views) == bool(proposal.damage)


def test_the_default_recovers_a_confidently_wrong_answer(sentiment):
    [prediction] = selecttta.wrap(sentiment).explain("an exellent and beatiful flim")
    assert (prediction.original_label, prediction.label, prediction.changed) == ("NEGATIVE", "POSITIVE", True)
    assert prediction.original_probabilities.max() > 0.95
    assert prediction.agreement == 1


WORDS = st.text("abcdeá😀", max_size=5)


@given(st.sets(WORDS, min_size=30), WORDS, st.integers(1, 2))
def test_the_index_finds_what_a_full_scan_does(words, word, edits):
    distances = {other: OSA.distance(word, other) for other in words - {word}}
    expected = [(other, distance) for other, distance in distances.items() if distance <= edits]
    assert sorted(WordIndex(words).within(word, edits)) == sorted(expected)


@given(
    st.lists(st.sampled_from([*"aB .'’-_@`1é", "n't", "<b>", "film", "Teh", "**"]), max_size=12).map("".join)
)
def test_the_shortcut_for_sound_texts_overlooks_no_word(text):
    assert {token.word for token in prose_tokens(text, ())} <= distinct_words(text)


def test_the_letter_model_counts_short_runs_from_long_ones():
    model, trust = LetterModel(["ab"]), 12
    # The text is four spaces, "ab" and a space. Each pair is a run's count and that of its context.
    steps = [[(1, 7), (1, 5), (1, 3), (1, 2), (1, 1)], [(1, 7), *[(1, 1)] * 4], [(5, 7), *[(1, 1)] * 4]]
    chances = [
        functools.reduce(lambda p, n: (n[0] + trust * p) / (n[1] + trust), each, 1 / 30) for each in steps
    ]
    assert model.chance("ab") == pytest.approx(math.prod(chances))
