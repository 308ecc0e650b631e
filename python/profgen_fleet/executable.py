"""Runs `profgen`, which the wheel brings to every worker."""

import functools
import hashlib
import json
import os
import re
import shutil
import subprocess
import sysconfig
from collections.abc import Mapping
from pathlib import Path
from typing import Any

# pip puts executables here. `sysconfig` is not safe to start on two threads at once.
SCRIPT_FOLDERS = [sysconfig.get_path("scripts"), sysconfig.get_path("scripts", "posix_user")]
# With less room than this, a failure may be the disk's and not the input's.
LEAST_FREE_BYTES = 16 << 20


class ProfgenError(Exception):
    """profgen has refused its input, for the reason in the text. A conversion may have left its statistics."""

    def __init__(self, why: str, statistics: Any = None) -> None:
        super().__init__(why)
        self.statistics = statistics or {}


def find() -> str:
    """`PROFGEN` can name another executable than the wheel's."""
    folders = [*SCRIPT_FOLDERS, os.environ.get("PATH", "")]
    found = os.environ.get("PROFGEN") or shutil.which("profgen", path=os.pathsep.join(folders))
    if not found:
        raise RuntimeError("profgen is not installed here; install the job's wheel on every worker")
    return found


def run(*arguments: str | Path, folder: Path, environment: Mapping[str, str] | None = None) -> str:
    """Gives its standard output. debuginfod is asked only if `environment` says so."""
    variables = {**os.environ, "DEBUGINFOD_URLS": "", **(environment or {})}
    done = subprocess.run([find(), *arguments], cwd=folder, env=variables, capture_output=True, check=False)
    said = done.stderr.decode(errors="replace")
    if done.returncode == 1 and shutil.disk_usage(folder).free < LEAST_FREE_BYTES:
        raise RuntimeError(f"the disk of {folder} is full; make room, or set TMPDIR to another")
    if done.returncode == 1:
        raise ProfgenError(re.sub(r"\s*\n\s*", " ", said.rpartition("error: ")[2].strip()))
    if done.returncode != 0:
        raise RuntimeError(f"profgen ended with status {done.returncode}: {said.strip()}")
    return done.stdout.decode(errors="replace")


def convert(*arguments: str | Path, folder: Path, environment: Mapping[str, str] | None = None) -> Any:
    """Runs `profgen convert` into a new folder within `folder`, and gives its statistics."""
    shutil.rmtree(folder / "converted", ignore_errors=True)
    statistics = folder / "statistics"
    statistics.unlink(missing_ok=True)
    outputs = ["--output-dir", folder / "converted", "--stats-json", statistics]
    try:
        run("convert", "-q", *arguments, *map(str, outputs), folder=folder, environment=environment)
    except ProfgenError as error:
        if statistics.exists():
            error.statistics = json.loads(statistics.read_bytes())
        raise
    return json.loads(statistics.read_bytes())


def identify(path: str | Path, folder: Path) -> Any:
    return json.loads(run("identify", "--json", path, folder=folder))


@functools.cache
def checksum() -> str:
    """Another build of profgen may make other profiles."""
    with open(find(), "rb") as file:
        return hashlib.file_digest(file, "blake2b").hexdigest()
