"""With no views, every kind of model gives its own result, type and metadata, and is left as found."""

import base64
import copy
import io
from collections.abc import Mapping
from dataclasses import dataclass, is_dataclass
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from PIL import Image, ImageOps
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    ShuffleSplit,
    TunedThresholdClassifierCV,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from torch import nn
from transformers import pipeline

import selecttta

TEXTS = ["the film is wonderful", "dull", "the cast is charming but the story is tedious and long", "a plot"]
PAIRS = [TEXTS[0], {"text": TEXTS[1], "text_pair": TEXTS[3]}, "dull or a dull plot", "a </s> plot"]
CASES = {}


@dataclass
class Case:
    model: object
    uses: list
    """Functions of the plain model or of its wrapper."""
    options: dict
    plain: object = None
    """What the wrapper stands for, if not the model."""


def case(**variants):
    """Registers a builder once for each keyword, whose value it gets after the fixtures."""

    def register(build):
        for name, variant in (variants or {"": None}).items():
            CASES[f"{build.__name__} {name}".strip()] = partial(build, variant=variant)

    return register


def calls(*arguments, **keywords):
    return lambda model: model(*copy.deepcopy(arguments), **keywords)


def method(name, *arguments, **keywords):
    return lambda model: getattr(model, name)(*arguments, **keywords)


class Cautious(LogisticRegression):
    def predict(self, X):
        return self.classes_[(self.predict_proba(X)[:, 1] > 0.9).astype(int)]


@case(
    plain=LogisticRegression(),
    tuned_threshold=TunedThresholdClassifierCV(LogisticRegression(), thresholds=[0.1, 0.2], cv=2),
    threshold_on_scores=FixedThresholdClassifier(
        LogisticRegression(), threshold=-1.0, response_method="decision_function"
    ),
    threshold_for_the_first_class=FixedThresholdClassifier(
        LogisticRegression(), threshold=0.2, pos_label="negative"
    ),
    own_predict=Cautious(),
    calibrated=CalibratedClassifierCV(LogisticRegression(), cv=2),
)
def estimator(fixtures, variant):
    model = make_pipeline(TfidfVectorizer(dtype=np.float32), variant).fit(*fixtures("reviews"))
    weighed = method("score", TEXTS, ["positive", "negative"] * 2, sample_weight=[1, 2, 3, 4])
    uses = [method("predict", TEXTS), method("predict_proba", TEXTS), weighed, lambda each: each.classes_]
    return Case(model, uses, {})


@case(
    perceptron=MLPClassifier(8, solver="lbfgs", random_state=0),
    chain=ClassifierChain(LogisticRegression()),
    one_for_each=MultiOutputClassifier(LogisticRegression()),
    forest=RandomForestClassifier(3, random_state=0),
    one_against_the_rest=OneVsRestClassifier(LogisticRegression()),
)
def searched_multilabel(fixtures, variant):
    texts, labels = fixtures("reviews")
    truth = np.array(
        [
            [label == "positive", "film" in text, "e c" in text]
            for text, label in zip(texts, labels, strict=True)
        ]
    )
    search = GridSearchCV(
        make_pipeline(TfidfVectorizer(), variant),
        {"tfidfvectorizer__binary": [True]},
        cv=ShuffleSplit(1, random_state=0),
    )
    search.fit(texts, truth.astype(int))
    if isinstance(variant, OneVsRestClassifier):  # It answers in the form of its labels.
        search.best_estimator_.fit(texts, sparse.csr_matrix(truth.astype(int)))
    return Case(search, [method("predict", TEXTS), method("predict_proba", TEXTS)], {})


@case(
    array=lambda rows: rows.astype(np.float32),
    tensor=lambda rows: torch.tensor(rows, dtype=torch.float32),
    one_number_each=lambda rows: rows[:, 1],
)
def text_function(fixtures, variant):
    estimator = fixtures("estimator")
    return Case(
        lambda texts: variant(estimator.predict_proba(texts)), [calls(TEXTS)], {"task": "text-classification"}
    )


@case()
def only_predict_proba(fixtures, variant):
    model = SimpleNamespace(predict_proba=fixtures("estimator").predict_proba)
    return Case(model, [method("predict_proba", TEXTS)], {"task": "text-classification"})


def saved(fixtures, **changes):
    folder = fixtures("tmp_path")
    fixtures("tiny_model")(**changes).save_pretrained(folder)
    fixtures("sentiment").tokenizer.save_pretrained(folder)
    return str(folder)


