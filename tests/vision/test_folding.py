import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch.overrides import TorchFunctionMode

import selecttta
from selecttta.familiarity import shift


class Block(nn.Module):
    """Three convolutions with a norm each. The last pair is joined as `ending` says."""

    def __init__(self, ending=lambda self, made, images: self.norm(made)):
        super().__init__()
        pairs = [(nn.Conv2d(size, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(True)) for size in (3, 4)]
        self.stem = nn.Sequential(*pairs[0], *pairs[1], nn.Conv2d(4, 5, 1), nn.Conv2d(5, 4, 1))
        self.convolution = nn.Conv2d(4, 4, 3, padding=1, padding_mode="reflect", bias=False)
        self.norm, self.ending, self.calls = nn.BatchNorm2d(4), ending, 0
        for layer in self.modules():
            if isinstance(layer, nn.BatchNorm2d):
                for values in (layer.running_mean, layer.running_var, layer.weight.data, layer.bias.data):
                    values.uniform_(0.2, 1.5)
        self.eval()

    def forward(self, images):
        self.calls += 1
        return self.ending(self, self.convolution(self.stem(images)), images)


class NormCount(TorchFunctionMode):
    count = 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        self.count += func is nn.functional.batch_norm
        return func(*args, **(kwargs or {}))


def first_pass(model, **options):
    """A wrapper whose gate lets no view through."""
    return selecttta.wrap(model, task="segmentation", outputs="logits", views="hflip", gate=0, **options)


def norms_run(wrapped, images):
    with NormCount() as norms:
        wrapped(images)
    return norms.count


def assert_plain(wrapped, model, images):
    torch.testing.assert_close(wrapped(images), model(images), atol=1e-5, rtol=0)


@pytest.fixture
def images():
    return torch.rand(2, 3, 12, 16)


def test_the_norms_are_folded_and_the_model_sees_no_trace(images):
    model = Block()
    before = {name: value.clone() for name, value in model.state_dict().items()}
    wrapped = first_pass(model)
    first = wrapped(images)
    assert model.calls == 1
    assert norms_run(wrapped, images) == 0
    assert torch.equal(wrapped(images), first)
    assert_plain(wrapped, model, images)
    assert not any("forward" in vars(layer) for layer in model.modules())
    torch.testing.assert_close(model.state_dict(), before, atol=0, rtol=0)


def test_without_views_the_answer_is_the_models_to_the_last_bit(images):
    model = Block()
    assert torch.equal(first_pass(model, n_views=0)(images), model(images))


def kept(self, made, images):
    self.last = made
    return self.norm(made)


@pytest.mark.parametrize(
    "ending",
    [
        lambda self, made, images: self.norm(made) + made,
        lambda self, made, images: self.norm(made.relu_()),
        lambda self, made, images: self.norm(made) + self.norm(made * 2),
        lambda self, made, images: self.norm(made) * float(made.detach().numpy().max()),
        kept,
    ],
    ids=["shortcut", "in place", "shared norm", "read outside torch", "kept"],
)
def test_an_output_with_another_reader_is_not_folded(images, ending):
    model = Block(ending)
    wrapped = first_pass(model)
    assert_plain(wrapped, model, images)
    assert 0 < norms_run(wrapped, images) < 3


@pytest.mark.parametrize(
    "other",
    [
        lambda self, made: made,
        lambda self, made: self.norm(made + 1),
        lambda self, made: self.norm(made) + made,
        lambda self, made: self.norm(made.relu_()),
        lambda self, made: self.norm(made) + self.norm(made),
    ],
)
def test_a_path_that_the_first_image_did_not_take_is_noticed(images, other):
    model = Block(lambda self, made, images: self.norm(made) if images.mean() > 0 else other(self, made))
    wrapped = first_pass(model)
    for batch in (images, -images, images):
        assert_plain(wrapped, model, batch)


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.load_state_dict(Block().state_dict()),
        lambda model: model.convolution.weight.data.mul_(2),
        lambda model: model.convolution.weight.data[2].zero_(),
        lambda model: model.convolution.weight.data[:, 3].zero_(),
        lambda model: model.convolution.weight.data[2, 3, 1, 1].add_(1),
        lambda model: model.norm._buffers.update(running_mean=None, running_var=None),
        lambda model: model.train()(torch.rand(2, 3, 8, 8)) is model.eval(),
        lambda model: setattr(model, "norm", nn.Identity()),
        lambda model: setattr(model, "convolution", nn.Conv2d(4, 4, 1)),
        lambda model: setattr(model.norm, "eps", 1.0),
        lambda model: model.convolution.register_forward_hook(lambda _, inputs, output: output + 1),
        lambda model: nn.utils.parametrizations.weight_norm(model.convolution),
    ],
)
def test_a_change_to_the_model_is_followed(images, change):
    model = Block()
    wrapped = first_pass(model)
    wrapped(images)
    change(model)
    assert_plain(wrapped, model, images)


