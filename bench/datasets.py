"""Measures the pages of a dataset of 100,000 cases. Usage: datasets.py BINARY"""

import contextlib
import http.client
import json
import random
import sys
from functools import partial

from harness import Server, expect, percentile, running, seconds

CASES = 100_000
WORDS_IN_A_CASE = 100
SAMPLES = 10


def upload(server: Server, route: str, body: str) -> None:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
        connection.request("POST", f"/api/v1/datasets/large/{route}", body, {"Content-Type": "application/json"})
        expect(connection.getresponse().status == 200, f"{route} was refused")


def main(binary: str) -> None:
    generator = random.Random(1)
    words = [f"{generator.getrandbits(24):x}" for _ in range(5000)]

    def case(number: int) -> str:
        text = " ".join(generator.choices(words, k=WORDS_IN_A_CASE))
        return json.dumps({"id": f"c{number}", "input": text, "expected": text[:60], "topic": number % 7})

    file = "\n".join(case(number) for number in range(CASES))
    with running(binary) as server:
        print(f"import of {len(file) / 1e6:.0f} MB: {seconds(partial(upload, server, 'import', file)):.1f} s")
        edit = json.dumps({"cases": [{"id": "c5", "expected": "Edited"}]})
        print(f"edit of one case: {seconds(partial(upload, server, 'cases', edit)):.2f} s")
        for path, shown in [
            ("/evals/datasets", b"100,000"),
            ("/evals/datasets/large", b"Edited"),
            ("/evals/datasets/large?version=1&offset=99900", b"c99999"),
            ("/evals/case?dataset=large&id=c77777", b"c77777"),
        ]:
            times = [seconds(partial(server.read, path)) * 1000 for _ in range(SAMPLES)]
            expect(shown in server.read(path), f"{path} lacks {shown!r}")
            print(f"{path}: median {percentile(times, 0.5):.0f} ms, slowest {max(times):.0f} ms")


if __name__ == "__main__":
    main(sys.argv[1])
