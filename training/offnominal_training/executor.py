"""Runs one job for each monitor: in this process, on this machine's cores, or on a dask cluster.

A job's data travels with it and its result travels back, so only this process touches the data folder.
"""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

from offnominal_agent.errors import UserError, describe_error
from offnominal_detectors.contract import Progress, silent
from offnominal_training.progress import Bar

T = TypeVar("T")
Work = Callable[[Progress], Any]
Submit = Callable[[Work], "Future[Any]"]
WORKER_WAIT_SECONDS = 60
READING = 0.2
"""The share of a monitor's progress bar that goes to reading its history."""


@dataclass(frozen=True)
class Job(Generic[T]):
    work: Work | None
    """It is pickled, and may run anywhere, perhaps twice."""
    finish: Callable[[Any], T]
    """Takes what `work` returns, in this process."""

    @classmethod
    def done(cls, outcome: T) -> "Job[T]":
        return cls(None, lambda _: outcome)


@dataclass(frozen=True)
class JobFailure:
    reason: str


def run_each(
    names: Sequence[str], prepare: Callable[[str, Progress], Job[T]], scheduler: str | None, bar: Bar
) -> Iterator[tuple[str, T | JobFailure]]:
    """Each monitor's outcome, as it comes. One's failure does not stop the rest."""
    cores = min(len(os.sched_getaffinity(0)), len(names))
    if scheduler is None and (len(names) <= 2 or cores == 1):
        # A new process would take longer to import its libraries than these take to fit.
        for name in names:
            with bar.task(name) as progress:
                outcome = guarded(partial(_here, prepare, name, progress))
            yield name, outcome
        return
    with _cluster(scheduler) if scheduler else _processes(cores) as (submit, slots):
        yield from _spread(names, prepare, submit, slots, bar)


def _here(prepare: Callable[[str, Progress], Job[T]], name: str, progress: Progress) -> T:
    job = prepare(name, lambda share: progress(READING * share))
    return job.finish(job.work and job.work(lambda share: progress(READING + (1 - READING) * share)))


def _spread(
    names: Sequence[str], prepare: Callable[[str, Progress], Job[T]], submit: Submit, slots: int, bar: Bar
) -> Iterator[tuple[str, T | JobFailure]]:
    """No more histories are held than there are slots to work on them."""
    waiting = list(reversed(names))
    running: dict[Future[Any], tuple[str, Job[T]]] = {}
    with bar.task(f"{len(names)} monitors" if names[1:] else names[0]) as overall:
        while waiting or running:
            if waiting and len(running) < slots:
                name = waiting.pop()
                with bar.task(f"reading {name}") as progress:
                    job = guarded(partial(prepare, name, progress))
                if isinstance(job, JobFailure):
                    yield name, job
                elif job.work is None:
                    yield name, job.finish(None)
                else:
                    running[submit(job.work)] = name, job
            else:
                future = next(iter(wait(running, return_when=FIRST_COMPLETED).done))
                name, job = running.pop(future)
                yield name, guarded(partial(_finished, job, future))
            overall(1 - (len(waiting) + len(running)) / len(names))


def _finished(job: Job[T], future: "Future[Any]") -> T:
    return job.finish(future.result())


def guarded(step: Callable[[], T]) -> T | JobFailure:
    try:
        return step()
    except (UserError, OSError) as error:
        return JobFailure(str(error))
    except Exception as error:  # A plug-in may raise anything, and the other monitors must go on.
        return JobFailure(describe_error(error))


@contextmanager
def _processes(cores: int) -> Iterator[tuple[Submit, int]]:
    """Each process is a pool of its own, because one that is killed for memory breaks its whole pool."""
    latest: dict[ProcessPoolExecutor, Future[Any]] = {}
    threads = max(len(os.sched_getaffinity(0)) // cores, 1)

    def submit(work: Work) -> "Future[Any]":
        idle = [pool for pool, future in latest.items() if future.done()]
        for failed in [pool for pool in idle if latest[pool].exception()]:
            failed.shutdown()
            idle.remove(failed)
            del latest[failed]
        spawn = multiprocessing.get_context("spawn")
        pool = (
            idle[0]
            if idle
            else pools.enter_context(ProcessPoolExecutor(1, spawn, _start_process, (threads,)))
        )
        latest[pool] = pool.submit(work, silent)
        return latest[pool]

    with ExitStack() as pools:
        yield submit, cores


def _start_process(threads: int) -> None:
    os.environ.setdefault("OMP_NUM_THREADS", str(threads))
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


@contextmanager
def _cluster(address: str) -> Iterator[tuple[Submit, int]]:
    try:
        import dask
        from distributed import Client
    except ImportError:
        raise UserError('--scheduler needs dask. Install it with: pip install "dask[distributed]"') from None
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UserError(f"cannot reach a dask scheduler at {address}: {error}") from None
    # The data stays in the task, where the scheduler can send it again if a worker dies.
    with client, dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
        try:
            client.wait_for_workers(1, WORKER_WAIT_SECONDS)
        except TimeoutError:
            raise UserError(
                f"the scheduler at {address} has no worker. Start one: dask worker {address}"
            ) from None
        executor = client.get_executor(pure=False)
        yield (lambda work: executor.submit(_run, work)), sum(client.nthreads().values())


def _run(work: Work) -> Any:
    return work(silent)
