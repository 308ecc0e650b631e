"""Chooses the inputs, and cuts them into batches. A name from `profgen collect` tells the program, build and time."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from fnmatch import fnmatchcase
from typing import Any

from . import records
from .store import Entry, StoreError

COLLECTED = re.compile(r"([^_]*)_([0-9a-f]+)_(\d{8}T\d{6}\.\d{3}Z)_[^_]*\.counters")
BATCH_FILES = 2000
BATCH_BYTES = 256 << 20
# The state notes which stores had inputs.
FORMAT = "profgen_inputs"
VERSION = 1


def stores_to_json(stores: list[str]) -> bytes:
    return records.seal({FORMAT: VERSION, "stores": stores})


def stores_from_json(text: bytes | StoreError) -> list[str]:
    fields = records.unseal(records.parse(text), FORMAT, VERSION)
    return list(fields["stores"]) if fields else []


def time_of(entry: Entry) -> float:
    """When it was recorded, or else when it was stored."""
    parts = COLLECTED.fullmatch(entry.name)
    try:
        return datetime.fromisoformat(parts[3]).timestamp() if parts else entry.modified
    except ValueError:
        return entry.modified


def build_of(entry: Entry) -> str | None:
    parts = COLLECTED.fullmatch(entry.name)
    return parts[2] if parts else None


def is_wanted(program: str, patterns: Sequence[str]) -> bool:
    return not patterns or any(fnmatchcase(program, pattern) for pattern in patterns)


def is_of_another_program(entry: Entry, patterns: Sequence[str]) -> bool:
    """A name has a hyphen for each odd character of its program's, and no more than the first 64 of those."""
    parts = COLLECTED.fullmatch(entry.name) if patterns else None
    as_in_names = [re.sub(r"[^A-Za-z0-9.*?]", "-", pattern).lstrip(".-") for pattern in patterns]
    is_certain = all(pattern.isascii() and "[" not in pattern for pattern in patterns)
    return parts is not None and is_certain and len(parts[1]) < 64 and not is_wanted(parts[1], as_in_names)


def batches(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    """Files of one build shrink the most when they are added up, and those of one time grow too old together."""
    groups: dict[tuple[str, str], list[tuple[Any, Entry]]] = defaultdict(list)
    for entry in entries:
        parts = COLLECTED.fullmatch(entry.name)
        store = "" if entry.location.startswith("/") else entry.location.partition("://")[0]
        build, age_order = (parts[2], parts[3]) if parts else ("", entry.modified)
        groups[store, build].append((age_order, entry))
    for _, group in sorted(groups.items()):
        batch: list[Entry] = []
        size = 0
        for _, entry in sorted(group):
            if batch and (len(batch) == BATCH_FILES or size + entry.size > BATCH_BYTES):
                yield batch
                batch, size = [], 0
            batch.append(entry)
            size += entry.size
        yield batch
