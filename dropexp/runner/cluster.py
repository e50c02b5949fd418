"""Workers on a Dask cluster. They share no files with this process; events return by a queue."""

import logging
import pickle
import threading
import time
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from threadpoolctl import threadpool_limits

from dropexp.core.console import logger
from dropexp.core.errors import InputError, build_extra_error
from dropexp.core.pruning import Pruner
from dropexp.core.version import TRAINING_VERSION, VERSION
from dropexp.data.cache import CachedData
from dropexp.data.dataset import Dataset
from dropexp.runner.execution import JobExecutor
from dropexp.runner.local import LocalPool
from dropexp.runner.messages import (
    Event,
    FailureEvent,
    JobRequest,
    PackedBackend,
    ProgressEvent,
    SendEvent,
)

try:
    import distributed
except ImportError:
    raise build_extra_error("--scheduler", "cluster") from None

CONNECT_TIMEOUT_SECONDS = 5
LOCAL_VERSION = f"{VERSION} (training version {TRAINING_VERSION})"


class StudyStoppedError(BaseException):
    """Ends a job whose client is gone. User code that catches Exception does not catch it."""


class StudyPlugin(distributed.WorkerPlugin):  # type: ignore[misc]
    """The scheduler sends a plugin once to each worker, also to one that joins later.

    Scattered data would be lost with the worker that holds it.
    """

    def __init__(self, backends: Mapping[str, PackedBackend], datasets: dict[str, Dataset]) -> None:
        self.backends, self.datasets = backends, datasets
        self.executors: dict[int, JobExecutor] = {}  # by thread
        self.pools: dict[int, LocalPool] = {}

    def execute_job(self, job: JobRequest, send_event: SendEvent) -> None:
        thread_id = threading.get_ident()
        if not self.backends[job.backend_key].has_user_code:
            if thread_id not in self.executors:
                # BLAS rounds differently with more threads. MKL and OpenMP limit each thread.
                threadpool_limits(1)
                self.executors[thread_id] = JobExecutor(self.backends)
            self.executors[thread_id].execute_job(
                job, lambda: self.datasets[job.data_digest], send_event
            )
            return
        # User code runs outside of Dask's process, whose modules all studies and threads share.
        pool = self.pools.setdefault(thread_id, LocalPool(self.backends, self.datasets))
        pool.submit(job, pending_count=0)
        event = None
        while event is None or isinstance(event, ProgressEvent):
            if event := pool.receive_event():
                send_event(event)

    def teardown(self, worker: object) -> None:
        for pool in list(self.pools.values()):
            pool.close()


def execute_on_worker(pickled_job: bytes, name: str, attempt: str) -> None:
    has_started = distributed.Event(attempt)
    if has_started.is_set():
        return  # Dask repeats a lost task; the client resubmits it with a newer checkpoint
    has_started.set()
    job: JobRequest = pickle.loads(pickled_job)
    plugins, events = distributed.get_worker().plugins, distributed.Queue(name)

    def send_event(event: Event) -> None:
        if name not in plugins:
            raise StudyStoppedError
        events.put(pickle.dumps((attempt, event)))

    with suppress(StudyStoppedError):
        plugins[name].execute_job(job, send_event)


def create_remote_functions() -> tuple[Callable[[], str], Callable[..., str]]:
    """Nested functions are pickled as code, so they run where dropexp is missing or different."""
    expected = LOCAL_VERSION

    def get_version() -> str:
        try:
            from dropexp.core import version
        except ImportError:
            return "no dropexp, or an older one"
        return f"{version.VERSION} (training version {version.TRAINING_VERSION})"

    def execute_if_same_version(*arguments: Any) -> str:
        if get_version() == expected:
            from dropexp.runner import cluster

            cluster.execute_on_worker(*arguments)
        return get_version()

    return get_version, execute_if_same_version


def check_version(peer: str, version: str) -> None:
    if version != LOCAL_VERSION:
        raise InputError(
            f"{peer} has {version}, and this is dropexp {LOCAL_VERSION}. Install the same version "
            "there."
        )


