"""A *part* is the sum of one batch of inputs: a counters file for each of its builds, and a list of what is in them.

Parts are kept, and never changed. A run uses one only if it wants every input in it, and has none of those in another.
So no input counts twice, whichever runs were killed, ran at once or had other periods. Say that yesterday's run made
the parts {a, b} and {c, d}. Today a is too old and e is new, so {c, d} is used again, and b and e make a new part.

The list is written last, with a checksum of each sum. A part is used only if all its files are as they were written.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from . import executable, records, store
from .binaries import Binaries
from .cluster import scratch_folder
from .store import StoreError

FORMAT = "profgen_part"
# Raise this with any change to the list's format, and keep reading the earlier ones.
VERSION = 2


@dataclass
class Part:
    # The keys of its inputs.
    inputs: list[str] = field(default_factory=list)
    # The name of each build's program.
    builds: dict[str, str] = field(default_factory=dict)
    # The builds that its recordings show, and whose binaries were not to be had. With one of them it would differ.
    lacking: list[str] = field(default_factory=list)
    # The checksum of each build's sum. A list of version 1 has none.
    sums: dict[str, str] = field(default_factory=dict)
    # If it has recordings, this stands for the profgen and the debuginfod servers with which they were counted.
    counted_with: str | None = None

    @property
    def name(self) -> str:
        return store.digest([*sorted(self.inputs), *sorted(self.builds)])

    def sums_in(self, folder: str) -> dict[str, str]:
        """The location of each build's counters."""
        name = self.name
        return {build: f"{folder}/{name}.{build}.counters" for build in self.builds}

    def write_list(self, folder: str) -> None:
        store.write(f"{folder}/{self.name}.json", records.seal({FORMAT: VERSION, **vars(self)}))

    @classmethod
    def from_json(cls, text: bytes | StoreError) -> "Part | None":
        """A list that is damaged or newer is passed over, and its inputs are read again."""
        fields = records.parse(text)
        if fields.get(FORMAT) == 1:
            return cls.from_version_1(fields)
        sound = records.unseal(fields, FORMAT, VERSION)
        return cls(**sound) if sound else None

    @classmethod
    def from_version_1(cls, fields: dict[str, Any]) -> "Part | None":
        """It has no checksum, but its name is a hash of its inputs and builds, so a change loses it its sums."""
        inputs, builds, lacking = (fields.get(name) for name in ("inputs", "builds", "lacking"))
        if not (isinstance(inputs, list) and isinstance(builds, dict) and isinstance(lacking, list) and builds):
            return None
        is_text = all(isinstance(it, str) and it.isascii() for it in [*inputs, *builds, *lacking])
        return cls(inputs, builds, lacking) if is_text and all(isinstance(it, str) for it in builds.values()) else None


def reusable(parts: Iterable[Part], wanted: set[str], binaries: Binaries) -> list[Part]:
    """Chooses parts, and takes their inputs out of `wanted`."""
    chosen = []
    for part in sorted(parts, key=lambda part: (-len(part.inputs), part.name)):
        if wanted.issuperset(part.inputs) and not any(binaries.files_of(build).program for build in part.lacking):
            wanted.difference_update(part.inputs)
            chosen.append(part)
    return chosen


def sound_sums(sums: Mapping[str, tuple[str, str | None]]) -> dict[str, str]:
    """A task. It takes the build and the checksum that each location should have, and gives the sound ones' checksums."""
    sound = {}
    for (location, (build, expected)), read in zip(sums.items(), store.read_all(list(sums)), strict=True):
        if isinstance(read, StoreError):
            continue
        checksum = records.checksum(read)
        if checksum == expected or (expected is None and are_counters_of(build, read)):
            sound[location] = checksum
    return sound


def are_counters_of(build: str, contents: bytes) -> bool:
    """A counters file has a checksum of its own, which is all that a sum of version 1 can be held against."""
    with scratch_folder() as folder:
        (folder / "sum").write_bytes(contents)
        try:
            answer = executable.identify("sum", folder)
        except executable.ProfgenError:
            return False
    return answer["kind"] == "counters" and [found["build"] for found in answer["builds"]] == [build]
