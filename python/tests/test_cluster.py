"""Who may talk to the job's own cluster, and how large that is."""

import asyncio
import os
import shlex
import ssl
import stat
import tempfile

import psutil
import pytest
from conftest import JOB, running, wait_until
from distributed.comm import connect
from profgen_fleet import cluster
from profgen_fleet.resources import Resources, groups_of

GIB = 1 << 30


async def is_answered(address, context, timeout=1):
    """Asks a scheduler, a worker or its nanny who it is."""
    try:
        connection = await connect(address, timeout=timeout, ssl_context=context)
        await connection.write({"op": "identity"})
        answer = await connection.read()
        await connection.close()
    except OSError:
        return False
    return "type" in answer


async def serves_http(port):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(b"GET /health HTTP/1.0\r\n\r\n")
    try:
        return (await reader.read(4)) == b"HTTP"
    except OSError:
        return False
    finally:
        writer.close()


def trusting_any_server(context):
    """So it is the server that refuses, if one does."""
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return context


def test_a_client_without_the_jobs_key_is_refused(fleet, scheduler, credentials, tmp_path):
    waiting, gate = tmp_path / "waiting", tmp_path / "gated-profgen"
    gate.write_text(
        f"""#!/bin/sh
        mkdir {shlex.quote(str(waiting))} && until [ -e {shlex.quote(str(waiting))}/over ]; do sleep 0.05; done
        exec {shlex.quote(os.environ["PROFGEN"])} "$@"
        """
    )
    gate.chmod(0o755)
    fleet.add("walk.dwarf", 2)
    without_key = trusting_any_server(ssl.create_default_context())
    with_another_key = trusting_any_server(credentials.get_connection_args("client")["ssl_context"])

    async def answers(ports):
        ways = [("tcp", None), ("tls", without_key), ("tls", with_another_key)]
        tries = [is_answered(f"{protocol}://127.0.0.1:{port}", context) for port in ports for protocol, context in ways]
        return await asyncio.gather(*tries, *map(serves_http, ports))

    with running(*JOB, *fleet.arguments(), "--workers", 1, env={**os.environ, "PROFGEN": str(gate)}) as job:
        try:
            wait_until(waiting.exists)
            family = {job.pid, *(child.pid for child in psutil.Process(job.pid).children(recursive=True))}
            listening = [it.laddr for it in psutil.net_connections() if it.status == "LISTEN" and it.pid in family]
            # These are the scheduler, the worker and its nanny.
            assert [address.ip for address in listening] == ["127.0.0.1"] * 3
            assert not any(asyncio.run(answers([address.port for address in listening])))
            # The same question is answered by the cluster that this key is for.
            assert asyncio.run(is_answered(scheduler, with_another_key, timeout=60))
        finally:
            waiting.mkdir(exist_ok=True)
            (waiting / "over").touch()
        assert job.wait(timeout=100) == 0
    fleet.assert_profile("walk.dwarf")


def test_a_scheduler_with_tls_needs_certificates():
    with pytest.raises(ValueError, match="distributed.comm.tls.ca-file"), cluster.join("tls://127.0.0.1:9"):
        pass


def test_workers_get_a_folder_that_no_other_user_can_change(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with cluster.dask.config.set({"temporary-directory": None}):
        with cluster.private_folder() as first:
            assert stat.S_IMODE(os.stat(first).st_mode) == 0o700
        os.chmod(first, 0o777)
        with cluster.private_folder() as second:
            assert second != first and stat.S_IMODE(os.stat(second).st_mode) == 0o700


def within(tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text.replace("ROOT", str(tmp_path)) + "\n")
    return Resources(64, 256 * GIB).within(groups_of(tmp_path))


def test_the_least_limits_of_all_groups_above_count(tmp_path):
    files = {
        "cgroup": "0::/batch.slice/job.service",
        "mountinfo": r"30 1 0:26 / ROOT/all\040groups rw shared:4 - cgroup2 cgroup2 rw",
        "all groups/batch.slice/cpu.max": "250000 100000",
        "all groups/batch.slice/memory.max": str(8 * GIB),
        "all groups/batch.slice/job.service/cpu.max": "max 100000",
        "all groups/batch.slice/job.service/memory.max": "max",
        "all groups/batch.slice/job.service/memory.high": str(6 * GIB),
        "all groups/other.slice/memory.max": "4096",
    }
    assert within(tmp_path, files) == Resources(3, 6 * GIB)


def test_groups_of_version_1_count_inside_a_container(tmp_path):
    files = {
        "cgroup": "4:memory:/docker/a/job\n2:cpu,cpuacct:/docker/a\n0::/",
        "mountinfo": "30 1 0:26 /docker/a ROOT/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
        "31 1 0:27 /docker/a ROOT/memory rw - cgroup cgroup rw,memory",
        "cpu/cpu.cfs_quota_us": "50000",
        "cpu/cpu.cfs_period_us": "100000",
        "memory/memory.limit_in_bytes": "9223372036854771712",
        "memory/job/memory.limit_in_bytes": str(GIB),
    }
    assert within(tmp_path, files) == Resources(1, GIB)
    assert within(tmp_path, {"cpu/cpu.cfs_quota_us": "-1"}) == Resources(64, GIB)


def test_there_are_as_many_workers_as_have_a_processor_and_half_a_gibibyte():
    for processors, memory, workers in [(64, 2 * GIB, 4), (3, 6 * GIB, 3), (8, GIB // 4, 1)]:
        resources = Resources(processors, memory)
        assert resources.workers() == workers and resources.memory_of_each(workers) == memory // workers
