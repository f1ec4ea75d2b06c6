"""Gates a release on a dataset, from pytest. Set SPANLEDGER_URL, and SPANLEDGER_API_KEY if the server has keys."""

import json
import os
import secrets
import time
import urllib.error
import urllib.request
from datetime import UTC, datetime
from typing import Any

from openai import OpenAI

DATASET = "refunds"


def answer(question: str | list[Any]) -> str:
    """Your app goes here. A multi-turn case is a list of messages."""
    messages: list[Any] = question if isinstance(question, list) else [{"role": "user", "content": question}]
    reply = OpenAI().chat.completions.create(model="gpt-4o-mini", messages=messages)
    return reply.choices[0].message.content or ""


def api(path: str, body: object = None) -> Any:
    url = f"{os.environ.get('SPANLEDGER_URL', 'http://127.0.0.1:4318')}/api/v1/{path}"
    headers = {"content-type": "application/json", "authorization": f"Bearer {os.environ.get('SPANLEDGER_API_KEY')}"}
    data = None if body is None else json.dumps(body).encode()
    try:
        with urllib.request.urlopen(urllib.request.Request(url, data, headers)) as response:
            return json.load(response)
    except urllib.error.HTTPError as refusal:
        raise AssertionError(refusal.read().decode()) from None


def test_the_app_passes_its_gate() -> None:
    run = api("evals/runs", {"dataset": DATASET, "name": "pytest"})
    for case in api(f"datasets/{DATASET}/cases?version={run['dataset_version']}")["items"]:
        start_time, began = datetime.now(UTC).isoformat(), time.monotonic()
        trial = {"case_id": case["id"], "number": 1, "output": answer(case["input"]), "trace_id": secrets.token_hex(16)}
        timing = {"start_time": start_time, "duration_ms": (time.monotonic() - began) * 1000}
        api(f"evals/runs/{run['id']}/trials", trial | timing)

    gate = api(f"evals/runs/{run['id']}/finish", {"thresholds": {"min_pass_rate": 0.9}})["run"]["gate"]
    assert gate["passed"], f"Run {run['id']}: {gate['problem'] or gate['breaches']}"
