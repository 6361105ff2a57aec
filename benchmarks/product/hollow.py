"""Pipelines whose models cost almost nothing, so that all the time and memory are the host's."""

import torch
import transformers

from benchmarks.text.common import SST2_MODEL


def text_pipeline(task="text-classification", **arguments):
    """A real tokenizer, in front of a model with no layers and random weights."""
    name, kind = SST2_MODEL, transformers.AutoModelForSequenceClassification
    changes = {"num_hidden_layers": 0, "hidden_size": 24, "initializer_range": 1.0}
    if task == "token-classification":
        name, kind = "dslim/bert-base-NER", transformers.AutoModelForTokenClassification
    elif task == "zero-shot-classification":
        changes |= {"id2label": {0: "contradiction", 1: "entailment"}}
        changes |= {"label2id": {"contradiction": 0, "entailment": 1}}
    torch.manual_seed(0)
    model = kind.from_config(transformers.AutoConfig.from_pretrained(name, **changes)).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    return transformers.pipeline(task, model=model, tokenizer=tokenizer, **arguments)


def photo_pipeline():
    """ResNet-50's processor and classes, on one thin stage. It doubts every photo."""
    name, thin = "microsoft/resnet-50", {"embedding_size": 4, "hidden_sizes": [8], "depths": [1]}
    config = transformers.AutoConfig.from_pretrained(name, **thin, out_features=None, out_indices=None)
    torch.manual_seed(0)
    model = transformers.AutoModelForImageClassification.from_config(config).eval()
    return transformers.pipeline("image-classification", model=model, image_processor=name)
