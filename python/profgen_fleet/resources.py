"""The processors and the memory that this process may use, by its control group and all those above it.

Dask looks at one group at most, and so misses the limits of a systemd slice, or of a pod around its container.
"""

import math
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

# A worker and its `profgen` are given at least this much. Adding up takes a fifth of it, and converting may take it all.
LEAST_BYTES_OF_A_WORKER = 512 << 20


@dataclass(frozen=True)
class Resources:
    processors: int
    memory: int

    @classmethod
    def of_this_process(cls) -> "Resources":
        machine = cls(len(os.sched_getaffinity(0)), os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
        # A container has its own group here, whatever /proc says.
        return machine.within([Path("/sys/fs/cgroup"), *groups_of(Path("/proc/self"))])

    def within(self, groups: Iterable[Path]) -> "Resources":
        """Each limit has one file in version 2 of control groups, and another in 1."""
        processors, memory = self.processors, self.memory
        for group in groups:
            quota = numbers(group / "cpu.max") or numbers(group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
            if len(quota) == 2:
                processors = min(processors, math.ceil(quota[0] / quota[1]))
            for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
                memory = min([memory, *numbers(group / name)])
        return Resources(processors, memory)

    def workers(self) -> int:
        return max(1, min(self.processors, self.memory // LEAST_BYTES_OF_A_WORKER))

    def memory_of_each(self, workers: int) -> int:
        return min(self.memory, max(self.memory // workers, LEAST_BYTES_OF_A_WORKER))


def text_of(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


def numbers(*files: Path) -> list[int]:
    """Leaves out `max` and -1, which stand for no limit."""
    return [int(word) for file in files for word in text_of(file).split() if word.isdecimal() and int(word)]


def groups_of(process: Path) -> Iterator[Path]:
    """The folders of the groups of a process in /proc, and of those above them, as far up as they are mounted."""
    memberships = [line.split(":", 2) for line in text_of(process / "cgroup").splitlines()]
    for mount in text_of(process / "mountinfo").splitlines():
        fields = mount.split(" ")
        root, mount_point, kind, options = unescape(fields[3]), unescape(fields[4]), fields[-3], fields[-1].split(",")
        for _, controllers, group in memberships:
            is_this_tree = (
                kind == "cgroup" and controllers.split(",")[0] in options if controllers else kind == "cgroup2"
            )
            if is_this_tree and PurePosixPath(group).is_relative_to(root):
                within = PurePosixPath(group).relative_to(root)
                yield from (Path(mount_point, above) for above in (within, *within.parents))


def unescape(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), path)