def test_another_thread_runs_the_plain_model_meanwhile(images):
    def ask_aside(self, made, given):
        if len(given) == 2:
            seen.append(pool.submit(self.convolution, other).result())
        return self.norm(made)

    seen, other, model = [], torch.rand(1, 4, 5, 5), Block(ask_aside)
    with ThreadPoolExecutor(1) as pool:
        assert norms_run(first_pass(model), images[:1]) == 3  # Those of the study.
        assert norms_run(first_pass(model), images) == 0
    assert torch.equal(*seen, model.convolution(other))


@pytest.mark.parametrize("is_global", [False, True])
def test_a_listener_between_the_two_hears_the_plain_output(images, is_global):
    block, heard = nn.Sequential(nn.Conv2d(3, 4, 1)), []
    model = nn.Sequential(block, Block().norm, nn.Conv2d(4, 5, 1), nn.Conv2d(5, 2, 1))
    register = nn.modules.module.register_module_forward_hook if is_global else block.register_forward_hook
    with register(lambda layer, inputs, output: heard.append(output) if layer is block else None):
        first_pass(model)(images)
    torch.testing.assert_close(heard, [block(images)])


def test_an_output_that_the_model_begins_to_keep_is_the_plain_one(images):
    model = Block()
    wrapped = first_pass(model)
    wrapped(images)
    model.ending = kept
    wrapped(images)
    torch.testing.assert_close(model.last, model.convolution(model.stem(images)))


def test_a_model_that_refuses_the_layout_runs_as_it_is(images):
    def strict(self, made, given):
        assert given.is_contiguous()
        return self.norm(made)

    model = Block(strict)
    assert_plain(first_pass(model), model, images)


def test_a_bad_first_input_does_not_end_the_folding(images):
    wrapped = first_pass(Block())
    with pytest.raises(RuntimeError):
        wrapped(images[:, :2])
    wrapped(images)
    assert norms_run(wrapped, images) == 0


def test_a_model_is_not_kept_alive(images):
    model = Block()
    first_pass(model)(images)
    model.convolution.owner = [model]
    model = weakref.ref(model)
    gc.collect()
    assert model() is None


def test_laid_out_weights_give_the_same_bits():
    wrapped, image = first_pass(Block()), torch.rand(1, 3, 40, 56)
    first, *later = (wrapped(image) for _ in range(3))
    assert all(torch.equal(first, each) for each in later)


def test_the_folded_weights_are_not_pickled(images):
    model = nn.Sequential(*Block().stem)
    wrapped = first_pass(model)
    size = len(pickle.dumps(wrapped))
    wrapped(images)
    assert len(pickle.dumps(wrapped)) == size


def test_folded_and_plain_norms_find_an_image_equally_strange(images):
    model = Block()
    model.stem[1].weight.data[:2] = torch.tensor([0.0, -0.7])
    adapter = selecttta.wrap(model, task="segmentation").engine.adapter
    frames = [adapter.read(images[0])]
    folded, plain = (shift(each.run(frames)[0].notes["moments"][None]) for each in (adapter, adapter.exact()))
    assert folded == pytest.approx(plain, abs=1e-4)


@pytest.mark.parametrize("has_onednn", [True, False])
@pytest.mark.parametrize(
    "options", [{"groups": 2}, {"groups": 4, "stride": 2}, {"dilation": 2}, {"padding": "same"}], ids=str
)
def test_any_convolution_folds_at_any_size(options, has_onednn, monkeypatch):
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", has_onednn)
    block = Block()
    block.convolution = nn.Conv2d(4, 4, 3, **options)
    model = nn.Sequential(block, nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(16, 3))
    wrapped = selecttta.wrap(model, task="image-classification", views="hflip", gate=0)
    for size in ((2, 3, 9, 12), (1, 3, 30, 7), (3, 3, 9, 12)):
        assert_plain(wrapped, model, torch.rand(size))
    assert norms_run(wrapped, torch.rand(size)) == 0