class ClusterPool:
    """Dask's scheduler places the jobs, so that a paused or retiring worker gets none."""

    def __init__(
        self,
        backends: Mapping[str, PackedBackend],
        data: Mapping[str, CachedData],
        address: str,
        max_jobs: int | None,
    ) -> None:
        logging.getLogger("distributed").setLevel(logging.CRITICAL)  # errors are raised here
        self.address, self.max_jobs = address, max_jobs
        self.name = f"dropexp-{uuid.uuid4().hex}"
        self.futures: dict[int, Any] = {}  # by job index
        self.thread_count, self.last_poll_time = -1, 0.0
        get_version, self.execute_if_same_version = create_remote_functions()
        try:
            # A client that failed on a malformed address would hang when it is finalized.
            distributed.comm.get_address_host_port(address)
            self.client = distributed.Client(
                address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False
            )
        except OSError, ValueError, NotImplementedError:
            raise InputError(
                f"No Dask scheduler answers at {address}. Start one with `dask scheduler`, and "
                "give the address that it prints, such as tcp://HOST:8786."
            ) from None
        try:
            check_version("The scheduler", self.client.run_on_scheduler(get_version))
            for worker, version in self.client.run(get_version, on_error="ignore").items():
                check_version(f"The worker at {worker}", version)
            datasets = {digest: each.open_dataset() for digest, each in data.items()}
            self.client.register_plugin(StudyPlugin(backends, datasets), name=self.name)
            self.events = distributed.Queue(self.name, self.client)
            self.poll_workers()
        except BaseException:
            self.client.close()
            raise

    def poll_workers(self) -> None:
        thread_count = sum(self.client.nthreads().values())
        if self.thread_count and not thread_count:
            logger.info("The cluster has no workers; waiting for one.")
        self.thread_count, self.last_poll_time = thread_count, time.monotonic()

    def prepare_round(self, job_count: int) -> str:
        return "the cluster"

    def get_capacity(self) -> int:
        return max(1, min(self.thread_count, self.max_jobs or self.thread_count))

    def submit(self, job: JobRequest, pending_count: int) -> None:
        attempt = f"dropexp-{uuid.uuid4().hex}"
        arguments = pickle.dumps(job), self.name, attempt
        self.futures[job.index] = self.client.submit(
            self.execute_if_same_version, *arguments, key=attempt
        )

    def update_pruners(self, index: int, pruners: list[Pruner]) -> None:
        """A running Dask task receives no messages."""

    def receive_event(self) -> Event | None:
        try:
            if time.monotonic() - self.last_poll_time > 1:
                self.poll_workers()
            # A task sends its last event before it ends, so an empty queue means it sent none.
            ended = [index for index, future in self.futures.items() if future.done()]
            if ended and not self.events.qsize():
                return self.report_lost_job(ended[0])
            return self.read_queue()
        except OSError, distributed.comm.CommClosedError:
            raise InputError(
                f"The connection to {self.address} was lost. Finished runs are kept; run the same "
                "command once the scheduler is back."
            ) from None

    def release_job(self, index: int) -> Any:
        future = self.futures.pop(index)
        distributed.Event(future.key, self.client).clear()
        return future

    def report_lost_job(self, index: int) -> FailureEvent:
        future = self.release_job(index)
        if future.status == "finished":
            with suppress(TimeoutError):  # its worker may be gone as well
                check_version("A worker", future.result(timeout=CONNECT_TIMEOUT_SECONDS))
        return FailureEvent(index, "its worker left the cluster")

    def read_queue(self) -> Event | None:
        try:
            message: tuple[str, Event] = pickle.loads(self.events.get(timeout=0.3))
        except TimeoutError:
            return None
        attempt, event = message
        if event.index not in self.futures or self.futures[event.index].key != attempt:
            return None  # from an abandoned attempt
        if not isinstance(event, ProgressEvent):
            self.release_job(event.index)
        return event

    def close(self) -> None:
        with suppress(Exception):  # the scheduler may be gone
            self.client.unregister_worker_plugin(self.name)
            self.events.close()
        self.client.close()
