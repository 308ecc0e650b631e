"""The job on folders. What it writes must be what `profgen convert` makes of the same files."""

import gzip
import random
import shutil
import subprocess
from urllib.error import HTTPError
from urllib.request import urlopen

from conftest import (
    FIXTURES,
    JOB,
    PROJECT,
    build_of,
    is_listening,
    need,
    problems,
    profgen,
    record,
    running,
    wait_until,
)
from profgen_fleet import parts
from profgen_fleet.binaries import Binaries


def test_its_own_cluster_makes_the_profiles_of_convert(fleet):
    fleet.add("walk.dwarf", 2003)
    fleet.add("walk.probe", 5)
    summary = fleet.run()
    assert summary["inputs"]["read"] == 2008 and "2,008 of 2,008" in summary["said"]
    for build in summary["builds"]:
        assert build["percent_in_profile"] < 100
        assert round(build["percent_in_profile"] + sum(build["percent_lost"].values()), 6) == 100
    fleet.assert_profile("walk.dwarf")
    fleet.assert_profile("walk.probe")


def test_later_runs_read_only_what_is_new_and_follow_the_period(fleet, run_here):
    def counts(*options):
        inputs = run_here(*fleet.arguments(), *options)["inputs"]
        return inputs["read"], inputs["read_before"], inputs["too_old"]

    fleet.add("walk.dwarf", 4, days_ago=9)
    fleet.add("walk.dwarf", 2, days_ago=5)
    assert counts() == (6, 0, 0)
    fleet.add("walk.dwarf", 3)
    assert counts() == (3, 6, 0)
    fleet.assert_profile("walk.dwarf")
    again = run_here(fleet.inputs / ".." / fleet.inputs.name, *fleet.arguments())
    assert again["inputs"]["listed"] == again["inputs"]["read_before"] == 9 and again["builds"][0]["unchanged"]

    assert counts("--since", "7d") == (2, 3, 4)
    del fleet.files["walk.dwarf"][:4]
    fleet.assert_profile("walk.dwarf")

    fleet.files["walk.dwarf"][-1].write_bytes(2 * fleet.samples["walk.dwarf"][0])
    assert counts("--since", "7d") == (3, 2, 4)
    fleet.assert_profile("walk.dwarf")


def test_no_choice_of_parts_has_an_input_twice_or_one_that_is_not_wanted():
    draw = random.Random(1)
    for _ in range(300):
        keys = [str(key) for key in range(12)]
        kept = [parts.Part(draw.sample(keys, draw.randint(1, 4))) for _ in range(10)]
        wanted = draw.sample(keys, 10)
        left = set(wanted)
        chosen = parts.reusable(kept, left, Binaries({}, ""))
        assert sorted([key for part in chosen for key in part.inputs] + list(left)) == sorted(wanted)
        assert not any(left.issuperset(part.inputs) for part in kept)


def test_a_list_of_version_1_is_read():
    part = parts.Part.from_json((FIXTURES / "part.v1.json").read_bytes())
    assert part == parts.Part(["0" * 32, "f" * 32], {"0123abcd": "app"}, ["4567"])


def test_a_list_of_version_2_is_read():
    part = parts.Part.from_json((FIXTURES / "part.v2.json").read_bytes())
    assert part == parts.Part(["0" * 32, "f" * 32], {"0123abcd": "app"}, ["4567"], {"0123abcd": "1" * 32}, "2" * 32)


def test_every_format_and_converts_own_options(fleet, run_here):
    fleet.add("walk.dwarf", 3)
    for form, extension, options in [
        ("gcc", "prof", ["--gcov-version=3"]),
        ("text", "prof", []),
        ("bolt", "preagg", []),
        ("counters", "counters", []),
    ]:
        run_here(*fleet.arguments(), "--format", form, "--", *options)
        fleet.assert_profile("walk.dwarf", f"--format={form}", *options, extension=extension)


