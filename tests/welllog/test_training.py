import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import selecttta
from selecttta_welllog import load_unet
from selecttta_welllog.choose.confidence import WEIGHTS
from selecttta_welllog.segment.weights import SHIPPED, load_tensors
from selecttta_welllog.training import confidence
from selecttta_welllog.training import unet as training

SMALL = {"logs": 5, "epochs": 2}


def test_a_resumed_run_ends_with_the_same_weights(tmp_path, monkeypatch):
    selecttta.train_unet(tmp_path / "whole.safetensors", **SMALL)

    def interrupt(*_):
        raise KeyboardInterrupt

    resumed = tmp_path / "resumed.safetensors"
    with monkeypatch.context() as patch:
        patch.setattr(training, "validate", interrupt)
        with pytest.raises(KeyboardInterrupt):
            selecttta.train_unet(resumed, **SMALL)
    assert load_tensors(tmp_path / "resumed.safetensors.checkpoint")[1]["done"] == "1"
    with pytest.raises(selecttta.OptionError, match="from a run with loss dice"):
        selecttta.train_unet(resumed, loss="tversky", **SMALL)
    selecttta.train_unet(resumed, **SMALL)

    torch.testing.assert_close(*(load_unet(path).state_dict() for path in tmp_path.iterdir()), rtol=0, atol=0)


def test_tuning_starts_from_the_given_weights(tmp_path):
    assert (
        selecttta.train_unet(tmp_path / "tuned.safetensors", start="dice", logs=10, epochs=1)["solid"] > 0.6
    )


def test_the_confidence_trainer_learns_which_sign_matters():
    signs = np.random.default_rng(0).random((4000, 2))
    network = confidence.fit(*confidence.weighted(np.split(np.c_[signs, signs[:, 0] > 0.9], 40)), steps=200)
    assert network["risk"][0] > network["risk"][1] >= 0
    for curve in confidence.examples(4):
        assert curve.shape[1] == len(load_file(WEIGHTS)["hidden"]) + 1
        assert curve[:, -1].sum() <= 0.2 * len(curve)


def test_tversky_minds_a_miss_more_than_dice_does():
    target = torch.zeros(1, 8, 8, dtype=torch.long)
    target[:, :2], target[:, 4:6] = 1, 2
    half = target.clone()
    half[..., 4:] = 0
    logits = 5.0 * torch.nn.functional.one_hot(half, 3).permute(0, 3, 1, 2)
    dice, tversky = (training.overlap_loss(logits, target, training.MISS_WEIGHTS[name]) for name in SHIPPED)
    assert tversky > dice + 0.03


@pytest.mark.parametrize("loss", SHIPPED)
def test_shipped_weights_are_small_and_from_the_full_recipe(loss):
    recipe = load_tensors(SHIPPED[loss])[1]
    assert recipe["loss"] == loss
    assert recipe.get("start") == loss or (recipe["logs"], recipe["epochs"]) == ("150000", "14")
    assert "done" not in recipe
    assert SHIPPED[loss].stat().st_size < 5e6
    assert load_unet(loss)(torch.zeros(1, 1, 33, 47)).shape == (1, 3, 33, 47)


def test_foreign_weights_are_refused(tmp_path):
    save_file({"weight": torch.zeros(1)}, tmp_path / "other.safetensors")
    torch.save({}, tmp_path / "pickled.pt")
    with pytest.raises(selecttta.ModelError, match="has the format None"):
        load_unet(tmp_path / "other.safetensors")
    with pytest.raises(selecttta.ModelError, match="as safetensors"):
        load_unet(tmp_path / "pickled.pt")
