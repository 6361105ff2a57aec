"""What stays on the GPU, and what happens when it is full."""

import gc
import warnings
from contextlib import contextmanager

import pytest
import torch
from torch import nn
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

import selecttta
from selecttta_vision.views import Invertible


class Fetches(TorchDispatchMode):
    """Counts the numbers that are copied from the GPU."""

    numbers = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        from_gpu = any(getattr(given, "is_cuda", False) for given in pytree.tree_leaves(args))
        if from_gpu and getattr(result, "is_cpu", False):
            self.numbers += result.numel()
        return result


def waits(run, images):
    """How often the host waits for the GPU."""
    run(images)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            run(images)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    return sum("called a synchronizing" in str(warning.message) for warning in caught)


@contextmanager
def memory_limit(megabytes):
    """Allows so much beyond what is in use, and requires that it ran out."""
    gc.collect()
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + megabytes * 2**20
    failures = torch.cuda.memory_stats()["num_ooms"]
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert torch.cuda.memory_stats()["num_ooms"] > failures


@pytest.mark.parametrize("method", ["__call__", "explain"])
def test_a_classifier_waits_no_more_for_more_images_and_views(classifier, dtype, method):
    def count(images, n_views):
        options = {"task": "image-classification", "adaptive": False, "n_views": n_views}
        run = getattr(selecttta.wrap(classifier.to("cuda", dtype), **options), method)
        return waits(run, torch.rand(images, 3, 32, 32))

    assert 0 < count(2, 2) == count(100, 7)


def test_a_segmenter_waits_no_more_for_more_tiles_and_views(segmenter, dtype):
    def count(side, n_views):
        options = {"task": "segmentation", "tile": 32, "adaptive": False, "n_views": n_views}
        return waits(selecttta.wrap(segmenter.to("cuda", dtype), **options), torch.rand(1, 3, side, side))

    assert 0 < count(40, 2) == count(100, 7)


def test_the_gate_waits_no_more_for_more_tiles(segmenter):
    segment = selecttta.wrap(segmenter.cuda(), task="segmentation", tile=32, doubt=0)
    assert 0 < waits(segment, torch.rand(1, 3, 40, 40)) == waits(segment, torch.rand(1, 3, 100, 100))


@pytest.mark.parametrize("views", ["flip_shift", "light", [Invertible(torch.fliplr, torch.fliplr)]], ids=str)
def test_no_image_or_map_leaves_the_gpu(segmenter, dtype, views):
    segment = selecttta.wrap(segmenter.to("cuda", dtype), task="segmentation", views=views, doubt=0)
    images = torch.rand(2, 3, 512, 512)
    with Fetches() as fetches:
        segment(images)
    assert 0 < fetches.numbers < 512 * 512


def test_batches_of_images_halve_when_memory_runs_out():
    layers = [nn.Conv2d(3, 256, 3), nn.ReLU(), nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(256, 5)]
    model, sizes = nn.Sequential(*layers).cuda(), []
    model.register_forward_hook(lambda layer, inputs, output: sizes.append(len(output)))
    classify = selecttta.wrap(model, task="image-classification", aggregate="mean", adaptive=False)
    images = torch.rand(32, 3, 128, 128)
    expected, roomy = classify(images), max(sizes)
    sizes.clear()
    with memory_limit(300):
        torch.testing.assert_close(classify(images), expected, atol=1e-4, rtol=0)
    assert max(sizes) <= roomy / 2


def test_fewer_tiles_are_mixed_together_when_their_maps_fill_the_memory():
    model, images = nn.Conv2d(3, 150, 1).cuda(), torch.rand(1, 3, 600, 600)
    segment = selecttta.wrap(model, task="segmentation", tile=128, aggregate="mean", adaptive=False)
    expected = segment(images).cpu()
    with memory_limit(1200):
        torch.testing.assert_close(segment(images).cpu(), expected, atol=1e-4, rtol=0)
    whole = selecttta.wrap(model, task="segmentation", adaptive=False)
    with memory_limit(1200), pytest.raises(selecttta.ModelError, match="one input does not fit"):
        whole(images)


def test_batches_of_texts_halve_when_memory_runs_out(bert, tokenizer):
    for layer in bert.bert.encoder.layer:
        layer.intermediate.dense, layer.output.dense = nn.Linear(64, 8192), nn.Linear(8192, 64)
    classify = selecttta.wrap(bert.cuda(), tokenizer=tokenizer, n_views=0)
    texts = ["good " * count + "bad " * (200 - count) for count in range(80)]
    expected = classify(texts)
    with memory_limit(200):
        torch.testing.assert_close(classify(texts), expected, atol=1e-4, rtol=0)