@case(one_label=1, three_labels=3)
def cross_encoder(fixtures, variant):
    from sentence_transformers import CrossEncoder

    pairs = [[TEXTS[0], each] for each in TEXTS]
    uses = [
        method("predict", pairs),
        method("predict", tuple(pairs[0])),
        method("predict", pairs, convert_to_tensor=True),
    ]
    uses.append(
        method("rank", "a film", TEXTS, top_k=3)
        if variant == 1
        else method("predict", pairs, apply_softmax=True)
    )
    return Case(CrossEncoder(saved(fixtures, num_labels=variant)), uses, {})


@case(named=["bad", "good"], numbered=None)
def setfit_model(fixtures, variant):
    from sentence_transformers import SentenceTransformer
    from setfit import SetFitModel

    body, (texts, labels) = SentenceTransformer(saved(fixtures)), fixtures("reviews")
    head = LogisticRegression().fit(body.encode(texts), [int(label == "positive") for label in labels])
    uses = [
        calls(TEXTS),
        calls(TEXTS[0]),
        method("predict", TEXTS, as_numpy=True),
        method("predict_proba", TEXTS),
    ]
    return Case(SetFitModel(model_body=body, model_head=head, labels=variant), uses, {})


class MeanPooled(transformers.BertForSequenceClassification):
    def forward(self, input_ids, attention_mask=None, token_type_ids=None):
        return {"logits": self.classifier(self.bert(input_ids, attention_mask).last_hidden_state.mean(1))}


def offloaded(model):
    import accelerate

    return accelerate.cpu_offload(model, execution_device="cpu")


def with_lora(model):
    import peft

    return peft.get_peft_model(
        model, peft.LoraConfig(target_modules="all-linear", init_lora_weights=False)
    ).eval()


def gemma():
    """Its pad token would be in the config of its text part."""
    text = {"vocab_size": 30522, "head_dim": 8, "num_key_value_heads": 1, "pad_token_id": None, **SIZES}
    config = transformers.Gemma3Config(
        text_config=text, vision_config={"image_size": 16, "patch_size": 8, **SIZES}, mm_tokens_per_image=4
    )
    return transformers.Gemma3ForSequenceClassification(config).eval()


BART = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32}


@case(
    bert=lambda build: build(),
    own_head=lambda build: MeanPooled(build().config).eval(),
    bart=lambda build: build("bart", eos_token_id=102, encoder_attention_heads=2, init_std=0.3, **BART),
    no_pad_token=lambda build: build("gpt2", pad_token_id=None),
    pad_token_missing_from_the_config=lambda build: gemma(),
    pad_token_of_minus_one=lambda build: build("gpt2", pad_token_id=-1),
    offloaded=lambda build: offloaded(build()),
    lora=lambda build: with_lora(build()),
    half_precision=lambda build: build().bfloat16(),
)
def text_pipeline(fixtures, variant):
    model, tokenizer = variant(fixtures("tiny_model")), copy.deepcopy(fixtures("sentiment").tokenizer)
    tokenizer.model_input_names = ["input_ids", "attention_mask"]
    plain = pipeline("text-classification", model=fixtures("tiny_model")(), tokenizer=tokenizer)
    plain.model = model
    if model.dtype == torch.bfloat16:  # Its rounding depends on the batch.
        return Case(plain, [calls(TEXTS[0])], {})
    return Case(
        plain,
        [calls(TEXTS[0]), calls(PAIRS, top_k=None), calls([*TEXTS, "a film"], function_to_apply="none")],
        {},
    )


class Inverting(transformers.ImageClassificationPipeline):
    def preprocess(self, image, timeout=None):
        return super().preprocess(ImageOps.invert(transformers.image_utils.load_image(image)))


class InvertingMasks(transformers.ImageSegmentationPipeline):
    def preprocess(self, image, **keywords):
        return super().preprocess(ImageOps.invert(transformers.image_utils.load_image(image)), **keywords)


SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}


def vit():
    config = transformers.ViTConfig(image_size=32, patch_size=8, num_labels=4, initializer_range=0.3, **SIZES)
    return transformers.ViTForImageClassification(config).eval()


def vit_pipeline(model, kind=transformers.ImageClassificationPipeline):
    plain = kind(model=vit(), image_processor=transformers.ViTImageProcessorPil(size=32))
    plain.model = model
    return plain


