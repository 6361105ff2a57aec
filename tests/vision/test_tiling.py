import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import selecttta
from selecttta import InputError, OptionError
from selecttta_vision.masks.tiles import Tiling


def segmenter(model, **options):
    return selecttta.wrap(model, task="segmentation", **options)


def threshold(images):
    """Sure of 0 and of 1, and torn at 0.5."""
    return torch.cat([0.5 - images, images - 0.5], 1) * 20


@settings(derandomize=True, database=None, deadline=None)
@given(st.integers(1, 700), st.integers(1, 300), st.none() | st.floats(0, 0.49))
def test_weights_add_up_to_one_and_every_tile_has_the_size_asked_for(length, tile, halo_share):
    halo = None if halo_share is None else int(tile * halo_share)
    (spans,) = Tiling(tile, halo).cut([length])
    total = np.zeros(length)
    for span in spans:
        assert span.read.stop - span.read.start == min(tile, length)
        total[span.kept] += 1 if span.weights is None else span.weights
    np.testing.assert_allclose(total, 1)


@pytest.mark.parametrize("tile", [32, 64, (48, None), (None, 40)])
@pytest.mark.parametrize("views", [(), "d4", "flip_shift"])
def test_tiled_equals_whole(unet, tile, views):
    images = torch.rand(2, 1, 70, 86)
    options = {"views": views, "aggregate": "mean", "adaptive": False}
    tiled, whole = segmenter(unet, tile=tile, **options)(images), segmenter(unet, **options)(images)
    torch.testing.assert_close(tiled, whole, atol=2e-5, rtol=0)


def test_tiled_equals_whole_in_a_volume():
    model, volumes = nn.Conv3d(1, 2, 3, padding=1), torch.rand(1, 1, 13, 17, 19)
    options = {"views": "flips_3d", "aggregate": "mean", "adaptive": False}
    tiled = segmenter(model, tile=10, halo=1, **options)(volumes)
    torch.testing.assert_close(tiled, segmenter(model, **options)(volumes), atol=1e-5, rtol=0)


def test_nothing_is_tiled_unasked(passes):
    model = nn.Conv2d(1, 2, 1)
    shapes = passes(model)
    segmenter(model, n_views=0)(torch.rand(1, 1, 2100, 1100))
    assert shapes == [(1, 2100, 1100)]


def test_tiles_that_disagree_fade_into_each_other():
    def tile_mean(images):
        return images.mean((2, 3), keepdim=True).expand_as(images)

    ramp = torch.arange(1000.0).expand(1, 1, 1, 1000)
    steps = segmenter(tile_mean, tile=256, n_views=0, outputs="values")(ramp).diff()
    # Neighbouring tiles differ by 192, and fade over 16 pixels.
    assert -1e-3 < steps.min() < steps.max() < 192 / 16


def test_only_doubtful_tiles_get_views():
    image = torch.zeros(1, 1, 400, 64)
    image[..., 300:, :] = 1
    image[..., 100:104, 10:14] = 0.52
    (answer,) = segmenter(threshold, tile=(64, None), halo=8).explain(image)
    doubted = [tile.box[0] for tile in answer.tiles if tile.views]
    assert doubted == [slice(80, 144)]
    assert answer.passes < 2
    assert answer.uncertainty[101, 11] == pytest.approx(0.893, abs=1e-3)  # the entropy of 0.69 against 0.31
    assert answer.uncertainty[200, 11] < 0.01
    np.testing.assert_array_equal(answer.mask, image[0, 0] > 0.5)
    assert f"1 of {len(answer.tiles)} tiles got views" in repr(answer)


def test_doubt_in_a_halo_does_not_count_but_at_the_images_edge_it_does():
    def doubts_its_top_row(images):
        return threshold(images).index_fill(2, torch.tensor([0]), 0)

    (answer,) = segmenter(doubts_its_top_row, tile=(32, None)).explain(torch.zeros(1, 1, 100, 8))
    assert [bool(tile.views) for tile in answer.tiles] == [True] + [False] * (len(answer.tiles) - 1)


def test_doubt_is_weighed_against_the_foreground():
    image = torch.zeros(1, 1, 40, 40)
    image[..., 20:, :] = 1
    image[..., 0, :4] = 0.5
    for doubt, gets_views in [(0.01, False), (0.001, True), (lambda unsettled, _: unsettled[0, 0], True)]:
        assert bool(segmenter(threshold, doubt=doubt).explain(image)[0].views) == gets_views


def test_a_stream_reads_only_as_far_as_it_has_got(unet):
    class Endless:
        shape = (1, 10**6, 256)
        furthest = 0

        def __getitem__(self, box):
            self.furthest = box[1].stop
            return np.zeros((1, 256, 256), np.float32)

    image = Endless()
    band = next(segmenter(unet, tile=256, n_views=0).stream(image))
    assert band.mask.shape == (band.rows.stop, 256)
    assert image.furthest < 1000


def test_a_streams_bands_make_up_the_whole(unet, photo):
    segment = segmenter(unet, tile=32)
    bands = list(segment.stream(photo))
    assert [band.rows.start for band in bands] == [0] + [band.rows.stop for band in bands[:-1]]
    assert torch.equal(torch.cat([band.output for band in bands], 1), segment(photo)[0])


@pytest.mark.parametrize("dtype", ["<u2", ">u2", "f8", "?"])
def test_a_memory_map_of_any_type_streams(unet, tmp_path, dtype):
    stored = np.memmap(tmp_path / "image", dtype, "w+", shape=(1, 50, 20))
    stored[:, 10:30, 5:9] = 1
    segment = segmenter(unet, tile=np.int64(32), adaptive=False)
    expected = segment(torch.tensor(stored.astype(np.float32))[None])[0]
    assert torch.equal(torch.cat([band.output for band in segment.stream(stored)], 1), expected)


def test_a_huge_image_without_tiles_is_refused_at_once(unet):
    with pytest.raises(InputError, match=r"past the limit.*tile="):
        segmenter(unet)(torch.zeros(1, 1, 1, 1).expand(1, 1, 9000, 9000))


@pytest.mark.parametrize(
    "options",
    [
        {"tile": 0},
        {"tile": 2.5},
        {"tile": "64"},
        {"tile": 32, "halo": 16},
        {"halo": 4},
        {"tile": (8, 8, 8)},
        {"doubt": 2},
        {"batch_size": 0},
        {"features": "neck"},
    ],
    ids=str,
)
def test_bad_options_are_refused(unet, options):
    with pytest.raises(OptionError, match=list(options)[-1]):
        segmenter(unet, **options)(torch.rand(1, 1, 8, 8))
