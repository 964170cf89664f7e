"""The interface between the runner and the processes that run its jobs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence

from cdsc_bench.contracts.backend import Backend
from cdsc_bench.data.corpus import Corpus
from cdsc_bench.execution.job import Job, JobFailure, JobOutput
from cdsc_bench.identity.code_digest import CodeDigest

JobResults = Generator[tuple[Job, JobOutput | JobFailure]]


class Executor(ABC):
    """Runs jobs. The default methods assume that the jobs run on the driver's machine."""

    @abstractmethod
    def execute_jobs(self, jobs: Sequence[Job], corpus: Corpus) -> JobResults:
        """Yield each of `jobs` with its output or failure, in order of completion."""

    def detect_backend(self, backend_class: type[Backend]) -> Backend:
        """Call `backend_class.detect` on a machine where its jobs will run."""
        return backend_class.detect()

    def get_library_versions(self, code: CodeDigest, backend: Backend) -> dict[str, str]:
        """Return the versions of the libraries of `code` where jobs on `backend` will run."""
        return code.get_library_versions()

    def close(self) -> None:  # noqa: B027
        """Release the executor's resources."""
