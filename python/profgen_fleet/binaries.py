"""Finds a build's binary and debug files among the files of some stores, whatever their names, or on debuginfod."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from . import executable, store
from .companions import CompanionIndex, Companions, debug_folder, path_by_id
from .executable import ProfgenError
from .identities import Identity
from .retries import TransientError, retry
from .store import Entry, StoreError

# perf keeps this many digits of a build id, and may pad a shorter one with zeros.
PERF_DIGITS = 40


def as_perf_has_it(build: str) -> str:
    return build.ljust(PERF_DIGITS, "0")[:PERF_DIGITS]


@dataclass(frozen=True)
class BuildFiles:
    build: str
    program: Entry | None = None
    debug_file: Entry | None = None
    companions: Companions = field(default_factory=Companions)

    def files(self) -> list[Entry]:
        return [*(file for file in (self.program, self.debug_file) if file), *self.companions.files()]

    def are_complete(self) -> bool:
        return self.program is not None and self.debug_file is not None and not self.companions.missing

    def fetch(self, folder: Path) -> Path | None:
        """Lays the files out so that profgen finds the others from the program. Gives the program's path."""
        # profgen looks for debug files from where a file really is, so a link into a local store would not do.
        copy = self.debug_file not in (None, self.program) or self.companions.supplement is not None
        if self.debug_file and self.debug_file != self.program:
            store.fetch(self.debug_file, path_by_id(folder, self.build).with_suffix(".debug"), copy=copy)
        if not self.program:
            return None
        program = store.fetch(self.program, folder / "bin" / self.program.name, copy=copy)
        self.companions.fetch(folder, program)
        return program


@dataclass(frozen=True)
class Binaries:
    by_build: dict[str, BuildFiles]
    debuginfod_urls: str
    companions: CompanionIndex = field(default_factory=CompanionIndex)

    @classmethod
    def of(cls, files: Sequence[tuple[Entry, Identity]], debuginfod_urls: str) -> "Binaries":
        index = CompanionIndex(files)
        by_build: dict[str, BuildFiles] = {}
        # A later file replaces an earlier one, so a program with its own debug information wins.
        for entry, identity in sorted(files, key=lambda file: (file[1].has_code and file[1].has_debug_info, file[0])):
            if identity.kind != "binary":
                continue
            known = by_build.get(as_perf_has_it(identity.build), BuildFiles(identity.build))
            if identity.has_code:
                known = replace(known, program=entry)
            if identity.has_debug_info:
                known = replace(known, debug_file=entry, companions=index.of(identity, entry.location))
            by_build[as_perf_has_it(identity.build)] = known
        return cls(by_build, debuginfod_urls, index)

    def files_of(self, build: str) -> BuildFiles:
        return self.by_build.get(as_perf_has_it(build), BuildFiles(build))

    def only(self, build: str) -> "Binaries":
        """A task for one build need not carry the others. What a downloaded file needs is known only to the task."""
        files = self.files_of(build)
        may_download = self.debuginfod_urls and not (files.program and files.debug_file)
        index = self.companions if may_download else CompanionIndex()
        return Binaries({as_perf_has_it(build): files}, self.debuginfod_urls, index)

    def without_companions(self) -> "Binaries":
        """This is all that counting a recording takes."""
        by_build = {build: replace(files, companions=Companions()) for build, files in self.by_build.items()}
        return Binaries(by_build, self.debuginfod_urls)

    def environment(self, folder: Path) -> dict[str, str]:
        return {"DEBUGINFOD_URLS": self.debuginfod_urls, "DEBUGINFOD_CACHE_PATH": str(folder / "debuginfod")}

    def convert(
        self, *arguments: str | Path, folder: Path, is_needed: Callable[[str, Any], bool] = lambda *_: True
    ) -> Any:
        """Runs `profgen convert` with the files in `folder` and the servers. A server that fails is a store that fails,
        if `is_needed` says so of the build id that it was asked for and of the conversion's statistics."""

        def check_downloads(statistics: Any) -> None:
            for failed in statistics.get("failed_downloads", []):
                if is_needed(failed["build_id"], statistics):
                    raise TransientError(failed["message"])

        def attempt() -> Any:
            options = [*arguments, "--debug-file-directory", debug_folder(folder)]
            try:
                statistics = executable.convert(*options, folder=folder, environment=self.environment(folder))
            except ProfgenError as error:
                check_downloads(error.statistics)
                raise
            check_downloads(statistics)
            return statistics

        try:
            return retry(attempt)
        except TransientError as error:
            raise StoreError("debuginfod", str(error), is_down=True) from error


def downloaded(folder: Path, build: str, artifact: str) -> Path | None:
    path = folder / "debuginfod" / build / artifact
    return path if path.exists() else None
