"""The contract of a method."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from cdsc_bench.identity.audit_hook import install_audit_hook

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from pathlib import Path

    from cdsc_bench.contracts.backend import Backend
    from cdsc_bench.contracts.documents import Documents, LabelledDocuments
    from cdsc_bench.contracts.model_state import ModelState
    from cdsc_bench.numerics import Array

# Every method's module imports this one first, so the hook records its reads and imports.
install_audit_hook()


@dataclass(frozen=True)
class Pretrained:
    """A pretrained model, and the revision or digest that pins its contents."""

    model: str
    """The model's name or path."""
    revision: str
    """A commit hash, or a digest of the model's files."""


@dataclass(frozen=True)
class Context:
    """The seed, backend and logging facilities of one fit."""

    seed: int
    """The seed for all random choices of the fit."""
    backend: Backend
    """The backend to run on."""
    checkpoints: Path | None = None
    """A directory that the method may create. It is kept until the job completes, for resuming."""
    records: list[tuple[str, float, int]] = field(default_factory=list, repr=False)
    """The `(name, value, step)` of each call to `log`."""
    _stage_names: list[str] = field(default_factory=list, repr=False, compare=False)

    def begin_stage(self, name: str) -> int:
        """Register the next stage of the fit, so that it can have a separate checkpoint.

        Args:
            name: The type of stage, such as `"training"`.

        Returns:
            The number of earlier stages of that name.
        """
        self._stage_names.append(name)
        return self._stage_names.count(name) - 1

    def log(self, name: str, value: float, step: int = 0) -> None:
        """Record a number in the entry. It is also logged to MLflow as a metric.

        Args:
            name: The name of the metric.
            value: Its value.
            step: The training step or epoch that `value` belongs to.
        """
        self.records.append((str(name), float(value), int(step)))


@dataclass
class Method(ABC):
    """A classifier of target documents that is trained on labelled source documents.

    Subclass it as a dataclass. The fields are the parameters that `--method name:key=value` sets.
    `cdsc-bench list` shows the first line of the subclass's docstring.
    """

    name: ClassVar[str]
    """The value of `--method` that selects this method."""
    entry_title: ClassVar[str] = ""
    """A short name for tables, to which the non-default parameters are appended.

    `{model}` stands for the pretrained model. A subclass with another `name` does not inherit it.
    """
    citation: ClassVar[str] = ""
    """The publication that introduced the method."""
    uses_source: ClassVar[bool] = True
    """If false, `fit` gets a source with `classes` but no documents, and runs once per target.

    `__post_init__` may override this, `uses_target` and `uses_seed` for one instance.
    """
    uses_target: ClassVar[bool] = True
    """If false, `fit` gets an empty target, and one fit is reused for all targets of a source."""
    uses_seed: ClassVar[bool] = True
    """If false, one fit is reused for all seeds."""
    uses_backend: ClassVar[bool] = True
    """If false, the method runs on the host in float64, regardless of `--backend`."""
    default_candidate: ClassVar[bool] = False
    """Whether `train` compares the method when none is named. It is not inherited."""
    uses_only_word_embeddings: ClassVar[bool] = False
    """Whether the method takes only the embedding table from its pretrained model."""
    cores: ClassVar[int] = 1
    """The number of CPU cores that one fit uses. It limits the number of parallel jobs."""
    memory_gb: ClassVar[float] = 1.0
    """The peak memory of one fit, in gigabytes. It limits the number of parallel jobs."""
    libraries: ClassVar[tuple[str, ...]] = ("numpy", "scipy")
    """The libraries whose versions affect the results, in addition to those of the base classes.

    Read only in a package that declares a `__behavior_version__`.
    """

    @abstractmethod
    def fit(self, source: LabelledDocuments, target: Documents, context: Context) -> None:
        """Train the method.

        Args:
            source: The labelled training documents. Empty if `uses_source` is false.
            target: The unlabelled documents to adapt to. Empty if `uses_target` is false.
            context: The seed, the backend, the checkpoint directory and the metric log.
        """

    @abstractmethod
    def predict_proba(self, documents: Documents) -> Array:
        """Predict class probabilities.

        Args:
            documents: The documents to classify.

        Returns:
            An array of shape `(len(documents), len(source.classes))` whose rows sum to 1.
        """

    def save_state(self) -> ModelState | None:
        """Export what the fitted method needs to predict, for a saved model.

        Returns:
            The state, or None to be saved as code, which loads only with an explicit opt-in.
        """
        return None

    def load_state(self, state: ModelState, backend: Backend) -> None:
        """Restore a fitted method. It is called in place of `fit`, with the same parameters.

        Args:
            state: A result of `save_state`, possibly from an earlier release of the method.
            backend: The backend to predict on.
        """
        raise NotImplementedError(f"{type(self).__name__} does not define load_state.")

    @property
    def baseline(self) -> str | None:
        """The entry name of the source-only baseline with the same model and budget, or None."""
        return None

    def supports_backend(self, backend_class: type[Backend]) -> bool:
        """Check whether the method can run on a backend.

        Args:
            backend_class: The class of the backend.

        Returns:
            False if `--backend auto` must skip the backend.
        """
        return True

    def pretrained(self) -> Pretrained | None:
        """Identify the pretrained model. Each revision has a separate entry.

        Returns:
            The model and its revision, or None if the method uses no pretrained model.
        """
        return None

    @classmethod
    def format_entry_title(cls, parameters: Mapping[str, Any]) -> str | None:
        """Build the title of an entry, if it depends on the parameters. It must not load a model.

        Args:
            parameters: The value of every parameter, as the entry stores it.

        Returns:
            The title, which may contain `{model}`, or None for the default. If several entries
            have the same title, the parameters that distinguish them are appended.
        """
        return None

    @classmethod
    def accepts_legacy_entry(cls, pretrained: Pretrained) -> bool:
        """Return whether a built-in method still predicts as it did before behaviour versions.

        Args:
            pretrained: The model that the stored entry used.
        """
        return True

    def estimate_usage(
        self, source: LabelledDocuments, documents: Documents, context: Context
    ) -> Mapping[str, float]:
        """Estimate what a job will consume of a metered service. A run shows the total first.

        It is called on a copy of the unfitted method, and must not use the service.

        Args:
            source: What `fit` will get as its source.
            documents: All documents that the fitted method will classify.
            context: The seed and the backend of the job.

        Returns:
            Amounts by the plural name of their unit, such as `{"requests": 2000}`.
        """
        return {}

    def get_input_files(self) -> Iterable[str | Path]:
        """Declare the inputs that the method reads through native code.

        Files that Python's `open` reads, and files that a parameter names, are tracked without
        being declared.

        Returns:
            Paths of files and directories. A change to any of them invalidates stored results.
        """
        return ()


def is_metered(method_class: type[Method]) -> bool:
    """Return whether the method uses a metered service, which it declares by `estimate_usage`."""
    return method_class.estimate_usage is not Method.estimate_usage
