"""Dask: starts or joins a cluster, and runs tasks on it. Dask runs a task again if its worker dies."""

import logging
import os
import pickle
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import dask
from distributed import Client, Future, LocalCluster, as_completed, get_worker

Item = TypeVar("Item")
Task = Future[Any]

# A sum is added up from at most this many others.
FAN_IN = 32
LOOPBACK = "127.0.0.1"


@contextmanager
def connect(scheduler: str | None, workers: int | None, *, downloads: bool) -> Iterator[Client]:
    """Downloading keeps Python busy, so it takes processes. Threads can wait for profgen as well, and start sooner."""
    if scheduler:
        with Client(scheduler) as client:
            if not client.nthreads():
                print(f"waiting for a worker to join {scheduler}", file=sys.stderr)
            yield client
        return
    # Dask would otherwise listen on every interface. Its own profiler only costs time here.
    quiet = {"distributed.worker.profile.enabled": False, "distributed.worker.multiprocessing-method": "forkserver"}
    are_processes = downloads or workers is not None
    count = workers or len(os.sched_getaffinity(0))
    with (
        dask.config.set(quiet),
        LocalCluster(
            processes=are_processes,
            n_workers=count if are_processes else 1,
            threads_per_worker=1 if are_processes else count,
            protocol="tcp://",
            memory_limit=0,
            host=LOOPBACK,
            dashboard_address=None,
            worker_dashboard_address=f"{LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A task's own folder. If its worker is killed, the next one on that machine deletes it."""
    with tempfile.TemporaryDirectory(prefix="profgen-", dir=get_worker().local_directory) as name:
        yield Path(name)


class Progress:
    """A terminal gets one line that changes. A log gets a line now and then."""

    def __init__(self, stage: str, total: int) -> None:
        self.stage = stage
        self.total = total
        self.done = 0
        self.is_terminal = sys.stderr.isatty()
        self.shown_at = 0.0
        self.advance(0)

    def advance(self, amount: int) -> None:
        self.done += amount
        is_due = time.monotonic() - self.shown_at > (0.1 if self.is_terminal else 5)
        if self.total and (is_due or self.done == self.total):
            self.shown_at = time.monotonic()
            end = "\r" if self.is_terminal and self.done < self.total else "\n"
            print(f"{self.stage}: {self.done:,} of {self.total:,}", end=end, file=sys.stderr, flush=True)


def run_each(client: Client, submit: Callable[[Item], Task], items: Iterable[Item]) -> Iterator[tuple[Item, Task]]:
    """Gives each item with its finished task. Only some are under way at a time, which bounds the cluster's memory."""
    items = iter(items)
    under_way: dict[object, Item] = {}
    finished = as_completed(loop=client.loop)
    window = 16 + 4 * sum(client.nthreads().values())

    def top_up() -> None:
        for item in islice(items, window - len(under_way)):
            future = submit(item)
            under_way[future.key] = item
            finished.add(future)

    top_up()
    for future in finished:
        yield under_way.pop(future.key), future
        top_up()


def call_packed(packed: bytes, *results: Any) -> Any:
    function, arguments = pickle.loads(packed)
    return function(*arguments, *results)


def submit(client: Client, function: Callable[..., Any], *arguments: Any, after: Sequence[Any] = ()) -> Task:
    """The results of the tasks in `after` follow the `arguments`."""
    key = f"{function.__name__}-{os.urandom(16).hex()}"
    # Dask would search long lists of arguments for tasks, and pack and unpack them several times on the way.
    return client.submit(call_packed, pickle.dumps((function, arguments)), *after, key=key)


def fold(client: Client, add: Callable[[list[Any]], Any], leaves: list[Task]) -> Task:
    """Adds up as a tree."""
    while len(leaves) > 1:
        groups = [leaves[start : start + FAN_IN] for start in range(0, len(leaves), FAN_IN)]
        leaves = [submit(client, add, after=[group]) for group in groups]
    return leaves[0]
