"""The central moment discrepancy, compared with SciPy's moments."""

import numpy as np
import pytest
import torch
from scipy import stats

from cdsc_bench_plugins.neural.word_models.losses import MomentLoss


@pytest.mark.parametrize("max_order", [1, 2, 5])
def test_loss_matches_the_moments_of_scipy(max_order):
    rng = np.random.default_rng(0)
    source, target = rng.beta(1, 4, size=(9, 6)), rng.beta(0.3, 0.2, size=(7, 6))
    differences = [source.mean(axis=0) - target.mean(axis=0)] + [
        stats.moment(source, order) - stats.moment(target, order)
        for order in range(2, max_order + 1)
    ]
    features, rows = torch.tensor(np.r_[source, target]), np.r_[0:9, 100:107]
    actual = MomentLoss(100, 0.3, max_order)(features, rows, 0).item()
    assert actual == pytest.approx(0.3 * np.linalg.norm(differences, axis=1).sum(), rel=1e-5)


def test_gradient_is_zero_for_equal_batches():
    """The norm is not differentiable at 0, which must not result in NaN."""
    features = torch.linspace(0, 1, 12).reshape(3, 4).repeat(2, 1).requires_grad_()
    MomentLoss(3, 1.0, 5)(features, np.arange(6), 0).backward()
    np.testing.assert_array_equal(features.grad, 0)
