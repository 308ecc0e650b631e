"""Whatever happens to the state, the outputs or the stores, no profile gets worse, and the next run makes it right."""

import json
import os
import random
import shutil
from pathlib import Path

import fsspec
import pytest
from conftest import FIXTURES, problems, profgen
from fsspec.implementations.memory import MemoryFileSystem
from profgen_fleet import store

KINDS_OF_FILE = [
    "*.prof",
    ".profgen/parts/*.counters",
    ".profgen/parts/*.json",
    ".profgen/profiles/*.json",
    ".profgen/binaries.json",
    ".profgen/inputs.json",
]


def change_a_character(path, draw):
    """In JSON, one digit for another leaves a file that can be parsed."""
    contents = bytearray(path.read_bytes())
    digits = [index for index, byte in enumerate(contents) if chr(byte) in "23456789"]
    contents[draw.choice(digits) if path.suffix == ".json" else draw.randrange(len(contents))] ^= 1
    path.write_bytes(contents)


def swap_with_another(path, draw):
    others = [other for other in sorted(path.parent.glob(f"*{path.suffix}")) if other != path]
    path.write_bytes(draw.choice(others).read_bytes() if others else b'{"files": [1]}')


HARMS = [
    change_a_character,
    swap_with_another,
    lambda path, draw: path.write_bytes(b""),
    lambda path, draw: os.truncate(path, draw.randrange(1, path.stat().st_size)),
    lambda path, draw: path.unlink(),
]


@pytest.mark.parametrize("kind", KINDS_OF_FILE)
def test_a_damaged_file_is_made_again(fleet, run_here, kind):
    draw = random.Random(kind)
    fleet.add("walk.probe", 1)
    fleet.add("walk.dwarf", 2)
    run_here(*fleet.arguments())
    for harm in HARMS:
        harm(draw.choice(sorted(fleet.output.glob(kind))), draw)
        # A new input makes the job add up the kept sums. Without one, it has to check the outputs that it keeps.
        if "parts" in kind:
            fleet.add("walk.dwarf", 1)
        run_here(*fleet.arguments())
        fleet.assert_profile("walk.dwarf")
        fleet.assert_profile("walk.probe")
    again = run_here(*fleet.arguments())
    assert again["inputs"]["read"] == 0 and all(build["unchanged"] for build in again["builds"])


def test_parts_of_version_1_are_used_if_they_are_sound(fleet, run_here):
    fleet.add("walk.dwarf", 3)
    fleet.add("walk.probe", 2)
    run_here(*fleet.arguments())
    folder = fleet.output / ".profgen/parts"
    for path in folder.glob("*.json"):
        fields = json.loads(path.read_bytes())
        path.write_text(json.dumps({"profgen_part": 1, **{it: fields[it] for it in ("inputs", "builds", "lacking")}}))
    [emptied] = folder.glob(f"*.{fleet.build['walk.probe']}.counters")
    emptied.write_bytes(b"")
    fleet.add("walk.dwarf", 1)
    counts = run_here(*fleet.arguments())["inputs"]
    assert (counts["read_before"], counts["read"]) == (3, 3)
    assert {json.loads(path.read_bytes())["profgen_part"] for path in folder.glob("*.json")} == {2}
    fleet.assert_profile("walk.dwarf")
    fleet.assert_profile("walk.probe")


class StoppingStore(MemoryFileSystem):
    """A store of folders that refuses all connections once it has answered `requests_left` requests."""

    protocol = "stopping"
    requests_left = float("inf")
    requests = 0

    @classmethod
    def _strip_protocol(cls, path):
        return "/" + path.removeprefix("stopping://").strip("/")

    def answer(self, name, *arguments, **options):
        StoppingStore.requests += 1
        StoppingStore.requests_left -= 1
        if StoppingStore.requests_left < 0:
            raise ConnectionRefusedError("the store has stopped")
        return getattr(MemoryFileSystem, name)(self, *arguments, **options)

    def ls(self, *arguments, **options):
        return self.answer("ls", *arguments, **options)

    def cat_file(self, *arguments, **options):
        return self.answer("cat_file", *arguments, **options)

    def get_file(self, *arguments, **options):
        return self.answer("get_file", *arguments, **options)

    def pipe_file(self, *arguments, **options):
        return self.answer("pipe_file", *arguments, **options)


