"""Central moment discrepancy (CMD): match the moments of both domains' hidden activations.

    h = s(W x + b)
    E = loss(label head(h), y) + lambda CMD
    CMD = |mean_S h - mean_T h| + sum_{k=2..K} |c_k(h_S) - c_k(h_T)|

c_k is the vector of each unit's k-th central moment in a batch, and |.| is the L2 norm. The paper
divides term k by the k-th power of the activations' range, which is 1 for the sigmoid s.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from cdsc_bench import Documents, Method, hookimpl
from cdsc_bench_plugins.backends.torch_backend import torch
from cdsc_bench_plugins.methods.dann import MLP
from cdsc_bench_plugins.methods.ranges import NonNegative, PositiveInt


@dataclass
class CMD(MLP):
    """One hidden layer, with a penalty on the difference between the domains' central moments."""

    name = "cmd"
    entry_title = "CMD on n-grams"
    citation = "Zellinger et al. 2017"
    uses_target = True

    weight: NonNegative = 0.1
    """Coefficient of the discrepancy in the loss: the paper's lambda."""
    moments: PositiveInt = 5
    """Highest order of the matched moments: the paper's K."""

    def _build_auxiliary_losses(self, source: Documents) -> list[torch.nn.Module]:
        from cdsc_bench_plugins.neural.word_models.losses import MomentLoss

        return [MomentLoss(len(source), self.weight, self.moments)]


@hookimpl
def register_methods(register: Callable[[type[Method]], None]) -> None:
    register(CMD)
