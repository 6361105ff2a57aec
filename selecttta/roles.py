"""Sorts views into gold, bonus, potential and risk by confidence and HNSW similarity."""

import hnswlib
import numpy as np
from numpy.typing import NDArray

from selecttta.errors import ModelError

Floats = NDArray[np.float64]
EF_SEARCH = 100


def cosine_distances(original: Floats, views: Floats) -> Floats:
    """The cosine distance of each row of `views` from `original`, found with an HNSW index."""
    vectors = np.vstack([original, views]).astype(np.float64)
    if not np.isfinite(vectors).all():
        raise ModelError("the model's features hold NaN or infinity")
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    vectors /= np.where(lengths > 0, lengths, 1)
    # Float32 cosine misranks near-identical vectors. Their offsets from the original keep full
    # precision, and on unit vectors half the squared offset is the cosine distance.
    offsets = (vectors[1:] - vectors[0]).astype(np.float32)
    count, width = offsets.shape
    index = hnswlib.Index(space="l2", dim=width)
    # With M below the count, the graph can leave views unreachable.
    index.init_index(max_elements=count, M=max(count, 2), ef_construction=max(EF_SEARCH, count))
    index.set_ef(max(EF_SEARCH, count))
    index.add_items(offsets, num_threads=1)
    found, squared = index.knn_query(np.zeros(width, np.float32), k=count, num_threads=1)
    distances = np.empty(count)
    distances[found[0]] = squared[0] / 2
    return distances


def assign_roles(confidence: Floats | None, distance: Floats) -> NDArray[np.intp]:
    """Each view's index in `selecttta.settings.ROLES`. Without confidence, similarity decides alone."""
    far = _in_upper_half(distance)
    unsure = far if confidence is None else _in_upper_half(-confidence)
    return 2 * unsure.astype(np.intp) + far


def _in_upper_half(values: Floats) -> NDArray[np.bool_]:
    """By rank. Ties go by view order, and an odd count's middle view is in the lower half."""
    ranks = np.argsort(np.argsort(values, kind="stable"))
    return ranks >= (len(values) + 1) // 2
