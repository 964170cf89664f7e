"""Each contract violation fails the corresponding check, and no other."""

import re
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest

import cdsc_bench
from cdsc_bench import InputError, check
from cdsc_bench_plugins.methods.no_adaptation import NoAdaptation

from support.helpers import run_cli, run_in_process, write_method

VALID_FIT = "self.classes, self.shift = len(source.classes), 0.0"
VALID_PREDICT = """\
from scipy.special import softmax
lengths = np.array([len(text) for text in documents.texts]) % 10 / 10
{change}
rows = softmax(np.outer(lengths + self.shift, np.arange(self.classes)), axis=1)
return {result}"""


@pytest.fixture
def check_variant(tmp_path):
    """Check a valid method with one change. A backend with a device skips the worker process."""
    backend_files = cdsc_bench.scaffold("device", kind="backend").files

    def run_check(fit="", change="", result="rows", extra=""):
        predict = VALID_PREDICT.format(change=change, result=result)
        file = write_method(tmp_path / "trial.py", f"{VALID_FIT}\n{fit}", predict, extra)
        return check("trial", backend="device", plugins=[file, *backend_files])

    return run_check


def get_failed_checks(error):
    return re.findall(r"^FAIL +(.*)", str(error.value), re.MULTILINE)


BUILT_IN_METHODS = cdsc_bench.catalogue().summaries["methods"]


@pytest.mark.parametrize("name", BUILT_IN_METHODS)
def test_every_built_in_method_that_needs_no_model_passes_with_no_hint(name, empty_data_directory):
    if cdsc_bench.describe("methods", name).facts["Uses the backend"] == "yes":
        pytest.skip("neural methods are checked in their own test modules, on a tiny model")
    if name == "llm":
        pytest.skip("llm is checked in its own test module, against a server")
    # Only the rounds of self-training use the seed, and this target is too small for any.
    expected = ["hint"] if name == "self-training" else []
    assert [result.status for result in check(name).results if result.status != "ok"] == expected
    assert not empty_data_directory.exists()


EDGE_CASES = "empty, long and non-English text"
REPRODUCIBILITY = "same seed, same result"
UNSEEDED_FIT = "self.noise = np.random.default_rng().random(10)"
NO_SOURCE = "uses_source = False"
NO_TARGET, NO_SEED = "uses_target = False", "uses_seed = False"


@pytest.mark.parametrize(
    ("violation", "name", "advice"),
    [
        ({"result": "rows[:, 1]"}, "shapes", "Return (60, 2)"),
        ({"result": "rows * np.nan"}, "shapes", "division by zero"),
        ({"result": "rows.squeeze()"}, "shapes", "a single document"),
        ({"fit": "1 / 0"}, "shapes", 'trial.py", line 13, in fit'),
        ({"fit": "target.texts[0]", "extra": NO_TARGET}, "shapes", "Set uses_target = True"),
        ({"fit": "source.texts[0]", "extra": NO_SOURCE}, "shapes", "Set uses_source = True"),
        ({"fit": "self.shift = len(source)", "extra": NO_SOURCE}, NO_SOURCE, "source documents"),
        ({"result": "rows * 2"}, "probabilities", "softmax"),
        ({"result": "rows * 9 - 4"}, "probabilities", "no negative value"),
        ({"change": "lengths.sort()"}, "order", "Return row i for documents.texts[i]"),
        ({"fit": "source.labels.sort()"}, "inputs left unchanged", "source.labels in place"),
        ({"fit": "target.texts.pop()"}, "inputs left unchanged", "target.texts in place"),
        ({"change": "documents.texts.clear()"}, "inputs left unchanged", "documents.texts in"),
        ({"fit": "self.classes = 2"}, "three classes", "len(source.classes)"),
        ({"change": "[text[0] for text in documents.texts]"}, EDGE_CASES, "no known word"),
        ({"fit": "''.join(source.texts).encode('ascii')"}, EDGE_CASES, "UnicodeEncodeError"),
        ({"change": "assert max(map(len, documents.texts)) < 2000"}, EDGE_CASES, "long texts"),
        (
            {"fit": UNSEEDED_FIT, "change": "lengths = self.noise[(lengths * 10).astype(int)]"},
            REPRODUCIBILITY,
            "seed",
        ),
        (
            {
                "fit": "PluginMethod.fits += 1; self.shift = 1 / PluginMethod.fits",
                "extra": "fits = 0",
            },
            REPRODUCIBILITY,
            "class",
        ),
        (
            {"fit": "self.shift = len(target) / 99", "extra": NO_TARGET},
            NO_TARGET,
            "receives a target",
        ),
        ({"change": "lengths -= lengths.mean()", "extra": NO_TARGET}, NO_TARGET, "other documents"),
        ({"fit": "self.shift = context.seed", "extra": NO_SEED}, NO_SEED, "Set uses_seed = True"),
        ({"fit": "self.shift = np.random.rand()", "extra": NO_SEED}, NO_SEED, "another seed"),
    ],
)
def test_a_violation_fails_only_its_check_with_advice(check_variant, violation, name, advice):
    with pytest.raises(AssertionError, match=re.escape(advice)) as error:
        check_variant(**violation)
    assert get_failed_checks(error) == [name]


