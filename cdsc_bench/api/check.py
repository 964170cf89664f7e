"""Check that a method conforms to the `Method` contract. Accuracy is not part of the contract."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Literal

from cdsc_bench.api.check_data import TARGET_DOMAINS, UNSEEN_DOMAINS, CheckScenario, FittedScenario
from cdsc_bench.contracts.documents import Documents
from cdsc_bench.errors import InputError, format_exception
from cdsc_bench.evaluation.entry_spec import EntrySpec
from cdsc_bench.execution.configured_entry import configure_entries
from cdsc_bench.execution.executors.in_process import InProcessExecutor
from cdsc_bench.numerics import Array, np
from cdsc_bench.registry.discovery import Registry
from cdsc_bench.registry.method_spec import MethodLike, configure_method
from cdsc_bench.system.paths import StrPath
from cdsc_bench.system.worker_process import WorkerProcess

HOST_TOLERANCE = 1e-6
BACKEND_TOLERANCE = 1e-3
HALF_PRECISION_TOLERANCE = 3e-2
BELOW_CHANCE_AUROC = 0.35
"""About three standard errors below 0.5, on the 120 source documents."""
INVERTED_AUROC = 0.15
"""Too low for an untrained model, whatever its initial weights."""


class ConformanceError(InputError):
    """A method violates the contract. The message states how to correct it."""


@dataclass(frozen=True)
class CheckResult:
    """The status of the check `name`, with `advice` unless it is "ok"."""

    name: str
    status: Literal["ok", "hint", "FAIL"]
    advice: str = ""

    def __str__(self) -> str:
        advice_lines = [f"      {line}" for line in self.advice.splitlines()]
        return "\n".join([f"{self.status:6}{self.name}", *advice_lines])


@dataclass(frozen=True)
class ConformanceReport:
    """The result of `check`. `str(report)` is the text that `cdsc-bench check` prints.

    Attributes:
        method: The method's entry name.
        results: The checks that were run, in order.
    """

    method: str
    results: tuple[CheckResult, ...]

    @property
    def passed(self) -> bool:
        """Whether no check failed."""
        return all(result.status != "FAIL" for result in self.results)

    def __str__(self) -> str:
        summary = f"{self.method} {'satisfies' if self.passed else 'violates'} the contract."
        return "\n".join([*map(str, self.results), "", summary])


def check(
    method: MethodLike, *, backend: str = "auto", plugins: Iterable[StrPath] = ()
) -> ConformanceReport:
    """Fit a method several times on synthetic documents, and check that it satisfies the contract.

    Args:
        method: A name such as `"mla:clusters=3"`, a `Method` subclass or an instance.
        backend: A backend's name, or `"auto"` for the best available one that the method supports.
        plugins: The paths of plugin files to load.

    Returns:
        The report of the passed checks, which may include hints.

    Raises:
        AssertionError: A check failed. The message is the report, so one call is a complete test.
        InputError: The method, one of its parameters or the backend is invalid.
    """
    __tracebackhide__ = True  # Makes pytest show the report without this frame.
    registry = Registry(plugins)
    instance = configure_method(method, registry.methods)
    (configured_entry,) = configure_entries(
        [EntrySpec.from_method(instance)], backend, registry.backends, InProcessExecutor()
    )
    target_domains = TARGET_DOMAINS if instance.uses_target else ()
    scenario = CheckScenario(
        instance, configured_entry.backend, target_domains, passes_source=instance.uses_source
    )
    results = ConformanceChecks(scenario, registry.files).run_checks()
    report = ConformanceReport(configured_entry.configuration.name, results)
    if not report.passed:
        raise AssertionError(str(report))
    return report


@dataclass(frozen=True)
class ConformanceChecks:
    """Each `check_*` method raises if the contract is violated, and may return a hint."""

    scenario: CheckScenario
    plugin_files: tuple[Path, ...]

    def run_checks(self) -> tuple[CheckResult, ...]:
        """Run the checks in stages. A failed prerequisite would also fail all later checks."""
        method = self.scenario.method
        stages: list[dict[str, Callable[[], str | None]]] = [
            {"shapes": self.check_shapes},
            {"probabilities": self.check_probabilities},
            {
                "order": self.check_row_order,
                "column order": self.check_column_order,
                "inputs left unchanged": self.check_inputs_unchanged,
                "three classes": self.check_three_classes,
                "empty, long and non-English text": self.check_edge_cases,
                "same seed, same result": self.check_reproducibility,
            },
            {
                f"uses_target = {method.uses_target}": self.check_uses_target,
                f"uses_seed = {method.uses_seed}": self.check_uses_seed,
            },
        ]
        if not method.uses_source:
            stages[-1]["uses_source = False"] = self.check_source_is_unused
        results: list[CheckResult] = []
        for stage in stages:
            results += [_run_check(name, function) for name, function in stage.items()]
            # The last check of each stage is the prerequisite of the next stage.
            if results[-1].status == "FAIL":
                break
        return tuple(results)

    @cached_property
    def reference_fit(self) -> FittedScenario:
        return self.scenario.fit()

    @cached_property
    def expected_probabilities(self) -> Array:
        return self.reference_fit.predict()

    @property
    def tolerance(self) -> float:
        if not self.scenario.method.uses_backend:
            return HOST_TOLERANCE
        is_half_precision = self.scenario.backend.precision.endswith("16")
        return HALF_PRECISION_TOLERANCE if is_half_precision else BACKEND_TOLERANCE

    def check_shapes(self) -> None:
        try:
            _ = self.expected_probabilities
        except Exception as error:
            with_target = replace(self.scenario, target_domains=TARGET_DOMAINS)
            if not self.scenario.target_domains and _can_fit_predict(with_target):
                raise ConformanceError(
                    f"{format_exception(error)}\nThe method fails only on the empty target that it "
                    "receives with uses_target = False. Set uses_target = True."
                ) from None
            with_source = replace(self.scenario, passes_source=True)
            if not self.scenario.passes_source and _can_fit_predict(with_source):
                raise ConformanceError(
                    f"{format_exception(error)}\nThe method fails only on the empty source that it "
                    "receives with uses_source = False. Set uses_source = True."
                ) from None
            raise
        with _prepend_advice("predict_proba must accept a single document, and unseen documents."):
            self.reference_fit.predict(self.scenario.get_documents(UNSEEN_DOMAINS).take([0]))

    def check_probabilities(self) -> None:
        self._require_probabilities(self.expected_probabilities)

    def check_row_order(self) -> None:
        self._require_expected(
            self.reference_fit.predict(),
            "on a second call. In predict_proba, use no randomness (disable dropout) and do not "
            "mutate the model.",
        )
        documents = self.scenario.get_documents()
        permutation = np.random.default_rng(0).permutation(len(documents))
        self._require_expected(
            self.reference_fit.predict(documents.take(permutation)),
            "when the documents are shuffled. Return row i for documents.texts[i].",
            row_indices=permutation,
        )

    def check_column_order(self) -> str | None:
        """Fail a method that ranks its own training documents worse than chance.

        An undertrained model can do so at random, but it is then better than chance once the
        labels are swapped. Reversed columns are worse than chance both times.
        """
        auroc = _compute_source_auroc(self.reference_fit)
        if auroc >= BELOW_CHANCE_AUROC:
            return None
        if not self.scenario.passes_source:  # Without training, a weak model can fail both ways.
            return (
                f"The method has an AUROC of {auroc:.2f} on simple sentiment texts. Check that "
                "column i holds the probability of source.classes[i]."
            )
        if auroc >= INVERTED_AUROC:
            swapped_fit = replace(self.scenario, swap_labels=True).fit()
            if _compute_source_auroc(swapped_fit) >= BELOW_CHANCE_AUROC:
                return None
        raise ConformanceError(
            f"The method has an AUROC of {auroc:.2f} on its own training documents, so its "
            "columns are reversed. Column i must hold the probability of source.classes[i]."
        )

    def check_inputs_unchanged(self) -> None:
        scenario, fitted_scenario = self.scenario, self.reference_fit
        source, target = scenario.get_fit_inputs()
        documents = scenario.get_documents()
        fitted_scenario.predict(documents)
        is_unchanged = {
            "source.texts": fitted_scenario.source.texts == source.texts,
            "source.labels": np.array_equal(fitted_scenario.source.labels, source.labels),
            "source.domains": np.array_equal(fitted_scenario.source.domains, source.domains),
            "target.texts": fitted_scenario.target.texts == target.texts,
            "documents.texts": documents.texts == scenario.get_documents().texts,
        }
        if mutated_names := [name for name in is_unchanged if not is_unchanged[name]]:
            raise ConformanceError(
                f"The method changed {' and '.join(mutated_names)} in place. Modify a copy instead."
            )

    def check_three_classes(self) -> None:
        with _prepend_advice("Take the number of classes from len(source.classes)."):
            self._require_probabilities(replace(self.scenario, class_count=3).fit_predict())

    def check_edge_cases(self) -> None:
        with _prepend_advice("Handle texts with no known word, and long texts, in both domains."):
            self._require_probabilities(replace(self.scenario, has_edge_cases=True).fit_predict())

    def check_reproducibility(self) -> None:
        self._require_expected(
            self.scenario.fit_predict(),
            "on a second fit. Seed every generator from context.seed, and store fitted state on "
            "self, not on the class or the module.",
        )
        if self.scenario.backend.devices:  # This process may hold the device exclusively.
            return
        worker = WorkerProcess({"PYTHONHASHSEED": "random"}, partial(Registry, self.plugin_files))
        try:
            with _prepend_advice("The method fails in a worker. Define it in an importable file."):
                worker_probabilities = worker.submit(self.scenario.fit_predict).result()
        finally:
            worker.kill()
        self._require_expected(
            worker_probabilities,
            "in another process. Sort a set before iterating over it, and don't call hash() on "
            "strings: both vary between processes.",
        )

    def check_uses_target(self) -> str | None:
        probabilities = replace(self.scenario, target_domains=UNSEEN_DOMAINS).fit_predict()
        if self.scenario.method.uses_target:
            return self._get_unused_input_hint(probabilities, "target", "all targets of a source")
        advice = "Set uses_target = True."
        self._require_expected(probabilities, f"when fit receives a target. {advice}")
        subset_indices = np.arange(5)
        self._require_expected(
            self.reference_fit.predict(self.scenario.get_documents().take(subset_indices)),
            f"with the other documents in the call, so the method uses the target. {advice}",
            row_indices=subset_indices,
        )
        return None

    def check_source_is_unused(self) -> None:
        self._require_expected(
            replace(self.scenario, passes_source=True).fit_predict(),
            "when fit receives source documents. Set uses_source = True.",
        )

    def check_uses_seed(self) -> str | None:
        probabilities = replace(self.scenario, seed=1).fit_predict()
        if self.scenario.method.uses_seed:
            return self._get_unused_input_hint(probabilities, "seed", "all seeds")
        self._require_expected(probabilities, "with another seed. Set uses_seed = True.")
        return None

    def _get_unused_input_hint(self, actual: Array, input_name: str, scope: str) -> str | None:
        if not np.array_equal(actual, self.expected_probabilities):
            return None
        return (
            f"Another {input_name} changed no probability. If that always holds, set "
            f"uses_{input_name} = False: one fit is then reused for {scope}."
        )

    def _require_probabilities(self, rows: Array) -> None:
        row_sums = rows.sum(axis=1)
        if rows.min() < 0 or np.abs(row_sums - 1).max() > self.tolerance:
            raise ConformanceError(
                f"The minimum value is {rows.min():.3g}, and rows sum to between "
                f"{row_sums.min():.6g} and {row_sums.max():.6g}. Return rows that sum to 1 with no "
                "negative value: apply scipy.special.softmax(scores, axis=1)."
            )

    def _require_expected(
        self, actual: Array, condition: str, row_indices: Array | slice = slice(None)
    ) -> None:
        max_difference = np.abs(actual - self.expected_probabilities[row_indices]).max()
        if max_difference > self.tolerance:
            raise ConformanceError(
                f"Probabilities differ by up to {max_difference:.2g} {condition}"
            )


def _run_check(name: str, function: Callable[[], str | None]) -> CheckResult:
    try:
        hint = function()
    except (Exception, SystemExit) as error:
        return CheckResult(name, "FAIL", format_exception(error))
    return CheckResult(name, "hint", hint) if hint else CheckResult(name, "ok")


def _compute_source_auroc(fitted_scenario: FittedScenario) -> float:
    """Return the area under the ROC curve of column 1 on the source documents."""
    source = fitted_scenario.scenario.get_source()
    scores, labels = fitted_scenario.predict(Documents(source.texts))[:, 1], source.labels
    differences = np.subtract.outer(scores[labels == 1], scores[labels == 0])
    return float((np.sign(differences).mean() + 1) / 2)


def _can_fit_predict(scenario: CheckScenario) -> bool:
    try:
        scenario.fit_predict()
    except Exception:
        return False
    return True


@contextmanager
def _prepend_advice(advice: str) -> Iterator[None]:
    """Re-raise any exception of the block as a `ConformanceError` that starts with `advice`."""
    try:
        yield
    except Exception as error:
        raise ConformanceError(f"{advice}\n{format_exception(error)}") from None
