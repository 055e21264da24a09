"""Starts a server on loopback, and streams answers from it."""

import json
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, NamedTuple

Json = dict[str, Any]


class Server(NamedTuple):
    port: int
    pid: int

    def connect(self) -> HTTPConnection:
        return HTTPConnection("127.0.0.1", self.port, timeout=600)

    def is_healthy(self) -> bool:
        connection = self.connect()
        try:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        except OSError:
            return False
        finally:
            connection.close()

    def resident_megabytes(self) -> float:
        return int(Path(f"/proc/{self.pid}/status").read_text().split("VmRSS:")[1].split()[0]) / 1000

    def chunks(self, path: str, request: Json) -> Iterator[Json]:
        """Closing the iterator hangs up."""
        connection = self.connect()
        try:
            body = json.dumps(request | {"stream": True})
            connection.request("POST", path, body, {"content-type": "application/json"})
            response = connection.getresponse()
            assert response.status == 200, response.read()
            yield from (json.loads(line[6:]) for line in response if line.startswith(b"data: {"))
        finally:
            connection.close()


@contextmanager
def running(command: list[str]) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    process = subprocess.Popen([*command, "--port", str(port)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        server = Server(port, process.pid)
        while not server.is_healthy():
            assert process.poll() is None, f"{command} has ended"
            time.sleep(0.05)
        yield server
    finally:
        process.kill()
        process.wait()
