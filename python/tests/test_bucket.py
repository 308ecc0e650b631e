"""The job on a real S3 server, while processes are killed and requests fail."""

import http.client
import http.server
import json
import os
import re
import shlex
import shutil
import signal
import threading
from collections import defaultdict
from contextlib import closing

import fsspec
import pytest
from conftest import JOB, dask_cluster, is_listening, need, problems, run_job, running, wait_until


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    need("weed")
    folder = tmp_path_factory.mktemp("weed")
    credentials = [{"accessKey": os.environ["AWS_ACCESS_KEY_ID"], "secretKey": os.environ["AWS_SECRET_ACCESS_KEY"]}]
    identities = [{"name": "tester", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]}]
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    options = ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-volume.max=100", "-s3"]
    with running("weed", "server", f"-dir={folder}", *options, "-s3.config=s3.json", cwd=folder):
        wait_until(lambda: is_listening(8333))
        system = fsspec.filesystem("s3", use_listings_cache=False)
        system.mkdir("fleet")
        yield system


@pytest.fixture
def gate(tmp_path):
    """A profgen that, while the file `closed` exists, notes its worker and waits before it counts the second build."""
    script = tmp_path / "gated-profgen"
    script.write_text(
        f"""#!/bin/sh
        closed={shlex.quote(str(tmp_path / "closed"))}
        if [ "$1" = convert ] && grep -qs walk.probe 0.input; then
          while [ -e "$closed" ]; do echo $PPID >"$closed.part" && mv "$closed.part" "$closed.worker"; sleep 0.05; done
        fi
        exec {shlex.quote(os.environ["PROFGEN"])} "$@"
        """
    )
    script.chmod(0o755)
    return script


def test_the_profiles_are_right_whoever_is_killed(fleet, bucket, gate):
    closed, waiting_worker = gate.with_name("closed"), gate.with_name("closed.worker")
    arguments = [
        "s3://fleet/counters",
        "--binaries",
        "s3://fleet/builds",
        "--since",
        "7d",
        "--output",
        "s3://fleet/profiles",
    ]
    bucket.put(f"{fleet.builds}/", "fleet/builds", recursive=True)

    def upload_more():
        fleet.add("walk.dwarf", 30)
        fleet.add("walk.probe", 30)
        bucket.put([str(files[index]) for files in fleet.files.values() for index in range(-30, 0)], "fleet/counters/")
        waiting_worker.unlink(missing_ok=True)
        closed.touch()

    def assert_profiles():
        for binary, build in fleet.build.items():
            assert bucket.cat_file(f"fleet/profiles/{build}.prof") == fleet.expected(binary)

    with dask_cluster(8790, 3, env={**os.environ, "PROFGEN": str(gate)}) as (address, _):
        arguments += ["--scheduler", address]
        upload_more()
        with running(*JOB, *arguments) as job:
            wait_until(waiting_worker.exists)
            os.kill(int(waiting_worker.read_text()), signal.SIGKILL)
            closed.unlink()
            assert job.wait(timeout=100) == 0
        assert_profiles()

        upload_more()
        with running(*JOB, *arguments) as job:
            wait_until(
                lambda: waiting_worker.exists() and len(bucket.glob("fleet/profiles/.profgen/parts/*.json")) == 3
            )
        closed.unlink()
        assert run_job(*arguments)["inputs"]["read"] <= 30
        assert_profiles()


class Proxy(http.server.ThreadingHTTPServer):
    """Stands before the S3 server. `fault` is given each request, and returns what is to go wrong with it, if anything."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), ProxyHandler)
        self.fault = lambda request: None


class ProxyHandler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = self.server.fault(f"{self.command} {self.path}")
        self.close_connection = True
        if fault == "hang up":
            return
        if fault:
            status, code = fault
            contents = f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode()
            headers = [("Content-Length", len(contents))]
        else:
            with closing(http.client.HTTPConnection("127.0.0.1", 8333)) as server:
                server.request(self.command, self.path, body, dict(self.headers))
                answer = server.getresponse()
                status, contents = answer.status, answer.read()
                headers = [header for header in answer.getheaders() if header[0] != "Transfer-Encoding"]
        self.send_response_only(status)
        for header in [*headers, ("Connection", "close")]:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else contents)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward


@pytest.fixture
def proxy(bucket, monkeypatch):
    with Proxy() as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        # The library's own retries would hide whether the job has any.
        monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
        monkeypatch.setattr(type(bucket), "retries", 1)
        monkeypatch.setattr(type(bucket), "cachable", False)
        type(bucket).clear_instance_cache()
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def test_failures_that_pass_are_retried_and_others_replace_nothing(fleet, bucket, proxy, run_here):
    fleet.add("walk.dwarf", 3)
    bucket.put(list(map(str, fleet.files["walk.dwarf"])), "fleet/more/")
    fleet.add("walk.dwarf", 2)
    for uploaded in fleet.files["walk.dwarf"][:3]:
        uploaded.rename(fleet.inputs.parent / uploaded.name)
    fleet.files["walk.dwarf"][:3] = sorted(fleet.inputs.parent.glob("*.counters"))
    arguments = ["s3://fleet/more", *fleet.arguments()]

    # The listing and each download fail in all these ways first.
    passing = [(500, "InternalError"), "hang up", (503, "ServiceUnavailable"), (400, "RequestTimeout")]
    faults = defaultdict(lambda: list(passing))
    is_spared = re.compile("HEAD|.*max-keys=1\\b").match
    proxy.fault = lambda request: None if is_spared(request) or not faults[request] else faults[request].pop()
    run_here(*arguments)
    assert len(faults) >= 4 and not any(faults.values())
    fleet.assert_profile("walk.dwarf")

    shutil.rmtree(fleet.output / ".profgen")
    refused = []
    proxy.fault = lambda request: (refused.append(request) or (403, "AccessDenied")) if "host1" in request else None
    assert run_here(*arguments, code=1)["inputs"]["failed"] == 1 and len(refused) == 1
    fleet.assert_profile("walk.dwarf")

    proxy.fault = lambda request: "hang up" if "host1" in request else None
    assert [kind for kind, _ in problems(run_here(*arguments, code=1))] == ["unreachable_store"]
    fleet.assert_profile("walk.dwarf")


def test_a_store_that_does_not_answer_is_named(fleet, monkeypatch, run_here):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:9")
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    fsspec.get_filesystem_class("s3").clear_instance_cache()
    fleet.add("walk.dwarf", 2)
    summary = run_here("s3://fleet/counters", *fleet.arguments(), code=1)
    assert problems(summary) == [("unreachable_store", "s3://fleet/counters")]
    assert "127.0.0.1:9" in summary["said"] and not list(fleet.output.glob("*.prof"))
