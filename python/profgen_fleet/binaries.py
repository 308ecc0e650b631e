"""Finds a build's binary and debug file among the files of some stores, whatever their names, or on debuginfod."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from . import executable, store
from .cluster import scratch_folder
from .store import Entry

# perf keeps this many digits of a build id, and may pad a shorter one with zeros.
PERF_DIGITS = 40


@dataclass(frozen=True)
class Identity:
    build: str
    has_code: bool
    has_debug_info: bool


def identify(entry: Entry) -> Identity | None:
    """A task. A store of builds may hold other files besides, which have no identity."""
    with scratch_folder() as folder:
        try:
            answer = executable.identify(store.fetch(entry.location, folder / "file"), folder)
        except executable.ProfgenError:
            return None
    if answer["kind"] != "binary":
        return None
    return Identity(answer["builds"][0]["build"], answer["has_code"], answer["has_debug_info"])


def as_perf_has_it(build: str) -> str:
    return build.ljust(PERF_DIGITS, "0")[:PERF_DIGITS]


@dataclass(frozen=True)
class BuildFiles:
    build: str
    program: Entry | None = None
    debug_file: Entry | None = None

    def fetch(self, folder: Path) -> Path | None:
        """Lays the files out so that profgen finds the debug file by itself. Gives the program's path."""
        if self.debug_file and self.debug_file != self.program:
            store.fetch(self.debug_file.location, path_by_id(folder, self.build).with_suffix(".debug"))
        return store.fetch(self.program.location, folder / "bin" / self.program.name) if self.program else None


def debug_folder(folder: Path) -> Path:
    return folder / "usr/lib/debug"


def path_by_id(folder: Path, build: str) -> Path:
    return debug_folder(folder) / ".build-id" / build[:2] / build[2:]


@dataclass(frozen=True)
class Binaries:
    by_build: dict[str, BuildFiles]
    debuginfod_urls: str

    @classmethod
    def of(cls, files: Iterable[tuple[Entry, Identity]], debuginfod_urls: str) -> "Binaries":
        by_build: dict[str, BuildFiles] = {}
        # A later file replaces an earlier one, so a program with its own debug information wins.
        for entry, identity in sorted(files, key=lambda file: (file[1].has_code and file[1].has_debug_info, file[0])):
            known = by_build.get(as_perf_has_it(identity.build), BuildFiles(identity.build))
            by_build[as_perf_has_it(identity.build)] = BuildFiles(
                identity.build,
                entry if identity.has_code else known.program,
                entry if identity.has_debug_info else known.debug_file,
            )
        return cls(by_build, debuginfod_urls)

    def files_of(self, build: str) -> BuildFiles:
        return self.by_build.get(as_perf_has_it(build), BuildFiles(build))

    def only(self, build: str) -> "Binaries":
        """A task for one build need not carry the others."""
        return Binaries({as_perf_has_it(build): self.files_of(build)}, self.debuginfod_urls)

    def environment(self, folder: Path) -> dict[str, str]:
        return {"DEBUGINFOD_URLS": self.debuginfod_urls, "DEBUGINFOD_CACHE_PATH": str(folder / "debuginfod")}
