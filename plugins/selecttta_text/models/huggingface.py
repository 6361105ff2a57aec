"""Runs Hugging Face sequence classifiers: tokens, packed batches, logits and features."""

import copy
import hashlib
import inspect
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from selecttta import InputError, ModelError, OptionError, Reading, Repair, View
from selecttta.errors import first_line
from selecttta.forward import device_of, frozen, lock_for, run_packed, watchable, watching
from selecttta_hf.kernels import fast_linear_layers
from selecttta_hf.pipelines import labels_of, outputs_of, outputs_under, refuse_own
from selecttta_text.models.adapter import TextAdapter
from selecttta_text.models.ending import Ending
from selecttta_text.repair.literacy import Literacy, TokenizerLiteracy
from selecttta_text.views.neighbours import EmbeddingNeighbours, Neighbours, whole_words
from selecttta_text.views.windows import Overflow
from selecttta_text.words import Item, texts_of

Encoding = Mapping[str, list[int]]

# Padding on the right changes nothing for these. It does for others (convolutions, pooling, a summary
# at the last position), so every other model gets batches of one length.
PADDING_SAFE = frozenset(
    [
        "albert",
        "bart",
        "bert",
        "camembert",
        "deberta",
        "deberta-v2",
        "distilbert",
        "electra",
        "gpt2",
        "llama",
        "mistral",
        "modernbert",
        "mpnet",
        "qwen2",
        "qwen3",
        "roberta",
        "xlm-roberta",
    ]
)
_LIBRARIES = ("torch", "transformers", "peft", "bitsandbytes")
_PADDING_PER_BATCH = {"cpu": 32, "accelerator": 4096}  # about what one more forward call costs
_CHARACTERS_PER_CALL = 2**18  # a tokenizer holds every token of a call, even those it cuts off
_LONE_SPACES = ("Ġ", "▁")
_NO_LIMIT = 10**6  # a tokenizer without a limit reports a huge one


