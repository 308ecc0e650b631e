"""Debug information that is spread over several files is fetched with its binary, under any names."""

import shutil
import subprocess

import pytest
from conftest import PROJECT, build_of, need, problems, profgen, record
from profgen_fleet.companions import CompanionIndex
from profgen_fleet.identities import Identity
from profgen_fleet.store import Entry


def build(folder, *flags):
    """Its two units have `.dwo` files of one name, if they have any. llvm-dwp never ends on GCC's DWARF 5."""
    need("clang-22")
    for index, source in enumerate(["walk.c", "walk_more.c"]):
        (folder / str(index)).mkdir(parents=True)
        command = ["clang-22", "-O2", "-g", *flags, "-c", PROJECT / "tests/programs" / source, "-o", "unit.o"]
        subprocess.run(command, cwd=folder / str(index), check=True)
    subprocess.run(["cc", "0/unit.o", "1/unit.o", "-o", "app"], cwd=folder, check=True)
    return folder / "app"


def count(app, fleet):
    """Gives where its profile is to appear, and the bytes that it is to have."""
    counters = fleet.inputs / "1.counters"
    profgen("convert", record(app, app.with_name("data")), "--binary", app, "--format=counters", "-o", counters)
    return fleet.output / f"{build_of(app)}.prof", profgen("convert", counters, "--binary", app, "-o", "-")


@pytest.mark.parametrize("version", [4, 5])
def test_split_dwarf_is_found_as_dwo_files_or_as_a_package(fleet, run_here, tmp_path, version):
    need("llvm-dwp-22")
    app = build(tmp_path / "build", "-gsplit-dwarf", f"-gdwarf-{version}")
    output, expected = count(app, fleet)
    units = [shutil.move(app.parent / f"{index}/unit.dwo", fleet.builds / f"unit {index}") for index in range(2)]
    subprocess.run(["objcopy", "--only-keep-debug", app, fleet.builds / "symbols"], check=True)
    subprocess.run(["strip", app, "-o", fleet.builds / "app"], check=True)
    summary = run_here(*fleet.arguments(), "--for", fleet.builds / "app")
    assert output.read_bytes() == expected and summary["builds"][0]["percent_carried_over"] > 90

    subprocess.run(["llvm-dwp-22", *units, "-o", tmp_path / "package"], check=True)
    units[1].unlink()
    assert problems(run_here(*fleet.arguments(), code=1)) == [("missing_binary", output.stem)]
    assert output.read_bytes() == expected

    output.unlink()
    for _ in range(2):
        assert problems(run_here(*fleet.arguments(), code=2)) == [("missing_binary", output.stem)]
    shutil.move(tmp_path / "package", fleet.builds)
    run_here(*fleet.arguments())
    assert output.read_bytes() == expected


def test_a_binary_from_debuginfod_gets_its_split_dwarf_from_a_store(fleet, run_here, tmp_path, monkeypatch):
    app = build(tmp_path / "build", "-gsplit-dwarf")
    output, expected = count(app, fleet)
    for index in range(2):
        shutil.move(app.parent / f"{index}/unit.dwo", fleet.builds / f"unit {index}")
    served = tmp_path / "served/buildid" / output.stem / "executable"
    served.parent.mkdir(parents=True)
    app.rename(served)
    monkeypatch.setenv("DEBUGINFOD_URLS", f"file://{tmp_path}/served")
    run_here(*fleet.arguments())
    assert output.read_bytes() == expected

    # A server that is down says nothing of whether it has the program of a recording.
    shutil.move(app.with_name("data"), fleet.inputs)
    monkeypatch.setenv("DEBUGINFOD_URLS", "http://127.0.0.1:9")
    assert [kind for kind, _ in problems(run_here(*fleet.arguments(), code=1))] == ["unreachable_store"]
    assert output.read_bytes() == expected


def test_the_file_of_dwz_is_found(fleet, run_here, tmp_path):
    need("dwz")
    app = build(tmp_path / "build", "-gdwarf-4")
    output, expected = count(app, fleet)
    shutil.copy(app, tmp_path / "twin")
    subprocess.run(["dwz", "-m", fleet.builds / "shared", "-M", "/absent/shared", app, tmp_path / "twin"], check=True)
    shutil.move(app, fleet.builds)
    run_here(*fleet.arguments())
    assert output.read_bytes() == expected


def test_of_files_with_the_same_units_the_nearest_is_taken():
    def companions(location, **units_by_location):
        files = [
            (Entry.of(f"/{name.replace('_', '/')}", 1, 0, ""), Identity(name[-3:], split_units=units))
            for name, units in units_by_location.items()
        ]
        found = CompanionIndex(files).of(Identity("binary", needs_split_units="ab"), location)
        return [file.location for file in found.files()], set(found.missing)

    assert companions("/v2/app", v1_dwp="ab", v2_dwp="ab", v3_dwp="ab") == (["/v2/dwp"], set())
    assert companions("/v2/app", v1_dwp="ab", v2_a_dwo="a", v2_b_dwo="b") == (["/v2/a/dwo", "/v2/b/dwo"], set())
    assert companions("/bin/app", v1_dwp="ac", v2_dwp="ab") == (["/v2/dwp"], set())
    assert companions("/v2/app", v1_dwo="a", v2_dwo="a") == (["/v2/dwo"], {"b"})
