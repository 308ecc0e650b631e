"""Adds up a build's parts, converts the sum, and carries the profile over to the next release. All these are tasks."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from . import executable, store
from .binaries import Binaries, debug_folder
from .cluster import scratch_folder
from .executable import ProfgenError
from .store import StoreError
from .summary import BuildResult, Problem

# `merge` takes these of `convert`'s options.
ENCODING_OPTIONS = ("--format", "--gcov-version", "--use-md5")


@dataclass(frozen=True)
class Order:
    """What is to become of one build."""

    build: str
    name: str
    binaries: Binaries
    options: Sequence[str]
    output_folder: str
    # What the outputs were made from is noted at this location.
    receipt: str
    fingerprint: str
    release: str | None


@dataclass
class Made:
    result: BuildResult
    problem: Problem | None = None
    # This is its profile for the release.
    remapped: bytes | None = None


def add_stored(locations: Sequence[str]) -> bytes:
    contents = []
    for read in store.read_all(locations):
        if isinstance(read, StoreError):
            raise read
        contents.append(read)
    return add(contents)


def add(sums: Sequence[bytes]) -> bytes:
    if len(sums) == 1:
        return sums[0]
    with scratch_folder() as folder:
        (folder / "sums").write_bytes(b"".join(sums))
        statistics = executable.convert("sums", "--format=counters", "--threads=1", folder=folder)
        return Path(statistics["outputs"][0]["path"]).read_bytes()


def convert(order: Order, counters: bytes) -> Made:
    made = Made(BuildResult(order.build, order.name))
    with scratch_folder() as folder:
        (folder / "counters").write_bytes(counters)
        program = order.binaries.files_of(order.build).fetch(folder)
        environment = order.binaries.environment(folder)
        binary = ["--binary", str(program)] if program else []
        binary += ["--debug-file-directory", str(debug_folder(folder))]
        try:
            statistics = executable.convert("counters", *binary, *order.options, folder=folder, environment=environment)
            if not statistics["outputs"]:
                raise ProfgenError("; ".join(statistics["warnings"]))
        except ProfgenError as error:
            why = str(error).replace(f"{folder}/bin/", "")
            if program:
                made.problem = Problem("no_profile", order.build, f"{order.name} {order.build}: {why}")
            else:
                message = f"{order.name} {order.build}: no file among the --binaries is of this build; put it there"
                if order.binaries.debuginfod_urls:
                    message += f" (with debuginfod: {why})"
                made.problem = Problem("missing_binary", order.build, message)
            return made

        outputs = [Path(output["path"]) for output in statistics["outputs"]]
        for output in outputs:
            made.result.outputs.append(f"{order.output_folder}/{order.build}{output.suffix}")
            store.write(made.result.outputs[-1], output.read_bytes())
        work = statistics["work"]
        made.result.percent_in_profile = 100 * work["in_profile"] / max(work["total"], 1)
        lost = sorted(work["lost"].items(), key=lambda loss: -loss[1])
        made.result.percent_lost = {cause: 100 * amount / work["total"] for cause, amount in lost if amount}
        made.result.warnings = [warning.replace(f"{folder}/bin/", "") for warning in statistics["warnings"]]
        store.write(order.receipt, receipt_for(order.fingerprint, made.result))
        if order.release:
            downloaded = folder / "debuginfod" / order.build / "executable"
            old = program or (downloaded if downloaded.exists() else Path(statistics["outputs"][0]["binary"]))
            remap(made, outputs[0], old, store.fetch(order.release, folder / "release" / "new"), environment)
    return made


def remap(made: Made, profile: Path, old: Path, new: Path, environment: dict[str, str]) -> None:
    result = made.result
    output = profile.with_name("remapped")
    try:
        arguments = ["remap", profile, "--from", old, "--to", new, "-o", output]
        _, said = executable.run(*map(str, arguments), folder=profile.parent, environment=environment)
    except ProfgenError as error:
        why = str(error).replace(str(new), "the binary of --for")
        made.problem = Problem("no_profile", result.build, f"{result.name} {result.build} is not in the release: {why}")
        return
    result.percent_carried_over = float(re.findall(r"([\d.]+)% of the samples are carried over", said)[0])
    made.remapped = output.read_bytes()


def merge(profiles: Sequence[bytes], options: Sequence[str], location: str) -> None:
    encoding = [option for option in options if option.startswith(ENCODING_OPTIONS)]
    with scratch_folder() as folder:
        for index, profile in enumerate(profiles):
            (folder / str(index)).write_bytes(profile)
        executable.run("merge", *map(str, range(len(profiles))), *encoding, "-o", "merged", folder=folder)
        store.write(location, (folder / "merged").read_bytes())


def receipt_for(fingerprint: str, result: BuildResult) -> bytes:
    facts = {name: getattr(result, name) for name in ("outputs", "percent_in_profile", "percent_lost", "warnings")}
    return json.dumps({"fingerprint": fingerprint, **facts}).encode()


def earlier_result(order: Order, receipt: bytes | StoreError, existing: set[str]) -> BuildResult | None:
    """The result of a run that had the same inputs, binary and options, if its outputs are still there."""
    try:
        facts = json.loads(receipt) if isinstance(receipt, bytes) else {}
        if facts.pop("fingerprint") != order.fingerprint or not existing.issuperset(facts["outputs"]):
            return None
        return BuildResult(order.build, order.name, unchanged=True, **facts)
    except (ValueError, TypeError, KeyError, AttributeError):
        return None
