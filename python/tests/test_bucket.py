"""The job on a scheduler with three workers and a real S3 server, while processes are killed."""

import json
import os
import shlex
import signal

import fsspec
import pytest
from conftest import JOB, dask_cluster, is_listening, need, run_job, running, wait_until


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


def test_a_store_that_does_not_answer_is_named(fleet, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:9")
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    fleet.add("walk.dwarf", 2)
    summary = run_job("s3://fleet/counters", *fleet.arguments(), "--workers", 1, code=2)
    assert [(it["kind"], it["subject"]) for it in summary["problems"]] == [("unreachable_store", "s3://fleet/counters")]
    assert "127.0.0.1:9" in summary["said"]
    fleet.assert_profile("walk.dwarf")
