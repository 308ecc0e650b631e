"""The traces and the option sets that `compare` and `check-account` go through."""

FORMATS = ["--format=text", "--format=extbinary"]
SHAPES = [
    "--skip-symbolization",
    "--ignore-stack-samples",
    "--csspgo-preinliner=0",
    "--gen-cs-nested-profile=0",
    "--csspgo-preinliner=0 --csprof-merge-cold-context=0",
    "--trim-cold-profile",
    "--csprof-max-context-depth=3 --csprof-max-unsymbolized-context-depth=2 --compress-recursion=1",
    "--profile-summary-cutoff-hot=900000 --profile-summary-cutoff-cold=990000 --sample-profile-hot-inline-threshold=5",
]
FLAT_BY_LINES = ["workload.dwarf.flat", "workload.dwarf.flat-long", "ceph-osd.flat"]
TRACES = FLAT_BY_LINES + [
    f"workload.{kind}{length}" for length in ("", "-long") for kind in ("dwarf.hybrid", "probe.flat", "probe.hybrid")
]


def option_sets(trace: str) -> list[str]:
    return FORMATS + ([] if trace in FLAT_BY_LINES else [f"--format=text {shape}" for shape in SHAPES])
