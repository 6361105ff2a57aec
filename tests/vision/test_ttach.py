import pytest
import torch
import ttach
from torch import nn

import selecttta
from selecttta_vision.view_sets import ten_crop


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("mean", "mean"), ("gmean", "gmean"), ("min", "min"), ("sharpen", "tsharpen")],
)
def test_masks_equal_ttachs_on_d4(unet, ours, theirs):
    images = torch.rand(3, 1, 24, 36)
    peer = ttach.SegmentationTTAWrapper(
        nn.Sequential(unet, nn.Softmax(1)), ttach.aliases.d4_transform(), theirs
    )
    expected = peer(images) ** (2 if ours == "sharpen" else 1)
    segment = selecttta.wrap(unet, task="segmentation", views="d4", aggregate=ours, adaptive=False)
    expected = expected / expected.sum(1, keepdim=True)
    torch.testing.assert_close(segment(images).softmax(1), expected, atol=1e-5, rtol=0)
    assert (unet(images).softmax(1) - expected).abs().max() > 0.1


def test_classes_equal_ttachs_on_d4(classifier):
    images = 20 * torch.randn(4, 3, 17, 23)
    peer = ttach.ClassificationTTAWrapper(
        nn.Sequential(classifier, nn.Softmax(1)), ttach.aliases.d4_transform()
    )
    classify = selecttta.wrap(
        classifier, task="image-classification", views="d4", aggregate="mean", adaptive=False
    )
    torch.testing.assert_close(classify(images).softmax(1), peer(images), atol=1e-5, rtol=0)


def test_plain_values_give_ttachs_mean_of_logits(unet):
    images = torch.rand(1, 1, 12, 16)
    peer = ttach.SegmentationTTAWrapper(unet, ttach.aliases.flip_transform())
    segment = selecttta.wrap(unet, task="segmentation", views="flips", aggregate="mean", outputs="values")
    torch.testing.assert_close(segment(images), peer(images), atol=1e-5, rtol=0)


def test_ten_crops_are_ttachs():
    image = torch.rand(3, 17, 23)
    theirs = [each.augment_image(image[None])[0] for each in ttach.aliases.ten_crop_transform(11, 13)]
    ours = [view.alter(image) for view in ten_crop((11, 13))]
    assert sorted(crop.tolist() for crop in ours) == sorted(crop.tolist() for crop in theirs)
