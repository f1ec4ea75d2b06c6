"""Runs a server on loopback, sends it load, and measures it."""

import contextlib
import http.client
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import urlencode
from xml.etree import ElementTree

from workload import Request

MEGABYTE = 1_000_000
MEMORY_LIMIT_MB = 1500
PATIENCE_SECONDS = 900


def expect(condition: bool, failure: str) -> None:
    if not condition:
        raise SystemExit(failure)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def wait_until(what: str, check: Callable[[], bool], pause: float = 0.01) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        with contextlib.suppress(OSError, http.client.HTTPException):
            if check():
                return
        if time.monotonic() > deadline:
            raise SystemExit(f"gave up waiting for {what}")
        time.sleep(pause)


def get(port: int, path: str, headers: dict[str, str] | None = None, method: str = "GET") -> tuple[int, bytes]:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request(method, path, headers=headers or {})
        response = connection.getresponse()
        return response.status, response.read()


def export_headers(request: Request) -> dict[str, str]:
    return {"Content-Type": "application/x-protobuf", "X-Spanledger-Project": request.project}


def send(
    port: int, requests: Iterable[Request], connections: int, pause: float = 0.1, headers: dict[str, str] | None = None
) -> Counter[int]:
    """Sends each request until it is acknowledged, as an exporter does. Counts the statuses; 0 is a lost connection."""
    queue, lock, statuses = iter(requests), threading.Lock(), Counter[int]()

    def post(connection: http.client.HTTPConnection, request: Request) -> bool:
        try:
            connection.request("POST", "/v1/traces", request.body, export_headers(request) | (headers or {}))
            response = connection.getresponse()
            status, answer = response.status, response.read()
        except (OSError, http.client.HTTPException):
            connection.close()
            status, answer = 0, b""
        with lock:
            statuses[status] += 1
        if status not in (0, 200, 503):
            raise SystemExit(f"an exporter would drop this batch: {status} {answer!r}")
        return status == 200

    def work() -> None:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
            while True:
                with lock:
                    request = next(queue, None)
                if request is None:
                    return
                wait_until("an acknowledgement", lambda request=request: post(connection, request), pause)  # type: ignore[misc]

    with ThreadPoolExecutor(connections) as pool:
        for worker in [pool.submit(work) for _ in range(connections)]:
            worker.result()
    return statuses


def children(process_id: int) -> list[int]:
    found: list[int] = []
    for listing in Path(f"/proc/{process_id}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            found += map(int, listing.read_text().split())
    return found


def family(process_id: int) -> list[int]:
    """A process and all that descend from it."""
    return [process_id, *(member for child in children(process_id) for member in family(child))]


def memory_mb(process_id: int, measure: str = "VmRSS") -> float:
    """Of a process and its children. `VmHWM` adds the peak of each, which need not have come at the same time."""
    lines = [line for member in family(process_id) for line in Path(f"/proc/{member}/status").read_text().splitlines()]
    return sum(int(line.split()[1]) for line in lines if line.startswith(measure)) * 1024 / MEGABYTE


def cpu_seconds(process_id: int) -> float:
    fields = Path(f"/proc/{process_id}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def stolen_seconds() -> float:
    """The CPU time that the host of this virtual machine has given to others."""
    return int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")


def disk_mb(folder: Path) -> float:
    sizes = {}
    for directory, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                status = os.lstat(os.path.join(directory, name))
                sizes[status.st_ino] = status.st_size
    return sum(sizes.values()) / MEGABYTE


def percentile(samples: list[float], share: float) -> float:
    return sorted(samples)[min(int(len(samples) * share), len(samples) - 1)]


def seconds(action: Callable[[], object]) -> float:
    began = time.monotonic()
    action()
    return time.monotonic() - began


class Server:
    def __init__(self, binary: str, folder: Path, *arguments: str, launcher: Iterable[str] = ()) -> None:
        self.folder, self.port = folder, free_port()
        self.command = [
            *launcher,
            binary,
            "serve",
            "--data-dir",
            str(folder),
            "--listen",
            f"127.0.0.1:{self.port}",
            "--grpc-listen",
            "127.0.0.1:0",
            *arguments,
        ]
        self.launch()

    def launch(self) -> None:
        environment = {"SPANLEDGER_LOG__LEVEL": "off", **os.environ}
        # SIGXFSZ stays ignored, so that a limit on file size makes writes fail and does not kill the writer.
        self.process = subprocess.Popen(self.command, stdout=subprocess.DEVNULL, env=environment, restore_signals=False)

    def wait_until_ready(self) -> None:
        def is_ready() -> bool:
            if self.process.poll() is not None:
                raise SystemExit(f"the server exited with {self.process.returncode}")
            return get(self.port, "/readyz")[0] == 200

        wait_until("the server", is_ready)

    def wait_until_settled(self) -> None:
        wait_until("the ledger", lambda: json.loads(get(self.port, "/api/v1/status")[1]).get("settled") is True)

    def read(self, path: str, headers: dict[str, str] | None = None) -> bytes:
        status, body = get(self.port, path, headers)
        if status != 200:
            raise SystemExit(f"{path}: {status} {body[:300]!r}")
        return body

    def api(self, path: str) -> Any:
        return json.loads(self.read(f"/api/v1/{path}"))

    def check_totals(self, requests: list[Request]) -> None:
        self.wait_until_settled()
        for project in {request.project for request in requests}:
            totals = self.api(f"usage?project={project}")["totals"]
            found = (totals["spans"], totals["usage"]["input_tokens"])
            own = [request for request in requests if request.project == project]
            sent = (sum(request.spans for request in own), sum(request.input_tokens for request in own))
            expect(found == sent, f"{project}: spans and input tokens are {found}, but {sent} were acknowledged")

    def metric(self, series: str) -> float:
        """A counter that has never counted is absent, and reads as zero."""
        lines = self.read("/metrics").decode().splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(series))

    def cpu_seconds(self) -> float:
        """With the engine's."""
        return sum(map(cpu_seconds, family(self.process.pid)))

    def ask_engine(self, query: str) -> str:
        config = ElementTree.parse(self.folder / "engine.xml")
        port, key = int(config.findtext("http_port", "")), config.findtext(".//X-Engine-Key", "")
        return get(port, f"/?{urlencode({'query': query})}", {"X-Engine-Key": key})[1].decode().strip()

    def restart_with(self, config: str) -> None:
        self.stop()
        path = self.folder / "config.toml"
        path.write_text(config)
        if "--config" not in self.command:
            self.command += ["--config", str(path)]
        self.launch()
        self.wait_until_ready()

    def signal_engine(self, number: signal.Signals) -> None:
        for engine in children(self.process.pid):
            with contextlib.suppress(ProcessLookupError):
                os.kill(engine, number)

    def stop(self) -> None:
        self.signal_engine(signal.SIGCONT)
        self.process.send_signal(signal.SIGCONT)
        self.process.terminate()
        self.process.wait()


@contextlib.contextmanager
def running(binary: str, *arguments: str, parent: Path | None = None, launcher: Iterable[str] = ()) -> Iterator[Server]:
    server = Server(
        binary, Path(tempfile.mkdtemp(prefix="spanledger-bench-", dir=parent)), *arguments, launcher=launcher
    )
    try:
        server.wait_until_ready()
        yield server
    finally:
        server.stop()
        shutil.rmtree(server.folder)