@pytest.mark.parametrize("role", ["inputs", "binaries", "state", "output"])
def test_a_store_that_stops_in_mid_run_costs_no_profile(fleet, run_here, role):
    fsspec.register_implementation("stopping", StoppingStore, clobber=True)
    draw = random.Random(role)
    place = f"stopping://{role}"
    places = {"binaries": fleet.builds, "state": fleet.output / "state", "output": fleet.output, role: place}
    arguments = [fleet.inputs, *(f"--{name}={places[name]}" for name in ("binaries", "state", "output"))]
    if role == "inputs":
        arguments.insert(0, place)
    if role == "binaries":
        for binary in fleet.files:
            store.write(f"{place}/{binary}/app", (FIXTURES / binary).read_bytes())

    def add_inputs():
        for binary, files in fleet.files.items():
            fleet.add(binary, 2)
            if role == "inputs":
                store.write(f"{place}/{len(files)}/{files[-1].name}", files[-1].read_bytes())
                files[-1] = files[-1].rename(files[-1].with_name(f".{files[-1].name}"))
        return [fleet.expected(binary) for binary in fleet.files]

    def profiles():
        return store.read_all([f"{places['output']}/{build}.prof" for build in fleet.build.values()])

    add_inputs()
    run_here(*arguments)
    requests = StoppingStore.requests
    right = add_inputs()
    run_here(*arguments)
    requests = StoppingStore.requests - requests

    for third in range(3):
        before, right = right, add_inputs()
        StoppingStore.requests_left = int(requests * (third + draw.random()) / 3)
        try:
            stopped = run_here(*arguments, code=None)
        finally:
            StoppingStore.requests_left = float("inf")
        assert stopped["code"] != 0 and "the store has stopped" in stopped["said"]
        assert all(found in whole for found, *whole in zip(profiles(), before, right, strict=True))
        run_here(*arguments)
        assert profiles() == right


@pytest.mark.parametrize("name", ["named like collect's", "1.counters"])
def test_a_local_input_that_cannot_be_read_is_not_taken_for_damaged(fleet, run_here, monkeypatch, name):
    fleet.add("walk.dwarf", 2)
    fleet.add("walk.probe", 1)
    run_here(*fleet.arguments())
    fleet.add("walk.probe", 1)
    before = {path: path.read_bytes() for path in fleet.output.glob("*.prof")}
    fleet.add("walk.dwarf", 2)
    lost = fleet.files["walk.dwarf"][-1]
    lost = lost.rename(lost.with_name(name)) if name.endswith(".counters") else lost

    def lose_it_after_listing(entries, folder):
        lost.unlink(missing_ok=True)
        return [entry.location for entry in entries]

    monkeypatch.setattr(store, "fetch_all", lose_it_after_listing)
    summary = run_here(*fleet.arguments(), code=1 if lost.name == name else 2)
    assert ("unreachable_store", str(lost)) in problems(summary)
    changed = [path.stem for path, contents in before.items() if path.read_bytes() != contents]
    assert changed == ([] if lost.name == name else [fleet.build["walk.probe"]])


def test_a_folder_that_is_gone_replaces_nothing(fleet, run_here, tmp_path):
    fleet.add("walk.dwarf", 4)
    mounted = tmp_path / "mounted"
    mounted.mkdir()
    fleet.files["walk.dwarf"][0] = Path(shutil.move(fleet.files["walk.dwarf"][0], mounted))
    run_here(mounted, *fleet.arguments())
    whole = fleet.expected("walk.dwarf")
    mounted.rename(tmp_path / "away")
    assert problems(run_here(mounted, *fleet.arguments(), code=1)) == [("unreachable_store", str(mounted))]
    mounted.mkdir()
    assert "is empty now" in run_here(mounted, *fleet.arguments(), code=1)["said"]
    mounted.rmdir()
    (fleet.inputs / "link").symlink_to(mounted)
    assert "link" in run_here(*fleet.arguments(), code=1)["said"]
    assert [path.read_bytes() for path in fleet.output.glob("*.prof")] == [whole]


def test_the_release_does_not_lose_a_build_that_it_had(fleet, run_here, tmp_path):
    fleet.add("walk.dwarf", 1)
    # This is another build of the same name, which differs only in its id.
    twin = fleet.builds / "twin"
    digits = fleet.build["walk.dwarf"]
    twin.write_bytes(
        (FIXTURES / "walk.dwarf").read_bytes().replace(bytes.fromhex(digits), bytes(range(len(digits) // 2)))
    )
    trace = FIXTURES / "walk.dwarf.flat.data.gz"
    options = ["--binary", twin, "--ignore-build-id", "--recorded-as", "/tmp/fixtures/walk.dwarf", "--format=counters"]
    profgen("convert", trace, *options, "-o", fleet.inputs / "twin.counters")
    arguments = [*fleet.arguments(), "--for", FIXTURES / "walk.dwarf"]
    assert len(run_here(*arguments)["release_builds"]) == 2
    release = fleet.output / "walk.dwarf.prof"
    whole = release.read_bytes()

    twin.unlink()
    assert run_here(*arguments, code=2)["release"] is None and release.read_bytes() == whole
    release.unlink()
    for _ in range(2):
        assert run_here(*arguments, code=2)["release_builds"] == [digits]


def test_a_local_file_is_on_the_disk_before_it_has_its_name(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda file: synced.append((os.fstat(file).st_size, list(tmp_path.glob("[ab]")))))
    store.write_all({str(tmp_path / "a"): b"one", str(tmp_path / "b"): b"three"})
    assert synced == [(3, []), (5, [])]
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"a": b"one", "b": b"three"}
