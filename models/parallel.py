"""Run a job over stored stays on all cores, in order, with a progress bar and bounded memory."""

import gc
import multiprocessing
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from typing import Any, TypeVar

import psutil
from tqdm import tqdm

from ardswatch.processors.stays import Stays

_Result = TypeVar("_Result")
_READINGS_IN_A_CHUNK = 50_000
_READINGS_FOR_A_WORKER = 300_000  # fewer do not repay its start
_MOST_WORKERS = 16
_job: Callable[[Stays], Any]


def over_chunks(
    job: Callable[[Stays], _Result], stays: Stays, label: str, jobs: int | None = None
) -> Iterator[_Result]:
    """`job` is pickled once for each worker, so what it loads or caches lasts from chunk to chunk."""
    workers = min(jobs or min(_usable_cores(), _MOST_WORKERS), stays.reading_count // _READINGS_FOR_A_WORKER)
    chunks = stays.chunks(_READINGS_IN_A_CHUNK)
    with tqdm(total=len(stays), desc=label, unit=" stays", disable=None, delay=1) as progress:
        for size, result in _in_workers(job, chunks, workers) if workers > 1 else ((len(c), job(c)) for c in chunks):
            progress.update(size)
            yield result


def _usable_cores() -> int:
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else multiprocessing.cpu_count()


def _in_workers(
    job: Callable[[Stays], _Result], chunks: Iterator[Stays], workers: int
) -> Iterator[tuple[int, _Result]]:
    pending: deque[tuple[int, Future[_Result]]] = deque()
    # Not forked: the readers have started threads by now.
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _take_job, (job,)) as pool:
        for chunk in chunks:
            pending.append((len(chunk), pool.submit(_run_job, chunk)))
            if len(pending) > 2 * workers:
                size, future = pending.popleft()
                yield size, future.result()
        for size, future in pending:
            yield size, future.result()


def _take_job(job: Callable[[Stays], Any]) -> None:
    global _job
    _job = job
    # The engine makes millions of short-lived tuples, and each collection would walk every library's objects again.
    gc.freeze()
    gc.set_threshold(100_000)


def _run_job(chunk: Stays) -> Any:
    return _job(chunk)
