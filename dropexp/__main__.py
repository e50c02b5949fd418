"""The entry point of the `dropexp` command, and its signal handling."""

import gc
import os
import signal
import sys
import threading

# Lazy, so that it loads after the signal handlers and the BLAS variable are set.
lazy from dropexp.cli import app

EXIT_INTERRUPTED = 130
SHUTDOWN_TIMEOUT_SECONDS = 1.5


def exit_interrupted() -> None:
    message = "Interrupted. Finished runs are kept; run the same command again to resume."
    print(message, file=sys.stderr, flush=True)
    os._exit(EXIT_INTERRUPTED)


def main() -> None:
    # A library may catch or delay KeyboardInterrupt. The store is safe against a sudden exit.
    shutdown_timer = threading.Timer(SHUTDOWN_TIMEOUT_SECONDS, exit_interrupted)

    def handle_signal(*_: object) -> None:
        if not shutdown_timer.is_alive():
            shutdown_timer.start()
            sys.unraisablehook = lambda _: None  # in a finalizer, Python would print the exception
            raise KeyboardInterrupt

    signal.signal(signal.SIGINT, handle_signal)
    signal.signal(signal.SIGTERM, handle_signal)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # this process does not train; idle threads spin
    try:
        app(prog_name="dropexp")
    finally:
        if shutdown_timer.is_alive():
            exit_interrupted()
        gc.freeze()  # otherwise the interpreter's exit collects every library's objects


if __name__ == "__main__":
    main()
