import base64
import pickle

import numpy as np
import pytest
import torch
import transformers
from PIL import ImageOps
from transformers import pipeline

import selecttta
from selecttta import InputError, ModelError, OptionError


def saved(folder, model, processor):
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def vit(tmp_path_factory):
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.ViTConfig(image_size=32, patch_size=8, num_labels=6, initializer_range=0.3, **sizes)
    processor = transformers.ViTImageProcessorPil(size={"height": 32, "width": 32})
    return saved(tmp_path_factory.mktemp("vit"), transformers.ViTForImageClassification(config), processor)


@pytest.fixture(scope="module")
def segformer(tmp_path_factory):
    torch.manual_seed(0)
    sizes = {"hidden_sizes": [4] * 4, "depths": [1] * 4, "num_attention_heads": [1] * 4}
    config = transformers.SegformerConfig(decoder_hidden_size=8, num_labels=4, initializer_range=0.5, **sizes)
    model = transformers.SegformerForSemanticSegmentation(config)
    processor = transformers.SegformerImageProcessorPil(size={"height": 64, "width": 64})
    return saved(tmp_path_factory.mktemp("segformer"), model, processor)


def scores(answer):
    return np.array([entry["score"] for entry in sorted(answer, key=lambda entry: entry["label"])])


def test_a_classifier_takes_and_returns_what_its_pipeline_does(vit, photo, tmp_path):
    plain = pipeline("image-classification", model=vit, top_k=3)
    wrapped = selecttta.wrap(plain, n_views=0)
    photo.save(path := str(tmp_path / "photo.png"))
    encoded = base64.b64encode((tmp_path / "photo.png").read_bytes()).decode()
    for given in (photo, path, encoded, [path], np.array(photo)):
        for keywords in ({}, {"top_k": 2, "batch_size": 1}, {"function_to_apply": "none"}):
            assert wrapped(given, **keywords) == plain(given, **keywords)
    assert wrapped(images=photo) == wrapped.predict(photo) == next(wrapped(each for each in [photo]))
    assert wrapped((tmp_path / "photo.png").read_bytes()) == plain(photo)
    assert wrapped([]) == []
    assert (wrapped.model, wrapped.image_processor) == (plain.model, plain.image_processor)


@pytest.mark.parametrize("function", ["softmax", "sigmoid"])
def test_a_classifiers_views_are_mixed(vit, photo, function):
    plain = pipeline("image-classification", model=vit, top_k=6, function_to_apply=function)
    wrapped = selecttta.wrap(plain, views="hflip", aggregate="mean", adaptive=False)
    expected = (scores(plain(photo)) + scores(plain(ImageOps.mirror(photo)))) / 2
    np.testing.assert_allclose(scores(wrapped(photo)), expected, atol=1e-5)
    np.testing.assert_allclose(wrapped.explain(photo)[0].probabilities, expected, atol=1e-5)
    np.testing.assert_allclose(scores(pickle.loads(pickle.dumps(wrapped))(photo)), expected, atol=1e-5)


def test_a_classifier_mixes_by_the_calls_function(vit, photo):
    plain = pipeline("image-classification", model=vit, top_k=6, function_to_apply="softmax")
    wrapped = selecttta.wrap(plain, views="hflip", aggregate="mean", adaptive=False)
    for keywords in ({"function_to_apply": "sigmoid"}, {}):
        expected = sum(scores(plain(each, **keywords)) for each in (photo, ImageOps.mirror(photo))) / 2
        np.testing.assert_allclose(scores(wrapped(photo, **keywords)), expected, atol=1e-5)
        np.testing.assert_allclose(wrapped.explain(photo, **keywords)[0].probabilities, expected, atol=1e-5)


def test_with_no_function_a_classifier_returns_logits_whose_softmax_is_the_mix(vit, photo):
    wrapped = selecttta.wrap(pipeline("image-classification", model=vit, top_k=6), views="d4", adaptive=False)
    logits = torch.tensor(scores(wrapped(photo, function_to_apply="none")))
    np.testing.assert_allclose(logits.softmax(0), scores(wrapped(photo)), atol=1e-6)


def test_a_function_sees_the_photo_from_zero_to_one(vit, photo):
    plain, photo = pipeline("image-classification", model=vit, top_k=6), photo.resize((32, 32))
    wrapped = selecttta.wrap(plain, views=[lambda image: 1 - image], alpha=0, adaptive=False)
    np.testing.assert_allclose(scores(wrapped(photo)), scores(plain(ImageOps.invert(photo))), atol=1e-5)


def test_a_model_of_one_size_takes_the_named_sets(vit, photo):
    plain = pipeline("image-classification", model=vit)
    (answer,) = selecttta.wrap(plain, views=["multiscale", "ten_crop"], adaptive=False).explain([photo])
    assert (answer.n_views, answer.similarity_from) == (13, "features")


@pytest.mark.parametrize("given", ["missing.png", None, 3, np.zeros((2, 3, 32, 32), np.uint8)])
def test_a_classifier_refuses_what_is_no_image(vit, given):
    with pytest.raises(InputError):
        selecttta.wrap(pipeline("image-classification", model=vit))([given])


def test_a_segmenter_takes_and_returns_what_its_pipeline_does(segformer, photo):
    plain = pipeline("image-segmentation", model=segformer)
    wrapped = selecttta.wrap(plain, n_views=0)
    assert len(plain(photo)) > 1
    assert wrapped(photo) == plain(photo)
    assert wrapped([photo], subtask="semantic") == plain([photo])
    with pytest.raises(OptionError, match="semantic"):
        wrapped(photo, subtask="panoptic")


def test_a_segmenters_views_are_registered(segformer, photo):
    plain = pipeline("image-segmentation", model=segformer)
    ahead, mirrored = selecttta.wrap(plain, n_views=0).explain([photo, ImageOps.mirror(photo)])
    expected = (ahead.probabilities + mirrored.probabilities[..., ::-1]) / 2
    wrapped = selecttta.wrap(plain, views="hflip", adaptive=False)
    (answer,) = wrapped.explain(photo)
    np.testing.assert_allclose(answer.probabilities, expected, atol=1e-5)
    for entry in wrapped(photo):
        np.testing.assert_array_equal(
            np.array(entry["mask"]) > 0, answer.mask == answer.labels.index(entry["label"])
        )


def test_the_commands_load_a_folder(vit, segformer, photo, tmp_path):
    photo.save(path := tmp_path / "photo.png")
    (record,) = selecttta.classify(path, model=vit, n_views=0)
    assert record["prediction"] == pipeline("image-classification", model=vit)(photo)[0]["label"]
    (record,) = selecttta.segment(path, model=segformer, out=tmp_path / "out", tile=48)
    assert record["tiles"] == 2


def test_the_commands_refuse_a_model_without_a_trained_head(vit, segformer, photo, tmp_path):
    def backbone_of(folder):
        backbone = transformers.AutoModel.from_pretrained(folder)
        return saved(tmp_path / backbone.config.model_type, backbone, transformers.ViTImageProcessorPil())

    photo.save(path := tmp_path / "photo.png")
    with pytest.raises(ModelError, match="not a trained image classifier: it lacks classifier"):
        selecttta.classify(path, model=backbone_of(vit))
    with pytest.raises(ModelError, match="not a trained segmentation model: it lacks decode_head"):
        selecttta.segment(path, model=backbone_of(segformer), out=tmp_path / "out")
