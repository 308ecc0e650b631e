"""The order of the stages: list, identify the binaries, add up what is new, convert, and merge for the release.

An output is replaced only by one that has all its inputs, but for damaged ones. So an input that could not be read *holds
back* its build, or every build if its name does not tell which it is of.
"""

import gc
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from distributed import Client

from . import executable, identities, inputs, parts, profiles, records, release, store
from .batch import add_batch
from .binaries import Binaries, BuildFiles
from .cluster import FAN_IN, Progress, Task, fold, run_each, submit
from .identities import Identity
from .parts import Part
from .profiles import Made, Order
from .receipts import Receipt, would_lose
from .store import Entry, StoreError
from .summary import BuildResult, Problem, Summary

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
        self.has_seen_all_binaries = True
        # `None` stands for the builds of inputs whose names do not tell them.
        self.held_back: set[str | None] = set()

    def run(self) -> None:
        # These two would otherwise fail only when all the work is done.
        store.write(f"{self.settings.state}/README", STATE_README)
        release_files = self.list_release()
        kept_files = store.list_files(self.parts_folder, must_exist=False)
        listings = self.list_each(self.settings.inputs)
        wanted = self.choose_inputs(each_once(listings))
        if listings.keys() != set(self.settings.inputs) or not self.check_that_none_is_emptied(listings):
            return
        # The garbage collector would go through all those entries again and again.
        gc.freeze()
        identified = self.identify_binaries(release_files)
        known = Binaries.of([(file, it) for file, it in identified.items() if it], self.settings.debuginfod_urls)
        used = self.make_parts(wanted, kept_files, known)
        if None in self.held_back:
            return
        new_build = files_of_release(release_files[0], identified, known) if release_files else None
        made = self.make_profiles(used, known, new_build)
        if self.settings.release:
            self.merge_for_release(self.settings.release, made)
        if used and not self.held_back:
            names = {part.name for part in used}
            store.remove([file.location for file in kept_files if file.name.partition(".")[0] not in names])

    def report(self, problem: Problem) -> None:
        self.summary.problems.append(problem)

    def report_failure(self, subject: str, task: Task) -> None:
        error = error_of(task)
        if isinstance(error, StoreError):
            self.report(Problem("unreachable_store", subject, str(error)))
        else:
            self.report(Problem("failed_task", subject, f"{subject}: {error or task.status}"))

    def list_release(self) -> list[Entry]:
        """The binary of `--for`, and then the package beside it if there is one."""
        location = self.settings.release
        if not location:
            return []
        files = store.list_files(location)
        if [file.location for file in files] != [location]:
            raise StoreError(location, "it is a folder; give --for the new binary")
        return files + store.list_files(f"{location}.dwp", must_exist=False)

    def list_each(self, locations: Sequence[str]) -> dict[str, list[Entry]]:
        """Gives the files of each location that can be listed. A folder that has another role is left out."""
        settings = self.settings
        listings = {}
        all_places = [*settings.inputs, *settings.binary_stores, settings.output, settings.state]
        others = [f"{place}/" for place in all_places if place not in locations]
        for location in locations:
            try:
                found = store.list_files(location)
            except StoreError as error:
                self.report(Problem("unreachable_store", location, str(error)))
                continue
            beneath = tuple(folder for folder in others if folder.startswith(f"{location}/"))
            listings[location] = [entry for entry in found if not entry.location.startswith(beneath)]
        return listings

    def check_that_none_is_emptied(self, listings: dict[str, list[Entry]]) -> bool:
        """A store that is not mounted looks like an empty folder. The state tells it from one that never had inputs."""
        location = f"{self.settings.state}/inputs.json"
        had_files = inputs.stores_from_json(store.read_all([location])[0])
        emptied = [place for place in had_files if listings.get(place) == []]
        for place in emptied:
            message = f"{place}: it had inputs and is empty now; mount it, or leave it out of the command"
            self.report(Problem("unreachable_store", place, message))
        have_files = sorted(place for place, files in listings.items() if files)
        if not emptied and have_files != had_files:
            store.write(location, inputs.stores_to_json(have_files))
        return not emptied

    def choose_inputs(self, listed: list[Entry]) -> dict[str, Entry]:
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
        # Each counts as failed until it is in a part, so the numbers add up wherever the run ends.
        counts.failed = len(wanted)
        return {entry.key: entry for entry in wanted}

    def identify_binaries(self, release_files: list[Entry]) -> dict[Entry, Identity | None]:
        listings = self.list_each(self.settings.binary_stores)
        self.has_seen_all_binaries = listings.keys() == set(self.settings.binary_stores)
        entries = each_once({**listings, "--for": release_files})
        location = f"{self.settings.state}/binaries.json"
        by_key = identities.from_json(store.read_all([location])[0])
        new = [entry for entry in entries if entry.key not in by_key]
        progress = Progress("identifying binaries", len(new))
        for entry, task in run_each(self.client, lambda entry: submit(self.client, identities.identify, entry), new):
            progress.advance(1)
            if task.status == "finished":
                by_key[entry.key] = task.result()
                continue
            self.report_failure(entry.location, task)
            self.has_seen_all_binaries = False
            if store_is_down(task):
                break
        current = {entry: by_key[entry.key] for entry in entries if entry.key in by_key}
        if new:
            store.write(location, identities.to_json(current))
        return current

    def make_parts(self, wanted: dict[str, Entry], kept_files: list[Entry], known: Binaries) -> list[Part]:
        counted_with = store.digest([executable.checksum(), self.settings.debuginfod_urls])
        lists = store.read_all([file.location for file in kept_files if file.name.endswith(".json")])
        kept = [part for part in map(Part.from_json, lists) if part and part.counted_with in (None, counted_with)]
        new = set(wanted)
        used = []
        for part, is_sound in self.check_sums(parts.reusable(kept, new, known)):
            if is_sound:
                used.append(part)
            else:
                new.update(part.inputs)
        counts = self.summary.inputs
        counts.read_before = len(wanted) - len(new)
        counts.failed = len(new)
        for_recordings = known.without_companions()

        def start(batch: list[Entry]) -> Task:
            # Only recordings need binaries, and a task carries all that it is given.
            needed = Binaries({}, "") if all(entry.name.endswith(".counters") for entry in batch) else for_recordings
            return submit(self.client, add_batch, batch, needed, self.parts_folder, counted_with)

        progress = Progress("adding up inputs", len(new))
        for batch, task in run_each(self.client, start, inputs.batches(it for it in wanted.values() if it.key in new)):
            progress.advance(len(batch))
            if task.status == "finished":
                part, problems = task.result()
                used.append(part)
                counts.read += len(part.inputs)
                counts.failed -= len(part.inputs)
                self.summary.problems += problems
                if any(problem.kind == "unreachable_store" for problem in problems):
                    self.held_back.add(inputs.build_of(batch[0]))
                continue
            self.report_failure(f"{batch[0].location} and {len(batch) - 1} more", task)
            self.held_back.add(inputs.build_of(batch[0]))
            if store_is_down(task):
                self.held_back.add(None)
                break
        return used

    def check_sums(self, chosen: list[Part]) -> list[tuple[Part, bool]]:
        """Says of each part whether its sums are sound. A sound part of version 1 gets a list of the present version."""
        locations = [part.sums_in(self.parts_folder) for part in chosen]
        expected = [
            (location, (build, part.sums.get(build)))
            for part, by_build in zip(chosen, locations, strict=True)
            for build, location in by_build.items()
        ]
        groups = [dict(expected[first : first + FAN_IN]) for first in range(0, len(expected), FAN_IN)]
        sound: dict[str, str] = {}
        for _, task in run_each(self.client, lambda group: submit(self.client, parts.sound_sums, group), groups):
            # The inputs of a sum that could not be checked are read again.
            if task.status == "finished":
                sound |= task.result()
            elif store_is_down(task):
                task.result()
        checked = []
        for part, by_build in zip(chosen, locations, strict=True):
            is_sound = all(location in sound for location in by_build.values())
            if is_sound and part.builds and not part.sums:
                part.sums = {build: sound[location] for build, location in by_build.items()}
                part.write_list(self.parts_folder)
            checked.append((part, is_sound))
        return checked

    def make_profiles(self, used: list[Part], known: Binaries, new_build: BuildFiles | None) -> list[Made]:
        sums: dict[str, dict[str, str]] = defaultdict(dict)
        names: dict[str, str] = {}
        for part in used:
            for build, location in part.sums_in(self.parts_folder).items():
                sums[build][location] = part.sums[build]
                names[build] = min(names.get(build, part.builds[build]), part.builds[build])
        names = {build: name for build, name in sorted(names.items()) if inputs.is_wanted(name, self.settings.names)}

        made = []
        due = []
        for order in self.orders(names, sums, known, new_build):
            if why := self.why_held_back(order):
                self.held_back.add(order.build)
                made.append(Made(BuildResult(order.build, order.name), [order.problem("no_profile", why)]))
            elif result := order.earlier_result():
                made.append(Made(result, []))
            else:
                due.append(order)

        def start(order: Order) -> Task:
            stored = list(sums[order.build].items())
            groups = [dict(stored[first : first + FAN_IN]) for first in range(0, len(stored), FAN_IN)]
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
        self.summary.problems += [problem for it in made for problem in it.problems]
        return made

    def why_held_back(self, order: Order) -> str | None:
        if order.build in self.held_back:
            return "its profile is not written, since some of its inputs could not be read"
        if not self.has_seen_all_binaries and not order.binaries.files_of(order.build).are_complete():
            return "its profile is not written, since it may need a file of the --binaries that could not be read"
        return None

    def orders(
        self, names: dict[str, str], sums: dict[str, dict[str, str]], known: Binaries, new_build: BuildFiles | None
    ) -> list[Order]:
        settings = self.settings
        release_name = PurePosixPath(settings.release or "").name
        has_namesake = release_name in names.values()
        shared = [executable.checksum(), settings.output, settings.debuginfod_urls, *settings.convert_options]
        locations = [f"{settings.state}/profiles/{build}.json" for build in names]
        orders = []
        for (build, name), location, receipt in zip(names.items(), locations, store.read_all(locations), strict=True):
            files = [file.key for file in known.files_of(build).files()]
            orders.append(
                Order(
                    build=build,
                    name=name,
                    binaries=known.only(build),
                    options=settings.convert_options,
                    output_folder=settings.output,
                    receipt_location=location,
                    earlier_receipt=Receipt.from_json(receipt),
                    fingerprint=store.digest([*shared, *sorted(sums[build].values()), *files]),
                    release=new_build if name == release_name or not has_namesake else None,
                )
            )
        return orders

    def merge_for_release(self, binary: str, made: list[Made]) -> None:
        name = PurePosixPath(binary).name
        location = f"{self.settings.output}/{name}.prof"
        receipt_location = f"{self.settings.state}/releases/{name}.json"
        candidates = [it for it in made if it.result.name == name] or made
        remapped = {}
        for it in candidates:
            fits = (it.result.percent_carried_over or 0) >= LEAST_PERCENT_OF_A_STRANGER
            if it.remapped and (it.result.name == name or fits):
                remapped[it.result.build] = it.remapped
        # A build of another name that cannot be carried over is just no ancestor.
        belong = [it.result for it in candidates if it.result.name == name or not it.result.outputs]
        missing = {result.build for result in belong} - remapped.keys()

        why = None
        if any(problem.kind in ("unreachable_store", "failed_task") for problem in self.summary.problems):
            why = "its profile is not written, since it could lack what has failed"
        elif not remapped:
            why = "no build's profile can be carried over to it"
        elif would_lose(location, Receipt.from_json(store.read_all([receipt_location])[0]), missing):
            why = f"its profile would lack {', '.join(sorted(missing))}; mend those, or delete {location} to do without"
        if why:
            self.report(Problem("no_profile", binary, f"{binary}: {why}"))
            return
        task = submit(self.client, release.merge, list(remapped.values()), self.settings.convert_options)
        if task.exception():
            self.report_failure(location, task)
            return
        merged = task.result()
        store.write(location, merged)
        self.summary.release = location
        self.summary.release_builds = list(remapped)
        store.write(receipt_location, Receipt({location: records.checksum(merged)}, list(remapped)).to_json())


def each_once(listings: dict[str, list[Entry]]) -> list[Entry]:
    """A file may be beneath two of the locations."""
    return list({entry.location: entry for files in listings.values() for entry in files}.values())


def files_of_release(binary: Entry, identified: dict[Entry, Identity | None], known: Binaries) -> BuildFiles:
    """`--for` may also name an outline, which has no identity and needs no other file."""
    identity = identified.get(binary)
    if identity is None:
        return BuildFiles("", binary)
    if identity.has_debug_info:
        return BuildFiles(identity.build, binary, binary, known.companions.of(identity, binary.location))
    return replace(known.files_of(identity.build), program=binary)


def error_of(task: Task) -> BaseException | None:
    error: BaseException | None = task.exception() if task.status == "error" else None
    return error


def store_is_down(task: Task) -> bool:
    error = error_of(task)
    return isinstance(error, StoreError) and error.is_down
