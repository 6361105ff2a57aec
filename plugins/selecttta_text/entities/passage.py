"""A text with the tokens that the pipeline makes of it."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

Chunk = Mapping[str, Any]
"""What the pipeline's `preprocess` yields. A text has several only with `stride`."""


@dataclass(frozen=True)
class Passage:
    """Its outputs are `[classes, tokens]`, with one chunk's tokens after another's."""

    given: str | tuple[str, ...]
    """The text, or its words if the user has split it."""
    chunks: Sequence[Chunk] = field(compare=False, repr=False)
    raw: Tensor | None = field(default=None, compare=False, repr=False)
    """Its outputs, if a repair has run it already."""

    @cached_property
    def text(self) -> str:
        return self.given if isinstance(self.given, str) else " ".join(self.given)

    @property
    def seen_text(self) -> str:
        """Up to the end of the last token, where the pipeline may have cut it off."""
        return self.text[: self.spans.max(initial=0)]

    @property
    def words(self) -> Sequence[tuple[int, int]]:
        """Where the user's own words start and end. A text that came whole has none."""
        return self.chunks[0].get("word_to_chars_map") or ()

    @property
    def lengths(self) -> list[int]:
        return [chunk["input_ids"].shape[1] for chunk in self.chunks]

    @cached_property
    def spans(self) -> NDArray[np.int64]:
        """`[tokens, 2]`: where each token starts and ends in `text`. A special token covers nothing."""
        parts = []
        for chunk in self.chunks:
            spans = chunk["offset_mapping"][0].numpy()
            if self.words:
                spans = spans + np.array([[self.words[at or 0][0]] for at in chunk["word_ids"]])
            parts.append(spans * (1 - chunk["special_tokens_mask"][0].numpy())[:, None])
        return np.concatenate(parts)

    def with_logits(self, raw: Tensor) -> list[Chunk]:
        """The chunks, as the pipeline's `postprocess` takes them."""
        parts = raw.float().cpu().T.split(self.lengths)
        # For split words it adds to the offsets in place.
        return [
            {**chunk, "logits": logits[None], "offset_mapping": deepcopy(chunk["offset_mapping"])}
            for chunk, logits in zip(self.chunks, parts, strict=True)
        ]
