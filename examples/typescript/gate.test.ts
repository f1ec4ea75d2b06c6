/** Gates a release on a dataset, from Vitest. Set SPANLEDGER_URL, and SPANLEDGER_API_KEY if the server has keys. */

import { randomBytes } from "node:crypto";
import Anthropic from "@anthropic-ai/sdk";
import { expect, test } from "vitest";

const DATASET = "refunds";
const { SPANLEDGER_URL = "http://127.0.0.1:4318", SPANLEDGER_API_KEY = "" } = process.env;

type Input = string | Anthropic.MessageParam[];

/** Your app goes here. A multi-turn case is a list of messages. */
async function answer(input: Input): Promise<string> {
  const messages = typeof input === "string" ? [{ role: "user" as const, content: input }] : input;
  const reply = await new Anthropic().messages.create({ model: "claude-haiku-4-5", max_tokens: 500, messages });
  return reply.content.map((block) => (block.type === "text" ? block.text : "")).join("");
}

async function api<Answer>(path: string, body?: object): Promise<Answer> {
  const headers = { "content-type": "application/json", authorization: `Bearer ${SPANLEDGER_API_KEY}` };
  const response = await fetch(`${SPANLEDGER_URL}/api/v1/${path}`, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) });
  if (!response.ok) throw new Error(await response.text());
  return (await response.json()) as Answer;
}

test("the app passes its gate", { timeout: 600_000 }, async () => {
  const run = await api<{ id: string; dataset_version: number }>("evals/runs", { dataset: DATASET, name: "vitest" });
  const cases = await api<{ items: { id: string; input: Input }[] }>(`datasets/${DATASET}/cases?version=${String(run.dataset_version)}`);
  for (const { id, input } of cases.items) {
    const start = new Date();
    const trial = { case_id: id, number: 1, output: await answer(input), trace_id: randomBytes(16).toString("hex") };
    await api(`evals/runs/${run.id}/trials`, { ...trial, start_time: start, duration_ms: Date.now() - start.getTime() });
  }

  const report = await api<{ run: { gate: object } }>(`evals/runs/${run.id}/finish`, { thresholds: { min_pass_rate: 0.9 } });
  expect(report.run.gate, `Run ${run.id}`).toMatchObject({ passed: true, breaches: [], problem: null });
});
