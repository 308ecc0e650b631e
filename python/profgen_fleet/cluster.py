"""Dask: starts or joins a cluster, and runs tasks on it. Dask runs a task again if its worker dies."""

import logging
import os
import pickle
import stat
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import dask
from distributed import Client, Future, LocalCluster, Security, Worker, WorkerPlugin, as_completed, get_worker

from .resources import Resources

Item = TypeVar("Item")
Task = Future[Any]

# A sum is added up from at most this many others.
FAN_IN = 32
LOOPBACK = "127.0.0.1"
OWN_SETTINGS = {
    "distributed.worker.multiprocessing-method": "forkserver",
    # Dask's profiler only costs time here.
    "distributed.worker.profile.enabled": False,
    # No page is served in the moment before the HTTP ports are closed.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # A worker's memory is not in results that others could take off it, so one that paused would never go on.
    "distributed.worker.memory.pause": False,
}


@contextmanager
def connect(scheduler: str | None, workers: int | None, *, downloads: bool) -> Iterator[Client]:
    with join(scheduler) if scheduler else start(workers, downloads=downloads) as client:
        yield client


@contextmanager
def join(scheduler: str) -> Iterator[Client]:
    """The certificates are those of Dask's own settings."""
    security = Security()
    if scheduler.startswith("tls://") and security.get_connection_args("client")["ssl_context"] is None:
        raise ValueError(
            f"{scheduler} needs certificates; set distributed.comm.tls.ca-file, .client.cert and .client.key in Dask's "
            "configuration"
        )
    with Client(scheduler, security=security) as client:
        if not client.nthreads():
            print(f"waiting for a worker to join {scheduler}", file=sys.stderr)
        yield client


@contextmanager
def start(workers: int | None, *, downloads: bool) -> Iterator[Client]:
    """A worker runs whatever it is sent. So every connection takes a key that is made for this run alone.

    Downloading keeps Python busy, so it takes processes. Threads can wait for profgen as well, and start sooner.
    """
    are_processes = downloads or workers is not None
    resources = Resources.of_this_process()
    count = workers or resources.workers()
    processes = count if are_processes else 1
    security = Security.temporary()
    with (
        private_folder() as folder,
        dask.config.set({**OWN_SETTINGS, "temporary-directory": folder}),
        LocalCluster(
            processes=are_processes,
            n_workers=processes,
            threads_per_worker=count // processes,
            memory_limit=resources.memory_of_each(processes),
            protocol="tls://",
            security=security,
            # Dask would otherwise listen on every interface.
            host=LOOPBACK,
            dashboard_address=None,
            worker_dashboard_address=f"{LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"},
            plugins=[WithoutHttp()],
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, security=security) as client,
    ):
        cluster.sync(stop_http, cluster.scheduler)
        yield client


async def stop_http(node: Any) -> None:
    """Dask opens a port for plain HTTP even without a dashboard."""
    node.http_server.stop()


class WithoutHttp(WorkerPlugin):
    async def setup(self, worker: Worker) -> None:
        await stop_http(worker)


@contextmanager
def private_folder() -> Iterator[str]:
    """Workers import from their folders, so no other user may be able to change those.

    The name stays the same, so that the next run's workers delete what killed ones have left. If another user has taken
    the name, this run gets a folder of its own.
    """
    parent = dask.config.get("temporary-directory", None) or tempfile.gettempdir()
    folder = Path(parent, f"profgen-fleet-{os.geteuid()}")
    with suppress(FileExistsError):
        folder.mkdir(mode=0o700, parents=True)
    status = folder.lstat()
    if stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid() and not status.st_mode & 0o077:
        yield str(folder)
        return
    with tempfile.TemporaryDirectory(prefix="profgen-fleet-", dir=parent) as name:
        yield name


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