def siglip_pipeline():
    config = transformers.Siglip2Config(
        vision_config={"patch_size": 4, "num_patches": 16, **SIZES}, num_labels=4
    )
    processor = transformers.Siglip2ImageProcessorPil(patch_size=4, max_num_patches=16)
    model = transformers.Siglip2ForImageClassification(config).eval()
    return transformers.ImageClassificationPipeline(model=model, image_processor=processor)


def segformer_pipeline(change=lambda model: model, kind=transformers.ImageSegmentationPipeline):
    sizes = {
        "depths": [1] * 4,
        "hidden_sizes": [8] * 4,
        "num_attention_heads": [1] * 4,
        "decoder_hidden_size": 8,
    }
    config = transformers.SegformerConfig(num_labels=3, initializer_range=0.5, **sizes)
    model = transformers.SegformerForSemanticSegmentation(config).eval()
    plain = kind(model=model, image_processor=transformers.SegformerImageProcessorPil(size=64))
    plain.model = change(model)
    return plain


@case(
    vit=lambda: vit_pipeline(vit()),
    own_preprocess=lambda: vit_pipeline(vit(), Inverting),
    offloaded=lambda: vit_pipeline(offloaded(vit())),
    lora=lambda: vit_pipeline(with_lora(vit())),
    more_than_pixels=siglip_pipeline,
    segformer=segformer_pipeline,
    lora_segformer=lambda: segformer_pipeline(with_lora),
    segformer_with_own_preprocess=lambda: segformer_pipeline(kind=InvertingMasks),
)
def image_pipeline(fixtures, variant):
    transparent = Image.fromarray(np.random.default_rng(0).integers(0, 256, (40, 56, 4), np.uint8))
    transparent.save(path := str(fixtures("tmp_path") / "transparent.png"))
    transparent.save(encoded := io.BytesIO(), "PNG")
    forms = [transparent, path, base64.b64encode(encoded.getvalue()).decode()]
    return Case(variant(), [*map(calls, forms), calls([path, transparent.resize((30, 30))])], {})


def network(dense, axes=2):
    convolution, norm = (nn.Conv2d, nn.BatchNorm2d) if axes == 2 else (nn.Conv3d, nn.BatchNorm3d)
    layers = [
        convolution(1, 4, 3, padding=1),
        norm(4),
        nn.ReLU(),
        nn.Dropout(),
        convolution(4, 3, 3, padding=1),
    ]
    return nn.Sequential(*layers, *([] if dense else [nn.AdaptiveAvgPool2d(1), nn.Flatten()]))


class Merging(nn.Conv2d):
    """Does more in `train` than set a flag, as a LoRA layer does."""

    boost = 0

    def train(self, mode=True):
        self.boost = 0 if mode else 5
        return super().train(mode)

    def forward(self, images):
        return super().forward(images) + self.boost


class Recycling(nn.Conv2d):
    def forward(self, images):
        output = super().forward(images)
        self.buffer = getattr(self, "buffer", output.new_empty(64, *output.shape[1:]))
        return self.buffer[: len(images)].copy_(output)


@dataclass
class Heads:
    logits: torch.Tensor
    brightness: torch.Tensor


class Contained(nn.Conv2d):
    def forward(self, images, container):
        return container(super().forward(images), images.mean((1, 2, 3)))


class Conditioned(nn.Conv2d):
    def forward(self, images, age, weights, *, about):
        return (super().forward(images) + (age * about["height"])[:, None, None, None]) * weights[
            :, None, None
        ]


IMAGES = torch.rand(5, 1, 16, 24, generator=torch.Generator().manual_seed(0))
CONTAINERS = {
    "tuple": lambda *both: both,
    "dict": lambda out, other: {"out": out, "other": other},
    "dataclass": Heads,
}


@case(
    segmenter=lambda: (network(dense=True), calls(IMAGES)),
    classifier=lambda: (network(dense=False), calls(IMAGES)),
    scripted=lambda: (torch.jit.script(network(dense=True).eval()), calls(IMAGES)),
    double=lambda: (network(dense=True).double(), calls(IMAGES.double())),
    sigmoid=lambda: (nn.Sequential(network(dense=True), nn.Sigmoid()), calls(IMAGES)),
    own_train=lambda: (Merging(1, 2, 1), calls(IMAGES)),
    one_buffer=lambda: (Recycling(1, 2, 1), lambda model: model(IMAGES).clone()),
    other_inputs=lambda: (
        Conditioned(1, 2, 1),
        calls(IMAGES, torch.arange(5.0), torch.tensor([1.0, 2]), about={"height": torch.arange(5.0) + 1}),
    ),
    **{
        name: lambda kind=kind: (Contained(1, 2, 1), calls(IMAGES, container=kind))
        for name, kind in CONTAINERS.items()
    },
)
def module(fixtures, variant):
    model, use = variant()
    is_classifier = isinstance(model, nn.Sequential) and isinstance(model[-1], nn.Flatten)
    options = {"task": "image-classification" if is_classifier else "segmentation", "batch_size": 2}
    return Case(model, [use], options, copy.deepcopy(model).eval())


