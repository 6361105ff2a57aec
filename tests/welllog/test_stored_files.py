"""Files that release 0.1.0 saved, in released/."""

import gzip
import shutil
from pathlib import Path

import lasio
import numpy as np

from selecttta_welllog import load_unet

RELEASED = Path(__file__).with_name("released")


def test_stored_settings_give_the_stored_values_to_within_a_pen_width(command, tmp_path):
    folder = shutil.copytree(RELEASED, tmp_path / "copy", ignore=shutil.ignore_patterns("*.las"))
    assert command("replay", str(folder / "well.json"))[0] == 0
    stored, replayed = (lasio.read(place / "well.las") for place in (RELEASED, folder))
    assert (replayed.well["WELL"].value, replayed.well["UWI"].value) == ("Stored", "0042")
    assert np.array_equal(replayed.index, stored.index)
    np.testing.assert_allclose(replayed["GR"], stored["GR"], atol=0.01 * 150)
    np.testing.assert_allclose(np.log10(replayed["RT"]), np.log10(stored["RT"]), atol=0.015 * 4)


def test_stored_weights_open(tmp_path):
    # So that the file packs small, its numbers are constant, except for the last layer's bias.
    path = tmp_path / "unet.safetensors"
    path.write_bytes(gzip.decompress((RELEASED / "unet.safetensors.gz").read_bytes()))
    assert load_unet(path).head.bias.tolist() == list(range(12))
