"""A built-in method's output may change only together with its behaviour version."""

import numpy as np
import pytest

from cdsc_bench.evaluation.fitting import predict_probabilities
from cdsc_bench.execution.configured_entry import ConfiguredEntry
from cdsc_bench.models.payload_encoding import encode_payload
from cdsc_bench.registry.discovery import Registry
from cdsc_bench_plugins.backends.cpu import CPU

from support.golden import (
    CASES,
    CLASS_COUNT,
    configure_case,
    fit_case,
    get_code_digest,
    get_golden_path,
)

SPARSE_TOLERANCE = 1e-5
"""The predicted classes must be equal too. Iterative solvers amplify the rounding of BLAS."""
NEURAL_TOLERANCE = 1e-4


def encode_model(spec, model, documents, probabilities):
    """Encode `model`. That falls back to code unless its state reproduces `probabilities`."""
    configured_entry = ConfiguredEntry.from_spec(spec, CPU("float32"), "accuracy")
    fitted_method = getattr(model, "fitted_method", model)
    return encode_payload(fitted_method, configured_entry, Registry(), documents, probabilities)[0]


def test_every_built_in_method_has_a_golden_case():
    assert set(Registry().methods.get_names()) <= set(CASES)


@pytest.mark.parametrize("case", CASES)
def test_probabilities_match_the_golden_file_and_the_saved_state(case):
    method = configure_case(case)
    with fit_case(method) as (model, documents):
        actual = predict_probabilities(model, documents, CLASS_COUNT)
        payload = encode_model(method, model, documents, actual)
    # A model that sends texts to a server is saved as code, so that it needs an opt-in.
    assert (payload.kind == "code") == hasattr(model, "endpoint")
    golden_record = np.load(get_golden_path(case))
    assert golden_record["code"] == get_code_digest(method), (
        f"run `python tests/support/golden.py {case}`"
    )
    expected = golden_record["probabilities"]
    if method.uses_backend:
        np.testing.assert_allclose(actual, expected, rtol=0, atol=NEURAL_TOLERANCE)
    else:
        np.testing.assert_array_equal(actual.argmax(axis=1), expected.argmax(axis=1))
        np.testing.assert_allclose(actual, expected, rtol=0, atol=SPARSE_TOLERANCE)
