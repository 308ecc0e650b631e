"""A *part* is the sum of one batch of inputs: a counters file for each of its builds, and a list of what is in them.

Parts are kept, and never changed. A run uses one only if it wants every input in it, and has none of those in another.
So no input counts twice, whichever runs were killed, ran at once or had other periods. Say that yesterday's run made
the parts {a, b} and {c, d}. Today a is too old and e is new, so {c, d} is used again, and b and e make a new part.

The list is written last. Sums without a list are those of a task that was killed, and mean nothing.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from . import executable, store
from .binaries import Binaries, debug_folder, path_by_id
from .cluster import scratch_folder
from .executable import ProfgenError
from .store import Entry, StoreError
from .summary import Problem, ProblemKind

# Raise this with any change to the list's format, and keep reading the earlier ones.
VERSION = 1
COUNTERS_MAGIC = b"\x89PGC"


@dataclass
class Part:
    # The keys of its inputs.
    inputs: list[str] = field(default_factory=list)
    # The name of each build's program.
    builds: dict[str, str] = field(default_factory=dict)
    # The builds that its recordings show, and whose binaries were not to be had. With one of them it would differ.
    lacking: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return store.digest([*sorted(self.inputs), *sorted(self.builds)])

    def sums_in(self, folder: str) -> dict[str, str]:
        """The location of each build's counters."""
        name = self.name
        return {build: f"{folder}/{name}.{build}.counters" for build in self.builds}

    def to_json(self) -> bytes:
        return json.dumps({"profgen_part": VERSION, **asdict(self)}).encode()

    @classmethod
    def from_json(cls, text: bytes) -> "Part | None":
        """A list that is damaged or newer is passed over, and its inputs are read again."""
        try:
            fields = json.loads(text)
            return cls(**fields) if fields.pop("profgen_part") == VERSION else None
        except (ValueError, TypeError, KeyError, AttributeError):
            return None


def reusable(parts: Iterable[Part], wanted: set[str], binaries: Binaries) -> list[Part]:
    """Chooses parts, and takes their inputs out of `wanted`."""
    chosen = []
    for part in sorted(parts, key=lambda part: (-len(part.inputs), part.name)):
        if wanted.issuperset(part.inputs) and not any(binaries.files_of(build).program for build in part.lacking):
            wanted.difference_update(part.inputs)
            chosen.append(part)
    return chosen


def add_batch(entries: Sequence[Entry], binaries: Binaries, parts_folder: str) -> tuple[Part, list[Problem]]:
    """A task. An input that cannot be used is left out whole, and so is tried again by the next run."""
    with scratch_folder() as folder:
        batch = Batch(folder, binaries)
        for entry, path in zip(entries, store.fetch_all(entries, batch.folder), strict=True):
            if isinstance(path, StoreError):
                batch.problems.append(Problem("unreachable_store", entry.location, str(path)))
            else:
                batch.add(entry, path)
        sums = batch.add_up()
        part = Part(
            inputs=[entry.key for entry in batch.counters],
            builds={output["counters"]["build"]: Path(output["binary"]).name for output in sums},
            lacking=sorted(batch.lacking),
        )
        if part.inputs:
            locations = part.sums_in(parts_folder)
            for output in sums:
                store.write(locations[output["counters"]["build"]], Path(output["path"]).read_bytes())
            store.write(f"{parts_folder}/{part.name}.json", part.to_json())
        return part, batch.problems


class Batch:
    def __init__(self, folder: Path, binaries: Binaries) -> None:
        self.folder = folder
        self.binaries = binaries
        # The local counters file that stands for each input.
        self.counters: dict[Entry, str] = {}
        self.lacking: set[str] = set()
        self.problems: list[Problem] = []

    def add(self, entry: Entry, path: str) -> None:
        try:
            is_counters = entry.name.endswith(".counters") or starts_with(path, COUNTERS_MAGIC)
            self.counters[entry] = path if is_counters else self.count(entry, path)
        except Unusable as unusable:
            self.problems.append(unusable.problem)
        except OSError as error:
            self.problems.append(
                Problem("unreachable_store", entry.location, f"{entry.location}: {store.explain(error)}")
            )

    def count(self, entry: Entry, path: str) -> str:
        """Makes a counters file of a recording, with the binaries that it names."""
        try:
            answer = executable.identify(path, self.folder)
        except ProfgenError as error:
            raise Unusable(damage(entry, path, error)) from error
        if answer["kind"] == "counters":
            return path
        if answer["kind"] == "binary":
            message = f"{entry.location}: this is a program or its debug file; move it among the --binaries"
            raise Unusable(Problem("damaged_input", entry.location, message))
        lacking = {found["build"] for found in answer["builds"] if not self.provide(found["build"])}
        try:
            options = ["--format=counters", "--debug-file-directory", str(debug_folder(self.folder))]
            environment = self.binaries.environment(self.folder)
            statistics = executable.convert(path, *options, folder=self.folder, environment=environment)
        except ProfgenError as error:
            kind: ProblemKind = "missing_binary" if lacking else "damaged_input"
            raise Unusable(damage(entry, path, error, kind)) from error
        self.lacking |= lacking
        outputs = statistics["outputs"]
        kept = [Path(output["path"]).read_bytes() for output in outputs if not is_stray_library(output, lacking)]
        if not kept:
            message = f"{entry.location}: the binary of its program was not found; put that among the --binaries"
            raise Unusable(Problem("missing_binary", entry.location, message))
        joined = self.folder / f"{entry.key}.counters"
        joined.write_bytes(b"".join(kept))
        return str(joined)

    def provide(self, build: str) -> bool:
        files = self.binaries.files_of(build)
        if files.program and not path_by_id(self.folder, build).exists():
            store.fetch(files.program.location, path_by_id(self.folder, build))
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
            self.problems.append(damage(entries[0], self.counters.pop(entries[0]), error))
            return
        for half in (entries[: len(entries) // 2], entries[len(entries) // 2 :]):
            try:
                self.sum_of(half)
            except ProfgenError as error_of_half:
                self.leave_out_damaged(half, error_of_half)


class Unusable(Exception):
    def __init__(self, problem: Problem) -> None:
        self.problem = problem


def damage(entry: Entry, path: str, error: ProfgenError, kind: ProblemKind = "damaged_input") -> Problem:
    return Problem(kind, entry.location, f"{entry.location}: {str(error).removeprefix(path + ': ')}")


def is_stray_library(output: Any, lacking: set[str]) -> bool:
    """A worker may happen to have a host's C library, of which nobody has asked for a profile."""
    return output["counters"]["build"] in lacking and ".so" in Path(output["binary"]).name


def starts_with(path: str, magic: bytes) -> bool:
    with open(path, "rb") as file:
        return file.read(len(magic)) == magic
