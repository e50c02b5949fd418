"""The interface of a worker pool, and the choice of one."""

import pickle
from collections.abc import Mapping
from typing import Protocol

from dropexp.backends.base import Backend
from dropexp.core.pruning import Pruner
from dropexp.core.system_resources import count_usable_cores, get_usable_memory
from dropexp.data.cache import CachedData
from dropexp.runner.execution import Event, JobRequest
from dropexp.runner.jobs import RunOptions
from dropexp.runner.local import LocalPool
lazy from dropexp.runner.cluster import ClusterPool


class Pool(Protocol):
    def prepare_round(self, job_count: int) -> str:
        """Divide the resources among `task_count` jobs, and return a description of them."""

    def get_capacity(self) -> int:
        """Return how many jobs may be in progress."""

    def submit(self, job: JobRequest, pending_count: int) -> None:
        """Start `job`. `pending_count` further jobs follow it in this round."""

    def update_pruners(self, index: int, pruners: list[Pruner]) -> None:
        """Let a running job stop sooner. Its result is valid without the update too."""

    def receive_event(self) -> Event | None:
        """Return None after a short timeout. A job ends with a ResultEvent or a FailureEvent."""

    def close(self) -> None: ...


def open_pool(
    backend: Backend, data: Mapping[str, CachedData], options: RunOptions, memory_per_run: int
) -> Pool:
    pickled_backend = pickle.dumps(backend)
    if options.scheduler:
        return ClusterPool(pickled_backend, data, options.scheduler, options.jobs)
    core_count = int(options.jobs or count_usable_cores())
    max_workers = options.jobs or max(1, min(core_count, get_usable_memory() // memory_per_run))
    return LocalPool(pickled_backend, data, core_count, max_workers, backend.uses_library_threads)
