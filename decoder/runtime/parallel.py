"""Parallel execution on threads, processes or a Dask cluster, through `concurrent.futures.Executor`."""

import itertools
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ContextDecorator, contextmanager
from functools import cache, lru_cache
from typing import Any

from threadpoolctl import ThreadpoolController

from decoder.runtime.errors import DecoderError, require_extra

_TARGET_BATCH_SECONDS = 0.1
_MAX_BATCH_SIZE = 32
_MAX_PENDING_PER_JOB = 4


class _SingleThreadedBlas(ContextDecorator):
    """Limits BLAS to one thread. The limit is process-wide, so the last thread to exit restores the original."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._depth = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._depth:
                self._limiter = _get_blas_controller().limit(limits=1)
            self._depth += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._depth -= 1
            if not self._depth:
                self._limiter.restore_original_limits()


_SINGLE_THREADED_BLAS = _SingleThreadedBlas()


def map_in_order[Item, Output](
    function: Callable[[Item], Output], items: Iterable[Item], jobs: int, executor: Executor | None = None
) -> Iterator[Output]:
    """Yield `function(item)` for each item, in order, consuming only a few items ahead of the results.

    Args:
        function: With `executor`, it is pickled once, and each worker unpickles it once.
        items: The inputs.
        jobs: The number of threads, or the number of workers that `executor` has.
        executor: Runs the calls in place of local threads.
    """
    if executor is not None:
        yield from _map_in_batches(pickle.dumps(function), iter(items), jobs, executor)
        return
    # Around each call, not around the loop: the caller may never finish this generator.
    limited = _SINGLE_THREADED_BLAS(function)
    if jobs == 1:
        yield from map(limited, items)
        return
    with ThreadPoolExecutor(jobs) as pool:
        yield from _collect_in_order((pool.submit(limited, item) for item in items), jobs)


@contextmanager
def create_executor(jobs: int, scheduler: str | None = None) -> Iterator[tuple[int, Executor | None]]:
    """Yield the worker count and the executor to pass to `map_in_order`.

    Args:
        jobs: The number of local processes, which unlike threads share no GIL. For 1 the executor is None.
        scheduler: The address of a Dask scheduler, whose workers are used instead.

    Raises:
        DecoderError: The scheduler is unreachable, or workers die.
    """
    if scheduler is not None:
        with require_extra("dask", "--scheduler"):
            from distributed import Client, KilledWorker
        try:
            client = Client(scheduler, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise DecoderError(f"{scheduler}: no Dask scheduler is reachable at this address ({error})") from None
        with client, _wrap_worker_errors(KilledWorker, CancelledError):
            yield max(jobs, sum(client.nthreads().values())), client.get_executor(pure=False)
    elif jobs == 1:
        yield 1, None
    else:
        # A fork has the libraries loaded already.
        context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        pool = ProcessPoolExecutor(jobs, context, _initialize_worker)
        pool.submit(int)  # Forks now, before a progress bar has started its thread.
        try:
            with _wrap_worker_errors(BrokenExecutor):
                yield jobs, pool
        except BaseException:
            for process in multiprocessing.active_children():
                process.kill()  # Otherwise an interrupt would wait for the running tasks, which may take hours.
            raise
        finally:
            pool.shutdown(cancel_futures=True)


@contextmanager
def _wrap_worker_errors(*error_types: type[BaseException]) -> Iterator[None]:
    try:
        yield
    except error_types:
        raise DecoderError("worker processes were lost before they finished; they may have run out of memory") from None


def _initialize_worker() -> None:
    """Ignore SIGINT, which the parent handles, and exit when the parent does."""

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=exit_with_parent, daemon=True).start()


def _collect_in_order[Output](futures: Iterable[Future[Output]], jobs: int) -> Iterator[Output]:
    pending: deque[Future[Output]] = deque()
    try:
        for future in futures:
            pending.append(future)
            if len(pending) > _MAX_PENDING_PER_JOB * jobs:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def _map_in_batches(pickled: bytes, items: Iterator[Any], jobs: int, executor: Executor) -> Iterator[Any]:
    """Submit items in batches whose size adapts so that each takes about `_TARGET_BATCH_SECONDS`."""
    batch_size = 1
    batches = iter(lambda: list(itertools.islice(items, batch_size)), [])
    for outputs, seconds in _collect_in_order((executor.submit(_run_batch, pickled, batch) for batch in batches), jobs):
        batch_size = max(1, min(round(_TARGET_BATCH_SECONDS * len(outputs) / max(seconds, 1e-6)), _MAX_BATCH_SIZE))
        yield from outputs


def _run_batch(pickled: bytes, batch: list[Any]) -> tuple[list[Any], float]:
    start_time = time.perf_counter()
    return list(map_in_order(_unpickle_function(pickled), batch, 1)), time.perf_counter() - start_time


@lru_cache(2)
def _unpickle_function(pickled: bytes) -> Callable[[Any], Any]:
    return pickle.loads(pickled)


@cache
def _get_blas_controller() -> ThreadpoolController:
    """Return the controller of the loaded BLAS libraries. It is cached because the search is slow."""
    return ThreadpoolController().select(user_api="blas")
