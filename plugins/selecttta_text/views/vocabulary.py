"""Puts the model's own words in the place of those that it has never seen."""

import bisect
import functools
import itertools
from collections.abc import Collection
from dataclasses import dataclass

import snowballstemmer

from selecttta_text.repair.characters import is_letters
from selecttta_text.repair.drafts import Drafts
from selecttta_text.repair.slips import slip_chance
from selecttta_text.repair.suspects import Speller
from selecttta_text.repair.tokens import looks_like_name, prose_tokens
from selecttta_text.revision import Edit, Revision
from selecttta_text.words import in_case_of

_DAMAGE = 0.5
_SLIP_RATE, _NOVELTY = 0.05, 0.03  # per word of what users type
_SHORTEST_STEM, _LONGEST_ENDING = 5, 3  # "deliv" is kin to "deliveri", and "point" is none to "pointless"


@dataclass(frozen=True)
class Vocabulary:
    """A step for a model whose training words are known. They are few, so a near one is strong evidence."""

    speller: Speller
    special_tokens: Collection[str]
    reach: int

    def __call__(self, drafts: Drafts) -> Drafts:
        return drafts.revised(self._revise, _DAMAGE) if self.speller.training.targets else drafts

    def _revise(self, revision: Revision) -> Revision:
        speller, text, edits = self.speller, revision.text[: self.reach], []
        tokens = prose_tokens(text, self.special_tokens)
        if not speller.is_own_language([token.word for token in tokens]):
            return revision
        for token, following in itertools.zip_longest(tokens, tokens[1:]):
            word = token.word
            if len(word) < 4 or not is_letters(word) or word in speller.own or speller.literacy.knows(word):
                continue
            known = self._other_form(word) if speller.literacy.sees_words_only else None
            if not (known or speller.is_known(word) or looks_like_name(token, following, text.isupper())):
                known = self._meant(word)
            if known:
                edits.append(Edit(token.start, token.end, in_case_of(token.text, known), "vocabulary"))
        return revision.then(edits)

    def _meant(self, word: str) -> str | None:
        training, lexicon = self.speller.training, self.speller.lexicon
        as_typed = lexicon.share(word) + _NOVELTY * lexicon.letters.chance(word)
        slips = [
            (_SLIP_RATE * training.targets[meant] * slip_chance(word, meant, edits), meant)
            for meant, edits in training.near(word, 1 + (len(word) > 5))
        ]
        chance, meant = max(slips, default=(0.0, None))
        return meant if chance > as_typed else None

    def _other_form(self, word: str) -> str | None:
        """The commonest known word with its stem, or failing that with a stem a little longer or shorter."""
        if not self.speller.lexicon.is_english:
            return None
        stem, (forms, stems) = _stem(word), self._forms
        if stem in forms:
            return forms[stem]
        kin = [stem[:-cut] for cut in range(1, _LONGEST_ENDING + 1) if len(stem) - cut >= _SHORTEST_STEM]
        if len(stem) >= _SHORTEST_STEM:
            longer = stems[bisect.bisect(stems, stem) : bisect.bisect(stems, stem + "\uffff")]
            kin += [each for each in longer if len(each) - len(stem) <= _LONGEST_ENDING]
        found = (forms[each] for each in kin if each in forms)
        return max(found, key=self.speller.training.targets.__getitem__, default=None)

    @functools.cached_property
    def _forms(self) -> tuple[dict[str, str], list[str]]:
        """The commonest known word for each stem, and the stems in order."""
        by_share = sorted((share, word) for word, share in self.speller.training.targets.items())
        forms = {_stem(word): word for _, word in by_share}
        return forms, sorted(forms)


@functools.lru_cache(maxsize=4096)
def _stem(word: str) -> str:
    # A stemmer keeps its word as state, so threads cannot share one.
    return str(snowballstemmer.stemmer("english").stemWord(word))