def test_problems_are_named_and_spare_the_other_builds(fleet, scheduler):
    fleet.add("walk.dwarf", 20)
    fleet.add("walk.probe", 2)
    damaged = [fleet.files["walk.dwarf"].pop(index) for index in (17, 3)]
    damaged[0].write_bytes(damaged[0].read_bytes()[:-9])
    damaged[1].write_bytes(b"")
    stranger = fleet.inputs / "notes\x1b[2J.txt"
    stranger.write_text("no samples")
    program = fleet.inputs / "program"
    shutil.copy(FIXTURES / "walk.probe", program)
    (fleet.builds / "1").rename(fleet.builds.parent / "later")

    for _ in range(2):
        summary = fleet.run("--scheduler", scheduler, code=2)
        assert problems(summary) == [
            *(("damaged_input", str(path)) for path in sorted([*damaged, stranger, program])),
            ("missing_binary", fleet.build["walk.probe"]),
        ]
        assert damaged[0].name in summary["said"] and "\x1b" not in summary["said"]
        fleet.assert_profile("walk.dwarf")

    (fleet.builds.parent / "later").rename(fleet.builds / "1")
    assert fleet.run("--scheduler", scheduler, "--name", "*.probe", code=2)["inputs"]["of_other_programs"] == 20
    fleet.assert_profile("walk.probe")


def test_nothing_to_do_and_mistakes_exit_with_1(fleet, scheduler):
    assert "no profile was written" in fleet.run("--scheduler", scheduler, code=1)["said"]
    assert problems(fleet.run("--scheduler", scheduler, "--for", "/absent", code=1)) == [
        ("unreachable_store", "/absent")
    ]
    for options, message in [(["--since", "7"], "such as 7d"), (["--for", "app", "--format", "bolt"], "--for")]:
        done = subprocess.run([*JOB, *fleet.arguments(), *options], capture_output=True, check=False, text=True)
        assert done.returncode == 1 and message in done.stderr


def build(source, output, *flags):
    output.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(
        ["cc", "-O2", "-g", *flags, source, PROJECT / "tests/programs/walk_more.c", "-o", output], check=True
    )
    return output


def test_recordings_of_a_stripped_binary_wait_for_it_and_then_count(fleet, scheduler, tmp_path):
    app = build(PROJECT / "tests/programs/walk.c", tmp_path / "host" / "app")
    recordings = [record(app, fleet.inputs / f"{number}.data") for number in range(2)]
    expected = profgen("convert", *recordings, "--binary", app, "-o", "-")
    recordings[1].write_bytes(gzip.compress(recordings[1].read_bytes()))
    output = fleet.output / f"{build_of(app)}.prof"
    app = app.rename(tmp_path / "app")

    assert [kind for kind, _ in problems(fleet.run("--scheduler", scheduler, code=1))] == ["missing_binary"] * 2
    subprocess.run(["objcopy", "--only-keep-debug", app, fleet.builds / "symbols"], check=True)
    subprocess.run(["strip", app, "-o", fleet.builds / "stripped"], check=True)
    fleet.run("--scheduler", scheduler)
    assert output.read_bytes() == expected


def test_older_builds_are_carried_over_to_the_release_from_debuginfod(fleet, scheduler, tmp_path):
    need("debuginfod")
    source = (PROJECT / "tests/programs/walk.c").read_text()
    builds = []
    for version in range(3):
        (tmp_path / "walk.c").write_text(source.replace("  switch (", "\n" * 3 * version + "  switch ("))
        builds.append(
            build(tmp_path / "walk.c", tmp_path / f"v{version}" / "app", f"-Wl,--build-id=0x0{version}aabbcc")
        )
    *old, new = builds
    remapped = []
    for version, app in enumerate(old):
        counters = fleet.inputs / f"{version}"
        profgen("convert", record(app, tmp_path / "data"), "--format=counters", "-o", counters)
        profgen("convert", counters, "-o", tmp_path / "old.prof")
        remapped.append(tmp_path / f"{version}.prof")
        profgen("remap", tmp_path / "old.prof", "--from", app, "--to", new, "-o", remapped[-1])
        (tmp_path / "served").mkdir(exist_ok=True)
        shutil.move(app, tmp_path / "served" / str(version))
    fleet.add("walk.dwarf", 1)

    with running("debuginfod", "-p", 8002, "-d", ":memory:", "-F", tmp_path / "served"):
        wait_until(lambda: is_listening(8002) and has_both_builds())
        summary = fleet.run("--scheduler", scheduler, "--binaries", "http://127.0.0.1:8002", "--for", new)
    assert summary["release_builds"] == ["00aabbcc", "01aabbcc"]
    assert (fleet.output / "app.prof").read_bytes() == profgen("merge", *remapped, "-o", "-")


def has_both_builds():
    try:
        return all(urlopen(f"http://127.0.0.1:8002/buildid/0{version}aabbcc/executable") for version in range(2))
    except HTTPError:
        return False
