"""Which of many settings to recommend. Of hundreds, one is always lucky, so a win must be proved."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from selecttta.evaluation.paired import CRITICAL, LEVEL, scores_above_zero
from selecttta.method.roles import Floats

FOLDS = 5
NO_TTA, DEFAULT = 0, 1
"""The first two settings of a contest. The others are its challengers."""
_FLIPS = 999
_ROUNDING = 1e-6

Numbers = NDArray[np.intp]
Flags = NDArray[np.bool_]


def folds_for(examples: int) -> Numbers:
    """Each example's fold."""
    return np.random.default_rng(0).permutation(examples) % FOLDS


@dataclass(frozen=True)
class Contest:
    gains: Floats
    """`[seeds, settings, examples]`, positive where a setting beats one pass."""
    passes: Floats
    """Each setting's mean cost."""
    is_random: Flags
    """Whether each setting draws its views at random."""
    folds: Numbers
    budget: float

    def without(self, fold: int) -> "Contest":
        return replace(self, gains=self.gains[..., self.folds != fold], folds=self.folds[self.folds != fold])

    def advice(self) -> tuple[int, list[int]]:
        """The setting to recommend, and the one that would be chosen without each fold."""
        winner, picks = self.winner(), [self.without(fold).winner() for fold in range(FOLDS)]
        is_shaky = winner > DEFAULT and 2 * sum(pick > DEFAULT for pick in picks) < FOLDS
        return self.incumbent() if is_shaky else winner, picks

    def incumbent(self) -> int:
        """The default, unless it costs too much or is proved to do harm."""
        is_harmful = holds(-self.gains[:, [DEFAULT]], self.folds)[0]
        return NO_TTA if is_harmful or self.passes[DEFAULT] > self.budget else DEFAULT

    def yardsticks(self) -> list[int]:
        """What a challenger must beat."""
        return [NO_TTA, DEFAULT] if self.passes[DEFAULT] <= self.budget else [NO_TTA]

    def winner(self) -> int:
        challengers = self._affordable(np.arange(DEFAULT + 1, len(self.passes)))
        is_proved = np.all([self._beat(challengers, each) for each in self.yardsticks()], axis=0)
        proved, is_random = challengers[is_proved], self.is_random[challengers]
        if len(fixed := proved[~self.is_random[proved]]):
            # Random views must earn their place beside the best fixed ones too.
            best = self._cheapest_of_best(fixed)
            random = challengers[is_random]
            proved = random[self._beat(random, best) & is_proved[is_random]]
            return self._cheapest_of_best(proved) if len(proved) else best
        return self._cheapest_of_best(proved) if len(proved) else self.incumbent()

    def best(self, settings: Numbers) -> int:
        """Of these and no TTA, the largest gain less its standard error, with no proof asked."""
        settings = self._affordable(np.append(NO_TTA, settings))
        gains = self.gains[:, settings].mean(0)
        merits = gains.mean(1) - gains.std(1) / np.sqrt(gains.shape[1])
        return int(settings[np.lexsort((self.passes[settings], -merits))[0]])

    def _affordable(self, settings: Numbers) -> Numbers:
        return settings[self.passes[settings] <= self.budget]

    def _beat(self, settings: Numbers, rival: int) -> Flags:
        return holds(self.gains[:, settings] - self.gains[:, [rival]], self.folds)

    def _cheapest_of_best(self, settings: Numbers) -> int:
        """Of those within a standard error of the best, so that noise does not pick among equals."""
        gains = self.gains[:, settings].mean(0)
        gaps = gains[gains.sum(1).argmax()] - gains
        equals = settings[gaps.sum(1) <= (1 - _ROUNDING) * np.sqrt(np.square(gaps).sum(1))]
        return int(equals[self.passes[equals].argmin()])


def holds(leads: Floats, folds: Numbers) -> Flags:
    """Whether each lead of `[seeds, settings, examples]` is positive with every seed, negative in no fold,
    and too large to be the luckiest of these settings.

    Luck is measured by flipping each example's sign for all settings at once (Westfall and Young's max-T).
    """
    mean = leads.mean(0)
    sizes = np.sqrt(np.square(mean).sum(1))
    unit = mean / np.where(sizes > 0, sizes, 1)[:, None]
    scores, by_fold = unit.sum(1), unit @ (folds[:, None] == np.arange(FOLDS))
    passing = (leads.sum(2) > _ROUNDING * sizes).all(0) & (by_fold > -_ROUNDING).all(1) & (scores > CRITICAL)
    if passing.any():
        moved = unit[:, unit.any(0)].astype(np.float32)
        signs = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), (moved.shape[1], _FLIPS))
        luck = float(np.quantile((moved @ signs).max(0), (1 + LEVEL) / 2, method="higher"))
        passing &= scores > luck * (1 + 100 * _ROUNDING)
        # Flips take gains and losses to be alike in size. This score does not.
        passing[passing] = scores_above_zero(mean[passing]) > max(luck, CRITICAL)
    return np.asarray(passing)
