"""Measures for how long one thread of a command works alone, from the kernel's record of its context switches."""

import re
import tempfile
from collections.abc import Sequence

from speedups import run

EVENT = re.compile(r"(\d+)\s+([\d.]+): PERF_RECORD_(SWITCH IN|SWITCH OUT preempt|SWITCH OUT|EXIT|COMM exec)")


def seconds_alone(command: Sequence[object]) -> float:
    """A thread that only waits for a processor counts as working."""
    with tempfile.NamedTemporaryFile() as recording:
        run("perf", "record", "-q", "-e", "dummy", "--switch-events", "-o", recording.name, "--", *command)
        shown = ["--show-switch-events", "--show-task-events", "-F", "tid,time"]
        events = EVENT.findall(run("perf", "script", "-i", recording.name, *shown).stdout)
    if not any(what == "SWITCH IN" for _, _, what in events):
        raise RuntimeError("perf recorded no context switches")
    working: set[str] = set()
    alone = previous = 0.0
    for thread, time, what in events:
        if len(working) == 1:
            alone += float(time) - previous
        previous = float(time)
        if what in ("SWITCH OUT", "EXIT"):
            working.discard(thread)
        else:
            working.add(thread)
    return alone
