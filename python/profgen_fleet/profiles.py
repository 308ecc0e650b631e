"""Adds up a build's parts, converts the sum, and writes its profile. All these are tasks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import executable, records, release, store
from .binaries import Binaries, BuildFiles, downloaded
from .cluster import scratch_folder
from .executable import ProfgenError
from .identities import identify_file
from .receipts import Receipt, would_lose
from .store import StoreError
from .summary import BuildResult, Problem, ProblemKind


@dataclass(frozen=True)
class Order:
    """What is to become of one build."""

    build: str
    name: str
    binaries: Binaries
    options: Sequence[str]
    output_folder: str
    receipt_location: str
    earlier_receipt: Receipt | None
    fingerprint: str
    release: BuildFiles | None

    def problem(self, kind: ProblemKind, why: str) -> Problem:
        return Problem(kind, self.build, f"{self.name} {self.build}: {why}")

    def earlier_result(self) -> BuildResult | None:
        """The result of a run that had the same inputs, binary and options, if its outputs are as it wrote them."""
        receipt = self.earlier_receipt
        if self.release or not receipt or receipt.fingerprint != self.fingerprint or not receipt.outputs_are_intact():
            return None
        return BuildResult(self.build, self.name, list(receipt.outputs), unchanged=True, **receipt.facts)


@dataclass
class Made:
    result: BuildResult
    problems: list[Problem]
    # This is its profile for the release.
    remapped: bytes | None = None


def add_stored(checksums: Mapping[str, str]) -> bytes:
    """Takes the checksum of the sum at each location."""
    contents = []
    for (location, checksum), read in zip(checksums.items(), store.read_all(list(checksums)), strict=True):
        if isinstance(read, StoreError):
            raise read
        if records.checksum(read) != checksum:
            raise StoreError(location, "it has changed during this run; run the job again")
        contents.append(read)
    return add(contents)


def add(sums: Sequence[bytes]) -> bytes:
    if len(sums) == 1:
        return sums[0]
    with scratch_folder() as folder:
        for index, contents in enumerate(sums):
            (folder / str(index)).write_bytes(contents)
        options = ["--format=counters", "--threads=1", "--allow-empty"]
        statistics = executable.convert(*map(str, range(len(sums))), *options, folder=folder)
        return Path(statistics["outputs"][0]["path"]).read_bytes()


def convert(order: Order, counters: bytes) -> Made:
    with scratch_folder() as folder:
        (folder / "counters").write_bytes(counters)
        conversion = Conversion(order, folder)
        try:
            statistics = conversion.run()
        except ProfgenError as error:
            return Made(BuildResult(order.build, order.name), [conversion.problem_of(error)])
        made = conversion.publish(statistics)
        if order.release and made.result.outputs:
            conversion.carry_over(statistics, order.release, made)
        return made


class Conversion:
    def __init__(self, order: Order, folder: Path) -> None:
        self.order = order
        self.folder = folder
        self.files = order.binaries.files_of(order.build)
        self.companions = self.files.companions
        self.program = self.files.fetch(folder)

    def run(self) -> Any:
        try:
            statistics = self.convert()
        except ProfgenError:
            if not self.fetch_companions_of_download():
                raise
            return self.convert()
        return self.convert() if self.fetch_companions_of_download() else statistics

    def convert(self) -> Any:
        binary = ["--binary", str(self.program)] if self.program else []
        statistics = self.order.binaries.convert("counters", *binary, *self.order.options, folder=self.folder)
        if not statistics["outputs"]:
            raise ProfgenError("; ".join(statistics["warnings"]))
        return statistics

    def fetch_companions_of_download(self) -> bool:
        """debuginfod has no split DWARF, so a store may have that of a binary from a server. Says whether one had."""
        program, debug_file = (downloaded(self.folder, self.order.build, kind) for kind in ("executable", "debuginfo"))
        if self.files.debug_file is None and (path := debug_file or program):
            identity = identify_file(path, self.folder)
            self.companions = self.order.binaries.companions.of(identity, "") if identity else self.companions
        elif program is None:
            return False
        program = self.program or program
        if program is None or not self.companions.files():
            return False
        self.program = program
        self.companions.fetch(self.folder, program)
        return True

    def without_scratch_paths(self, text: str) -> str:
        return text.replace(f"{self.folder}/bin/", "")

    def problem_of(self, error: ProfgenError) -> Problem:
        why = self.without_scratch_paths(str(error))
        if self.companions.missing:
            return self.order.problem("missing_binary", f"{self.missing_companions()} ({why})")
        if self.program:
            return self.order.problem("no_profile", why)
        servers = f" (with debuginfod: {why})" if self.order.binaries.debuginfod_urls else ""
        return self.order.problem(
            "missing_binary", f"no file among the --binaries is of this build; put it there{servers}"
        )

    def missing_companions(self) -> str:
        return "some of its debug information is in other files; put its .dwp, .dwo or dwz files among the --binaries"

    def publish(self, statistics: Any) -> Made:
        order = self.order
        made = Made(BuildResult(order.build, order.name), [])
        paths = [Path(output["path"]) for output in statistics["outputs"]]
        outputs = {f"{order.output_folder}/{order.build}{path.suffix}": path.read_bytes() for path in paths}
        work = statistics["work"]
        if work["lost"]["missing_dwo"]:
            why = self.missing_companions()
            first = next(iter(outputs))
            if would_lose(first, order.earlier_receipt, self.companions.missing):
                return Made(made.result, [order.problem("missing_binary", f"{why}, or delete {first} to do without")])
            made.problems.append(order.problem("missing_binary", why))

        store.write_all(outputs)
        lost = sorted(work["lost"].items(), key=lambda loss: -loss[1])
        facts: dict[str, Any] = {
            "percent_in_profile": 100 * work["in_profile"] / max(work["total"], 1),
            "percent_lost": {cause: 100 * amount / work["total"] for cause, amount in lost if amount},
            "warnings": [self.without_scratch_paths(warning) for warning in statistics["warnings"]],
        }
        made.result = BuildResult(order.build, order.name, list(outputs), **facts)
        checksums = {location: records.checksum(contents) for location, contents in outputs.items()}
        # A profile with a problem is made again, so that each run names the problem.
        fingerprint = "" if made.problems else order.fingerprint
        receipt = Receipt(checksums, sorted(self.companions.found_units), fingerprint, facts)
        try:
            store.write(order.receipt_location, receipt.to_json())
        except StoreError as error:
            made.problems.append(Problem("unreachable_store", error.location, str(error)))
        return made

    def carry_over(self, statistics: Any, new_build: BuildFiles, made: Made) -> None:
        """The profile is written by now, so a failure here is only the release's."""
        output = statistics["outputs"][0]
        old = self.program or downloaded(self.folder, self.order.build, "executable") or Path(output["binary"])
        environment = self.order.binaries.environment(self.folder)
        try:
            made.remapped, made.result.percent_carried_over = release.remap(
                Path(output["path"]), old, new_build, self.folder, environment
            )
        except ProfgenError as error:
            made.problems.append(self.order.problem("no_profile", f"it is not in the release: {error}"))
        except StoreError as error:
            made.problems.append(Problem("unreachable_store", error.location, str(error)))
        except (OSError, RuntimeError) as error:
            made.problems.append(self.order.problem("failed_task", f"it is not in the release: {error}"))
