import copy
import pickle
from collections import OrderedDict, namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn
from transformers import ResNetConfig, ResNetForImageClassification, ViTConfig, ViTForImageClassification

import selecttta
from selecttta import InputError, ModelError, OptionError
from selecttta_vision.views import Flip, Shift

Pair = namedtuple("Pair", "mask size")


def segmenter(model, **options):
    return selecttta.wrap(model, task="segmentation", **{"views": "flip_shift", "adaptive": False, **options})


def classify_with(model, **options):
    return selecttta.wrap(
        model, task="image-classification", **{"views": "flip_zoom", "adaptive": False, **options}
    )


def test_without_views_the_output_is_the_models_own(unet, classifier):
    images = torch.rand(2, 3, 16, 20)
    assert torch.equal(segmenter(unet, n_views=0)(images[:, :1]), unet(images[:, :1].contiguous()))
    torch.testing.assert_close(classify_with(classifier, adaptive=True, gate=0)(images), classifier(images))


def test_only_doubtful_photos_get_views(passes):
    model = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
    shapes = passes(model)
    images = torch.tensor([[9.0, 0, 0], [1, 1.01, 0]])[..., None, None].expand(2, 3, 8, 8)
    sure, unsure = selecttta.wrap(model, task="image-classification", views="flip_zoom").explain(images)
    assert sure.n_views == 0 < unsure.n_views
    assert len(shapes) == sure.passes + unsure.passes


def test_a_weak_leader_without_a_rival_is_not_doubted():
    images = torch.tensor([[0.3] + [0.01] * 70, [0.6, 0.2] + [0.2 / 69] * 69])[..., None, None]
    classify = classify_with(nn.Flatten(), outputs="probabilities", adaptive=True, gate=0.55)
    assert [bool(answer.views) for answer in classify.explain(images)] == [False, True]


@pytest.mark.parametrize(
    ("pack", "unpack", "options"),
    [
        (lambda mask, other: (mask, other), lambda pair: pair, {}),
        (lambda mask, other: [other, mask], lambda pair: pair[::-1], {"output_key": 1}),
        (Pair, lambda pair: (pair.mask, pair.size), {}),
        (
            lambda mask, other: OrderedDict(aux=other, out=mask),
            lambda found: (found["out"], found["aux"]),
            {},
        ),
        (
            lambda mask, other: {"a": other, "b": mask},
            lambda found: (found["b"], found["a"]),
            {"output_key": "b"},
        ),
    ],
)
def test_the_output_keeps_its_container(unet, pack, unpack, options):
    def model(images):
        return pack(unet(images), images[:, 0, 0])

    images = torch.rand(3, 1, 40, 8)
    returned = segmenter(model, batch_size=2, **options)(images)
    assert type(returned) is type(model(images))
    mask, other = unpack(returned)
    torch.testing.assert_close(mask, segmenter(lambda batch: unet(batch))(images))
    assert torch.equal(other, images[:, 0, 0])
    assert unpack(segmenter(model, tile=32, **options)(images))[1] is None


def test_a_hugging_face_model_keeps_its_output_class_and_keywords():
    config = ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1], num_labels=3)
    model, images = ResNetForImageClassification(config).eval(), torch.rand(2, 3, 16, 16)
    mixed = classify_with(model, views="hflip", aggregate="mean")(pixel_values=images, return_dict=True)
    plain, flipped = model(images), model(images.flip(-1))
    assert type(mixed) is type(plain)
    torch.testing.assert_close(
        mixed.logits.softmax(1), (plain.logits.softmax(1) + flipped.logits.softmax(1)) / 2
    )


@pytest.mark.parametrize(("classes", "outputs"), [(1, "logits"), (3, "multilabel")])
def test_independent_labels_get_a_sigmoid(classes, outputs):
    model, images = nn.Conv2d(1, classes, 3, padding=1), 5 * torch.randn(2, 1, 6, 7)
    expected = (model(images).sigmoid() + model(images.flip(-1)).flip(-1).sigmoid()) / 2
    segment = segmenter(model, views="hflip", aggregate="mean", outputs=outputs)
    torch.testing.assert_close(segment(images).sigmoid(), expected)
    np.testing.assert_array_equal(segment.explain(images)[0].mask, (expected[0] > 0.5).squeeze(0))


def test_a_function_of_arrays_gets_and_gives_arrays():
    def model(images):
        return np.cumsum(images[:, 0], axis=-1) / 4

    mixed = segmenter(model, views="hflip", aggregate="mean", outputs="probabilities")(np.ones((1, 1, 2, 3)))
    assert isinstance(mixed, np.ndarray)
    np.testing.assert_allclose(mixed, np.full((1, 2, 3), 0.5))


