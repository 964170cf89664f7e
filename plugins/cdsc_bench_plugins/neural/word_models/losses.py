"""Auxiliary losses that need no class labels, and so also apply to target documents."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from cdsc_bench.numerics import Array

WARMUP_EPOCHS = 2
"""The gradient reversal coefficient rises linearly from 0 during these epochs."""


def reverse_gradient(x: Tensor, coefficient: float) -> Tensor:
    """Return `x`, with its gradient multiplied by `-coefficient` in the backward pass."""
    return x.detach() - coefficient * (x - x.detach())


class DomainLoss(nn.Module):
    """The domain-adversarial loss: a domain classifier behind gradient reversal.

    Args:
        feature_count: Number of leading features that the domain classifier uses.
        source_size: Rows with at least this index belong to the target.
        coefficient: The gradient reversal coefficient after the warm-up.
    """

    def __init__(self, feature_count: int, source_size: int, coefficient: float) -> None:
        super().__init__()
        self.head = nn.Linear(feature_count, 1)
        self.source_size = source_size
        self.coefficient = coefficient

    def forward(self, features: Tensor, rows: Array, epoch: float) -> Tensor:
        coefficient = self.coefficient * min(epoch / WARMUP_EPOCHS, 1)
        logits = self.head(reverse_gradient(features[:, : self.head.in_features], coefficient))
        return _compute_binary_loss(logits, rows[:, None] >= self.source_size)


class MomentLoss(nn.Module):
    """The central moment discrepancy between a batch's source and target features.

    Args:
        source_size: Rows with at least this index belong to the target.
        coefficient: Multiplies the discrepancy.
        max_order: Highest order of the compared moments.
    """

    def __init__(self, source_size: int, coefficient: float, max_order: int) -> None:
        super().__init__()
        self.source_size = source_size
        self.coefficient = coefficient
        self.max_order = max_order

    def forward(self, features: Tensor, rows: Array, epoch: float) -> Tensor:
        source_count = int((rows < self.source_size).sum())
        source_moments = self._compute_moments(features[:source_count].float())
        target_moments = self._compute_moments(features[source_count:].float())
        distances: Tensor = torch.linalg.vector_norm(source_moments - target_moments, dim=1)
        return self.coefficient * distances.sum()

    def _compute_moments(self, x: Tensor) -> Tensor:
        """Return the mean and the central moments from order 2, of shape (orders, features)."""
        mean = x.mean(dim=0)
        centred = x - mean
        moments = [centred.pow(order).mean(dim=0) for order in range(2, self.max_order + 1)]
        return torch.stack([mean, *moments])


class PivotLoss(nn.Module):
    """Pivot prediction: for each class, whether a document contains one of its pivots.

    Args:
        feature_count: Number of trailing features that the prediction uses.
        has_pivot: The boolean targets, of shape (documents, classes).
    """

    def __init__(self, feature_count: int, has_pivot: Array) -> None:
        super().__init__()
        self.head = nn.Linear(feature_count, has_pivot.shape[1])
        self.has_pivot = has_pivot

    def forward(self, features: Tensor, rows: Array, epoch: float) -> Tensor:
        logits = self.head(features[:, -self.head.in_features :])
        return _compute_binary_loss(logits, self.has_pivot[rows])


def _compute_binary_loss(logits: Tensor, targets: Array) -> Tensor:
    """Return the binary cross-entropy, summed over outputs and averaged over documents."""
    target_tensor = torch.tensor(targets, dtype=torch.float, device=logits.device)
    total = binary_cross_entropy_with_logits(logits.float(), target_tensor, reduction="sum")
    return total / len(targets)
