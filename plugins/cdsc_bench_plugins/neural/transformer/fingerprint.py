"""Detect changes to parameters, much faster than by hashing all their bytes."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable

import torch
from torch import Tensor


@torch.no_grad()
def compute_fingerprint(tensors: Iterable[Tensor]) -> str:
    """Return a hash of the row sums of `tensors`. A total would miss changes that cancel out."""
    row_sums = [tensor.sum(dim=-1) if tensor.ndim > 1 else tensor for tensor in tensors]
    values = torch.cat([sums.flatten().float() for sums in row_sums])
    return hashlib.sha256(values.cpu().numpy().tobytes()).hexdigest()
