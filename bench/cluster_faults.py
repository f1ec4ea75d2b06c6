"""Several servers on one ClickHouse, of which some freeze or die. faults.py runs these."""

import contextlib
import itertools
import random
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

from harness import Server, expect, free_port, get, running, send, wait_until
from workload import SECOND, Request, calls_request

PROJECTS = [f"p{number}" for number in range(12)]
SLOTS = 64
USERS = """<clickhouse><profiles><default/></profiles><quotas><default/></quotas>
<users><default><password/><networks><ip>127.0.0.1</ip></networks></default></users></clickhouse>"""


@contextlib.contextmanager
def clickhouse(binary: str, shards: int) -> Iterator[str]:
    """Runs the engine's library as ordinary servers on loopback, and yields the URL of a database."""
    library = subprocess.check_output([binary, "fetch-engine"], text=True).strip()
    ports = [(free_port(), free_port()) for _ in range(shards)]
    members = "".join(f"<shard><replica><host>127.0.0.1</host><port>{tcp}</port></replica></shard>" for _, tcp in ports)
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as nodes:
        (users := Path(folder, "users.xml")).write_text(USERS)
        for http, tcp in ports:
            (config := Path(folder, f"{http}.xml")).write_text(
                f"<clickhouse><listen_host>127.0.0.1</listen_host><http_port>{http}</http_port><tcp_port>{tcp}</tcp_port>"
                f"<users_config>{users}</users_config><remote_servers><bench>{members}</bench></remote_servers></clickhouse>"
            )
            command = [binary, "run-engine", library, f"{folder}/{http}", str(config)]
            quiet = subprocess.DEVNULL
            node = nodes.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet))
            nodes.callback(node.kill)
            wait_until("ClickHouse", lambda http=http: get(http, "/ping")[0] == 200)  # type: ignore[misc]
            post(http, "SYSTEM START LISTEN TCP")
        addresses = [f"127.0.0.1:{http}" for http, _ in ports]
        yield f"http://{addresses[0]}/ledger" + (f"?cluster=bench&nodes={','.join(addresses)}" if shards > 1 else "")


def post(port: int, sql: str) -> None:
    with contextlib.closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("POST", "/", sql)
        expect(connection.getresponse().status == 200, f"ClickHouse refused {sql}")


@contextlib.contextmanager
def servers_on(binary: str, count: int, shards: int) -> Iterator[list[Server]]:
    with clickhouse(binary, shards) as url, contextlib.ExitStack() as stack:
        servers = [stack.enter_context(running(binary, "--clickhouse-url", url)) for _ in range(count)]
        wait_until_shared(servers)
        yield servers


def wait_until_shared(servers: list[Server]) -> None:
    def is_shared() -> bool:
        slots = [server.metric("spanledger_settle_slots") for server in servers]
        return all(slots) and sum(slots) == SLOTS

    wait_until("the servers to share all slots", is_shared, 0.5)


def one_more_call(number: int, traces: int, start: int) -> list[Request]:
    """For the same traces each time, so that an older pass would leave them too short."""
    calls = [(trace, number, start + (trace * 1000 + number) * SECOND // 100) for trace in range(1, traces + 1)]
    return [calls_request(project, calls) for project in PROJECTS]


def frozen_leader(binary: str, short: bool) -> None:
    """The freezes come at rising delays after a request, so that they meet different steps of a pass."""
    start, sent, numbers, traces = time.time_ns() - 3600 * SECOND, [], itertools.count(), 20 if short else 200
    with servers_on(binary, 2, 1) as (frozen, other):
        for delay in [0.2] if short else [0.05, 0.15, 0.25, 0.35, 0.45, 0.6]:
            wait_until_shared([frozen, other])
            send(other.port, earlier := one_more_call(next(numbers), traces, start), len(PROJECTS))
            time.sleep(delay)
            frozen.process.send_signal(signal.SIGSTOP)
            send(other.port, later := one_more_call(next(numbers), traces, start), len(PROJECTS))
            sent += earlier + later
            other.check_totals(sent)
            frozen.process.send_signal(signal.SIGCONT)
            wait_until("the server to wake", lambda: frozen.metric("spanledger_settle_slots") > 0, 0.5)
            other.check_totals(sent)
        lost = frozen.metric('spanledger_settle_failures_total{cause="lease_lost"')
        print(f"  the totals are exact; the frozen server gave up {lost:.0f} passes")


def three_servers(binary: str, short: bool) -> None:
    """On two shards. While traffic goes to all three, each in turn is killed, or frozen for longer than its lease."""
    start, stop, rng, sent = time.time_ns() - 3600 * SECOND, threading.Event(), random.Random(3), list[Request]()
    with servers_on(binary, 3, 2) as servers, ThreadPoolExecutor(1) as pool:
        reachable = list(servers)

        def traffic() -> None:
            for number in itertools.takewhile(lambda _: not stop.wait(1), itertools.count()):
                sent.extend(requests := one_more_call(number, 2 if short else 10, start))
                send(rng.choice(reachable).port, requests, 4)

        sending = pool.submit(traffic)
        try:
            for turn, victim in enumerate(itertools.islice(itertools.cycle(servers), 1 if short else 8)):
                time.sleep(rng.uniform(1, 3))
                reachable.remove(victim)
                victim.process.send_signal(signal.SIGSTOP if turn % 2 else signal.SIGKILL)
                wait_until_shared(reachable)
                if turn % 2:
                    victim.process.send_signal(signal.SIGCONT)
                else:
                    victim.process.wait()
                    victim.launch()
                victim.wait_until_ready()
                reachable.append(victim)
        finally:
            stop.set()
        sending.result()
        servers[0].check_totals(sent)
        settled = [f"{server.metric('spanledger_settle_traces_total'):.0f}" for server in servers]
        print(f"  {sum(request.spans for request in sent)} spans, exact; traces settled since each start: {settled}")


FAULTS = (frozen_leader, three_servers)
