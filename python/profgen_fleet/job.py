"""The order of the stages: list, identify the binaries, add up what is new, convert, and merge for the release."""

import gc
import json
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import PurePosixPath

from distributed import Client

from . import binaries, executable, inputs, parts, profiles, store
from .binaries import Binaries, Identity
from .cluster import FAN_IN, Progress, Task, fold, run_each, submit
from .parts import Part
from .profiles import Made, Order
from .store import Entry, StoreError
from .summary import Problem, Summary

# A build of another name counts as a release's ancestor if this much of its profile can be carried over.
LEAST_PERCENT_OF_A_STRANGER = 50
STATE_README = b"profgen-fleet keeps sums here for its later runs. Deleting them only costs time.\n"


@dataclass(frozen=True)
class Settings:
    inputs: Sequence[str]
    binary_stores: Sequence[str]
    debuginfod_urls: str
    output: str
    # What later runs can use again is kept here. Deleting it only costs time.
    state: str
    max_age: float | None
    names: Sequence[str]
    convert_options: Sequence[str]
    release: str | None


class Job:
    """A `StoreError` from one of its methods is about a place without which nothing can be done."""

    def __init__(self, settings: Settings, client: Client, summary: Summary) -> None:
        self.settings = settings
        self.client = client
        self.summary = summary
        self.parts_folder = f"{settings.state}/parts"
        self.has_listed_all = True

    def run(self) -> None:
        # These two would otherwise fail only when all the work is done.
        store.write(f"{self.settings.state}/README", STATE_README)
        if self.settings.release:
            store.list_files(self.settings.release)
        kept_files = store.list_files(self.parts_folder, must_exist=False)
        wanted = self.choose_inputs()
        # The garbage collector would go through all those entries again and again.
        gc.freeze()
        known = self.identify_binaries()
        used = self.make_parts(wanted, kept_files, known)
        if self.has_listed_all and used:
            names = {part.name for part in used}
            store.remove([file.location for file in kept_files if file.name.partition(".")[0] not in names])
        made = self.make_profiles(used, known)
        if self.settings.release:
            self.merge_for_release(self.settings.release, made)

    def report(self, problem: Problem) -> None:
        self.summary.problems.append(problem)

    def report_failure(self, subject: str, task: Task) -> None:
        error = task.exception() if task.status == "error" else None
        if isinstance(error, StoreError):
            self.report(Problem("unreachable_store", subject, str(error)))
        else:
            self.report(Problem("failed_task", subject, f"{subject}: {error or task.status}"))

    def list_all(self, locations: Sequence[str]) -> list[Entry]:
        """A file beneath two of the locations is listed once. A folder that has another role is left out."""
        settings = self.settings
        entries = {}
        all_places = [*settings.inputs, *settings.binary_stores, settings.output, settings.state]
        others = [f"{place}/" for place in all_places if place not in locations]
        for location in locations:
            try:
                found = store.list_files(location)
            except StoreError as error:
                self.report(Problem("unreachable_store", location, str(error)))
                self.has_listed_all = False
                continue
            beneath = tuple(folder for folder in others if folder.startswith(f"{location}/"))
            entries.update({entry.location: entry for entry in found if not entry.location.startswith(beneath)})
        return list(entries.values())

    def choose_inputs(self) -> dict[str, Entry]:
        listed = self.list_all(self.settings.inputs)
        recent = listed
        if self.settings.max_age is not None:
            start = time.time() - self.settings.max_age
            recent = [entry for entry in listed if inputs.time_of(entry) >= start]
        wanted = recent
        if self.settings.names:
            wanted = [entry for entry in recent if not inputs.is_of_another_program(entry, self.settings.names)]
        counts = self.summary.inputs
        counts.listed = len(listed)
        counts.too_old = len(listed) - len(recent)
        counts.of_other_programs = len(recent) - len(wanted)
        return {entry.key: entry for entry in wanted}

    def identify_binaries(self) -> Binaries:
        """Each file is read once, and its identity is kept by its key."""
        entries = self.list_all(self.settings.binary_stores)
        location = f"{self.settings.state}/binaries.json"
        try:
            [text] = store.read_all([location])
            kept = json.loads(text) if isinstance(text, bytes) else {}
            identities = {key: fields and Identity(**fields) for key, fields in kept.items()}
        except (ValueError, TypeError, AttributeError):
            identities = {}
        new = [entry for entry in entries if entry.key not in identities]
        progress = Progress("identifying binaries", len(new))
        for entry, task in run_each(self.client, lambda entry: submit(self.client, binaries.identify, entry), new):
            if task.status == "finished":
                identities[entry.key] = task.result()
            else:
                self.report_failure(entry.location, task)
            progress.advance(1)
        current = {entry: identities[entry.key] for entry in entries if entry.key in identities}
        if new:
            store.write(location, json.dumps({entry.key: it and asdict(it) for entry, it in current.items()}).encode())
        return Binaries.of([file for file in current.items() if file[1]], self.settings.debuginfod_urls)

    def make_parts(self, wanted: dict[str, Entry], kept_files: list[Entry], known: Binaries) -> list[Part]:
        locations = {file.location for file in kept_files}
        lists = store.read_all([location for location in locations if location.endswith(".json")])
        kept = [part for text in lists if isinstance(text, bytes) and (part := Part.from_json(text))]
        whole = [part for part in kept if locations.issuperset(part.sums_in(self.parts_folder).values())]
        new = set(wanted)
        used = parts.reusable(whole, new, known)
        counts = self.summary.inputs
        counts.read_before = len(wanted) - len(new)

        def start(batch: list[Entry]) -> Task:
            # Only recordings need binaries, and a task carries all that it is given.
            needed = Binaries({}, "") if all(entry.name.endswith(".counters") for entry in batch) else known
            return submit(self.client, parts.add_batch, batch, needed, self.parts_folder)

        progress = Progress("adding up inputs", len(new))
        for batch, task in run_each(self.client, start, inputs.batches(it for it in wanted.values() if it.key in new)):
            if task.status == "finished":
                part, problems = task.result()
                used.append(part)
                counts.read += len(part.inputs)
                self.summary.problems += problems
            else:
                self.report_failure(f"{batch[0].location} and {len(batch) - 1} more", task)
            progress.advance(len(batch))
        counts.failed = len(new) - counts.read
        return used

    def make_profiles(self, used: list[Part], known: Binaries) -> list[Made]:
        sums = defaultdict(list)
        names: dict[str, str] = {}
        for part in used:
            for build, location in part.sums_in(self.parts_folder).items():
                sums[build].append(location)
                names[build] = min(names.get(build, part.builds[build]), part.builds[build])
        names = {build: name for build, name in sorted(names.items()) if inputs.is_wanted(name, self.settings.names)}
        version = executable.checksum()
        orders = [self.order_for(build, names, sorted(sums[build]), known, version) for build in names]

        made = []
        existing = {entry.location for entry in store.list_files(self.settings.output, must_exist=False)}
        due = []
        for order, receipt in zip(orders, store.read_all([order.receipt for order in orders]), strict=True):
            result = None if order.release else profiles.earlier_result(order, receipt, existing)
            if result:
                made.append(Made(result))
            else:
                due.append(order)

        def start(order: Order) -> Task:
            locations = sums[order.build]
            groups = [locations[first : first + FAN_IN] for first in range(0, len(locations), FAN_IN)]
            leaves = [submit(self.client, profiles.add_stored, group) for group in groups]
            return submit(self.client, profiles.convert, order, after=[fold(self.client, profiles.add, leaves)])

        progress = Progress("converting builds", len(due))
        for order, task in run_each(self.client, start, due):
            if task.status == "finished":
                made.append(task.result())
            else:
                self.report_failure(f"{order.name} {order.build}", task)
            progress.advance(1)
        made.sort(key=lambda it: (it.result.name, it.result.build))
        self.summary.builds = [it.result for it in made]
        self.summary.problems += [it.problem for it in made if it.problem]
        return made

    def order_for(self, build: str, names: dict[str, str], sums: list[str], known: Binaries, version: str) -> Order:
        settings = self.settings
        files = known.files_of(build)
        made_from = [*sums, *(file.key for file in (files.program, files.debug_file) if file)]
        release_name = PurePosixPath(settings.release or "").name
        may_be_ancestor = names[build] == release_name or release_name not in names.values()
        return Order(
            build=build,
            name=names[build],
            binaries=known.only(build),
            options=settings.convert_options,
            output_folder=settings.output,
            receipt=f"{settings.state}/profiles/{build}.json",
            fingerprint=store.digest([version, settings.output, *settings.convert_options, *made_from]),
            release=settings.release if may_be_ancestor else None,
        )

    def merge_for_release(self, release: str, made: list[Made]) -> None:
        name = PurePosixPath(release).name
        remapped = {}
        for it in made:
            fits = (it.result.percent_carried_over or 0) >= LEAST_PERCENT_OF_A_STRANGER
            if it.remapped and (it.result.name == name or fits):
                remapped[it.result.build] = it.remapped
        if not remapped:
            self.report(Problem("no_profile", release, f"{release}: no build's profile can be carried over to it"))
            return
        location = f"{self.settings.output}/{name}.prof"
        task = submit(self.client, profiles.merge, list(remapped.values()), self.settings.convert_options, location)
        if task.exception():
            self.report_failure(location, task)
        else:
            self.summary.release = location
            self.summary.release_builds = list(remapped)
