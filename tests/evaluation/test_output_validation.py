"""Outputs that are not probabilities, and weights that are all zero, fail the job."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch

from cdsc_bench import Context, InputError
from cdsc_bench.evaluation.fitting import validate_probabilities
from cdsc_bench_plugins.backends.cpu import CPU
from cdsc_bench_plugins.methods.transformer import Transformer
from cdsc_bench_plugins.methods.weighting import InstanceWeighting

from support.helpers import run_in_process, write_method


@pytest.mark.parametrize(
    "values", ["2.34, -1.34", "-0.1054, -2.303", "0, 0", "1, 1", "0.9, 0.2", "30, 70"]
)
def test_a_row_that_is_not_a_distribution_fails_the_job_with_its_index(values):
    predict = f"rows = np.full((len(documents), 2), 0.5)\nrows[7] = {values}\nreturn rows"
    plugins = [write_method(Path("custom.py"), predict=predict)]
    with pytest.raises(InputError, match=re.escape(f"1 of 400 documents: row 7 is [{values}]")):
        run_in_process("demo", "custom", tasks="books:dvd", seeds=1, plugins=plugins)


@pytest.mark.parametrize("class_count", [2, 3, 20, 500])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_probabilities_in_16_bits_are_accepted(dtype, class_count):
    generator = torch.Generator().manual_seed(0)
    logits = (3 * torch.randn(500, class_count, generator=generator)).to(dtype)
    for probabilities in logits.softmax(dim=1), logits.log_softmax(dim=1).exp():
        rows = probabilities.double().numpy()
        np.testing.assert_array_equal(validate_probabilities(rows), rows)


def test_rounding_below_zero_is_clipped():
    assert validate_probabilities(np.array([[-1e-16, 1 + 1e-15]])).tolist() == [[0, 1]]


def fit_with_weights(weights, source, **parameters):
    class FixedWeights(InstanceWeighting):
        def weights(self, source, target, context):
            return weights

    method = FixedWeights(min_count=1, **parameters)
    method.fit(source, source, Context(0, CPU()))
    return method.predict_proba(source)


@pytest.mark.parametrize("keep_class_mass", [True, False])
def test_all_zero_weights_are_rejected(keep_class_mass, source):
    with pytest.raises(InputError, match="All 21 instance weights are 0"):
        fit_with_weights(np.zeros(21), source, keep_class_mass=keep_class_mass)


def test_all_zero_weights_are_rejected_in_fine_tuning(model, source):
    with pytest.raises(InputError, match="All 21 instance weights are 0"):
        Transformer(model, steps=1).fine_tune(source, Context(0, CPU()), weights=np.zeros(21))


def test_a_class_without_weight_cannot_keep_its_mass(source):
    with pytest.raises(InputError, match=r"class 'negative' are 0.*keep_class_mass=false"):
        fit_with_weights(source.labels, source)


@pytest.mark.parametrize("scale", [5e-324, 1e308])
def test_predictions_are_invariant_to_the_scale_of_the_weights(scale, source):
    weights = (np.arange(21) % 3 == 0).astype(float)
    expected = fit_with_weights(weights, source)
    np.testing.assert_allclose(fit_with_weights(scale * weights, source), expected)
