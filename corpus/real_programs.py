"""Programs of others for `optimize-gains`: how each is fetched, built, trained and timed."""

import json
import random
import shlex
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

from speedups import HERE, run


class Program(NamedTuple):
    name: str
    # A Debian source package, or a crate as NAME@VERSION.
    source: str
    # A shell command that builds from clean with $CC or $CXX. A crate without one is built by cargo.
    build: str | None
    binary: str
    # Shell commands that run $PROFGEN_BINARY. They find their files in $INPUTS and $CORPUS.
    training: str
    timing: str
    # The values of $CC and $CXX.
    compilers: tuple[str, str] = ("clang-22", "clang++-22")
    # Variables for cargo, which stand for lines of the crate's release profile.
    cargo_settings: tuple[tuple[str, str], ...] = ()
    # Whether it is one busy thread, and can run twice at once.
    suits_a_duet: bool = True


GCC = ("gcc", "g++")


def redis(commands: str) -> str:
    """The commands are piped over a socket in the file system, so the client costs little."""
    return (
        'socket=$(mktemp -u); "$PROFGEN_BINARY" --port 0 --unixsocket $socket --save "" >/dev/null & '
        "until [ -S $socket ]; do sleep 0.01; done; "
        f'"$INPUTS/redis-cli" -s $socket --pipe <"$INPUTS/{commands}"; kill $!; wait'
    )


PROGRAMS = [
    Program(
        "SQLite",
        "libsqlite3-sys@0.41.0",
        '$CC -O2 -DSQLITE_THREADSAFE=0 -Isqlite3 "$CORPUS/sqlite-queries.c" sqlite3/sqlite3.c -lm -o queries',
        "queries",
        '"$PROFGEN_BINARY" 30000 1',
        '"$PROFGEN_BINARY" 150000 2',
    ),
    Program(
        "mujs",
        "mujs",
        'make -B -j2 CC="$CC" HAVE_READLINE=no build/release/mujs',
        "build/release/mujs",
        '"$PROFGEN_BINARY" "$CORPUS/mujs-workload.js" 150 1',
        '"$PROFGEN_BINARY" "$CORPUS/mujs-workload.js" 200 2',
    ),
    Program(
        "Redis",
        "redis",
        'make distclean && make -j2 -C src CC="$CC" MALLOC=libc USE_SYSTEMD=no redis-server',
        "src/redis-server",
        redis("training.redis"),
        redis("timing.redis"),
        suits_a_duet=False,
    ),
    Program(
        "astyle",
        "astyle",
        "rm -rf out && cmake -B out -DCMAKE_CXX_FLAGS_RELEASE=-O2 && cmake --build out -j2",
        "out/astyle",
        '"$PROFGEN_BINARY" --style=allman --pad-oper <"$INPUTS/training.c" | cksum',
        '"$PROFGEN_BINARY" --style=google --pad-oper <"$INPUTS/timing.c" | cksum',
    ),
    Program(
        "pulldown-cmark",
        "pulldown-cmark@0.13.6",
        None,
        "pulldown-cmark",
        '"$PROFGEN_BINARY" -T "$INPUTS/training.md" | cksum',
        'for run in $(seq 16); do "$PROFGEN_BINARY" -T "$INPUTS/timing.md"; done | cksum',
    ),
    Program(
        "brotli",
        "brotli@9.1.6",
        None,
        "brotli",
        'head -c 400000 "$INPUTS/training.c" | "$PROFGEN_BINARY" -c | cksum',
        'head -c 500000 "$INPUTS/timing.c" | "$PROFGEN_BINARY" -c | cksum',
    ),
    Program(
        "Lua",
        "lua5.4",
        'make -B -j2 -C src CC="$CC -std=gnu99" SYSCFLAGS=-DLUA_USE_POSIX lua',
        "src/lua",
        '"$PROFGEN_BINARY" "$CORPUS/lua-workload.lua" 40 1',
        '"$PROFGEN_BINARY" "$CORPUS/lua-workload.lua" 60 2',
        compilers=GCC,
    ),
    Program(
        "bzip2",
        "bzip2",
        'make -B -j2 CC="$CC" bzip2',
        "bzip2",
        '"$PROFGEN_BINARY" <"$INPUTS/training.c" | cksum',
        '"$PROFGEN_BINARY" <"$INPUTS/timing.c" | cksum',
        compilers=GCC,
    ),
    Program(
        "minifier",
        "minifier@0.3.6",
        None,
        "minifier",
        'copy=$(mktemp -d); cp "$INPUTS/training.js" $copy/a.js; "$PROFGEN_BINARY" $copy/a.js >/dev/null; '
        "cat $copy/a.min.js | cksum; rm -r $copy",
        'copy=$(mktemp -d); cp "$INPUTS/timing.js" $copy/a.js; "$PROFGEN_BINARY" $copy/a.js >/dev/null; '
        "cat $copy/a.min.js | cksum; rm -r $copy",
    ),
    Program(
        "zopfli",
        "zopfli@0.8.2",
        None,
        "zopfli",
        'copy=$(mktemp -d); head -c 200000 "$INPUTS/training.c" >$copy/a; "$PROFGEN_BINARY" $copy/a; '
        "cksum <$copy/a.gz; rm -r $copy",
        'copy=$(mktemp -d); head -c 300000 "$INPUTS/timing.c" >$copy/a; "$PROFGEN_BINARY" $copy/a; '
        "cksum <$copy/a.gz; rm -r $copy",
        cargo_settings=(("CARGO_PROFILE_RELEASE_LTO", "fat"),),
    ),
]


