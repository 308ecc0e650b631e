"""A *receipt* says what some outputs were made from, and what was written to them."""

from collections.abc import Collection
from dataclasses import asdict, dataclass, field
from typing import Any

from . import records, store
from .store import StoreError

FORMAT = "profgen_receipt"
VERSION = 1


@dataclass(frozen=True)
class Receipt:
    # The checksum of the file at each location.
    outputs: dict[str, str]
    # The pieces that can go missing and were there: a build's split units, or a release's builds.
    pieces: list[str]
    # This is a hash of all that decides the outputs' bytes. It is empty if they are to be made anew by each run.
    fingerprint: str = ""
    # What the summary said of them.
    facts: dict[str, Any] = field(default_factory=dict)

    def to_json(self) -> bytes:
        return records.seal({FORMAT: VERSION, **asdict(self)})

    @classmethod
    def from_json(cls, text: bytes | StoreError) -> "Receipt | None":
        fields = records.unseal(records.parse(text), FORMAT, VERSION)
        return cls(**fields) if fields else None

    def outputs_are_intact(self) -> bool:
        contents = store.read_all(list(self.outputs))
        return [isinstance(read, bytes) and records.checksum(read) for read in contents] == list(self.outputs.values())


def would_lose(location: str, earlier: Receipt | None, missing_pieces: Collection[str]) -> bool:
    """Whether the file at `location` may be made of a piece that its replacement lacks."""
    if not missing_pieces or not any(file.size for file in store.list_files(location, must_exist=False)):
        return False
    return earlier is None or location not in earlier.outputs or not set(earlier.pieces).isdisjoint(missing_pieces)
