"""Execute jobs on a Ray cluster, whose nodes share no file system with the driver.

Ray schedules the jobs, and retries one whose node is lost. On the node, a `WorkerSupervisor` runs
the job, so that a crash or a timeout is reported as on a single machine, and is not retried.
"""

from __future__ import annotations

import logging
import shutil
import socket
import tempfile
import time
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from cdsc_bench.contracts.backend import Backend
from cdsc_bench.data.corpus import Corpus
from cdsc_bench.errors import BackendUnavailableError, InputError
from cdsc_bench.execution.executors.base import Executor, JobResults
from cdsc_bench.execution.executors.worker_supervisor import WorkerSupervisor
from cdsc_bench.execution.job import Job, JobFailure, JobOutput
from cdsc_bench.identity.code_digest import CodeDigest
from cdsc_bench.identity.modules import CORE_PACKAGE, find_module_file, is_library
from cdsc_bench.registry.discovery import PLUGIN_FILE_PREFIX

try:
    import ray
except ImportError:
    raise InputError("--ray needs Ray. In the checkout, run: pip install '.[ray]'") from None

MAX_PENDING_JOBS = 1000
CONNECT_TIMEOUT_SECONDS = 10
NODE_TIMEOUT_SECONDS = 10
"""How long to wait for a node with the requested resources."""
NODE_POLL_SECONDS = 0.5
OPTION_NAMES = {"CPU": "num_cpus", "GPU": "num_gpus", "memory": "memory"}
"""The resources that Ray takes as separate task options."""


class RayExecutor(Executor):
    """Runs jobs as Ray tasks.

    Args:
        address: The cluster's address, as `HOST:PORT`.
        plugin_classes: The methods and backends whose local modules are sent to the nodes.
        max_pending_jobs: The limit on jobs that are submitted but unfinished.
        timeout: The time limit of a job in seconds. If `None`, only idle jobs are stopped.

    Raises:
        InputError: The cluster at `address` is unreachable.
    """

    def __init__(
        self,
        address: str,
        plugin_classes: Sequence[type],
        max_pending_jobs: int | None,
        timeout: float | None,
    ) -> None:
        self._max_pending_jobs = max_pending_jobs or MAX_PENDING_JOBS
        self._timeout = timeout
        _check_reachable(address)
        with tempfile.TemporaryDirectory() as directory:
            _copy_local_modules(plugin_classes, Path(directory))
            runtime_environment = {"working_dir": directory}
            try:
                ray.init(address, runtime_env=runtime_environment, logging_level=logging.ERROR)
            except Exception as error:
                raise InputError(
                    f"Can't connect to the Ray cluster at {address}: {error}"
                ) from None

    def detect_backend(self, backend_class: type[Backend]) -> Backend:
        _wait_for_nodes(backend_class.resources, timeout=0)
        options = _build_task_options({"CPU": 0, **backend_class.resources})
        try:
            return ray.get(ray.remote(_detect_backend).options(**options).remote(backend_class))
        except ray.exceptions.RayError as error:
            cause = getattr(error, "cause", error)
            if isinstance(cause, InputError):
                raise cause from None
            raise BackendUnavailableError(str(cause)) from None

    def get_library_versions(self, code: CodeDigest, backend: Backend) -> dict[str, str]:
        _wait_for_nodes(backend.resources, NODE_TIMEOUT_SECONDS)
        options = _build_task_options({"CPU": 0, **backend.resources})
        return ray.get(ray.remote(_get_library_versions).options(**options).remote(code))

    def execute_jobs(self, jobs: Sequence[Job], corpus: Corpus) -> JobResults:
        jobs_by_entry = {job.entry.name: job for job in jobs}
        resources_by_entry = {name: _get_job_resources(job) for name, job in jobs_by_entry.items()}
        # Ray does not dereference a reference inside a list, so a worker fetches the corpus once.
        corpus_references = [ray.put(corpus)]
        reusable_task = ray.remote(_run_job_on_node)
        # A Ray worker that has used a device is not reused: its supervisor would keep the device.
        single_use_task = ray.remote(max_calls=1)(_run_job_on_node)
        queued_jobs = iter(jobs)
        pending_jobs: dict[ray.ObjectRef[JobOutput | JobFailure], Job] = {}
        while True:
            for job in islice(queued_jobs, self._max_pending_jobs - len(pending_jobs)):
                resources = resources_by_entry[job.entry.name]
                task = single_use_task if job.backend.resources else reusable_task
                reference = task.options(**_build_task_options(resources)).remote(
                    job, corpus_references, int(resources["CPU"]), self._timeout
                )
                pending_jobs[reference] = job
            if not pending_jobs:
                return
            ready_references, _ = ray.wait(list(pending_jobs), timeout=NODE_TIMEOUT_SECONDS)
            if not ready_references:  # Ray waits indefinitely if the last suitable node is lost.
                oldest_job = next(iter(pending_jobs.values()))
                _wait_for_nodes(resources_by_entry[oldest_job.entry.name], NODE_TIMEOUT_SECONDS)
            for reference in ready_references:
                job = pending_jobs.pop(reference)
                try:
                    yield job, ray.get(reference)
                except ray.exceptions.RayError as error:
                    yield job, JobFailure(job, f"Ray could not run the job: {error}")

    def close(self) -> None:
        ray.shutdown()


