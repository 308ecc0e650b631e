"""Tries again, with growing waits, after the failures for which the manuals of S3, Cloud Storage and Azure advise it."""

import errno
import random
import time
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")

# A store's own library may make several requests in each of these tries.
MOST_TRIES = 6
FIRST_WAIT = 0.2
# No try starts later than this many seconds after the first failure.
PATIENCE = 10.0

STATUSES = {408, 429, 500, 502, 503, 504}
# S3 sends these with a status that would otherwise be final.
S3_CODES = {"RequestTimeout", "OperationAborted", "ConditionalRequestConflict", "BadDigest", "IncompleteBody"}
# A mounted store fails with these while its server is away.
ERROR_NUMBERS = {errno.EAGAIN, errno.ESTALE, errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTDOWN, errno.EHOSTUNREACH}
# These are known by their names, since each library has its own, and need not be installed.
BROKEN_CONNECTIONS = {
    "ConnectionError",
    "TimeoutError",
    "HTTPClientError",
    "IncompleteRead",
    "IncompleteReadError",
    "ResponseParserError",
    "ClientConnectionError",
    "ClientPayloadError",
    "ServiceRequestError",
    "ServiceResponseError",
}


class TransientError(Exception):
    """A failure that the job has noticed by itself, and that another try may not meet."""


def is_transient(error: BaseException) -> bool:
    response = getattr(error, "response", None)
    if isinstance(response, dict):
        status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        return status in STATUSES or response.get("Error", {}).get("Code") in S3_CODES
    return (
        isinstance(error, TransientError)
        or any(getattr(error, name, None) in STATUSES for name in ("status", "status_code", "code"))
        or any(kind.__name__ in BROKEN_CONNECTIONS for kind in type(error).__mro__)
        or (isinstance(error, OSError) and error.errno in ERROR_NUMBERS)
        # fsspec's file systems wrap the answer of the store in an `OSError`.
        or (error.__cause__ is not None and is_transient(error.__cause__))
    )


def retry(action: Callable[[], Result]) -> Result:
    give_up_at = None
    for failures in range(MOST_TRIES - 1):
        try:
            return action()
        except Exception as error:
            give_up_at = give_up_at or time.monotonic() + PATIENCE
            # Workers that failed together should not come back together.
            wait = FIRST_WAIT * 2**failures * random.uniform(0.5, 1)
            if not is_transient(error) or time.monotonic() + wait > give_up_at:
                raise
        time.sleep(wait)
    return action()
