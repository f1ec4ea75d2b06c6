"""Tries prompts on a dataset of Spanledger. Each prompt becomes a run, with a trace for each case."""

import json
import os
import time
import urllib.request
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from openai import OpenAI
from openinference.instrumentation.openai import OpenAIInstrumentor
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

URL = os.environ.get("SPANLEDGER_URL", "http://127.0.0.1:4318")
HEADERS = {"authorization": f"Bearer {os.environ.get('SPANLEDGER_API_KEY')}"}


def api(path: str, body: object = None) -> Any:
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(f"{URL}/api/v1/{path}", data, HEADERS | {"content-type": "application/json"})
    with urllib.request.urlopen(request) as response:
        return json.load(response)


def ask(model: str, system: str, user: str) -> str:
    reply = OpenAI().chat.completions.create(
        model=model, messages=[{"role": "system", "content": system}, {"role": "user", "content": user}]
    )
    return reply.choices[0].message.content or ""


@dataclass
class Answer:
    output: str
    expected: str
    passed: bool


@dataclass
class Result:
    prompt: str
    run_id: str
    name: str
    pass_rate: float
    cost_usd: float | None
    # By the case's input.
    answers: dict[str, Answer]


class Bench:
    def __init__(self, dataset: str, model: str) -> None:
        self.dataset, self.model = dataset, model
        self.version: int = api(f"datasets/{dataset}")["versions"][-1]["version"]
        self.cases: list[Any] = api(f"datasets/{dataset}/cases?version={self.version}")["items"]
        self.results: dict[tuple[str, str], Result] = {}
        # With this attribute, the optimisers' own calls are eval traffic too.
        resource = Resource.create({"service.name": "optimise", "spanledger.eval.run": "optimise"})
        self.tracing = TracerProvider(resource=resource)
        self.tracing.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{URL}/v1/traces", headers=HEADERS)))
        OpenAIInstrumentor().instrument(tracer_provider=self.tracing)  # type: ignore[no-untyped-call]

    def run(self, optimiser: str, prompt: str) -> Result:
        """An optimiser that asks for the same prompt again gets the same result."""
        if (optimiser, prompt) not in self.results:
            number = sum(known == optimiser for known, _ in self.results) + 1
            self.results[optimiser, prompt] = self.record(f"{optimiser} {number}", prompt)
        return self.results[optimiser, prompt]

    def record(self, name: str, prompt: str) -> Result:
        run_id = api("evals/runs", {"dataset": self.dataset, "dataset_version": self.version, "name": name})["id"]
        trials = [self.try_case(prompt, case) for case in self.cases]
        # A trial's cost comes from its trace, so the server must have that first.
        self.tracing.force_flush()
        while not api("status")["settled"]:
            time.sleep(0.2)
        for trial in trials:
            api(f"evals/runs/{run_id}/trials", trial)
        report = api(f"evals/runs/{run_id}/finish", {})
        if problem := report["run"]["gate"]["problem"]:
            raise SystemExit(f"Run {run_id}: {problem}")
        answers = {
            result["case"]["input"]: Answer(
                result["trials"][0]["output"], result["case"]["expected"], result["passes"] > 0
            )
            for result in report["cases"]
        }
        summary = report["summary"]
        print(f"{name}: {summary['pass_rate']['mean']:.0%}  {URL}/evals/runs/{run_id}")
        return Result(prompt, run_id, name, summary["pass_rate"]["mean"], summary["cost_usd"], answers)

    def try_case(self, prompt: str, case: Any) -> dict[str, object]:
        start_time, began = datetime.now(UTC).isoformat(), time.monotonic()
        with self.tracing.get_tracer("optimise").start_as_current_span("trial") as span:
            output = ask(self.model, prompt, case["input"])
        return {
            "case_id": case["id"],
            "number": 1,
            "output": output,
            "trace_id": f"{span.get_span_context().trace_id:032x}",
            "start_time": start_time,
            "duration_ms": (time.monotonic() - began) * 1000,
        }
