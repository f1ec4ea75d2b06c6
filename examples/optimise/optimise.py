"""Improves a system prompt with DSPy, TextGrad and an OPRO-style loop, and saves the best as a prompt version.

Usage: python optimise.py DATASET PROMPT_NAME. Spanledger grades every candidate, so all three optimise the same score.
The OPENAI_* variables say where requests go, and SPANLEDGER_URL where runs do.
"""

import math
import re
import sys
from typing import Any

import dspy  # type: ignore[import-not-found]
import textgrad  # type: ignore[import-not-found]
from candidates import Bench, api, ask

TASK_MODEL = "gpt-4.1-nano"
WRITER_MODEL = "gpt-4.1"
FIRST_PROMPT = "Name the queue for the ticket, in one word."
ROUNDS = 3
FAILURES_IN_A_ROUND = 3


def with_dspy(bench: Bench) -> None:
    class Program(dspy.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.predict = dspy.Predict(dspy.Signature("question -> answer", FIRST_PROMPT))

        def forward(self, question: str) -> Any:
            """Runs the instructions as the app would, and not within DSPy's own template."""
            answer = bench.run("DSPy", self.predict.signature.instructions).answers[question]
            return dspy.Prediction(answer=answer.output, passed=answer.passed)

    dspy.configure(lm=dspy.LM(f"openai/{WRITER_MODEL}", model_type="chat", cache=False), adapter=dspy.JSONAdapter())
    examples = [dspy.Example(question=case["input"]).with_inputs("question") for case in bench.cases]
    optimiser = dspy.COPRO(metric=lambda _example, result, _trace=None: result.passed, breadth=2, depth=ROUNDS)
    optimiser.compile(Program(), trainset=examples, eval_kwargs={"num_threads": 1})


def with_textgrad(bench: Bench) -> None:
    class Engine(textgrad.EngineLM):  # type: ignore[misc]
        def __init__(self, model: str) -> None:
            self.model_string = model

        def generate(self, prompt: str, system_prompt: str | None = None, **_: object) -> str:
            if self.model_string == TASK_MODEL:
                return bench.run("TextGrad", system_prompt or "").answers[prompt].output
            return ask(self.model_string, system_prompt or "", prompt)

        __call__ = generate

    textgrad.set_backward_engine(Engine(WRITER_MODEL))
    prompt = textgrad.Variable(FIRST_PROMPT, role_description="the system prompt")
    app, optimiser = textgrad.BlackboxLLM(Engine(TASK_MODEL), prompt), textgrad.TGD(parameters=[prompt])
    for _ in range(ROUNDS):
        answers = bench.run("TextGrad", prompt.value).answers
        failures = [question for question, answer in answers.items() if not answer.passed]
        if not failures:
            break
        optimiser.zero_grad()
        for question in failures[:FAILURES_IN_A_ROUND]:
            reply = app(textgrad.Variable(question, role_description="the question", requires_grad=False))
            textgrad.TextLoss(f"The right answer is {answers[question].expected}. Say what went wrong.")(
                reply
            ).backward()
        optimiser.step()
    bench.run("TextGrad", prompt.value)


def with_opro(bench: Bench) -> None:
    """Shows the writer all prompts so far with their scores, the best last, and asks for a better one."""
    tried = [bench.run("OPRO", FIRST_PROMPT)]
    task = "Write a system prompt that scores higher than all of these. Put it between <prompt> and </prompt>."
    examples = "\n".join(f"{case['input']} -> {case['expected']}" for case in bench.cases[:FAILURES_IN_A_ROUND])
    for _ in range(ROUNDS):
        tried.sort(key=lambda result: result.pass_rate)
        history = "\n\n".join(f"{result.prompt}\nScore: {result.pass_rate:.0%}" for result in tried)
        reply = ask(WRITER_MODEL, task, f"{history}\n\nExamples:\n{examples}")
        if proposal := re.search(r"<prompt>(.+?)</prompt>", reply, re.DOTALL):
            tried.append(bench.run("OPRO", proposal[1].strip()))


def main(dataset: str, prompt_name: str) -> None:
    bench = Bench(dataset, TASK_MODEL)
    for optimise in (with_dspy, with_textgrad, with_opro):
        optimise(bench)
    winner = max(bench.results.values(), key=lambda result: (result.pass_rate, -(result.cost_usd or math.inf)))
    version = {
        "name": prompt_name,
        "prompt": [{"role": "system", "content": winner.prompt}],
        "config": {"model": TASK_MODEL},
        "message": f"{winner.name} passed {winner.pass_rate:.0%} of {dataset}, in run {winner.run_id}",
    }
    saved = api("prompt-registry", version)
    print(f"Saved {prompt_name}, version {saved['version']}: {saved['message']}")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        raise SystemExit(__doc__)
    main(sys.argv[1], sys.argv[2])
