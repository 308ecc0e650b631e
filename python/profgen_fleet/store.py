"""Files in a folder or a bucket. A *location* is an absolute path, or a URL that fsspec knows."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import fsspec

from .retries import TransientError, is_transient, retry

Result = TypeVar("Result")

# Files up to this size are fetched many at a time, by way of memory.
SMALL_BYTES = 4 << 20
FETCHED_TOGETHER = 32
# These list all that is beneath a prefix at once. Other stores are listed folder by folder.
BUCKET_PROTOCOLS = ("s3://", "s3a://", "gs://", "gcs://", "az://", "abfs://")

# The S3 library's older way of retrying knows fewer of the failures that pass, and takes longer to give up.
os.environ.setdefault("AWS_RETRY_MODE", "standard")


class StoreError(Exception):
    """A store refuses something. If it `is_down`, it has failed time and again, and no other file would fare better."""

    def __init__(self, location: str, why: str, is_down: bool = False) -> None:
        super().__init__(location, why, is_down)
        self.location = location
        self.why = why
        self.is_down = is_down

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


def reach(location: str, action: Callable[[Any, str], Result]) -> Result:
    """Calls `action` with the file system and the path in it. Each store's library has exceptions of its own, which
    become ours."""
    try:
        # Without a cache of listings, a worker sees what another has written.
        return retry(lambda: action(*fsspec.core.url_to_fs(location, use_listings_cache=False)))
    except StoreError:
        raise
    except Exception as error:
        raise StoreError(location, explain(error), is_transient(error)) from error


def explain(error: BaseException) -> str:
    if isinstance(error, FileNotFoundError):
        return "there is no such file, folder or bucket"
    return (error.strerror if isinstance(error, OSError) else None) or str(error) or type(error).__name__


def list_files(location: str, *, must_exist: bool = True) -> list[Entry]:
    """All files at or beneath `location`, but for hidden ones and those that an upload has yet to complete."""

    def attempt(system: Any, root: str) -> list[Entry]:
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
        is_bucket = location.startswith(BUCKET_PROTOCOLS)
        entries = []
        for facts in system.find(root, detail=True).values() if is_bucket else walk_remote(system, root):
            within = facts["name"][len(root) :]
            if "/." not in within and not within.endswith(("/", ".partial")):
                modified = facts.get("LastModified") or facts.get("mtime") or facts.get("last_modified") or 0
                seconds = modified.timestamp() if isinstance(modified, datetime) else float(modified)
                entries.append(Entry.of(location + within, facts["size"], seconds, str(facts.get("ETag") or seconds)))
        return entries

    return reach(location, attempt)


def local_entry(path: str, status: os.stat_result) -> Entry:
    return Entry.of(path, status.st_size, status.st_mtime, str(status.st_mtime_ns))


def walk(folder: str) -> Iterator[Entry]:
    """Unlike fsspec's, this fails at a folder that it may not read, and takes a link for the file that it leads to."""
    for found in os.scandir(folder):
        if found.name.startswith(".") or found.name.endswith(".partial"):
            continue
        path = os.path.realpath(found.path) if found.is_symlink() else found.path
        if found.is_dir():
            if not f"{folder}/".startswith(f"{path}/"):
                yield from walk(path)
        elif found.is_file():
            try:
                yield local_entry(path, found.stat())
            except FileNotFoundError:
                continue
        elif found.is_symlink() and not os.path.exists(path):
            # It may stand for a whole store that is not mounted.
            raise StoreError(found.path, f"the link leads to {path}, which is not there; mend or delete it")


def walk_remote(system: Any, folder: str) -> Iterator[Any]:
    """fsspec's own walk passes over a folder that it cannot list."""
    for facts in system.ls(folder, detail=True):
        if facts["type"] != "directory":
            yield facts
        elif facts["name"].rstrip("/") != folder.rstrip("/") and "/." not in facts["name"][len(folder) :]:
            yield from walk_remote(system, facts["name"])


def read_all(locations: Sequence[str], sizes: Sequence[int] = ()) -> list[bytes | StoreError]:
    """The contents of small files that are all in one store. It fails as a whole only if the store is down."""
    contents: dict[str, bytes | StoreError] = {}
    listed_sizes = dict(zip(locations, sizes, strict=False))

    def attempt(system: Any, _: str) -> None:
        pending = [location for location in locations if location not in contents]
        answers = system.cat_ranges(list(map(system._strip_protocol, pending)), None, None, on_error="return")
        failure = None
        for location, answer in zip(pending, answers, strict=True):
            if not isinstance(answer, BaseException) and len(answer) < listed_sizes.get(location, 0):
                failure = cut_short(location)
            elif not isinstance(answer, BaseException):
                contents[location] = answer
            elif is_transient(answer):
                failure = TransientError(explain(answer))
            else:
                contents[location] = StoreError(location, explain(answer))
        if failure:
            raise failure

    if locations:
        reach(locations[0], attempt)
    return [contents[location] for location in locations]


