"""The repairs that view names stand for, each a choice among the same steps."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from selecttta import Repair, Repairs
from selecttta_text.repair.drafts import Drafts, Step
from selecttta_text.repair.respelling import VOTES, Respelling
from selecttta_text.repair.suspects import Speller
from selecttta_text.views.rewording import Rewording
from selecttta_text.views.vocabulary import Vocabulary
from selecttta_text.views.windows import MOST_WINDOWS, WINDOW_JUDGE, Overflow, windows
from selecttta_text.words import Item, texts_of


class TextRepair(Repair):
    """Passes an input through its steps in turn, so that one copy has the benefit of them all."""

    findings: Mapping[str, str] = {
        **{kind: f"had {kind}s" for kind in ("emoticon", "hashtag", "handle", "link")},
        "spelling": "had misspellings",
        "characters": "had odd characters",
        "chat": "had chat words",
        "html": "had HTML",
        "case": "had unusual letter case",
        "vocabulary": "had words that the model lacks",
        "window": "were too long for the model",
    }

    def __init__(self, name: str, steps: Sequence[Step], *, makes_windows: bool = False) -> None:
        self.name, self.steps, self.makes_windows = name, steps, makes_windows
        self.most_views = MOST_WINDOWS if makes_windows else VOTES

    def revise(self, texts: Iterable[str]) -> Drafts:
        """The copies, with their edits. Unless it `is_edited`, the input needs none."""
        drafts = Drafts.of(texts)
        for step in self.steps:
            drafts = step(drafts)
        return drafts

    def propose(self, item: Item | Overflow) -> Repairs:
        if isinstance(item, Overflow):
            drafts = windows(self.revise(item.texts), item)
        else:
            drafts = self.revise(texts_of(item))
        if not drafts.is_edited:
            return Repairs()
        views = []
        for copy in drafts.copies:
            name = "+".join(dict.fromkeys(kind for revision in copy for kind in revision.kinds))
            texts = tuple(revision.text for revision in copy)
            views.append((name, texts if len(texts) > 1 else texts[0]))
        return Repairs(views, drafts.damage, judge=WINDOW_JUDGE if isinstance(item, Overflow) else None)


def respelling(speller: Speller, special_tokens: Collection[str], reach: int, is_cased: bool) -> TextRepair:
    respell = Respelling(speller, special_tokens, reach)
    return TextRepair("repair", [respell.characters, respell.spelling, *[respell.shouting] * is_cased])


def rewording(speller: Speller, special_tokens: Collection[str], reach: int) -> TextRepair:
    reword, vocabulary = Rewording(speller, special_tokens, reach), Vocabulary(speller, special_tokens, reach)
    return TextRepair("reword", [reword.markup, reword.chat, vocabulary, reword.signs])


def readable(
    speller: Speller, special_tokens: Collection[str], reach: int, is_cased: bool, case: Sequence[Step] = ()
) -> TextRepair:
    markup, *reword = rewording(speller, special_tokens, reach).steps
    characters, spelling, *shouting = respelling(speller, special_tokens, reach, is_cased).steps
    # To a model that learnt from text with no settled spelling, or from its letters, the mess is signal.
    reads_mess = speller.training.is_irregular or speller.literacy.reads_letters
    steps = [] if reads_mess else [markup, characters, spelling, *case, *shouting, *reword]
    return TextRepair("readable", steps, makes_windows=True)
