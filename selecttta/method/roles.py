"""Sorts views into gold, bonus, potential and risk by confidence and HNSW similarity."""

import hnswlib
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from selecttta.errors import ModelError

Floats = NDArray[np.float64]
EF_SEARCH = 100
_VIEWS_PER_INDEX = 32  # setting an index up costs more than searching so many


def cosine_distances(vectors: Tensor) -> Floats:
    """Each view's cosine distance from its original, by HNSW. `vectors` is `[..., 1 + views, d]`."""
    vectors = (vectors.cpu() if vectors.is_mps else vectors).detach().double()
    lengths = torch.linalg.vector_norm(vectors, dim=-1, keepdim=True)
    unit = vectors / lengths.masked_fill_(lengths == 0, 1)
    # Float32 cosine misranks near-identical vectors. Their offsets from the original keep full
    # precision, and on unit vectors half the squared offset is the cosine distance.
    offsets = (unit[..., 1:, :] - unit[..., :1, :]).float().cpu().numpy()
    if not np.isfinite(offsets).all():
        raise ModelError("the model's features hold NaN or infinity")
    # Every original now lies at zero, so the views of several can share an index and a query.
    views, width = offsets.shape[-2:]
    flat, step = offsets.reshape(-1, width), views * max(1, _VIEWS_PER_INDEX // views)
    squared = [_squared_lengths(flat[start : start + step]) for start in range(0, len(flat), step)]
    return np.concatenate(squared).reshape(offsets.shape[:-1]) / 2


def _squared_lengths(offsets: NDArray[np.float32]) -> Floats:
    count, width = offsets.shape
    index = hnswlib.Index(space="l2", dim=width)
    # With M below the count, the graph can leave views unreachable.
    index.init_index(max_elements=count, M=max(count, 2), ef_construction=max(EF_SEARCH, count))
    index.set_ef(max(EF_SEARCH, count))
    index.add_items(offsets, num_threads=1)
    found, squared = index.knn_query(np.zeros(width, np.float32), k=count, num_threads=1)
    lengths = np.empty(count)
    lengths[found[0]] = squared[0]
    return lengths


def assign_roles(confidence: Floats | None, distance: Floats) -> NDArray[np.intp]:
    """Each view's index in `selecttta.settings.ROLES`. Without confidence, similarity decides alone."""
    far = _in_upper_half(distance)
    unsure = far if confidence is None else _in_upper_half(-confidence)
    return 2 * unsure.astype(np.intp) + far


def _in_upper_half(values: Floats) -> NDArray[np.bool_]:
    """By rank. Ties go by view order, and an odd count's middle view is in the lower half."""
    ranks = np.argsort(np.argsort(values, kind="stable"))
    return ranks >= (int(values.shape[-1]) + 1) // 2
