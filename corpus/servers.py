"""memcached, PostgreSQL and nginx on the loopback, each with a client that waits for every answer."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

# Makes one request, and returns when it is answered.
Client = Callable[[], None]
USER = "nobody"


class Exchange(NamedTuple):
    request: bytes
    end_of_answer: bytes

    def make(self, connection: socket.socket) -> None:
        connection.sendall(self.request)
        answer = b""
        while not answer.endswith(self.end_of_answer):
            piece = connection.recv(1 << 16)
            if not piece:
                raise ConnectionError(answer)
            answer += piece


class Server(NamedTuple):
    process: int
    port: int
    greeting: Exchange
    usual: Exchange

    def connect(self) -> Client:
        connection = socket.create_connection(("127.0.0.1", self.port))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.greeting.make(connection)
        return lambda: self.usual.make(connection)

    def processes(self) -> list[int]:
        children = Path(f"/proc/{self.process}/task/{self.process}/children").read_text()
        return [self.process, *map(int, children.split())]

    def threads(self) -> list[Path]:
        return [thread for process in self.processes() for thread in Path(f"/proc/{process}/task").iterdir()]

    def pin(self, processor: int) -> None:
        for thread in self.threads():
            os.sched_setaffinity(int(thread.name), {processor})

    def nanoseconds_for(self, requests: int, client: Client) -> int:
        """The processor time that all of the server's threads use for so many requests."""
        files = [thread / "schedstat" for thread in self.threads()]
        before = sum(int(file.read_text().split()[0]) for file in files)
        for _ in range(requests):
            client()
        return sum(int(file.read_text().split()[0]) for file in files) - before


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def folder() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as path:
        shutil.chown(path, USER)
        yield path


@contextmanager
def serving(command: Sequence[str], port: int, greeting: Exchange, usual: Exchange) -> Iterator[Server]:
    with subprocess.Popen(command, user=USER, cwd="/", stderr=subprocess.DEVNULL) as process:
        try:
            server = Server(process.pid, port, greeting, usual)
            give_up = time.monotonic() + 30
            while not is_up(server):
                if time.monotonic() > give_up:
                    sys.exit(f"{' '.join(command)} did not start")
            time.sleep(0.5)
            yield server
        finally:
            # PostgreSQL waits for its clients after SIGTERM.
            process.send_signal(signal.SIGINT)


def is_up(server: Server) -> bool:
    try:
        server.connect()
    except ConnectionError:
        time.sleep(0.1)
        return False
    return True


@contextmanager
def memcached() -> Iterator[Server]:
    port = free_port()
    store = Exchange(b"set key 0 0 100\r\n" + b"x" * 100 + b"\r\n", b"STORED\r\n")
    command = ["memcached", "-l", "127.0.0.1", "-p", str(port), "-U", "0"]
    with serving(command, port, store, Exchange(b"get key\r\n", b"END\r\n")) as server:
        yield server


@contextmanager
def postgresql() -> Iterator[Server]:
    """The messages are those of its protocol's version 3, and each answer ends with ReadyForQuery."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    port = free_port()
    ready = b"Z\0\0\0\5I"
    with_length = lambda body: (len(body) + 4).to_bytes(4, "big") + body
    start = Exchange(with_length(b"\0\3\0\0user\0" + USER.encode() + b"\0database\0postgres\0\0"), ready)
    query = Exchange(b"Q" + with_length(b"SELECT relname FROM pg_class WHERE oid = 1259\0"), ready)
    with folder() as data:
        create = [str(programs / "initdb"), "-N", "-A", "trust", data]
        subprocess.run(create, user=USER, cwd="/", capture_output=True, check=True)
        options = ["-D", data, "-h", "127.0.0.1", "-p", str(port), "-k", "", "-c", "autovacuum=off"]
        with serving([str(programs / "postgres"), *options], port, start, query) as server:
            yield server


@contextmanager
def nginx() -> Iterator[Server]:
    port = free_port()
    page = Exchange(b"GET /page HTTP/1.1\r\nHost: localhost\r\n\r\n", b"</html>")
    with folder() as root:
        Path(root, "page").write_text("<html>" + "x" * 600 + "</html>")
        temporary = "".join(f"{kind}_temp_path .; " for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"])
        site = f"server {{ listen 127.0.0.1:{port}; root .; }}"
        http = f"http {{ access_log off; keepalive_requests 1000000000; keepalive_timeout 1h; {temporary}{site} }}"
        Path(root, "nginx.conf").write_text(f"daemon off; pid pid; events {{}} {http}")
        with serving(["nginx", "-p", root, "-c", "nginx.conf", "-e", "stderr"], port, page, page) as server:
            yield server
