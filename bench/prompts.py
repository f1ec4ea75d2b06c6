"""Measures fetching a prompt, while spans come in. Usage: prompts.py BINARY"""

import contextlib
import http.client
import json
import multiprocessing
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import count

from harness import Server, expect, percentile, running, send
from workload import Request, agent_requests

PROMPTS = 200
SAMPLES = 1000
PAUSE_SECONDS = 0.02
ROUTES = ["/api/public/v2/prompts/p{}", "/api/v1/prompt-registry/p{}/fetch"]


def ingest(port: int, pause: float, connections: int) -> None:
    """Never returns. Each round goes to a new project, so that all of it is new."""
    requests = agent_requests("flat", 104, 3, time.time_ns())

    def rounds() -> Iterator[Request]:
        for number in count():
            for request in requests:
                time.sleep(pause)
                yield replace(request, project=f"load-{pause}-{number}")

    send(port, rounds(), connections)


def measure(server: Server, connection: http.client.HTTPConnection, load: str) -> None:
    samples, began, spans = [], time.monotonic(), server.metric("spanledger_ingest_stored_spans_total")
    for number in range(SAMPLES):
        time.sleep(PAUSE_SECONDS)
        asked = time.monotonic()
        connection.request("GET", ROUTES[number % len(ROUTES)].format(number % PROMPTS))
        response = connection.getresponse()
        expect(response.status == 200 and len(response.read()) > 6000, f"a fetch got {response.status}")
        samples.append((time.monotonic() - asked) * 1000)
    rate = (server.metric("spanledger_ingest_stored_spans_total") - spans) / (time.monotonic() - began)
    times = ", ".join(f"p{share} {percentile(samples, share / 100):.1f} ms" for share in (50, 95, 99))
    print(f"{load}, {rate:.0f} spans a second: {times}", flush=True)


def main(binary: str) -> None:
    with (
        running(binary) as server,
        contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection,
    ):
        for number in range(PROMPTS):
            prompt = {
                "name": f"p{number}",
                "prompt": f"Rule {number:03}: {{{{name}}}}. " * 300,
                "labels": ["production"],
            }
            connection.request(
                "POST", "/api/v1/prompt-registry", json.dumps(prompt), {"Content-Type": "application/json"}
            )
            expect(b'"version":1' in connection.getresponse().read(), "a prompt was refused")
        measure(server, connection, "idle")
        for load, pause, connections in [("steady ingest", 0.1, 2), ("ingest at full speed", 0, 8)]:
            # A process of its own, so that the sender does not hold up this one's interpreter.
            sender = multiprocessing.Process(target=ingest, args=(server.port, pause, connections))
            sender.start()
            try:
                time.sleep(10)
                measure(server, connection, load)
            finally:
                sender.terminate()


if __name__ == "__main__":
    main(sys.argv[1])
