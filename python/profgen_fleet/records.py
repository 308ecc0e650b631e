"""The small files of the state: JSON objects that carry a checksum of their other fields."""

import hashlib
import json
from typing import Any

from .store import StoreError


def checksum(contents: bytes) -> str:
    return hashlib.blake2b(contents, digest_size=16).hexdigest()


def checksum_of_fields(fields: dict[str, Any]) -> str:
    return checksum(json.dumps(fields, sort_keys=True, separators=(",", ":")).encode())


def seal(fields: dict[str, Any]) -> bytes:
    return json.dumps({**fields, "checksum": checksum_of_fields(fields)}).encode()


def parse(text: bytes | StoreError) -> dict[str, Any]:
    """A file that is absent, or is no JSON object, has no fields."""
    try:
        fields = json.loads(text) if isinstance(text, bytes) else None
    except (ValueError, RecursionError):
        return {}
    return fields if isinstance(fields, dict) else {}


def unseal(fields: dict[str, Any], format_name: str, version: int) -> dict[str, Any] | None:
    """Gives the fields other than the checksum and the version, unless the file is damaged or of another version."""
    rest = dict(fields)
    if rest.pop("checksum", None) != checksum_of_fields(rest) or rest.pop(format_name, None) != version:
        return None
    return rest
