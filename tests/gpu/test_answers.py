"""A GPU gives the CPU's answers."""

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from transformers import pipeline

import selecttta
from selecttta_vision.view_sets import NAMED
from selecttta_welllog import load_unet
from selecttta_welllog.synthetic import Stroke, generate_log

TEXTS = [
    "the film is good",
    "a very dull plot and a poor cast but a fine story",
    "a gorgeuos film",
    "not bad",
]
AGGREGATES = ["stta", "mean", "max", "vote", "smote", "gmean", "min", "sharpen", "recall"]
# Rounding can swap two views' ranks, so half precision is compared with every role kept.
EVERY_VIEW = {"adaptive": False, "roles": ("gold", "bonus", "potential", "risk")}
in_float32 = pytest.mark.parametrize("dtype", [torch.float32], ids=str)


def assert_alike(on_cpu, on_gpu, tolerance):
    assert any(answer.views for answer in on_cpu)
    for expected, found in zip(on_cpu, on_gpu, strict=True):
        assert found.n_views == expected.n_views
        np.testing.assert_allclose(found.probabilities, expected.probabilities, atol=tolerance)


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_text_pipelines(bert, tokenizer, twins, dtype, tolerance, preset):
    options = {} if dtype == torch.float32 else EVERY_VIEW
    pipelines = [
        pipeline("text-classification", each, tokenizer=tokenizer, device=each.device) for each in twins(bert)
    ]
    on_cpu, on_gpu = (selecttta.wrap(each, preset=preset, **options) for each in pipelines)
    assert_alike(on_cpu.explain(TEXTS), on_gpu.explain(TEXTS), tolerance)
    assert on_gpu(TEXTS)[0]["score"] == pytest.approx(on_cpu(TEXTS)[0]["score"], abs=tolerance)
    assert on_gpu.model.device.type == "cuda"


def test_image_classifiers_with_every_named_view(classifier, twins, dtype, tolerance):
    images, views = torch.rand(6, 3, 32, 40), sorted(set(NAMED) - {"flips_3d"})
    on_cpu, on_gpu = (
        selecttta.wrap(each, task="image-classification", views=views, **EVERY_VIEW)
        for each in twins(classifier)
    )
    assert_alike(on_cpu.explain(images), on_gpu.explain(images), tolerance)
    logits = on_gpu(images)
    assert (logits.device.type, logits.dtype) == ("cuda", dtype)
    torch.testing.assert_close(
        logits.float().softmax(1).cpu(), on_cpu(images).softmax(1), atol=tolerance, rtol=0
    )


def test_tiled_segmenters_with_every_named_view(segmenter, twins, dtype, tolerance):
    images, views = torch.rand(2, 3, 70, 90), sorted(set(NAMED) - {"flips_3d"})
    options = {"task": "segmentation", "tile": 48, "views": views, "mirror_pairs": [(1, 2)], **EVERY_VIEW}
    on_cpu, on_gpu = (selecttta.wrap(each, **options) for each in twins(segmenter))
    assert_alike(on_cpu.explain(images), on_gpu.explain(images), tolerance)
    logits = on_gpu(images)
    assert (logits.device.type, logits.dtype) == ("cuda", dtype)
    torch.testing.assert_close(
        logits.float().softmax(1).cpu(), on_cpu(images).softmax(1), atol=tolerance, rtol=0
    )


@in_float32
@pytest.mark.parametrize("aggregate", AGGREGATES)
@pytest.mark.parametrize("outputs", ["logits", "multilabel"])
def test_the_gate_the_roles_and_each_aggregator(classifier, segmenter, twins, tolerance, aggregate, outputs):
    images = torch.randn(6, 3, 16, 16) * torch.tensor([0.1, 0.3, 1, 2, 4, 8]).reshape(6, 1, 1, 1)
    options = {"aggregate": aggregate, "outputs": outputs, "keep_label": aggregate == "max"}
    for task, model in {"image-classification": classifier, "segmentation": segmenter}.items():
        on_cpu, on_gpu = (selecttta.wrap(each, task=task, **options).explain(images) for each in twins(model))
        assert_alike(on_cpu, on_gpu, 10 * tolerance)
        for expected, found in zip(on_cpu, on_gpu, strict=True):
            assert [view.role for view in found.views] == [view.role for view in expected.views]


@pytest.mark.parametrize("task", ["image-classification", "image-segmentation"])
def test_image_pipelines(twins, tolerance, task):
    sizes = {"hidden_sizes": [8] * 4, "depths": [1] * 4, "num_attention_heads": [1] * 4}
    config = transformers.SegformerConfig(decoder_hidden_size=8, num_labels=4, initializer_range=0.3, **sizes)
    kind = "ImageClassification" if task == "image-classification" else "SemanticSegmentation"
    models = twins(getattr(transformers, f"SegformerFor{kind}")(config).eval())
    processor = transformers.SegformerImageProcessorPil(size={"height": 64, "width": 64})
    pipelines = [pipeline(task, each, image_processor=processor, device=each.device) for each in models]
    on_cpu, on_gpu = (selecttta.wrap(each, views=["hflip", "light"], **EVERY_VIEW) for each in pipelines)
    photo = Image.fromarray(np.random.default_rng(0).integers(0, 256, (40, 52, 3), np.uint8))
    assert_alike(on_cpu.explain(photo), on_gpu.explain(photo), tolerance)
    assert on_gpu(photo)[0].keys() == on_cpu(photo)[0].keys()


def test_digitize(dtype):
    rows = np.arange(1500)
    strokes = [Stroke(0.45 + 0.2 * np.sin(rows / 27)), Stroke(0.55 + 0.15 * np.sin(rows / 46), dashed=True)]
    log = generate_log(10**6 + 5, strokes=strokes, width=420, wear=0.2)
    job = {"track": (log.left[0], log.left[0] + 420), "depth": {0: 0, 1499: 1499}, "depth_unit": "ft"}
    job |= {"curve": ["A::0:1", "B::0:1:dashed"]}
    on_cpu = selecttta.digitize(log.image, **job)
    on_gpu = selecttta.digitize(log.image, model=load_unet().to("cuda", dtype), **job)
    for name in "AB":
        assert np.isnan(on_cpu[name]).mean() < 0.1
        assert (np.isnan(on_gpu[name]) != np.isnan(on_cpu[name])).mean() < 0.01
        assert np.nanmean(np.abs(on_gpu[name] - on_cpu[name])) < 1e-3  # track widths


def test_a_function_that_draws_on_the_gpu_follows_the_seed(classifier):
    def speckle(image):
        return image + torch.randn_like(image)

    options = {"task": "image-classification", "views": [speckle], "adaptive": False}
    images, before = torch.rand(2, 3, 16, 16), torch.cuda.get_rng_state()
    first, again, other = (
        selecttta.wrap(classifier.cuda(), seed=seed, **options)(images) for seed in (0, 0, 1)
    )
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert torch.equal(torch.cuda.get_rng_state(), before)
