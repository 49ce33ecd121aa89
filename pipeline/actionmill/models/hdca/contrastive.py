"""HDCA's two contrastive losses."""

import torch
from torch import Tensor
from torch.nn import functional


def cross_modality(spatial: Tensor, temporal: Tensor, temperature: float) -> Tensor:
    """Equations 5 to 7: each of 2N vectors must pick its own video's other one from the rest."""
    return _pairing_losses(spatial, temporal, temperature, absent=None).mean()


def intra_group(spatial: Tensor, temporal: Tensor, labels: Tensor, temperature: float) -> Tensor:
    """Equations 8 to 11: the same on the means of each class in the batch."""
    # The first sample of a class stands for it. Selecting the classes instead would give shapes
    # that depend on the labels, and make a GPU wait in every step.
    same_class = labels[:, None] == labels
    averaging = same_class / same_class.sum(1, keepdim=True)
    repeated = same_class.tril(-1).any(1).repeat(2)
    averaging = averaging.to(spatial.dtype)
    losses = _pairing_losses(averaging @ spatial, averaging @ temporal, temperature, repeated)
    return losses.masked_fill(repeated, 0).sum() / (~repeated).sum()


def _pairing_losses(
    first: Tensor, second: Tensor, temperature: float, absent: Tensor | None
) -> Tensor:
    vectors = functional.normalize(torch.cat([first, second]), dim=1)
    excluded = torch.eye(len(vectors), dtype=torch.bool, device=vectors.device)
    if absent is not None:
        excluded |= absent
    similarity = vectors @ vectors.T / temperature
    with_partner = similarity.diagonal(len(first)).repeat(2)
    return similarity.masked_fill(excluded, -torch.inf).logsumexp(1) - with_partner