@case(
    exported=lambda model: torch.export.export(
        model, (IMAGES,), dynamic_shapes=[{0: torch.export.Dim("n")}]
    ).module(),
    frozen=lambda model: torch.jit.freeze(torch.jit.script(model)),
    traced=lambda model: torch.jit.trace(model, IMAGES),
    parallel=nn.DataParallel,
)
def converted(fixtures, variant):
    return Case(variant(network(dense=True).eval()), [calls(IMAGES)], {"task": "segmentation"})


@case(forward=lambda model: model.forward, partial=lambda model: partial(model.forward))
def bound(fixtures, variant):
    model = network(dense=True)
    return Case(variant(model), [calls(IMAGES)], {"task": "segmentation"}, copy.deepcopy(model).eval())


@case()
def numpy_function(fixtures, variant):
    return Case(lambda images: np.tanh(images - 0.5), [calls(IMAGES.numpy())], {"task": "segmentation"})


@case(whole=None, tiled=(4, None, None))
def scan_with_an_affine(fixtures, variant):
    from monai.data import MetaTensor, list_data_collate

    spacings = [[0.7, 0.7, 5, 1], [1.2, 1.2, 3, 1]]
    scans = [MetaTensor(torch.rand(1, 6, 8, 8), affine=torch.diag(torch.tensor(each))) for each in spacings]
    uses = [calls(list_data_collate(scans)), calls(scans[0][None])]
    return Case(nn.Conv3d(1, 2, 1), uses, {"task": "segmentation", "tile": variant})


def assert_same(ours, theirs):
    assert type(ours) is type(theirs)
    if sparse.issparse(ours):
        assert_same(ours.toarray(), theirs.toarray())
    elif isinstance(ours, torch.Tensor):
        torch.testing.assert_close(*(each.detach().as_subclass(torch.Tensor) for each in (ours, theirs)))
        assert_same(vars(ours), vars(theirs))
    elif isinstance(ours, np.ndarray | np.generic):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        assert ours.tolist() == theirs.tolist() or np.allclose(ours, theirs, atol=1e-5)
    elif isinstance(ours, Image.Image):
        assert_same(np.array(ours), np.array(theirs))
    elif isinstance(ours, Mapping) or is_dataclass(ours):
        assert_same(
            *(list((each if isinstance(each, Mapping) else vars(each)).items()) for each in (ours, theirs))
        )
    elif isinstance(ours, list | tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    else:
        assert ours == (pytest.approx(theirs, abs=1e-5) if isinstance(theirs, float) else theirs)


def state_of(model):
    for step in ("func", "__self__", "model_body", "model"):
        model = model if isinstance(model, nn.Module) else getattr(model, step, model)
    if not isinstance(model, nn.Module):
        return sorted(getattr(model, "__dict__", ()))
    layers = [
        (
            getattr(each, "training", None),
            len(each._forward_hooks),
            len(each._forward_pre_hooks),
            getattr(each, "boost", 0),
        )
        for each in model.modules()
    ]
    return layers, {name: value.clone() for name, value in model.state_dict().items() if not value.is_meta}


@pytest.fixture(params=CASES)
def built(request):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return CASES[request.param](request.getfixturevalue)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_wrapping_changes_nothing_but_the_views(built):
    with torch.no_grad():
        expected = [use(built.plain or built.model) for use in built.uses]
    before = state_of(built.model)
    plain = selecttta.wrap(built.model, n_views=0, **built.options)
    for use, theirs in zip(built.uses, expected, strict=True):
        assert_same(use(plain), theirs)
    # With views the numbers move, but every call still works and returns the same kind of thing.
    for options in ({"preset": "paper", "n_views": 2}, {}):
        with_views = selecttta.wrap(built.model, **options, **built.options)
        for use, theirs in zip(built.uses, expected, strict=True):
            assert type(use(with_views)) is type(theirs)
    assert_same(state_of(built.model), before)
