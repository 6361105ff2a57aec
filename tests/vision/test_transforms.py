"""Other libraries' transforms, rotations and nearest-neighbour scaling."""

import os

import kornia.augmentation as K
import pytest
import torch
import ttach

import selecttta
from selecttta_vision.geometry import pixel_grid
from selecttta_vision.views import Resize, Rotate, Scale, Turn

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # It would ask the network for news.
import albumentations as A

ROWS, COLUMNS = (pixel_grid((48, 64)) / 64).float()
IMAGES = torch.stack([torch.stack([ROWS, COLUMNS, ROWS * COLUMNS]) * each for each in (1, 0.9, 0.8, 0.7)])
TRANSFORMS = [
    A.HorizontalFlip(p=1),
    A.Rotate((10, 30), p=1),
    A.Compose([A.RandomCrop(32, 40), A.D4(p=1)]),
    A.Affine(scale=(0.7, 0.9), translate_px=(3, 6), p=1),
    A.ElasticTransform(alpha=200, sigma=8, p=1),
    K.RandomHorizontalFlip(p=1),
    K.RandomRotation((10, 30), p=1),
    K.AugmentationSequential(K.RandomAffine(20, translate=(0.1, 0.1), p=1), K.RandomVerticalFlip(p=0.5)),
    K.RandomResizedCrop((40, 40), scale=(0.5, 0.8)),
]


def name_of(transform):
    return f"{type(transform).__module__[:6]} {type(transform).__name__}"


@pytest.mark.parametrize("transform", [*TRANSFORMS, Rotate(15)], ids=name_of)
def test_a_mask_comes_back_to_its_place(transform):
    wrapped = selecttta.wrap(lambda batch: batch, task="segmentation", outputs="values", views=[transform])
    for image, [outcome] in zip(IMAGES, wrapped.engine.run_inputs(IMAGES), strict=True):
        evidence = outcome.evidence
        seen = (
            torch.ones_like(evidence.probabilities[:, :1]).bool() if evidence.seen is None else evidence.seen
        )
        errors = (evidence.probabilities[:, :, 0] - image).abs().amax(1)[seen[:, 0, 0]]
        assert seen[1:].float().mean() > 0.3
        assert errors.quantile(0.98) < 0.8 / 64  # under a pixel


@pytest.mark.parametrize(
    "transform",
    [A.RandomBrightnessContrast(p=1), TRANSFORMS[1], K.ColorJitter(0.3, p=1), TRANSFORMS[6]],
    ids=name_of,
)
def test_a_transform_follows_the_seed_and_not_the_batch(transform):
    def corners(batch):
        return 9 * batch[:, :, 12, 16] - 1

    def answers(images, seed):
        wrapped = selecttta.wrap(
            corners, task="image-classification", views=[transform], adaptive=False, seed=seed
        )
        assert wrapped.explain(images)[0].passes == 5
        selecttta.check_view(wrapped.engine.views[0], list(images))
        return wrapped(images)

    assert torch.equal(answers(IMAGES, 1)[2:3], answers(IMAGES[2:3], 1))
    assert not torch.allclose(answers(IMAGES, 1), answers(IMAGES, 2))


@pytest.mark.parametrize("transform", [A.HorizontalFlip(p=0.5), K.RandomHorizontalFlip(p=0.5)], ids=name_of)
def test_only_the_draws_that_mirror_swap_left_and_right(transform):
    def sides(batch):
        return 30 * torch.stack([batch[:, 1, 0, 0], batch[:, 1, 0, -1]], 1) - 5

    options = {"views": [transform], "n_views": 8, "mirror_pairs": [(0, 1)], "adaptive": False}
    torch.testing.assert_close(
        selecttta.wrap(sides, task="image-classification", **options)(IMAGES), sides(IMAGES)
    )


def test_a_module_that_kornia_would_not_apply_to_a_mask_is_refused():
    import kornia

    with pytest.raises(selecttta.ViewError, match="no inverse"):
        selecttta.wrap(abs, task="segmentation", views=[K.ImageSequential(kornia.geometry.Hflip())])


def test_a_rotation_goes_the_way_of_a_turn():
    image = torch.rand(2, 9, 9)
    torch.testing.assert_close(Rotate(90).alter(image), Turn(90).alter(image))


def test_nearest_scaling_makes_no_new_values():
    image = torch.rand(1, 10, 12)
    assert torch.equal(Scale(2, nearest=True).alter(image), ttach.functional.scale(image[None], 2)[0])
    assert torch.isin(Resize(7, 31, nearest=True).alter(image), image).all()
