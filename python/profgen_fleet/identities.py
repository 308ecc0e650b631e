"""What each file in the stores of binaries is. A file is read once, and the state keeps the answer by its key."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from . import executable, records, store
from .cluster import scratch_folder
from .store import Entry, StoreError

FORMAT = "profgen_binaries"
VERSION = 1


@dataclass(frozen=True)
class Identity:
    """The fields are those of `profgen identify --json`. Split DWARF has no build."""

    kind: Literal["binary", "dwo", "dwp"]
    build: str = ""
    has_code: bool = False
    has_debug_info: bool = False
    split_units: Sequence[str] = ()
    needs_split_units: Sequence[str] = ()
    needs_supplement: str | None = None


def identify(entry: Entry) -> Identity | None:
    """A task. A store of builds may hold other files besides, which have no identity."""
    with scratch_folder() as folder:
        identity = identify_file(store.fetch(entry, folder / "file"), folder)
    if identity is None:
        # The answer is kept, so it must be about the contents, and not about a failure to read them.
        store.check_readable(entry)
    return identity


def identify_file(path: Path, folder: Path) -> Identity | None:
    try:
        answer = executable.identify(path, folder)
    except executable.ProfgenError:
        return None
    if answer["kind"] not in ("binary", "dwo", "dwp"):
        return None
    fields = ("has_code", "has_debug_info", "split_units", "needs_split_units", "needs_supplement")
    build = answer["builds"][0]["build"] if answer["builds"] else ""
    return Identity(answer["kind"], build, **{name: answer[name] for name in fields})


def to_json(identities: Mapping[Entry, Identity | None]) -> bytes:
    return records.seal({FORMAT: VERSION, "files": {file.key: it and asdict(it) for file, it in identities.items()}})


def from_json(text: bytes | StoreError) -> dict[str, Identity | None]:
    fields = records.unseal(records.parse(text), FORMAT, VERSION)
    return {key: it and Identity(**it) for key, it in fields["files"].items()} if fields else {}
