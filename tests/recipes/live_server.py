"""A live server and the scripted provider, for tests with real clients. See scripts/test-recipes."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import unittest
import urllib.request
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
# The first start may have to fetch the engine.
PATIENCE_SECONDS = 600


def free_addresses():
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        return [f"127.0.0.1:{listener.getsockname()[1]}" for listener in (first, second)]


class LiveServerTest(unittest.TestCase):
    config = ""

    @classmethod
    def start(cls, command, **options):
        process = cls.enterClassContext(subprocess.Popen(command, **options))
        cls.addClassCleanup(process.terminate)
        return process

    @classmethod
    def setUpClass(cls):
        provider = cls.start([sys.executable, EXAMPLES / "scripted_provider.py"], stdout=subprocess.PIPE, text=True)
        cls.provider_url = provider.stdout.readline().strip()
        http, grpc = free_addresses()
        cls.url, cls.grpc_url = f"http://{http}", f"http://{grpc}"
        cls.data = cls.enterClassContext(tempfile.TemporaryDirectory())
        command = [os.environ["SPANLEDGER_BINARY"], "serve", "--data-dir", cls.data]
        if cls.config:
            config = Path(cls.enterClassContext(tempfile.TemporaryDirectory()), "config.toml")
            config.write_text(cls.config)
            command += ["--config", config]
        cls.server = cls.start([*command, "--listen", http, "--grpc-listen", grpc])
        cls.wait_until_settled()

    @classmethod
    def open(cls, url, headers, body=None, method=None):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return opener.open(urllib.request.Request(url, body, headers, method=method), timeout=60)

    @classmethod
    def get(cls, path, key=None):
        with cls.open(f"{cls.url}/api/v1/{path}", {"Authorization": f"Bearer {key}"} if key else {}) as response:
            return json.load(response)

    @classmethod
    def send(cls, path, body, method="POST"):
        """Bytes go as they are, and anything else as JSON."""
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        with cls.open(f"{cls.url}/api/v1/{path}", {"content-type": "application/json"}, body, method) as response:
            return json.load(response)

    @classmethod
    def wait_until_settled(cls, key=None):
        deadline, error = time.monotonic() + PATIENCE_SECONDS, None
        while time.monotonic() < deadline and cls.server.poll() is None:
            try:
                if cls.get("status", key)["settled"]:
                    return
            except OSError as latest:
                error = latest
            time.sleep(0.1)
        raise AssertionError(f"the server did not settle: exit status {cls.server.poll()}, last error {error}")

    def run_client(self, command, settings, status=0):
        """Nothing that the caller has set up for real providers, servers or proxies reaches it."""
        home = self.enterContext(tempfile.TemporaryDirectory())
        environment = {"HOME": home, "PATH": os.environ["PATH"]} | settings
        ended = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
        self.assertEqual(ended.returncode, status, ended.stdout + ended.stderr)
        return ended
