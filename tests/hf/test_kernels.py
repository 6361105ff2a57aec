import pytest
import torch
from torch import nn

from selecttta_hf import kernels

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this torch lacks oneDNN")


@pytest.fixture
def run(monkeypatch):
    """Runs a model as on a processor where oneDNN is the faster library."""
    monkeypatch.setattr(kernels, "_mkl_is_slow", lambda: True)

    def run(model, given):
        with torch.no_grad(), kernels.fast_linear_layers(given.device):
            return model(given)

    return run


@pytest.mark.parametrize("shape", [(), (1,), (0,), (8,), (3, 7), (2, 3, 43)])
def test_outputs_match_in_value_and_layout(run, shape):
    model = nn.Sequential(nn.Linear(128, 256), nn.GELU(), nn.Linear(256, 128, bias=False), nn.GELU("tanh"))
    given = torch.randn(*shape, 128)
    output = run(model, given)
    torch.testing.assert_close(output, model(given).detach())
    assert output.is_contiguous()


def test_few_shapes_reach_onednn(run, capfd):
    model = nn.Sequential(nn.Linear(128, 256), nn.GELU())
    with torch.backends.mkldnn.verbose(torch.backends.mkldnn.VERBOSE_ON):
        for length in range(1, 257):
            run(model, torch.ones(2, length, 128))
    calls = [line.split(",") for line in capfd.readouterr().out.splitlines() if ",exec," in line]
    assert len(calls) >= 256
    assert len({call[-2] for call in calls}) <= 32
