"""Running and timing commands, rebuilding SQLite with a profile, and timing builds against each other."""

import math
import os
import select
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
CFLAGS = "-O2 -g -fno-omit-frame-pointer -mno-omit-leaf-frame-pointer -funique-internal-linkage-names"


def run(*command, **options):
    words = [str(word) for word in command]
    return succeeded(subprocess.run(words, capture_output=True, text=True, check=False, **options))


def succeeded(done):
    if done.returncode:
        sys.exit(f"{' '.join(done.args)} failed:\n{done.stderr}")
    return done


def timed(*command, **options):
    start = time.perf_counter()
    done = run(*command, **options)
    return time.perf_counter() - start, done


def rounds_for(seconds, *command):
    """How many rounds, the command's last argument, take that long."""
    return max(1, round(seconds / (min(timed(*command, 3)[0] for _ in range(2)) / 3)))


def rebuild_sqlite(profile, output, marks="-fdebug-info-for-profiling"):
    """Builds the workload as make-corpus does, but SQLite with a profile."""
    Path("cc").write_text(
        '#!/bin/sh\ncase "$*" in *sqlite3.c*) set -- -fprofile-sample-use="$SQLITE_PROFILE" "$@" ;; esac\n'
        'exec clang-22 "$@"\n'
    )
    os.chmod("cc", 0o755)
    project = ["--quiet", "--release", "--manifest-path", HERE / "workload/Cargo.toml", "--target-dir", "target"]
    flags = {"CFLAGS": f"{CFLAGS} {marks}", "RUSTFLAGS": "-Cforce-frame-pointers=yes"}
    paths = {"CC": os.path.abspath("cc"), "SQLITE_PROFILE": os.path.abspath(profile)}
    run("cargo", "clean", *project, "--package", "libsqlite3-sys")
    run("cargo", "build", *project, "--locked", env=os.environ | flags | paths)
    shutil.copy("target/release/workload", output)


def interleave(commands, repeats):
    """For each command, its (seconds, process) in every repeat. The order rotates, to cancel drift."""
    results = [[] for _ in commands]
    for repeat in range(repeats):
        for turn in range(len(commands)):
            index = (repeat + turn) % len(commands)
            results[index].append(timed(*commands[index]))
    if len({done.stdout for runs in results for _, done in runs}) != 1:
        sys.exit(f"the outputs of {commands} differ")
    return results


def take_turns(commands):
    """Runs all commands once, suspending all but one in turn. Returns each one's (seconds of its turns, process).

    A shared machine's speed drifts by more than the effects that are sought. This way the commands see the same drift.
    """
    jobs = [Job(command) for command in commands]
    while unfinished := [job for job in jobs if not job.done]:
        for job in unfinished:
            job.take_turn()
    if len({job.done.stdout for job in jobs}) != 1:
        sys.exit(f"the outputs of {commands} differ")
    return [(job.seconds, job.done) for job in jobs]


def duet(commands: Sequence[Sequence[str]]) -> list[tuple[float, object]]:
    """Runs all commands at the same moment on one core. Returns each one's (seconds of processor time, output).

    Whatever slows the machine then slows all alike. This suits jobs of one busy thread that can run side by side.
    """
    core = str(max(os.sched_getaffinity(0)))
    children = [subprocess.Popen(["taskset", "-c", core, *command], stdout=subprocess.PIPE) for command in commands]
    results: list[tuple[float, object]] = []
    for child in children:
        assert child.stdout
        printed = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            sys.exit(f"{child.args!r} failed")
        results.append((usage.ru_utime + usage.ru_stime, printed))
    if len({printed for _, printed in results}) != 1:
        sys.exit(f"the outputs of {commands} differ")
    return results


class Job:
    """A command that is suspended and continued as by a shell."""

    TURN_SECONDS = 0.05

    def __init__(self, command):
        self.command, self.process, self.seconds, self.done = [str(word) for word in command], None, 0, None
        # The files stay open over all turns.
        self.outputs = {stream: tempfile.TemporaryFile("w+") for stream in ("stdout", "stderr")}  # noqa: SIM115

    def take_turn(self):
        start = time.perf_counter()
        if self.process:
            os.killpg(self.process.pid, signal.SIGCONT)
        else:
            self.process = subprocess.Popen(self.command, process_group=0, **self.outputs)
            self.ending = os.pidfd_open(self.process.pid)
        select.select([self.ending], [], [], self.TURN_SECONDS)
        self.seconds += time.perf_counter() - start
        os.killpg(self.process.pid, signal.SIGTSTP)
        change = os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        if change.si_code != os.CLD_STOPPED:
            os.close(self.ending)
            texts = {stream: file.seek(0) or file.read() for stream, file in self.outputs.items()}
            self.done = succeeded(subprocess.CompletedProcess(self.command, self.process.wait(), **texts))


def ratios(numerators, denominators):
    return [above[0] / below[0] for above, below in zip(numerators, denominators)]


class Speedup(NamedTuple):
    factor: float
    # This is two standard errors.
    margin: float

    def __str__(self) -> str:
        return f"{self.factor:.3f} ± {self.margin:.3f}"


def mean_speedup(old: Sequence[tuple[float, object]], new: Sequence[tuple[float, object]]) -> Speedup:
    """The geometric mean of the ratios of each turn's times."""
    logarithms = [math.log(ratio) for ratio in ratios(old, new)]
    factor = math.exp(statistics.mean(logarithms))
    return Speedup(factor, 2 * factor * statistics.stdev(logarithms) / math.sqrt(len(logarithms)))
