"""Files in a folder or a bucket. A *location* is an absolute path, or a URL that fsspec knows."""

import hashlib
import os
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import fsspec

# Files up to this size are fetched many at a time, by way of memory.
SMALL_BYTES = 4 << 20
FETCHED_TOGETHER = 32


class StoreError(Exception):
    """A store cannot be reached, or refuses."""

    def __init__(self, location: str, why: str) -> None:
        super().__init__(location, why)
        self.location = location
        self.why = why

    def __str__(self) -> str:
        return f"{self.location}: {self.why}"


class Entry(NamedTuple):
    location: str
    size: int
    modified: float
    # This stands for the file with its present contents.
    key: str

    @classmethod
    def of(cls, location: str, size: int, modified: float, version: str) -> "Entry":
        return cls(location, size, modified, digest([location, str(size), version]))

    @property
    def name(self) -> str:
        return self.location.rpartition("/")[2]


def digest(texts: Iterable[str]) -> str:
    return hashlib.blake2b(os.fsencode("\0".join(texts)), digest_size=16).hexdigest()


def locate(text: str) -> str:
    """The one location that all spellings of a path have, wherever a worker's current folder is."""
    text = text.removeprefix("file://")
    return os.path.realpath(text) if is_local(text) else text.rstrip("/")


def is_local(location: str) -> bool:
    return location.startswith("/") or "://" not in location


@contextmanager
def reaching(location: str) -> Iterator[tuple[Any, str]]:
    """Gives the file system and the path in it. Each store's library has exceptions of its own, which become ours."""
    try:
        # Without a cache of listings, a worker sees what another has written.
        yield fsspec.core.url_to_fs(location, use_listings_cache=False)
    except Exception as error:
        raise StoreError(location, explain(error)) from error


def explain(error: BaseException) -> str:
    if isinstance(error, FileNotFoundError):
        return "there is no such file, folder or bucket"
    return (error.strerror if isinstance(error, OSError) else None) or str(error) or type(error).__name__


def list_files(location: str, *, must_exist: bool = True) -> list[Entry]:
    """All files at or beneath `location`, but for hidden ones and those that an upload has yet to complete."""
    with reaching(location) as (system, root):
        if not system.exists(root):
            # Some file systems take a store that does not answer for one that lacks the file.
            try:
                system.ls(root)
            except FileNotFoundError:
                if not must_exist:
                    return []
                raise
        if is_local(location):
            return list(walk(root)) if os.path.isdir(root) else [local_entry(root, os.stat(root))]
        entries = []
        for path, facts in system.find(root, detail=True).items():
            within = path[len(root) :]
            if "/." not in within and not within.endswith(("/", ".partial")):
                modified = facts.get("LastModified") or facts.get("mtime") or facts.get("last_modified") or 0
                seconds = modified.timestamp() if isinstance(modified, datetime) else float(modified)
                entries.append(Entry.of(location + within, facts["size"], seconds, str(facts.get("ETag") or seconds)))
        return entries


def local_entry(path: str, status: os.stat_result) -> Entry:
    return Entry.of(path, status.st_size, status.st_mtime, str(status.st_mtime_ns))


def walk(folder: str) -> Iterator[Entry]:
    """Unlike fsspec's, this fails at a folder that it may not read, and takes a link for the file that it leads to."""
    for found in os.scandir(folder):
        if found.name.startswith(".") or found.name.endswith(".partial"):
            continue
        path = os.path.realpath(found.path) if found.is_symlink() else found.path
        if found.is_dir() and not folder.startswith(path):
            yield from walk(path)
        elif found.is_file():
            try:
                yield local_entry(path, found.stat())
            except FileNotFoundError:
                continue


def read_all(locations: Sequence[str]) -> list[bytes | StoreError]:
    """The contents of small files that are all in one store."""
    if not locations:
        return []
    with reaching(locations[0]) as (system, _):
        paths = [system._strip_protocol(location) for location in locations]
        contents = system.cat_ranges(paths, None, None, on_error="return")
    return [
        StoreError(location, explain(read)) if isinstance(read, Exception) else read
        for location, read in zip(locations, contents, strict=True)
    ]


def fetch(location: str, path: Path) -> Path:
    """Makes the file appear at `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with reaching(location) as (system, source):
        if is_local(location):
            path.symlink_to(Path(source).resolve(strict=True))
        else:
            system.get_file(source, str(path))
    return path


def fetch_all(entries: Sequence[Entry], folder: Path) -> list[str | StoreError]:
    """A local path for each of some files of one store. Local files stay where they are."""
    if all(is_local(entry.location) for entry in entries):
        return [entry.location for entry in entries]
    paths: list[str | StoreError] = [str(folder / f"{index}.input") for index in range(len(entries))]
    small = [index for index, entry in enumerate(entries) if entry.size <= SMALL_BYTES]
    for start in range(0, len(small), FETCHED_TOGETHER):
        indexes = small[start : start + FETCHED_TOGETHER]
        for index, read in zip(indexes, read_all([entries[index].location for index in indexes]), strict=True):
            if isinstance(read, StoreError):
                paths[index] = read
            else:
                Path(str(paths[index])).write_bytes(read)
    for index, entry in enumerate(entries):
        try:
            if entry.size > SMALL_BYTES:
                fetch(entry.location, Path(str(paths[index])))
        except StoreError as error:
            paths[index] = error
    return paths


def write(location: str, contents: bytes) -> None:
    """The file appears whole or not at all, as an object in a bucket does by itself."""
    with reaching(location) as (system, path):
        if not is_local(location):
            system.pipe_file(path, contents)
            return
        target = Path(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary = target.with_name(f".profgen-{uuid.uuid4().hex}")
        try:
            temporary.write_bytes(contents)
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)


def remove(locations: Sequence[str]) -> None:
    if locations:
        with reaching(locations[0]) as (system, _):
            system.rm([system._strip_protocol(location) for location in locations])
