"""The tests run by way of `cargo test --test fleet`, in a network of their own that has only the loopback."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, nullcontext
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from distributed import Client, Security
from profgen_fleet import cli, cluster, retries

PROJECT = Path(__file__).parents[2]
FIXTURES = PROJECT / "tests/fixtures"
JOB = [sys.executable, "-m", "profgen_fleet"]

assert [name for _, name in socket.if_nameindex()] == ["lo"], "run these tests under `unshare -rn`"
os.environ.update(
    PYTHONPATH=str(PROJECT / "python"),
    PYTHONDONTWRITEBYTECODE="1",
    DEBUGINFOD_URLS="",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ENDPOINT_URL="http://127.0.0.1:8333",
    AWS_ACCESS_KEY_ID="tester",
    AWS_SECRET_ACCESS_KEY="secret",
)


def need(tool):
    if not shutil.which(tool):
        assert "PROFGEN_REQUIRE_TOOLS" not in os.environ, f"{tool} is not installed"
        pytest.skip(f"{tool} is not installed")


def profgen(*arguments):
    done = subprocess.run([os.environ["PROFGEN"], *map(str, arguments)], capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def build_of(binary):
    return profgen("identify", binary).split()[0].decode()


def wait_until(condition, seconds=90):
    give_up = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < give_up, "gave up waiting"
        time.sleep(0.02)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(*command, **options):
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@contextmanager
def dask_cluster(port, workers, security=None, **options):
    """Gives the scheduler's address and the workers' processes."""
    protocol = "tls" if security else "tcp"
    address = f"{protocol}://127.0.0.1:{port}"
    local = ["--protocol", protocol, "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--no-nanny", "--nthreads", "1", *local]
    with ExitStack() as stack:
        stack.enter_context(running(sys.executable, "-m", "distributed.cli.dask_scheduler", "--port", port, *local))
        processes = [stack.enter_context(running(*worker, **options)) for _ in range(workers)]
        with Client(address, timeout=60, security=security) as client:
            client.wait_for_workers(workers, timeout=60)
        yield address, processes


@pytest.fixture(scope="session")
def credentials(tmp_path_factory):
    """Makes a key and a certificate, and names them in Dask's settings for all programs that start from now on."""
    security = Security.temporary()
    folder = tmp_path_factory.mktemp("tls")
    (folder / "CERT").write_text(security.tls_client_cert)
    (folder / "KEY").write_text(security.tls_client_key)
    os.environ["DASK_DISTRIBUTED__COMM__TLS__CA_FILE"] = str(folder / "CERT")
    for role in ("CLIENT", "SCHEDULER", "WORKER"):
        for file in ("CERT", "KEY"):
            os.environ[f"DASK_DISTRIBUTED__COMM__TLS__{role}__{file}"] = str(folder / file)
    return security


@pytest.fixture(scope="session")
def scheduler(credentials):
    """Most tests share one cluster, since starting one takes seconds. It speaks only TLS."""
    with dask_cluster(8786, 2, credentials) as (address, _):
        yield address


@pytest.fixture(scope="session")
def client_here():
    with cluster.start(None, downloads=False) as client:
        yield client


@pytest.fixture
def run_here(client_here, monkeypatch, capsys):
    """Runs the job in this process, which is quick, and lets a test stand in for a store. It gives the summary."""
    monkeypatch.setattr(cluster, "connect", lambda *_, **__: nullcontext(client_here))
    monkeypatch.setattr(retries, "FIRST_WAIT", 0.001)
    monkeypatch.setattr(retries, "PATIENCE", 600)

    def run(*arguments, code=0):
        monkeypatch.setattr(sys, "argv", ["profgen-fleet", "--json", "-", *map(str, arguments)])
        status = cli.main()
        printed = capsys.readouterr()
        assert code in (None, status), printed.err
        summary = json.loads(printed.out)
        assert 2 * summary["inputs"]["listed"] == sum(summary["inputs"].values())
        return {**summary, "said": printed.err, "code": status}

    return run


def problems(summary):
    return [(problem["kind"], problem["subject"]) for problem in summary["problems"]]


def record(binary, output):
    profgen("record", "--overhead", "50", "-o", output, binary, "30000")
    return output


@pytest.fixture(scope="session")
def samples(tmp_path_factory):
    """Two different counters files for each of two builds."""
    folder = tmp_path_factory.mktemp("samples")
    made = {}
    for binary in ("walk.dwarf", "walk.probe"):
        made[binary] = []
        for kind in ("flat", "hybrid"):
            trace = FIXTURES / f"{binary}.{kind}.data.gz"
            profgen("convert", trace, "--binary", FIXTURES / binary, "--format=counters", "-o", folder / "counters")
            made[binary].append((folder / "counters").read_bytes())
    return made


class Fleet:
    """A folder of inputs, one of builds, and the job's output."""

    def __init__(self, folder, samples):
        self.samples = samples
        self.inputs, self.builds, self.output = (folder / name for name in ("all inputs", "builds", "profiles"))
        self.inputs.mkdir()
        self.files = {binary: [] for binary in samples}
        self.build = {binary: build_of(FIXTURES / binary) for binary in samples}
        for number, binary in enumerate(samples):
            (self.builds / str(number)).mkdir(parents=True)
            shutil.copy(FIXTURES / binary, self.builds / str(number) / "app")

    def add(self, binary, count, days_ago=0):
        stamp = (datetime.now(UTC) - timedelta(days=days_ago)).strftime("%Y%m%dT%H%M%S.000Z")
        for _ in range(count):
            host = len(self.files[binary])
            self.files[binary].append(self.inputs / f"{binary}_{self.build[binary]}_{stamp}_host{host}.counters")
            self.files[binary][-1].write_bytes(self.samples[binary][host % 3 % 2])

    def arguments(self):
        return [self.inputs, "--binaries", self.builds, "--output", self.output]

    def run(self, *options, code=0):
        return run_job(*self.arguments(), *options, code=code)

    def expected(self, binary, *options):
        return profgen("convert", *self.files[binary], "--binary", FIXTURES / binary, *options, "-o", "-")

    def assert_profile(self, binary, *options, extension="prof"):
        assert (self.output / f"{self.build[binary]}.{extension}").read_bytes() == self.expected(binary, *options)


def run_job(*arguments, code=0):
    """Gives the summary, with what the job said."""
    done = subprocess.run(
        [*JOB, "--json", "-", *map(str, arguments)], capture_output=True, check=False, text=True, timeout=200
    )
    assert done.returncode == code and "Traceback" not in done.stderr, done.stderr
    return {**json.loads(done.stdout), "said": done.stderr}


@pytest.fixture
def fleet(tmp_path, samples):
    return Fleet(tmp_path, samples)