def on(binary: Path, command: str) -> list[str]:
    return ["sh", "-c", f"PROFGEN_BINARY={shlex.quote(str(binary))}; {command}"]


def optimize_words(program: Program, output: Path, kept: Path, *options: object) -> list[object]:
    """The arguments with which profgen optimizes the program, in its source's folder."""
    common = ["optimize", "-o", output, "--keep-in", kept, *options]
    if program.build:
        return [*common, "--build", program.build, "--binary", program.binary, "--", "sh", "-c", program.training]
    return ["cargo", *common, "--bin", program.binary, "--workload", program.training]


def plain_build(program: Program, kept: Path) -> Path:
    return kept / "work/latest/01-plain/finished" / Path(program.binary).name


def fetch(source: str, folder: Path) -> None:
    """A Debian package comes without Debian's patches, which would have it use the system's libraries."""
    with tempfile.TemporaryDirectory() as scratch:
        if "@" not in source:
            run("apt-get", "source", "--download-only", source, cwd=scratch)
            run("dpkg-source", "--extract", "--skip-patches", next(Path(scratch).glob("*.dsc")), folder, cwd=scratch)
            return
        run("cargo", "init", "--name", "fetching", cwd=scratch)
        run("cargo", "add", source.replace("@", "@="), cwd=scratch)
        packages = json.loads(run("cargo", "metadata", "--format-version", 1, cwd=scratch).stdout)["packages"]
        manifest = next(package["manifest_path"] for package in packages if package["id"].endswith(f"#{source}"))
        shutil.copytree(Path(manifest).parent, folder)


def redis_commands(seed: int) -> str:
    draw = random.Random(seed)
    forms = [
        *["GET key:{0}"] * 4,
        *["SET key:{0} value-{1}"] * 2,
        "INCR counter:{1}",
        "LPUSH list:{1} {0}",
        "RPOP list:{1}",
        "HSET hash:{1} field{2} {0}",
        "SADD set:{1} {2}",
        "ZADD ranks:{1} {0} member{2}",
        "ZRANGE ranks:{1} 0 4",
    ]
    commands = []
    for _ in range(700_000):
        words = draw.choice(forms).format(draw.randrange(20_000), draw.randrange(500), draw.randrange(30)).split()
        commands.append(f"*{len(words)}\r\n" + "".join(f"${len(word)}\r\n{word}\r\n" for word in words))
    return "".join(commands)


def make_inputs(work: Path, inputs: Path, with_client: bool) -> None:
    """The texts for training and for timing come from different projects."""

    def join(name: str, files: list[Path], size: int) -> None:
        if (inputs / name).exists():
            return
        text = b"\n".join(file.read_bytes() for file in sorted(files))
        repeated = (text * (size // len(text) + 1))[:size]
        (inputs / name).write_bytes(repeated.rpartition(b"\n}\n" if name.endswith((".c", ".js")) else b"\n")[0])

    join("training.c", [work / "SQLite/sqlite3/sqlite3.c"], 3_000_000)
    join("timing.c", list(work.glob("Redis/src/*.c")), 3_000_000)
    join("training.md", list(HERE.parent.glob("docs/*.md")), 40_000_000)
    join("timing.md", [*work.glob("Redis/**/*.md"), *work.glob("brotli/*.md")], 5_000_000)
    join("training.js", [HERE / "mujs-workload.js"], 10_000_000)
    join("timing.js", list(HERE.parent.glob("src/report/html/*.js")), 15_000_000)
    if not with_client or (inputs / "redis-cli").exists():
        return
    (inputs / "training.redis").write_text(redis_commands(seed=1))
    (inputs / "timing.redis").write_text(redis_commands(seed=2))
    run("make", "-j2", "-C", work / "Redis/src", "MALLOC=libc", "USE_SYSTEMD=no", "OPTIMIZATION=-O1", "redis-cli")
    shutil.copy(work / "Redis/src/redis-cli", inputs)
