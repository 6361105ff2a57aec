"""A random view remembers its draw, however the user wrote it."""

import random

import numpy as np
import pytest
import torch

import selecttta
from selecttta_vision.views import Compose, Flip, Invertible, Scale

IMAGES = torch.rand(8, 2, 16, 24, generator=torch.Generator().manual_seed(0))
DRAWS = {
    "python": lambda: random.randint(1, 20),
    "numpy": lambda: int(np.random.randint(1, 21)),
    "torch": lambda: int(torch.randint(1, 21, ())),
}


class Roll:
    def __init__(self, draw):
        self.draw = draw

    def forth(self, image):
        self.offset = self.draw()
        return image.roll(self.offset, -1)

    def back(self, output):
        return output.roll(-self.offset, -1)


def roll_in_a_closure():
    last = []

    def forth(image):
        last[:] = [random.randint(1, 20)]
        return image.roll(last[0], -1)

    return forth, lambda output: output.roll(-last[0], -1)


class RollView(selecttta.View):
    random = True

    def apply(self, item, rng):
        self.offset = int(rng.integers(1, 21))
        return item.roll(self.offset, -1)

    def restore(self, output, original):
        return output.roll(-self.offset, -1), None


def pair(draw):
    roll = Roll(draw)
    return roll.forth, roll.back


def wrap(model, view, **options):
    return selecttta.wrap(model, task="segmentation", outputs="values", views=[view], **options)


@pytest.mark.parametrize("tile", [None, 16])
@pytest.mark.parametrize(
    "view",
    [
        *map(pair, DRAWS.values()),
        roll_in_a_closure(),
        RollView(),
        Compose(Invertible(*pair(DRAWS["python"])), Scale(1), Flip(), Invertible(*roll_in_a_closure())),
    ],
)
def test_every_image_of_a_batch_comes_back(view, tile):
    wrapped = wrap(lambda batch: batch, view, n_views=5, aggregate="mean", tile=tile)
    torch.testing.assert_close(wrapped(IMAGES), IMAGES)
    assert [answer.n_views for answer in wrapped.explain(IMAGES)] == [5] * 8


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_the_draws_follow_the_seed_and_not_the_batch(draw):
    def answers(images, seed):
        return wrap(lambda batch: batch * torch.arange(24), pair(draw), n_views=3, seed=seed)(images)

    assert torch.equal(answers(IMAGES, 1), answers(IMAGES, 1))
    assert not torch.allclose(answers(IMAGES, 1), answers(IMAGES, 2))
    torch.testing.assert_close(answers(IMAGES, 1)[3:4], answers(IMAGES[3:4], 1))


def test_a_pair_that_draws_nothing_runs_once():
    assert wrap(lambda batch: batch, pair(lambda: 3), n_views=5).explain(IMAGES)[0].n_views == 1


def test_a_draw_that_cannot_be_repeated_is_refused_only_if_its_inverse_needs_it():
    own = random.Random(0)
    with pytest.raises(selecttta.ViewError, match="generator of its own"):
        wrap(lambda batch: batch, pair(lambda: own.randint(1, 20)))(IMAGES)
    noise = (lambda image: image + 1e-6 * own.random(), lambda output: output)
    torch.testing.assert_close(wrap(lambda batch: batch, noise)(IMAGES), IMAGES)