@dataclass
class Reversed(NoAdaptation):
    uses_backend = True  # A backend with a device skips the worker process.

    def predict_proba(self, documents):
        return super().predict_proba(documents)[:, ::-1]


@dataclass
class NoisyReversed(Reversed):
    def predict_proba(self, documents):
        rows = super().predict_proba(documents)
        rows[[len(text) % 2 == 0 for text in documents.texts]] = 1 / rows.shape[1]
        return rows


@pytest.mark.parametrize("method", [Reversed, NoisyReversed])
def test_reversed_columns_fail(method):
    plugins = cdsc_bench.scaffold("device", kind="backend").files
    with pytest.raises(AssertionError, match="columns are reversed") as error:
        check(method, backend="device", plugins=plugins)
    assert get_failed_checks(error) == ["column order"]


@pytest.mark.parametrize(
    "change",
    [
        "lengths[:] = 0",
        "lengths = np.array([('bad' in text) + ('poor' in text) for text in documents.texts])",
    ],
)
def test_an_untrained_method_passes_even_below_chance(check_variant, change):
    assert check_variant(change=change).passed


def test_dropout_at_prediction_time_is_reported(check_variant):
    with pytest.raises(AssertionError, match="disable dropout"):
        check_variant(change="lengths *= np.random.rand(len(lengths)) > 0.1")


def test_a_result_that_differs_between_processes_fails(tmp_path):
    rng = "np.random.default_rng(abs(hash(text + '.')))"
    predict = f"return [{rng}.dirichlet(self.ones) for text in documents.texts]"
    file = write_method(tmp_path / "hashed.py", "self.ones = [1] * len(source.classes)", predict)
    with pytest.raises(AssertionError, match="in another process") as error:
        check("hashed", plugins=[file])
    assert get_failed_checks(error) == [REPRODUCIBILITY]


def test_a_default_that_the_dataclass_ignores_is_rejected():
    @dataclass
    class Shadowed(NoAdaptation):
        min_count = 1

    assert Shadowed().min_count == 4
    for command in check, partial(run_in_process, "demo"):
        with pytest.raises(InputError, match="Write min_count: int = 1 under @dataclass"):
            command(Shadowed)


def test_an_unused_target_or_seed_passes_with_a_hint(check_variant):
    hints = [result.name for result in check_variant().results if result.status == "hint"]
    assert hints == ["uses_target = True", "uses_seed = True"]


def test_rounding_error_is_tolerated_only_on_a_backend(check_variant):
    noise = "lengths += np.random.default_rng().uniform(0, 1e-4, len(lengths))"
    assert check_variant(change=noise).passed
    with pytest.raises(AssertionError, match="second call"):
        check_variant(change=noise, extra="uses_backend = False")


def test_the_method_gets_its_parameters_and_the_backend_of_a_run(check_variant):
    assert check_variant(fit="assert context.backend.devices").passed
    assert check(NoAdaptation(smoothing=np.float64(2))).method == "no-adaptation:smoothing=2.0"
    with pytest.raises(InputError, match="Did you mean 'smoothing'"):
        check("no-adaptation:smothing=2")


def test_the_command_prints_the_report_and_exits_with_1(tmp_path):
    write_method(tmp_path / "noisy.py", "print('fitting')", "return None")
    lines = run_cli("check", "noisy", "--plugin=noisy.py", status=1).stdout.splitlines()
    assert (lines[0], lines[-1]) == ("FAIL  shapes", "noisy violates the contract.")
