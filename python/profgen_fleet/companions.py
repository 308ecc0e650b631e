"""The *companions* of a debug file hold the rest of its DWARF: `.dwo` files, a `.dwp` package, or what `dwz` shared out.

They are known by the ids in them. Two builds of a source file can give their units one id although the code differs, so
of several files that hold a unit, the one that lies nearest to the debug file is taken.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from . import store
from .identities import Identity
from .store import Entry


def debug_folder(folder: Path) -> Path:
    return folder / "usr/lib/debug"


def path_by_id(folder: Path, build: str) -> Path:
    return debug_folder(folder) / ".build-id" / build[:2] / build[2:]


@dataclass(frozen=True)
class Companions:
    package: Entry | None = None
    # The `.dwo` file of each unit that is not in the package.
    dwo_files: Mapping[str, Entry] = field(default_factory=dict)
    # The file of `dwz`, with its build id.
    supplement: tuple[str, Entry] | None = None
    found_units: frozenset[str] = frozenset()
    # The ids of the units, and of the supplement, that no file has.
    missing: frozenset[str] = frozenset()

    def files(self) -> list[Entry]:
        others = [self.package, self.supplement and self.supplement[1]]
        return [*self.dwo_files.values(), *(file for file in others if file)]

    def fetch(self, folder: Path, program: Path) -> None:
        """Puts them where profgen looks for those of `program`."""
        if self.package:
            store.fetch(self.package, program.with_name(f"{program.name}.dwp"))
        store.fetch_each({program.with_name(f"{unit}.dwo"): file for unit, file in self.dwo_files.items()})
        if self.supplement:
            build, file = self.supplement
            store.fetch(file, path_by_id(folder, build).with_suffix(".debug"))


class CompanionIndex:
    def __init__(self, files: Iterable[tuple[Entry, Identity]] = ()) -> None:
        self.holders: dict[str, list[Entry]] = defaultdict(list)
        self.packages: set[Entry] = set()
        self.supplements: dict[str, Entry] = {}
        for entry, identity in sorted(files, key=lambda file: file[0]):
            for unit in identity.split_units:
                self.holders[unit].append(entry)
            if identity.kind == "dwp":
                self.packages.add(entry)
            elif identity.kind == "binary" and not identity.has_code:
                self.supplements[identity.build] = entry

    def of(self, debug_file: Identity, location: str) -> Companions:
        def nearness(entry: Entry) -> tuple[int, int, int]:
            folders = os.path.commonprefix([entry.location.split("/")[:-1], location.split("/")[:-1]])
            return len(folders), -entry.location.count("/"), len(os.path.commonprefix([entry.location, location]))

        held = {unit: self.holders[unit] for unit in debug_file.needs_split_units if unit in self.holders}
        package = None
        if any(max(files, key=nearness) in self.packages for files in held.values()):
            # A binary can have only one package. Its own has all its units, and another build's has only some.
            units_in = Counter(file for files in held.values() for file in files if file in self.packages)
            package = max(units_in, key=lambda file: (units_in[file], nearness(file)))
        dwo_files = {}
        for unit, files in held.items():
            single = [file for file in files if file not in self.packages]
            if single and package not in files:
                dwo_files[unit] = max(single, key=nearness)
        found = frozenset(unit for unit, files in held.items() if unit in dwo_files or package in files)
        missing = set(debug_file.needs_split_units) - found

        supplement = None
        if debug_file.needs_supplement in self.supplements:
            supplement = debug_file.needs_supplement, self.supplements[debug_file.needs_supplement]
        elif debug_file.needs_supplement:
            missing.add(debug_file.needs_supplement)
        return Companions(package, dwo_files, supplement, found, frozenset(missing))
