"""These tests need a CUDA device, and no download: their models are built here or shipped."""

import copy

import pytest
import torch
import transformers
from torch import nn

WORDS = "the a film story cast plot is was very not and but good great fine bad dull poor gorgeous pointless"
# The most that a probability may differ from the CPU's.
TOLERANCES = {torch.float32: 1e-4, torch.float16: 0.01, torch.bfloat16: 0.06}


@pytest.fixture(autouse=True)
def _on_a_gpu(monkeypatch):
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    # By default, torch rounds a float32 convolution's inputs to ten bits.
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    torch.manual_seed(0)


@pytest.fixture(params=TOLERANCES, ids=str)
def dtype(request):
    return request.param


@pytest.fixture
def tolerance(dtype):
    return TOLERANCES[dtype]


@pytest.fixture
def twins(dtype):
    """Makes a model's copies for the CPU in float32 and for the GPU in `dtype`, with equal weights."""
    return lambda model: (copy.deepcopy(model).to(dtype).float(), copy.deepcopy(model).to("cuda", dtype))


@pytest.fixture
def classifier():
    layers = [nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, 8, 3), nn.AdaptiveMaxPool2d(3), nn.Flatten()]
    model = nn.Sequential(*layers, nn.Linear(72, 5)).eval()
    nn.init.normal_(model[-1].weight, std=0.4)
    return model


@pytest.fixture
def segmenter():
    layers = [nn.Conv2d(3, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, 3, 3, padding=1)]
    nn.init.normal_(layers[-1].weight, std=0.3)
    return nn.Sequential(*layers).eval()


@pytest.fixture
def tokenizer():
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS.split()]
    return transformers.BertTokenizer(vocab={token: index for index, token in enumerate(tokens)})


@pytest.fixture
def bert(tokenizer):
    sizes = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
    config = transformers.BertConfig(vocab_size=len(tokenizer), initializer_range=0.15, **sizes)
    return transformers.BertForSequenceClassification(config).eval()