class TransformerAdapter(TextAdapter):
    """A model with its tokenizer."""

    ending: Ending

    def __init__(self, model: nn.Module, tokenizer: Any) -> None:
        self.model, self.tokenizer, self.ending = model, tokenizer, Ending()
        self.config: Any = getattr(model, "config", None)
        self.tokenizer_arguments: dict[str, Any] = {}
        self.batch_size: int | None = None
        self.text_pair: str | None = None
        self.special_tokens = tuple(tokenizer.all_special_tokens)
        self.outputs, self.labels = outputs_of(self.config), labels_of(self.config)
        self.is_stock = _is_stock(model)
        self.ignores_padding = self.is_stock and getattr(self.config, "model_type", None) in PADDING_SAFE
        self.hard_limit = _position_limit(model)
        if self.hard_limit and tokenizer.truncation_side == "right":
            self.reach = 10 * self.hard_limit  # characters, well past the last token that fits
        lower, upper = self._encode(["the good word", "THE GOOD WORD"], truncation=False)
        self.is_cased = lower["input_ids"] != upper["input_ids"]

    @property
    def usual_limit(self) -> int | None:
        """The most tokens that the model was made for."""
        limits = (self.hard_limit, self.tokenizer.model_max_length)
        return min((int(limit) for limit in limits if limit and limit < _NO_LIMIT), default=None)

    @cached_property
    def vocabulary(self) -> dict[str, int]:  # type: ignore[override]
        return whole_words(self.tokenizer)

    @cached_property
    def neighbours(self) -> Neighbours:
        if hasattr(self.model, "get_input_embeddings") and self.vocabulary:
            return EmbeddingNeighbours(self.model.get_input_embeddings(), self.vocabulary)
        return super().neighbours

    def for_call(
        self, *, batch_size: int | None = None, text_pair: str | None = None, **tokenizer_arguments: Any
    ) -> Self:
        """A copy for one call, so that threads do not share the call's arguments."""
        if batch_size is not None and batch_size < 1:
            raise OptionError(f"batch_size must be at least 1, not {batch_size!r}")
        adapter = copy.copy(self)
        adapter.text_pair = text_pair
        adapter.batch_size = batch_size or self.batch_size
        adapter.tokenizer_arguments = {**self.tokenizer_arguments, **tokenizer_arguments}
        return adapter

    def read(self, given: Any) -> Item:
        item = super().read({"text": given, "text_pair": self.text_pair} if self.text_pair else given)
        if self.hard_limit and (length := self.length_over(item, self.hard_limit)):
            raise InputError(
                f"a text has {length} tokens and the model takes {self.hard_limit}; pass truncation=True"
            )
        return item

    def length_over(self, item: Item, limit: int, **overrides: Any) -> int | None:
        """The item's count of tokens, if that is over `limit`."""
        texts = texts_of(item)
        if all(map(str.isascii, texts)) and sum(map(len, texts)) + 8 <= limit:
            return None
        length = len(self._encode([item], **overrides)[0]["input_ids"])
        return length if length > limit else None

    def literacy(self, examples: Sequence[str]) -> Literacy:
        return TokenizerLiteracy(self.known_tokens, self.vocabulary, examples)

    def known_tokens(self, piece: str) -> list[int | None]:
        ids = self._whole(f" {piece}")["input_ids"]
        spoken = [each for each in ids if self.tokenizer.convert_ids_to_tokens(each) not in _LONE_SPACES]
        return [None if each == self.tokenizer.unk_token_id else each for each in spoken]

    def _whole(self, text: str, **arguments: Any) -> Mapping[str, Any]:
        """Every token of a text, and no special one."""
        with lock_for(self.tokenizer):
            return dict(self.tokenizer(text, add_special_tokens=False, verbose=False, **arguments))

    def offer(self, item: Item, view: View | Repair) -> Item | Overflow:
        """A repair that makes windows gets the tokens of an input that this call truncates."""
        limit = self.tokenizer_arguments.get("max_length") or self.usual_limit
        if not (limit and getattr(view, "makes_windows", False)):
            return item
        if not self.length_over(item, limit, truncation=False) or self.length_over(item, limit):
            return item
        texts = texts_of(item)
        room = limit - self.tokenizer.num_special_tokens_to_add(pair=len(texts) > 1)
        return Overflow(texts, list(map(self._token_starts, texts)), room)

    def _token_starts(self, text: str) -> list[int]:
        if self.tokenizer.is_fast:
            return [start for start, _ in self._whole(text, return_offsets_mapping=True)["offset_mapping"]]
        count = len(self._whole(text)["input_ids"])  # A tokenizer in Python gives no offsets.
        return [len(text) * index // count for index in range(count)]

    def fingerprint(self) -> str | None:
        if (weights := super().fingerprint()) is None:
            return None
        config = self.config.to_json_string() if hasattr(self.config, "to_json_string") else None
        probe = self._encode(["Café TEST-text, 1.5 😀"], truncation=False)
        tokens = (sorted(self.tokenizer.get_vocab().items()), probe, self.tokenizer.truncation_side)
        parts = (weights, config, tokens, sorted(self.tokenizer_arguments.items()))
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    def run(self, items: Sequence[Item]) -> list[Reading]:
        encodings = self._encode(items)
        for index, encoding in enumerate(encodings):
            # `read` has refused over-long inputs, so this is a view that grew.
            if self.hard_limit and len(encoding["input_ids"]) > self.hard_limit:
                [encodings[index]] = self._encode([items[index]], truncation=True, max_length=self.hard_limit)
        return self._run_encoded(encodings)

    def _run_encoded(self, encodings: Sequence[Encoding]) -> list[Reading]:
        lengths = [len(encoding["input_ids"]) for encoding in encodings]
        if 0 in lengths:
            raise InputError("this model's tokenizer makes no tokens of an empty text")
        device, pad = device_of(self.model), self._pad_id()
        place = "cpu" if device.type == "cpu" else "accelerator"
        can_pad = (
            self.ignores_padding
            and "attention_mask" in encodings[0]
            and 0 <= (pad or 0) < len(self.tokenizer)
        )
        # Without a pad token, a decoder cannot find where each text of a batch ends.
        most = 1 if pad is None else self.batch_size or len(encodings)
        # BART and T5 read their answer at the last end token, and want as many of those in each text.
        end = self.config.eos_token_id if getattr(self.config, "is_encoder_decoder", False) else None
        ends = [0 if end is None else encoding["input_ids"].count(end) for encoding in encodings]
        padding = 0

        def may_share(batch: list[int], index: int) -> bool:
            nonlocal padding  # A running sum, as a GPU's batch holds a thousand texts.
            padding = (padding if len(batch) > 1 else 0) + lengths[batch[0]] - lengths[index]
            fits = len(batch) < most and padding <= (_PADDING_PER_BATCH[place] if can_pad else 0)
            return fits and ends[index] == ends[batch[0]]

        with frozen(self.model), fast_linear_layers(device):
            heads = self._head_layers()
            return run_packed(
                lambda batch: self._forward([encodings[index] for index in batch], device, heads),
                lengths,
                _tokens_per_batch(device),
                may_share,
            )

    def _pad_id(self) -> int | None:
        """A module without a config gets only batches that need no padding."""
        if not hasattr(self.config, "get_text_config"):
            return 0
        return getattr(self.config.get_text_config(), "pad_token_id", None)

    def _encode(self, items: Sequence[Item], **overrides: Any) -> list[Encoding]:
        arguments = {"verbose": False, **self.tokenizer_arguments, **overrides, "return_tensors": None}
        is_masked_on_right = (
            arguments.get("return_attention_mask", True) is not False
            and (arguments.get("padding_side") or self.tokenizer.padding_side) == "right"
        )
        if arguments.get("padding") != "max_length" or (self.ignores_padding and is_masked_on_right):
            arguments["padding"] = False  # Batches are padded later, and only as far as they need.
            if self.tokenizer_arguments.get("padding") and arguments.get("truncation") is None:
                arguments["truncation"] = False  # With padding, max_length alone does not truncate.
        if arguments.get("truncation") and not arguments.get("max_length"):
            arguments["max_length"] = self.usual_limit
        encodings: dict[int, Encoding] = {}
        for group in _tokenizer_calls(items):
            # A fast tokenizer keeps its truncation settings between calls.
            with lock_for(self.tokenizer):
                try:
                    batch = self.tokenizer(*map(list, zip(*group.values(), strict=True)), **arguments)
                except Exception as error:  # The Rust tokenizer raises plain Exception.
                    raise InputError(f"the tokenizer failed: {first_line(error)}") from error
            for row, index in enumerate(group):
                encodings[index] = {name: values[row] for name, values in batch.items()}
        return [encodings[index] for index in range(len(items))]

    def _head_layers(self) -> Sequence[nn.Module]:
        linear = [layer for layer in watchable(self.model).values() if isinstance(layer, nn.Linear)]
        fitting = [layer for layer in linear if self.labels and layer.out_features == len(self.labels)]
        return fitting or linear[-1:]

    def _forward(
        self, encodings: Sequence[Encoding], device: torch.device, heads: Sequence[nn.Module]
    ) -> list[Reading]:
        inputs: dict[str, Any] = {}
        for name, longest in encodings[0].items():
            filler = self._pad_id() or 0 if name == "input_ids" else 0
            table = np.full((len(encodings), len(longest)), filler, dtype=np.int64)
            for row, encoding in zip(table, encodings, strict=True):
                row[: len(encoding[name])] = encoding[name]
            inputs[name] = torch.from_numpy(table).to(device)
        if "use_cache" in inspect.signature(self.model.forward).parameters:
            inputs["use_cache"] = False
        calls: list[tuple[Tensor, Tensor]] = []
        ending = nullcontext() if self.is_stock else self.ending.watched()
        with watching(heads, lambda given, output: calls.append((given[0], output))), ending:
            output = self.model(**inputs)
        if isinstance(output, Mapping):
            output = output.get("logits")
        return self._readings(output[0] if isinstance(output, tuple) else output, calls)

    def _readings(self, logits: Any, calls: Sequence[tuple[Tensor, Tensor]]) -> list[Reading]:
        if not isinstance(logits, Tensor) or logits.ndim != 2:
            raise ModelError("the model does not return one row of logits per text; is it a classifier?")
        features = _head_input(*calls[-1], logits) if calls else None
        self.ending.compare(logits)
        rows = logits.to("cpu", torch.float32, copy=True)  # The model may write into its output again.
        if features is None:
            return list(map(Reading, rows))
        # A copy, because a slice would keep every token's hidden state alive.
        return list(map(Reading, rows, features.to("cpu", torch.float32, copy=True)))


class PipelineAdapter(TransformerAdapter):
    """A text-classification pipeline, with the arguments that it was built with."""

    def __init__(self, pipeline: Any) -> None:
        refuse_own(pipeline, "preprocess")
        super().__init__(pipeline.model, pipeline.tokenizer)
        self.pipeline, self.is_guess = pipeline, False  # It applies its function to whatever comes out.
        self.tokenizer_arguments = dict(pipeline._preprocess_params)
        self.batch_size = pipeline._batch_size
        self.outputs = outputs_under(pipeline._postprocess_params, self.outputs)


def _is_stock(model: nn.Module) -> bool:
    """Whether every layer is a library's own. A user's head may pool over the padding."""
    kinds = (getattr(layer, "_old_forward", getattr(layer, "forward", None)) for layer in model.modules())
    return all((getattr(each, "__module__", None) or "").partition(".")[0] in _LIBRARIES for each in kinds)


def _tokenizer_calls(items: Sequence[Item]) -> Iterable[dict[int, tuple[str, ...]]]:
    """The items by index, with pairs apart from single texts and about so many characters in a group."""
    groups: dict[tuple[int, int], dict[int, tuple[str, ...]]] = defaultdict(dict)
    characters = 0
    for index, texts in enumerate(map(texts_of, items)):
        characters += sum(map(len, texts))
        groups[len(texts), characters // _CHARACTERS_PER_CALL][index] = texts
    return groups.values()


def _tokens_per_batch(device: torch.device) -> int:
    # A core is at full speed from 256 tokens, and more only take memory.
    return 256 * min(max(torch.get_num_threads(), 2), 8) if device.type == "cpu" else 16384


def _head_input(given: Tensor, scores: Tensor, logits: Tensor) -> Tensor | None:
    """The vector that the last layer turned into the logits."""
    if len(given) != len(logits) or scores.shape[-1] != logits.shape[-1]:
        return None
    if given.ndim == 3:
        # A decoder scores every token, then keeps one.
        kept = (scores - logits[:, None]).abs().sum(-1).argmin(1)
        return given[torch.arange(len(given)), kept]
    return given if given.ndim == 2 else None


def _position_limit(model: nn.Module) -> int | None:
    """The length past which a table of positions runs out. Rotary and relative positions have none."""
    for name, layer in model.named_modules():
        is_table = name.rpartition(".")[2] in ("position_embeddings", "wpe", "embed_positions")
        if is_table and isinstance(layer, nn.Embedding):
            # RoBERTa counts from its pad index, and BART from an offset.
            skipped = 0 if layer.padding_idx is None else layer.padding_idx + 1
            return layer.num_embeddings - int(getattr(layer, "offset", skipped))
    return None