def cut_short(location: str) -> TransientError:
    return TransientError(f"the store sent less of {location} than it had listed")


def check_readable(entry: Entry) -> None:
    """profgen reads a local file where it is, and refuses one that it cannot read as it does one that is damaged."""

    def attempt(_: Any, path: str) -> None:
        with open(path, "rb") as file:
            while file.read(SMALL_BYTES):
                pass

    if is_local(entry.location):
        reach(entry.location, attempt)


def fetch(entry: Entry, path: Path, *, copy: bool = False) -> Path:
    """Makes the file appear at `path`. A local one is only linked to, unless it is to be copied."""

    def attempt(system: Any, source: str) -> None:
        if is_local(entry.location) and not copy:
            with open(source, "rb"):
                path.symlink_to(source)
            return
        if is_local(entry.location):
            shutil.copyfile(source, path)
        else:
            system.get_file(source, str(path))
        if path.stat().st_size < entry.size:
            raise cut_short(entry.location)

    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    reach(entry.location, attempt)
    return path


def fetch_each(files: Mapping[Path, Entry]) -> None:
    for error in try_to_fetch_each(files).values():
        raise error


def try_to_fetch_each(files: Mapping[Path, Entry]) -> dict[Path, StoreError]:
    """Gives the files that their stores refuse. It fails as a whole only if a store is down."""
    refused = {}
    small: dict[str, list[Path]] = {}
    for path, entry in files.items():
        if entry.size <= SMALL_BYTES and not is_local(entry.location):
            small.setdefault("/".join(entry.location.split("/")[:3]), []).append(path)
            continue
        try:
            fetch(entry, path)
        except StoreError as error:
            if error.is_down:
                raise
            refused[path] = error
    for in_one_store in small.values():
        for start in range(0, len(in_one_store), FETCHED_TOGETHER):
            paths = in_one_store[start : start + FETCHED_TOGETHER]
            answers = read_all([files[path].location for path in paths], [files[path].size for path in paths])
            for path, answer in zip(paths, answers, strict=True):
                if isinstance(answer, StoreError):
                    refused[path] = answer
                else:
                    path.write_bytes(answer)
    return refused


def fetch_all(entries: Sequence[Entry], folder: Path) -> list[str | StoreError]:
    """A local path for each of some files of one store. Local files stay where they are."""
    if all(is_local(entry.location) for entry in entries):
        return [entry.location for entry in entries]
    files = {folder / f"{index}.input": entry for index, entry in enumerate(entries)}
    refused = try_to_fetch_each(files)
    return [refused.get(path, str(path)) for path in files]


def write(location: str, contents: bytes) -> None:
    write_all({location: contents})


def write_all(files: Mapping[str, bytes]) -> None:
    """Writes some files into one folder. Each appears whole or not at all, as an object in a bucket does by itself."""

    def attempt(system: Any, _: str) -> None:
        by_path = {system._strip_protocol(location): contents for location, contents in files.items()}
        if is_local(first):
            replace_local(by_path)
        else:
            for path, contents in by_path.items():
                system.pipe_file(path, contents)

    first = next(iter(files))
    reach(first, attempt)


def replace_local(files: Mapping[str, bytes]) -> None:
    """All are on the disk before any is renamed, so that neither a crash nor a full disk leaves a part of one."""
    folder = Path(next(iter(files))).parent
    folder.mkdir(parents=True, exist_ok=True)
    temporaries = {path: folder / f".profgen-{uuid.uuid4().hex}" for path in files}
    try:
        for path, temporary in temporaries.items():
            with open(temporary, "wb") as file:
                file.write(files[path])
                file.flush()
                os.fsync(file.fileno())
        for path, temporary in temporaries.items():
            temporary.replace(path)
    finally:
        for temporary in temporaries.values():
            temporary.unlink(missing_ok=True)


def remove(locations: Sequence[str]) -> None:
    def attempt(system: Any, _: str) -> None:
        if is_local(locations[0]):
            for location in locations:
                Path(location).unlink(missing_ok=True)
        else:
            system.rm([system._strip_protocol(location) for location in locations])

    if locations:
        reach(locations[0], attempt)
