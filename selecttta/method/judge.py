"""The two scores behind the roles, and how far the original is trusted."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from selecttta.method.evidence import Evidence
from selecttta.method.roles import Floats, cosine_distances


class Judge:
    """The paper's: a view is good if the model is sure of it and it lies close to the original.

    The scores are `[inputs, views]`, and those of a view do not depend on other views.
    """

    def similar_to(self, evidence: Evidence) -> str:
        """What `distance` is measured from, in words."""
        return "the original"

    def trust(self, evidence: Evidence) -> Floats:
        """The share of alpha that each original keeps."""
        return 1 - evidence.damage

    def votes(self, evidence: Evidence) -> Floats:
        """`[inputs, views]`: the share of its vote that each view keeps."""
        return np.ones((len(evidence.damage), evidence.n_views))

    def verdict(self, evidence: Evidence, blended: Tensor) -> Tensor:
        """The last word on what the roles have blended."""
        return blended

    def confidence(self, evidence: Evidence) -> Floats:
        counts = np.array(evidence.focus.counts)
        per_place = evidence.head.confidence(evidence.focused[1:], dim=1).cpu().double().numpy()
        return np.asarray(np.add.reduceat(per_place, counts.cumsum() - counts, axis=1) / counts).T

    def distance(self, evidence: Evidence) -> Floats:
        """Each view's cosine distance from the original, by their features or else their outputs."""
        if evidence.features is not None:
            return cosine_distances(evidence.features)
        outputs = evidence.focused
        if evidence.head.classes == 1:
            # Lone numbers all point one way; a second coordinate turns their size into an angle.
            second = torch.ones_like(outputs) if evidence.head.is_values else 1 - outputs
            outputs = torch.cat([outputs, second], 1)
        # Zeros change no cosine, so inputs with fewer places can be padded.
        padded = pad_sequence(list(outputs.movedim(2, 0).split(evidence.focus.counts)), batch_first=True)
        return cosine_distances(padded.permute(0, 2, 3, 1).flatten(2))
