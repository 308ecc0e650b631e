"""What a run did. Scripts rely on the fields, which are those of its JSON."""

from dataclasses import dataclass, field
from typing import Literal

ProblemKind = Literal["damaged_input", "missing_binary", "unreachable_store", "no_profile", "failed_task"]


@dataclass(frozen=True)
class Problem:
    kind: ProblemKind
    # This is a location or a build.
    subject: str
    message: str


@dataclass
class InputCounts:
    """The inputs that were listed are the sum of the others."""

    listed: int = 0
    too_old: int = 0
    of_other_programs: int = 0
    read: int = 0
    read_before: int = 0
    failed: int = 0


@dataclass
class BuildResult:
    build: str
    name: str
    outputs: list[str] = field(default_factory=list)
    # Whether the outputs are those of an earlier run, which had the same inputs and options.
    unchanged: bool = False
    percent_in_profile: float | None = None
    # The rest of the work by the causes of `profgen convert --stats-json`, the greatest first.
    percent_lost: dict[str, float] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    percent_carried_over: float | None = None


@dataclass
class Summary:
    inputs: InputCounts = field(default_factory=InputCounts)
    builds: list[BuildResult] = field(default_factory=list)
    # The profile for the next release, and the builds that it is made of.
    release: str | None = None
    release_builds: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    def exit_code(self) -> int:
        if not any(build.outputs for build in self.builds):
            return 1
        return 2 if self.problems else 0