def _check_reachable(address: str) -> None:
    """Fail fast: Ray retries an unreachable address for minutes, and autodetects an empty one."""
    try:
        url = urlsplit(address if "://" in address else f"//{address}")
        if not (url.hostname and url.port):
            raise ValueError("expected HOST:PORT")
        socket.create_connection((url.hostname, url.port), CONNECT_TIMEOUT_SECONDS).close()
    except (OSError, ValueError) as error:
        raise InputError(
            f"Can't reach a Ray cluster at {address}: {error}. `ray start --head` starts one."
        ) from None


def _copy_local_modules(classes: Sequence[type], output_directory: Path) -> None:
    """Copy the modules that a node's installation lacks: plugin files and their local imports."""
    module_names = {name for cls in classes for name in CodeDigest.from_classes(cls).sources}
    for module_name in module_names - {"__main__"}:
        package, source_path = module_name.partition(".")[0], find_module_file(module_name)
        is_installed = is_library(package) or package.startswith(CORE_PACKAGE)
        if source_path and (package.startswith(PLUGIN_FILE_PREFIX) or not is_installed):
            module_path = output_directory.joinpath(*module_name.split("."))
            if source_path.stem == "__init__":
                output_path = module_path / source_path.name
            else:
                output_path = module_path.with_suffix(source_path.suffix)
            output_path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source_path, output_path)


def _get_job_resources(job: Job) -> dict[str, float]:
    """Return the backend's resources, and the method's cores and memory up to a node's capacity."""
    nodes = _wait_for_nodes({"CPU": 1, **job.backend.resources}, NODE_TIMEOUT_SECONDS)
    largest_node = max(nodes, key=lambda node: node["CPU"])
    return {
        "CPU": min(job.spec.cores, int(largest_node["CPU"])),
        "memory": int(min(job.spec.memory_gb * 1e9, largest_node["memory"])),
        **job.backend.resources,
    }


def _build_task_options(resources: Mapping[str, float]) -> dict[str, Any]:
    return {
        "resources": {
            name: amount for name, amount in resources.items() if name not in OPTION_NAMES
        },
        **{option: resources[name] for name, option in OPTION_NAMES.items() if name in resources},
    }


def _wait_for_nodes(resources: Mapping[str, float], timeout: float) -> list[dict[str, float]]:
    """Return the capacity of each live node that has `resources`.

    Raises:
        BackendUnavailableError: No such node appears within `timeout` seconds.
    """
    deadline = time.monotonic() + timeout
    while True:
        capacities = [
            node["Resources"]
            for node in ray.nodes()  # type: ignore[no-untyped-call]
            if node["Alive"]
            and all(node["Resources"].get(name, 0) >= amount for name, amount in resources.items())
        ]
        if capacities:
            return capacities
        if time.monotonic() >= deadline:
            resource_description = ", ".join(
                f"{amount:g} {name}" for name, amount in resources.items()
            )
            raise BackendUnavailableError(
                f"No node of the Ray cluster has {resource_description}. Add one, and run again."
            )
        time.sleep(NODE_POLL_SECONDS)


def _detect_backend(backend_class: type[Backend]) -> Backend:
    return backend_class.detect()


def _get_library_versions(code: CodeDigest) -> dict[str, str]:
    return code.get_library_versions()


def _run_job_on_node(
    job: Job,
    corpus_references: list[ray.ObjectRef[Corpus]],
    thread_count: int,
    timeout: float | None,
) -> JobOutput | JobFailure:
    return _get_supervisor(corpus_references[0], thread_count).try_run_job(job, timeout)


@lru_cache(maxsize=1)
def _get_supervisor(corpus_reference: ray.ObjectRef[Corpus], thread_count: int) -> WorkerSupervisor:
    corpus = ray.get(corpus_reference)
    return WorkerSupervisor(corpus, (), thread_count, device_environment={})
