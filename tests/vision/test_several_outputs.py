"""Each output that `output_key` names is mixed as it would be alone."""

import pytest
import torch

import selecttta

IMAGES = torch.rand(3, 1, 24, 40, generator=torch.Generator().manual_seed(0))
EVERY_VIEW = {"views": "flips", "aggregate": "mean", "adaptive": False}


def heads(images):
    edges = 8 * (images - images.roll(1, -1))
    return {
        "mask": torch.cat([edges, -edges, images], 1),
        "coarse": torch.nn.functional.avg_pool2d(edges, 2),
        "border": edges.roll(1, -2).sigmoid()[:, 0],
        "depth": 50 * edges,
        "kind": 5 * images[:, 0, 0, :4] - 2,
        "size": 9 * images[:, 0, 1, 0],
    }


@pytest.mark.parametrize("tile", [None, 16])
@pytest.mark.parametrize(
    ("keys", "outputs"),
    [(["mask", "coarse", "border"], None), (["depth", "mask"], ["values", "logits"])],
)
def test_maps(tile, keys, outputs):
    options = {"task": "segmentation", "tile": tile, **EVERY_VIEW}
    together = selecttta.wrap(heads, output_key=keys, outputs=outputs, **options)
    mixed = together(IMAGES)
    for key, kind in zip(keys, outputs or [None] * 3, strict=True):
        alone = selecttta.wrap(heads, output_key=key, outputs=kind, **options)
        torch.testing.assert_close(mixed[key], alone(IMAGES)[key], atol=1e-4, rtol=1e-4)
        if key == keys[0]:
            assert together.explain(IMAGES)[0].uncertainty == pytest.approx(
                alone.explain(IMAGES)[0].uncertainty, abs=1e-3
            )
    assert mixed["kind"] is None if tile else torch.equal(mixed["kind"], heads(IMAGES)["kind"])


@pytest.mark.parametrize(("task", "first"), [("segmentation", "mask"), ("image-classification", "size")])
def test_answers_about_the_whole_image(task, first):
    mixed = selecttta.wrap(heads, task=task, output_key=[first, "kind"], **EVERY_VIEW)(IMAGES)
    alone = selecttta.wrap(heads, task="image-classification", output_key="kind", **EVERY_VIEW)(IMAGES)
    torch.testing.assert_close(mixed["kind"], alone["kind"])
    assert mixed[first].shape == heads(IMAGES)[first].shape


def test_a_prediction_is_of_the_first_output():
    wrapped = selecttta.wrap(
        heads, task="image-classification", output_key=["kind", "size"], labels=list("abcd"), views="d4"
    )
    predictions = wrapped.explain(IMAGES)
    expected = wrapped(IMAGES)["kind"].softmax(1)
    assert [each.label for each in predictions] == ["abcd"[at] for at in expected.argmax(1)]
    assert predictions[0].probabilities == pytest.approx(expected[0].tolist(), abs=1e-6)


@pytest.mark.parametrize(
    "options", [{"outputs": ["logits"]}, {"outputs": ["logits", "scores"]}, {"keep_label": True}]
)
def test_what_does_not_fit_several_outputs_is_refused(options):
    with pytest.raises(selecttta.OptionError, match="output"):
        selecttta.wrap(heads, task="segmentation", output_key=["mask", "depth"], **options)
