"""Runs training tasks in local processes or on a Dask cluster, and yields each result as it finishes."""

import signal
import warnings
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import suppress

from joblib import Parallel, cpu_count, delayed

from tlc.support.errors import MEMORY_HINT, InputError, ToolError

CONNECT_TIMEOUT_SECONDS = 10
WORKER_TIMEOUT_SECONDS = 30  # long enough for a cluster to restart a worker
POLL_INTERVAL_SECONDS = 1


class WorkerLostError(ToolError):
    """A worker process or the cluster has gone."""


def map_locally[T, R](function: Callable[[T], R], tasks: Sequence[T], job_count: int | None) -> Generator[R]:
    parallel = Parallel(
        min(job_count or cpu_count(), len(tasks)),
        return_as="generator_unordered",
        batch_size=1,
        initializer=signal.signal,  # on Ctrl-C, the parent terminates the workers
        initargs=(signal.SIGINT, signal.SIG_IGN),
    )
    try:
        yield from parallel(map(delayed(function), tasks))
    except BrokenExecutor as error:
        raise WorkerLostError(f"a worker process was killed; {MEMORY_HINT}, or lower `jobs`") from error


def map_on_cluster[T, R](function: Callable[[T], R], tasks: Sequence[T], address: str) -> Generator[R]:
    try:
        from distributed import Client, KilledWorker, wait
    except ImportError as error:
        raise ToolError("`scheduler` needs Dask: pip install distributed") from error
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        with warnings.catch_warnings():  # scattered data would be lost with its worker, so it goes in the graph
            warnings.filterwarnings("ignore", "Sending large graph")
            pending_futures = set(client.map(function, tasks, pure=False))
        try:
            while pending_futures:
                with suppress(TimeoutError):
                    wait(pending_futures, POLL_INTERVAL_SECONDS, "FIRST_COMPLETED")
                done_futures = [future for future in pending_futures if future.done()]
                for future in sorted(done_futures, key=lambda future: future.status != "finished"):  # failures last
                    pending_futures.remove(future)
                    yield future.result()
                if pending_futures:
                    client.wait_for_workers(1, WORKER_TIMEOUT_SECONDS)
        except TimeoutError as error:
            raise WorkerLostError(
                f"the Dask cluster at {address} had no worker for {WORKER_TIMEOUT_SECONDS} s"
            ) from error
        except KilledWorker as error:
            raise WorkerLostError(f"Dask workers at {address} died repeatedly; {MEMORY_HINT}") from error
        except (OSError, CancelledError) as error:
            raise WorkerLostError(f"the Dask cluster at {address} failed: {error}") from error
