"""The command line: options, messages and exit codes."""

import argparse
import json
import os
import re
import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, NoReturn

from .summary import Problem, Summary

if TYPE_CHECKING:
    from .job import Settings

FORMATS = ["extbinary", "binary", "text", "gcc", "bolt", "propeller", "counters"]
NO_PROFILES = FORMATS[-3:]
SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
# The summary names this many problems of a kind. The JSON has them all.
MOST_NAMED = 20


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """argparse would exit with 2, which here says that profiles were written."""
        self.exit(1, f"{self.prog}: error: {printable(message)}; --help lists the options\n")


def age(text: str) -> float:
    parts = re.fullmatch(r"(\d+(?:\.\d+)?)([smhdw])", text)
    if not parts:
        raise argparse.ArgumentTypeError("expected a number and a unit, such as 7d, 12h or 30m")
    return float(parts[1]) * SECONDS[parts[2]]


def worker_count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError("expected a whole number above 0")
    return int(text)


def parser() -> Parser:
    options = Parser(
        prog="profgen-fleet",
        description="Makes a profile for each build from a fleet's counters files and recordings.",
        epilog="Options after -- go to `profgen convert`; write each with its value, as in --gcov-version=3. "
        "The exit code is 0 if all went well, 2 if there are profiles and problems, and 1 if there is no profile.",
    )
    add = options.add_argument
    add("inputs", nargs="+", metavar="INPUT", help="a folder or a bucket's URL, with counters files or recordings")
    add("--output", "-o", required=True, help="the folder or URL for the profiles, which are named BUILD.prof")
    add("--binaries", action="append", default=[], help="a folder or URL with the builds, or a debuginfod server")
    add("--since", type=age, metavar="AGE", help="use only inputs of at most this age, such as 7d")
    add("--name", action="append", default=[], help="use only the programs of this name, which may hold * and ?")
    add("--format", choices=FORMATS, default=FORMATS[0], help="the outputs' format (default: %(default)s)")
    add("--for", dest="release", metavar="BINARY", help="also merge the profiles into one for this newer build")
    add("--scheduler", metavar="ADDRESS", help="use this Dask cluster, and do not start one")
    add("--workers", type=worker_count, metavar="N", help="start this many worker processes")
    add("--state", help="where to keep sums for later runs (default: OUTPUT/.profgen)")
    add("--json", metavar="FILE", help="write the summary as JSON there too; - is standard output")
    return options


def settings_of(options: argparse.Namespace, convert_options: list[str]) -> "Settings":
    from .job import Settings
    from .store import locate

    servers = [place for place in options.binaries if place.startswith(("http://", "https://"))]
    output = locate(options.output)
    return Settings(
        inputs=[locate(place) for place in options.inputs],
        binary_stores=[locate(place) for place in options.binaries if place not in servers],
        debuginfod_urls=" ".join([*servers, *os.environ.get("DEBUGINFOD_URLS", "").split()]),
        output=output,
        state=locate(options.state) if options.state else f"{output}/.profgen",
        max_age=options.since,
        names=options.name,
        convert_options=[f"--format={options.format}", *convert_options],
        release=options.release and locate(options.release),
    )


def main() -> int:
    words = sys.argv[1:]
    end = words.index("--") if "--" in words else len(words)
    options = parser().parse_args(words[:end])
    if options.release and options.format in NO_PROFILES:
        parser().error(f"--format={options.format} holds addresses, which --for cannot carry to another build")
    try:
        # These are slow to load, and a mistake in the options need not wait for them.
        from .cluster import connect
        from .job import Job
        from .store import StoreError, is_local, locate, write
    except ModuleNotFoundError as error:
        say(f"profgen-fleet: error: {error.name} is not installed; run `pip install .` in profgen's source")
        return 1

    settings = settings_of(options, words[end + 1 :])
    if settings.output in settings.inputs:
        parser().error("the output is also an input; give it a folder of its own")
    summary = Summary()
    try:
        downloads = not all(map(is_local, settings.inputs))
        with connect(options.scheduler, options.workers, downloads=downloads) as client:
            Job(settings, client, summary).run()
    except StoreError as error:
        summary.problems.append(Problem("unreachable_store", error.location, str(error)))
    except (OSError, RuntimeError, ValueError) as error:
        summary.problems.append(Problem("failed_task", options.scheduler or "the cluster", str(error)))
    except KeyboardInterrupt:
        say("profgen-fleet: stopped; the next run goes on from here")
        return 130

    summary.problems.sort(key=lambda problem: (problem.kind, problem.subject))
    print_summary(summary)
    text = json.dumps(asdict(summary), indent=2) + "\n"
    try:
        if options.json == "-":
            sys.stdout.write(text)
        elif options.json:
            write(locate(options.json), text.encode())
    except StoreError as error:
        say(f"profgen-fleet: error: {error}")
        return 1
    return summary.exit_code()


def printable(text: str) -> str:
    """Names come from the fleet's files, and must not steer the terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def say(text: str) -> None:
    print(printable(text), file=sys.stderr)


def print_summary(summary: Summary) -> None:
    counts = {name.replace("_", " "): count for name, count in asdict(summary.inputs).items() if count}
    say("inputs: " + (", ".join(f"{count:,} {name}" for name, count in counts.items()) or "none"))
    for build in summary.builds:
        if not build.outputs:
            continue
        carried = "" if build.percent_carried_over is None else f", {build.percent_carried_over:.1f}% carried over"
        verb = "kept" if build.unchanged else "wrote"
        say(
            f"{verb} {build.outputs[0]} for {build.name}: {build.percent_in_profile:.1f}% of the recorded work{carried}"
        )
        lost = [f"{share:.1f}% {cause}" for cause, share in build.percent_lost.items() if share >= 0.05]
        if lost:
            say(f"  the rest: {', '.join(lost)}")
        for warning in build.warnings:
            say(f"  warning: {warning}")
    if summary.release:
        say(f"wrote {summary.release}, merged from {len(summary.release_builds)} of those")
    for kind in sorted({problem.kind for problem in summary.problems}):
        problems = [problem for problem in summary.problems if problem.kind == kind]
        for problem in problems[:MOST_NAMED]:
            say(f"{kind.replace('_', ' ')}: {problem.message}")
        if len(problems) > MOST_NAMED:
            say(f"{kind.replace('_', ' ')}: {len(problems) - MOST_NAMED:,} more, which --json lists")
    if summary.exit_code() == 1:
        hint = ", since no input is of that age and name; check the inputs, --since and --name"
        if summary.problems:
            hint = ", and the earlier ones are as they were; mend what is named above, and run the job again"
        say(f"profgen-fleet: error: no profile was written{hint}")
    elif summary.problems:
        say("profgen-fleet: some profiles lack an input or were not written, as is said above")
