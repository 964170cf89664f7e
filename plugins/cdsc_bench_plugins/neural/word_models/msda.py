"""Marginalised stacked denoising autoencoders (Chen et al. 2012).

A layer is the linear map that best reconstructs x from corrupted copies, in which each feature is
kept with probability q, in the limit of infinitely many copies, followed by tanh. With C the
scatter matrix of x, m its mean and L = diag(sum x^2 (1 - q) / q + ridge / q^2), the paper's
W = P Q^-1 simplifies to

    q W = C (C + L)^-1 = I - L (C + L)^-1,    b = m - q W m

which needs one matrix inverse and no matrix product.
"""

from __future__ import annotations

import psutil
import torch
from torch import Tensor
from torch.nn.functional import linear

from cdsc_bench import InputError, TrainingError

RIDGE = 1e-5
BLOCK_SIZE = 512
WORKING_COPIES = 3
"""Temporary arrays of one layer's size: the input, and two to compute the scatter matrix."""


class DenoisingAutoencoder:
    """A stack of marginalised denoising layers.

    Args:
        layer_count: Number of layers.
        noise: Probability that corruption removes a feature, 1 - q.
    """

    def __init__(self, layer_count: int, noise: float) -> None:
        self.layer_count = layer_count
        self.noise = noise
        self.layers: list[tuple[Tensor, Tensor]] = []

    def encode(self, x: Tensor) -> Tensor:
        """Encode documents. The first call also fits the layers.

        Args:
            x: A tensor of shape (documents, features).

        Returns:
            `x` and the output of every layer, concatenated along the feature axis.

        Raises:
            InputError: The outputs would not fit in this machine's memory.
            TrainingError: `noise` is too small for the precision of `x`.
        """
        required_bytes = x.nbytes * (self.layer_count + 1 + WORKING_COPIES)
        total_bytes = psutil.virtual_memory().total
        if x.is_cpu and required_bytes > total_bytes:
            raise InputError(
                f"Encoding {len(x):,} documents needs {required_bytes / 1e9:.0f} GB of memory, but "
                f"this machine has {total_bytes / 1e9:.0f} GB. Lower features or layers, or pass "
                "--source-size and --target-size."
            )
        outputs = x.new_empty(len(x), self.layer_count + 1, x.shape[1])
        outputs[:, 0] = x
        for index in range(self.layer_count):
            layer_input = outputs[:, index]
            if index == len(self.layers):
                self.layers.append(_fit_layer(layer_input, self.noise))
            outputs[:, index + 1] = linear(layer_input, *self.layers[index]).tanh_()
        return outputs.flatten(1)


def _fit_layer(x: Tensor, noise: float) -> tuple[Tensor, Tensor]:
    """Return W and b. The scatter matrix uses the precision of `x`, and its inverse float32."""
    q = 1 - noise
    mean = x.mean(dim=0).float()
    scatter = _compute_upper_gram(x - mean.to(x.dtype))
    penalty = (scatter.diagonal() + len(x) * mean**2) * noise / q + RIDGE / q**2
    scatter.diagonal().add_(penalty)
    factor, error_code = torch.linalg.cholesky_ex(scatter, upper=True)
    if error_code:
        raise TrainingError(
            f"The autoencoder's scatter matrix is singular with noise={noise} in {x.dtype}. "
            "Raise noise."
        )
    reconstruction = torch.cholesky_inverse(factor, upper=True).mul_(-penalty[:, None])
    reconstruction.diagonal().add_(1)
    return (reconstruction / q).to(x.dtype), (mean - reconstruction @ mean).to(x.dtype)


def _compute_upper_gram(x: Tensor) -> Tensor:
    """Return the upper triangle of x'x. Cholesky needs no more, and it halves the cost."""
    gram = torch.zeros(x.shape[1], x.shape[1], device=x.device)
    columns = x.T.contiguous()
    for start in range(0, len(gram), BLOCK_SIZE):
        block = slice(start, start + BLOCK_SIZE)
        gram[block, start:] = linear(columns[block], columns[start:])
    return gram
