"""The copies of an input, as they pass through the steps that revise it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from selecttta_text.revision import Revision

Draft = tuple[Revision, ...]
"""One copy: a revision of the text, or of both texts of a pair."""


@dataclass(frozen=True)
class Drafts:
    copies: Sequence[Draft]
    """Likeliest first. One that stands twice has two votes."""
    damage: float = 0.0
    """How much of its weight the original loses to them, from 0 to 1."""
    confidence: float = 1.0
    """The chance that the first copy's words are the ones meant."""

    @classmethod
    def of(cls, texts: Iterable[str]) -> "Drafts":
        return cls([tuple(map(Revision, texts))])

    @property
    def is_edited(self) -> bool:
        return any(revision.edits for revision in self.copies[0])

    def likeliest(self) -> "Drafts":
        return replace(self, copies=self.copies[:1])

    def revised(self, revise: Callable[[Revision], Revision], damage: float) -> "Drafts":
        """With every text revised. The `damage` counts if that changes the likeliest copy."""
        revised: dict[int, Draft] = {}
        for copy in self.copies:
            if id(copy) not in revised:
                revised[id(copy)] = tuple(map(revise, copy))
        copies = [revised[id(copy)] for copy in self.copies]
        if copies == self.copies:
            return self
        return replace(self, copies=copies, damage=max(self.damage, damage * (copies[0] != self.copies[0])))


Step = Callable[[Drafts], Drafts]
