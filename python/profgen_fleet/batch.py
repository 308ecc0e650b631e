"""Adds up one batch of inputs into a part, and tells an input that is damaged from one that could not be read."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from . import executable, records, store
from .binaries import Binaries, as_perf_has_it
from .cluster import scratch_folder
from .companions import path_by_id
from .executable import ProfgenError
from .parts import Part
from .store import Entry, StoreError
from .summary import Problem, ProblemKind

COUNTERS_MAGIC = b"\x89PGC"


def add_batch(
    entries: Sequence[Entry], binaries: Binaries, parts_folder: str, counted_with: str
) -> tuple[Part, list[Problem]]:
    """A task. An input that cannot be used is left out whole, and so is tried again by the next run."""
    with scratch_folder() as folder:
        batch = Batch(folder, binaries)
        for entry, path in zip(entries, store.fetch_all(entries, batch.folder), strict=True):
            if isinstance(path, StoreError):
                batch.leave_out_unread(entry, path)
            else:
                batch.add(entry, path)
        outputs = {output["counters"]["build"]: output for output in batch.add_up()}
        sums = {build: Path(output["path"]).read_bytes() for build, output in outputs.items()}
        part = Part(
            inputs=[entry.key for entry in batch.counters],
            builds={build: Path(output["binary"]).name for build, output in outputs.items()},
            lacking=sorted(batch.lacking),
            sums={build: records.checksum(contents) for build, contents in sums.items()},
            counted_with=counted_with if batch.has_recordings else None,
        )
        if part.inputs:
            for build, location in part.sums_in(parts_folder).items():
                store.write(location, sums[build])
            part.write_list(parts_folder)
        return part, batch.problems


class Batch:
    def __init__(self, folder: Path, binaries: Binaries) -> None:
        self.folder = folder
        self.binaries = binaries
        # The local counters file that stands for each input.
        self.counters: dict[Entry, str] = {}
        self.provided: set[str] = set()
        self.lacking: set[str] = set()
        self.has_recordings = False
        self.problems: list[Problem] = []

    def add(self, entry: Entry, path: str) -> None:
        try:
            is_counters = entry.name.endswith(".counters") or starts_with(path, COUNTERS_MAGIC)
            self.counters[entry] = path if is_counters else self.count(entry, path)
        except Unusable as unusable:
            self.leave_out(entry, unusable.problem)
        except StoreError as error:
            self.leave_out_unread(entry, error)

    def leave_out(self, entry: Entry, problem: Problem) -> None:
        """profgen has refused the input, which says something of its contents only if they can be read."""
        try:
            store.check_readable(entry)
        except StoreError as error:
            self.leave_out_unread(entry, error)
        else:
            self.problems.append(problem)

    def leave_out_unread(self, entry: Entry, error: StoreError) -> None:
        if error.is_down:
            raise error
        self.problems.append(Problem("unreachable_store", entry.location, str(error)))

    def count(self, entry: Entry, path: str) -> str:
        """Makes a counters file of a recording, with the binaries that it names."""
        try:
            answer = executable.identify(path, self.folder)
        except ProfgenError as error:
            raise Unusable(damage(entry, path, error)) from error
        if answer["kind"] == "counters":
            return path
        if answer["kind"] != "recording":
            message = f"{entry.location}: this is a program or its debug file; move it among the --binaries"
            raise Unusable(Problem("damaged_input", entry.location, message))
        lacking = {found["build"] for found in answer["builds"] if not self.provide(found["build"])}
        programs = {as_perf_has_it(it["build"]): it["path"] for it in answer["builds"] if not is_library(it["path"])}

        def is_needed(build: str, statistics: Any) -> bool:
            """Whether a program's samples went uncounted."""
            uncounted = [found["path"] for found in statistics["other_objects"]]
            program = programs.get(as_perf_has_it(build))
            return program is not None and (program in uncounted or not statistics["outputs"])

        try:
            statistics = self.binaries.convert(path, "--format=counters", folder=self.folder, is_needed=is_needed)
        except ProfgenError as error:
            kind: ProblemKind = "missing_binary" if lacking else "damaged_input"
            raise Unusable(damage(entry, path, error, kind)) from error
        self.lacking |= lacking
        self.has_recordings = True
        outputs = statistics["outputs"]
        kept = [Path(output["path"]).read_bytes() for output in outputs if not is_stray_library(output, lacking)]
        if not kept:
            message = f"{entry.location}: the binary of its program was not found; put that among the --binaries"
            raise Unusable(Problem("missing_binary", entry.location, message))
        joined = self.folder / f"{entry.key}.counters"
        joined.write_bytes(b"".join(kept))
        return str(joined)

    def provide(self, build: str) -> bool:
        """Fetches the build's files, and says whether its program is among them."""
        files = self.binaries.files_of(build)
        if files.program and build not in self.provided:
            store.fetch(files.program, path_by_id(self.folder, build))
            if files.debug_file and files.debug_file != files.program:
                store.fetch(files.debug_file, path_by_id(self.folder, files.build).with_suffix(".debug"))
            self.provided.add(build)
        return files.program is not None

    def add_up(self) -> Any:
        """Gives the outputs in profgen's statistics. It fails as a whole, so halving finds the files that it refuses."""
        try:
            return self.sum_of(list(self.counters)) if self.counters else []
        except ProfgenError as error:
            self.leave_out_damaged(list(self.counters), error)
        return self.sum_of(list(self.counters)) if self.counters else []

    def sum_of(self, entries: Sequence[Entry]) -> Any:
        paths = [self.counters[entry] for entry in entries]
        # A build may have no samples at all, which is no damage.
        options = ["--format=counters", "--threads=1", "--allow-empty"]
        return executable.convert(*paths, *options, folder=self.folder)["outputs"]

    def leave_out_damaged(self, entries: Sequence[Entry], error: ProfgenError) -> None:
        if len(entries) == 1:
            path = self.counters.pop(entries[0])
            if self.are_sound_counters(path):
                raise RuntimeError(f"profgen can read {entries[0].location}, and has failed to add it up: {error}")
            self.leave_out(entries[0], damage(entries[0], path, error))
            return
        for half in (entries[: len(entries) // 2], entries[len(entries) // 2 :]):
            try:
                self.sum_of(half)
            except ProfgenError as error_of_half:
                self.leave_out_damaged(half, error_of_half)

    def are_sound_counters(self, path: str) -> bool:
        """Identifying writes nothing, so it cannot fail for the worker's own reasons, as adding up can."""
        try:
            return bool(executable.identify(path, self.folder)["kind"] == "counters")
        except ProfgenError:
            return False


class Unusable(Exception):
    def __init__(self, problem: Problem) -> None:
        self.problem = problem


def damage(entry: Entry, path: str, error: ProfgenError, kind: ProblemKind = "damaged_input") -> Problem:
    return Problem(kind, entry.location, f"{entry.location}: {str(error).removeprefix(path + ': ')}")


def is_stray_library(output: Any, lacking: set[str]) -> bool:
    """A worker may happen to have a host's C library, of which nobody has asked for a profile."""
    return output["counters"]["build"] in lacking and is_library(output["binary"])


def is_library(path: str) -> bool:
    return ".so" in Path(path).name


def starts_with(path: str, magic: bytes) -> bool:
    """A file that cannot be read is refused by profgen next."""
    try:
        with open(path, "rb") as file:
            return file.read(len(magic)) == magic
    except OSError:
        return False