def test_plain_values_get_their_spread_as_uncertainty():
    segment = segmenter(lambda images: images.cumsum(-1), views="hflip", aggregate="mean", outputs="values")
    (answer,) = segment.explain(torch.ones(1, 1, 1, 3))
    assert answer.mask is None
    np.testing.assert_allclose(answer.uncertainty, [[1, 0, 1]])


def test_recall_claims_what_a_quarter_of_the_passes_claim():
    def sees_only_column_zero(images):
        curve = 0.1 + 0.8 * images * (torch.arange(8) == 0)
        return torch.cat([1 - curve, curve], 1)

    options = {"views": [Shift(-1), Shift(1), Shift(2)], "outputs": "probabilities"}
    image = torch.ones(1, 1, 1, 8)
    for aggregate, expected in [("mean", [0] * 8), ("recall", [1, 1] + [0] * 6)]:
        (answer,) = segmenter(sees_only_column_zero, aggregate=aggregate, **options).explain(image)
        assert answer.mask[0].tolist() == expected
    with pytest.raises(OptionError, match="needs probabilities"):
        segmenter(nn.Identity(), outputs="values", aggregate="recall")(image)


def test_similarity_comes_from_the_models_features(unet, classifier):
    def cosine(features, image):
        return float(torch.cosine_similarity(features(image), features(image.flip(-1))))

    def widest(images):
        return unet.encoder[:2](unet.first(images).relu()).mean((2, 3))

    image = torch.randn(1, 3, 12, 12)
    with torch.no_grad():
        (photo,) = classify_with(classifier, views=[Flip()]).explain(image)
        assert photo.views[0].similarity == pytest.approx(cosine(classifier[:-1], image), abs=1e-6)
        (mask,) = segmenter(unet, views=[Flip()]).explain(image[:, :1])
        assert mask.views[0].similarity == pytest.approx(cosine(widest, image[:, :1]), abs=1e-6)
    assert classify_with(lambda images: classifier(images)).explain(image)[0].similarity_from == "outputs"


def test_the_model_is_left_as_found(unet):
    images = torch.rand(2, 1, 8, 8)
    expected = segmenter(unet)(images)
    unet.train().head.eval()
    before = copy.deepcopy(unet.state_dict())
    assert torch.equal(segmenter(unet)(images), expected)
    assert (unet.training, unet.encoder[2].training, unet.head.training) == (True, True, False)
    assert not any(layer._forward_hooks for layer in unet.modules())
    torch.testing.assert_close(unet.state_dict(), before, atol=0, rtol=0)


def test_a_model_that_needs_contiguous_memory_works(classifier):
    class Viewing(nn.Module):
        def forward(self, features):
            return features.view(len(features), -1)

    images = torch.rand(2, 3, 12, 12)
    expected = classify_with(classifier)(images)
    classifier[4] = Viewing()
    torch.testing.assert_close(classify_with(classifier)(images), expected)


def test_a_transformers_views_match_plain_passes():
    sizes = {"hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 2, "num_attention_heads": 2}
    model = ViTForImageClassification(ViTConfig(image_size=32, **sizes)).eval()
    images = torch.randn(2, 3, 32, 32)
    expected = (model(images).logits.softmax(1) + model(images.flip(-1)).logits.softmax(1)) / 2
    mixed = classify_with(model, views="hflip", aggregate="mean")(images)
    torch.testing.assert_close(mixed.logits.softmax(1), expected)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_the_wrapper_follows_the_models_precision(unet, dtype):
    images = torch.rand(1, 1, 40, 16)
    segment = segmenter(unet, views=["flip_shift", "multiscale", "light"], aggregate="mean", tile=32)
    expected = segment(images).softmax(1)
    mixed = segment.to(dtype)(images.to(dtype))
    assert mixed.dtype == dtype
    torch.testing.assert_close(mixed.float().softmax(1), expected, atol=0.03, rtol=0)
    assert segment.explain(images)[0].mask.shape == (40, 16)


def test_threads_and_pickled_copies_give_the_same_answers(classifier):
    convolutions = nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), nn.Conv2d(4, 2, 3, padding=1))
    batches = list(torch.randn(8, 1, 3, 40, 12))
    for wrapper in (segmenter(convolutions, tile=32), classify_with(classifier)):
        expected = [wrapper(batch) for batch in batches]
        with ThreadPoolExecutor(8) as pool:
            assert all(map(torch.equal, pool.map(wrapper, batches), expected))
        assert torch.equal(pickle.loads(pickle.dumps(wrapper))(batches[0]), expected[0])


