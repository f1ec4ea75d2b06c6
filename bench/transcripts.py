"""Imports a home folder of Claude Code transcripts that it makes up. Usage: transcripts.py BINARY [MEGABYTES]"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from harness import MEGABYTE, expect, memory_mb, running

CALLS_PER_TURN = 10
# Claude Code compacts a context of about this size.
COMPACT_AT_TOKENS = 160_000
SYSTEM_TOKENS = 20_000


def source_lines() -> list[str]:
    """Python's own library stands for the files that an agent reads."""
    files = sorted(Path(json.__file__).parent.parent.glob("*.py"))
    return [line for file in files for line in file.read_text(errors="replace").splitlines()]


def session(chance: random.Random, code: list[str], calls: int, start: datetime) -> Iterator[dict[str, Any]]:
    session_id, parent, clock = str(uuid.UUID(int=chance.getrandbits(128))), None, start
    cached, context, prompt_id = 0, SYSTEM_TOKENS, ""

    def line(kind: str, **fields: Any) -> dict[str, Any]:
        nonlocal parent, clock
        own, clock = str(uuid.UUID(int=chance.getrandbits(128))), clock + timedelta(seconds=3)
        common = {"type": kind, "uuid": own, "parentUuid": parent, "timestamp": clock.isoformat()}
        parent = own
        return common | {"sessionId": session_id, "cwd": f"/work/{calls % 7}", "gitBranch": "main"} | fields

    for call in range(calls):
        if context > COMPACT_AT_TOKENS:
            yield line("system", subtype="compact_boundary")
            yield line("user", isCompactSummary=True, message={"role": "user", "content": f"Summary {call}"})
            cached, context = SYSTEM_TOKENS, SYSTEM_TOKENS + 10
        if call % CALLS_PER_TURN == 0:
            prompt_id = f"{session_id}-{call}"
            yield line("user", promptId=prompt_id, message={"role": "user", "content": f"Now do step {call}."})
        tool_id, path = f"toolu_{chance.getrandbits(96):024x}", f"/work/file{chance.randrange(1000)}.py"
        usage = {"input_tokens": 3, "cache_read_input_tokens": cached, "output_tokens": 90}
        reply = {
            "id": f"msg_{chance.getrandbits(96):024x}",
            "model": "claude-sonnet-4-5",
            "usage": usage | {"cache_creation_input_tokens": context - cached},
        }
        words = {"type": "text", "text": f"I will read {path} next, to see how step {call} uses it."}
        for part in (words, {"type": "tool_use", "id": tool_id, "name": "Read", "input": {"file_path": path}}):
            yield line("assistant", requestId=f"req_{reply['id']}", message=reply | {"content": [part]})
        first = chance.randrange(len(code))
        text = "\n".join(code[first : first + min(int(chance.lognormvariate(4.0, 1.1)) + 1, 2000)])
        result = {"type": "tool_result", "tool_use_id": tool_id, "content": text}
        copy = {"file": {"filePath": path, "content": text}}
        yield line("user", promptId=prompt_id, message={"role": "user", "content": [result]}, toolUseResult=copy)
        cached, context = context, context + 90 + len(text) * 10 // 36


def write_home(home: Path, megabytes: int) -> int:
    """Returns the number of calls. Sessions have 10 to 600 of them, and lie within 30 days."""
    chance, code, written, all_calls = random.Random(1), source_lines(), 0, 0
    folder = home / ".claude/projects/-work"
    folder.mkdir(parents=True)
    while written < megabytes * MEGABYTE:
        calls = min(int(chance.lognormvariate(4.3, 1.0)) + 10, 600)
        start = datetime.now(UTC) - timedelta(days=chance.uniform(1, 30))
        lines = "".join(json.dumps(line) + "\n" for line in session(chance, code, calls, start))
        file = folder / f"{all_calls}.jsonl"
        written += file.write_text(lines)
        os.utime(file, (start.timestamp(), start.timestamp()))
        all_calls += calls
    return all_calls


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home, running(sys.argv[1]) as server:
        calls = write_home(Path(home), int(sys.argv[2]) if sys.argv[2:] else 1000)
        began = time.monotonic()
        command = subprocess.Popen([sys.argv[1], "import", "--url", f"http://127.0.0.1:{server.port}", home])
        _, status, resources = os.wait4(command.pid, 0)
        expect(status == 0, "the import failed")
        own_peak = resources.ru_maxrss * 1024 / MEGABYTE
        print(f"stored in {time.monotonic() - began:.0f} s; peak memory of the command {own_peak:.0f} MB", flush=True)
        server.wait_until_settled()
        peak = memory_mb(server.process.pid, "VmHWM")
        print(f"settled in {time.monotonic() - began:.0f} s; peak memory of the server and its engine {peak:.0f} MB")
        expect(server.api("usage")["totals"]["model_calls"] == calls, "calls were lost or doubled")
