"""Image models with habits of their own get the right answer with views too."""

import multiprocessing
import threading

import numpy as np
import pytest
import torch
import transformers
from monai.inferers import sliding_window_inference
from monai.networks.nets import UNet
from PIL import Image
from scipy.special import expit
from torch import nn

import selecttta
from selecttta_hf import kernels

IMAGES = torch.rand(4, 1, 16, 24, generator=torch.Generator().manual_seed(0))
FLIPPED = {"task": "segmentation", "views": "hflip", "aggregate": "mean", "adaptive": False}


def mean_with_flip(model, images):
    return (model(images) + model(images.flip(-1)).flip(-1)) / 2


def edges(images):
    return 20 * (images - images.roll(1, -1))


@pytest.mark.parametrize(
    "model",
    [
        lambda images: edges(images).sigmoid(),
        lambda images: torch.cat([edges(images), -edges(images), images], 1).sigmoid(),
        lambda images: torch.cat([edges(images), images], 1).softmax(1),
        lambda images: torch.from_numpy(expit(edges(images).numpy())),
    ],
    ids=["sigmoid", "several sigmoids", "softmax", "outside torch"],
)
def test_probabilities_are_not_taken_for_logits(model):
    wrapped, expected = selecttta.wrap(model, **FLIPPED), mean_with_flip(model, IMAGES)
    torch.testing.assert_close(wrapped(IMAGES), expected)
    [answer] = wrapped.explain(IMAGES[:1])
    np.testing.assert_allclose(answer.probabilities, expected[0], atol=1e-6)
    assert 0 < answer.mask.mean() < 1


def test_logits_that_happen_to_lie_from_zero_to_one_stay_logits():
    [answer] = selecttta.wrap(nn.Identity(), **FLIPPED).explain(IMAGES[:1])
    np.testing.assert_allclose(answer.probabilities, IMAGES[0].sigmoid(), atol=1e-6)


def test_a_function_may_reuse_its_output():
    buffer = np.zeros((2, 1, 16, 24), np.float32)

    def recycling(images):
        buffer[: len(images)] = edges(torch.from_numpy(images))
        return buffer[: len(images)]

    wrapped = selecttta.wrap(recycling, outputs="values", batch_size=2, **FLIPPED)
    np.testing.assert_allclose(wrapped(IMAGES.numpy()), mean_with_flip(edges, IMAGES), atol=1e-5)


@pytest.mark.parametrize("tile", [None, 16])
def test_a_second_input_follows_its_image_into_every_view_and_tile(tile):
    twins, ages = IMAGES[[0, 0, 1]], torch.tensor([1.0, 2.0, 3.0])

    def model(images, age):
        return images * age[:, None, None, None]

    options = FLIPPED | {"views": ["flips", "hflip"], "tile": tile, "batch_size": 2}
    wrapped = selecttta.wrap(model, outputs="values", **options)
    for answer in (wrapped(twins, ages), wrapped(twins, age=ages)):
        torch.testing.assert_close(answer, model(twins, ages))
    with pytest.raises(selecttta.InputError, match="would not move with the views"):
        wrapped(twins, age=twins)


@pytest.mark.parametrize("size", [(5, 32), (21, 9)])
def test_an_image_thinner_than_its_tile_is_padded_as_monai_pads_it(size):
    unet, images = UNet(2, 1, 2, (4, 4, 4), (2, 2)).eval(), torch.rand(2, 1, *size)
    with torch.no_grad():
        expected = sliding_window_inference(images, (32, 32), 1, unet)
    torch.testing.assert_close(
        selecttta.wrap(unet, task="segmentation", tile=32, n_views=0)(images), expected
    )
    assert (
        selecttta.wrap(unet, task="segmentation", tile=32, views="d4", adaptive=False)(images).shape
        == expected.shape
    )


def test_a_processor_that_crops_leaves_the_mask_where_the_subject_is():
    class Brightness(transformers.MobileViTForSemanticSegmentation):
        def forward(self, pixel_values):
            bright = 20 * (pixel_values[:, :1] - 0.5)
            return transformers.modeling_outputs.SemanticSegmenterOutput(
                logits=torch.cat([-bright, bright], 1)
            )

    config = transformers.MobileViTConfig(hidden_sizes=[4] * 3, neck_hidden_sizes=[8] * 7, num_labels=2)
    processor = transformers.MobileViTImageProcessorPil(size=72, crop_size=64)
    plain = transformers.ImageSegmentationPipeline(model=Brightness(config), image_processor=processor)
    truth = np.zeros((64, 192), bool)
    truth[16:48, 9:90] = True
    _, found = selecttta.wrap(plain)(Image.fromarray(truth).convert("RGB"))
    assert ((np.array(found["mask"]) > 0) != truth).mean() < 0.01
    assert processor.do_center_crop


class Mixer(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Flatten(), *(nn.Linear(384, 384) for _ in range(8)), nn.GELU())
        for layer in self.layers[1:-1]:
            layer.bias = nn.Parameter(torch.randn(384, 2)[:, 0])

    def forward(self, images):
        return self.layers(images)


@pytest.mark.skipif(not hasattr(torch.ops.mkldnn, "_linear_pointwise"), reason="this torch has no oneDNN")
@pytest.mark.parametrize("is_compiled", [False, True])
def test_the_fast_route_takes_a_strided_bias_and_a_compiled_model(monkeypatch, is_compiled):
    monkeypatch.setattr(kernels, "_mkl_is_slow", lambda: True)
    model, graphs = Mixer().eval(), []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph.forward

    given = torch.compile(model, backend=backend, fullgraph=True) if is_compiled else model
    wrapped = selecttta.wrap(given, outputs="values", **FLIPPED | {"task": "image-classification"})
    torch.testing.assert_close(
        wrapped(IMAGES), (model(IMAGES) + model(IMAGES.flip(-1))) / 2, atol=1e-4, rtol=0
    )
    assert len(graphs) <= 2


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_process_forked_while_a_thread_is_in_the_wrapper_finds_the_model_free_and_as_it_was():
    entered, forked = threading.Event(), threading.Event()

    class Waiting(nn.Module):
        def forward(self, images):
            if threading.current_thread().name == "inside":
                entered.set()
                forked.wait(60)
            return -images

    def in_child():
        torch.set_num_threads(1)  # OpenMP's own threads do not survive a fork.
        assert model.training
        torch.testing.assert_close(wrapped(IMAGES), -IMAGES)

    model = Waiting()
    wrapped = selecttta.wrap(model, outputs="values", **FLIPPED)
    (thread := threading.Thread(target=wrapped, args=(IMAGES,), name="inside")).start()
    entered.wait(60)
    (child := multiprocessing.get_context("fork").Process(target=in_child)).start()
    forked.set()
    thread.join()
    child.join(20)
    child.kill()
    assert child.exitcode == 0
