"""A local worker process. Requests arrive on standard input; events leave on standard output."""

import json
import os
import pickle
import queue
import sys
import threading
from typing import Any, BinaryIO, cast

from dropexp.runner import isolation
from dropexp.runner.execution import JobExecutor
from dropexp.runner.messages import Event


def receive_requests(pipe: BinaryIO, requests: queue.SimpleQueue[Any]) -> None:
    """The pipe closes when the parent exits in any way, and this process then exits too."""
    try:
        requests.put(pickle.load(pipe))  # the backends
        while True:
            if isinstance(request := pickle.load(pipe), tuple):
                pruners = request[0].spec.pruners
                requests.put(request)
            else:
                pruners[:] = request  # of the current job
    finally:
        os._exit(0)


def main() -> None:
    # Move both pipes off the standard descriptors. A print would corrupt the events, and on
    # Windows, loading a library hangs while a thread reads standard input (numpy#24290).
    request_pipe = os.fdopen(os.dup(sys.stdin.fileno()), "rb")
    event_pipe = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    isolation.private_descriptors += [request_pipe.fileno(), event_pipe.fileno()]
    # A command, perhaps with another Python, must not inherit what only this interpreter needs.
    for name, value in json.loads(os.environ.pop("DROPEXP_ORIGINAL_VARIABLES")).items():
        os.environ.pop(name) if value is None else os.environ.update({name: value})
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=receive_requests, args=(request_pipe, requests), daemon=True).start()

    def send_event(event: Event) -> None:
        try:
            pickle.dump(event, event_pipe)
            event_pipe.flush()
        except OSError:
            os._exit(0)

    executor, data = JobExecutor(requests.get()), cast(Any, None)
    while True:
        job, new_data = requests.get()
        data = new_data or data
        executor.execute_job(job, data and data.open_dataset, send_event)


if __name__ == "__main__":
    main()
