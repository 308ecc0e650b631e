"""Carries the builds' profiles over to the binary of `--for`, and merges them."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from . import executable
from .binaries import BuildFiles
from .cluster import scratch_folder
from .executable import ProfgenError

# `merge` takes these of `convert`'s options.
ENCODING_OPTIONS = ("--format", "--gcov-version", "--use-md5")


def remap(
    profile: Path, old: Path, new_build: BuildFiles, folder: Path, environment: Mapping[str, str]
) -> tuple[bytes, float]:
    """Gives the profile for the new build, and the percentage of the samples that are in it."""
    new = str(new_build.fetch(folder / "release"))
    try:
        arguments = ["remap", str(profile), "--from", str(old), "--to", new, "-o", "remapped", "--json"]
        summary = json.loads(executable.run(*arguments, folder=folder, environment=environment))
    except ProfgenError as error:
        raise ProfgenError(str(error).replace(new, "the binary of --for")) from error
    return (folder / "remapped").read_bytes(), round(summary["carried_over"], 2)


def merge(profiles: Sequence[bytes], options: Sequence[str]) -> bytes:
    """A task."""
    encoding = [option for option in options if option.startswith(ENCODING_OPTIONS)]
    with scratch_folder() as folder:
        for index, profile in enumerate(profiles):
            (folder / str(index)).write_bytes(profile)
        executable.run("merge", *map(str, range(len(profiles))), *encoding, "-o", "merged", folder=folder)
        return (folder / "merged").read_bytes()
