"""The options that control how a run executes. None of them selects what is evaluated."""

from __future__ import annotations

from dataclasses import dataclass

from cdsc_bench.errors import InputError

MAX_OPTION_VALUE = 1e9


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The execution options of `cdsc_bench.run`, which documents each of them.

    Raises:
        InputError: `jobs` or `timeout` is out of range, or is combined with `debug`.
    """

    backend: str = "auto"
    jobs: int | None = None
    timeout: float | None = None
    ray: str | None = None
    debug: bool = False
    dry_run: bool = False
    force: bool = False
    mlflow: bool = True
    experiment: str | None = None
    progress: bool = False

    def __post_init__(self) -> None:
        validate_positive("jobs", self.jobs)
        validate_positive("timeout", self.timeout)
        if self.debug and (self.jobs or self.timeout or self.ray):
            raise InputError("--debug runs jobs in this process: drop --jobs, --timeout and --ray.")


def validate_positive(name: str, value: float | None) -> None:
    """Raise `InputError` unless the option `name` is `None` or in `(0, MAX_OPTION_VALUE)`."""
    if value is not None and not 0 < value < MAX_OPTION_VALUE:
        raise InputError(f"{name} must be above 0 and below 1e9, not {value}.")