def test_an_answer_does_not_depend_on_its_batch(classifier):
    classify, images = classify_with(classifier, adaptive=True), torch.randn(5, 3, 12, 14)
    torch.testing.assert_close(classify(images), torch.cat([classify(image[None]) for image in images]))
    assert classify(images[:0]).shape == (0, 5)


@pytest.mark.parametrize("outputs", ["logits", "multilabel", "values"])
@pytest.mark.parametrize("aggregate", ["stta", "max", "smote", "min"])
@pytest.mark.parametrize("features", [True, False])
def test_masks_that_are_mixed_together_equal_those_mixed_alone(unet, outputs, aggregate, features):
    # From faint to strong, so that they stop after different counts of views.
    images = torch.randn(6, 1, 20, 24) * torch.tensor([0.1, 1, 3, 10, 30, 1000]).reshape(6, 1, 1, 1)
    options = {"outputs": outputs, "aggregate": aggregate, "doubt": 0.1, "keep_label": aggregate == "max"}
    model = unet if features else lambda batch: unet(batch)
    segment = segmenter(model, views=["flip_shift", "five_crop"], adaptive=True, **options)
    together = [outcome for [outcome] in segment.engine.run_inputs(images)]
    alone = [outcome for each in images for [outcome] in segment.engine.run_inputs([each])]
    assert outputs == "values" or len({outcome.n_views for outcome in alone}) > 1
    for ours, expected in zip(together, alone, strict=True):
        assert [view.role for view in ours.view_reports()] == [view.role for view in expected.view_reports()]
        torch.testing.assert_close(ours.probabilities, expected.probabilities, atol=1e-3, rtol=1e-3)


def test_a_subclass_of_a_built_in_view_gets_one_image_at_a_time():
    class FlipOfVectors(Flip):
        def undo(self, output, image):
            return super().undo(output, image) * torch.tensor([-1, 1]).reshape(2, 1, 1)

    fields = torch.rand(3, 2, 4, 4)
    mixed = segmenter(nn.Identity(), views=[FlipOfVectors()], outputs="values", aggregate="mean")(fields)
    torch.testing.assert_close(mixed, fields * torch.tensor([0, 1]).reshape(2, 1, 1))


def test_a_batch_that_ran_out_of_memory_is_not_tried_again():
    tried = []

    def model(images):
        tried.append(len(images))
        if len(images) > 2:
            raise torch.OutOfMemoryError
        return images

    segment, images = segmenter(model, n_views=0), torch.rand(8, 2, 5, 5)
    assert torch.equal(segment(images), images)
    assert torch.equal(segment(images), images)
    assert tried == [8, 4] + [2] * 8


def test_images_of_different_sizes(unet):
    images = [torch.rand(1, 8, 8), torch.rand(1, 4, 6)]
    assert [answer.mask.shape for answer in segmenter(unet).explain(images)] == [(8, 8), (4, 6)]
    with pytest.raises(InputError, match="different sizes"):
        segmenter(unet)(images)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (torch.rand(2, 16, 20, 3), "channels-last"),
        (np.zeros((1, 16, 20, 3), np.uint8), "channels-last"),
        (torch.rand(3, 16, 20), "a batch is"),
        (torch.rand(1, 3, 0, 20), "shape"),
        ([None], "not a NoneType"),
        (7, "batch of images"),
    ],
)
def test_bad_input_is_refused(classifier, given, message):
    for wrapper in (classify_with(classifier), segmenter(nn.Identity())):
        with pytest.raises(InputError, match=message):
            wrapper(given)


def test_many_channels_on_a_narrow_image_can_be_declared():
    assert segmenter(nn.Identity(), channels=9)(torch.rand(1, 9, 9, 3)).shape == (1, 9, 9, 3)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (nn.Conv2d(1, 2, 3), "cannot be registered"),
        (nn.Flatten(), "cannot be registered"),
        (nn.Upsample(scale_factor=2), "cannot be registered"),
        (lambda images: images.expand(-1, 4, -1, -1).movedim(1, -1), "cannot be registered"),
        (lambda images: images.argmax(1), "argmax"),
        (lambda images: images[:1], "for 2 images"),
        (lambda images: {"a": images, "b": images}, "output_key"),
        (lambda images: None, "NoneType"),
        (lambda images: images * torch.nan, "NaN"),
    ],
)
def test_bad_outputs_are_refused(model, message):
    with pytest.raises(ModelError, match=message):
        segmenter(model)(torch.rand(2, 1, 32, 32))


def test_a_mask_is_not_taken_for_classes(unet):
    with pytest.raises(ModelError, match='task="segmentation"'):
        classify_with(unet)(torch.rand(1, 1, 8, 8))
