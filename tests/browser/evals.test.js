import assert from "node:assert/strict";
import { test } from "node:test";
import { chat, message, traceId } from "./spans.js";
import { assertAccessible, useApp } from "./support.js";

const app = useApp();
const HOSTILE = "</textarea><img src=x onerror=alert(1)>";

/** Three traces, which a judge has all passed. */
async function judgedProject() {
  const project = app.project();
  const numbers = [1, 2, 3];
  await project.send(numbers.map((n) => chat(n, 1, { prompt: [message("user", `Question ${n}`)], reply: `${n} ${HOSTILE}` })));
  for (const n of numbers) {
    const body = JSON.stringify({ name: "right", trace_id: traceId(n), value: 1, source: "judge", explanation: "Secret reason" });
    const response = await fetch(project.url("/api/v1/scores"), { method: "POST", headers: { "content-type": "application/json" }, body });
    assert.equal(response.status, 200);
  }
  return project;
}

/**
 * @param {import("playwright-core").Page} page
 * @param {string} key
 */
async function pressAndLoad(page, key) {
  await Promise.all([page.waitForEvent("load"), page.keyboard.press(key)]);
}

test("the review queue works by keyboard, and calibration shows where the judge differs", async (t) => {
  const project = await judgedProject();
  const page = await project.open(t, "/evals/review?name=right");
  const question = () => page.locator(".from-user pre").innerText();
  assert.ok((await page.locator(".from-model pre").innerText()).endsWith(HOSTILE));
  assert.ok(!(await page.content()).includes("Secret reason"));
  await assertAccessible(page);

  const skipped = await question();
  await pressAndLoad(page, "s");
  assert.notEqual(await question(), skipped);
  const scored = await question();
  await pressAndLoad(page, "f");
  await pressAndLoad(page, "b");
  assert.equal(await question(), scored);
  await pressAndLoad(page, "p");
  assert.equal(await page.locator("#waiting").innerText(), "2 waiting");
  await page.keyboard.press("n");
  await page.keyboard.type("off by five");
  await page.keyboard.press("Escape");
  await pressAndLoad(page, "f");
  await page.getByRole("link", { name: "Go back to those that you skipped" }).click();
  await page.waitForLoadState();
  assert.equal(await question(), skipped);
  await pressAndLoad(page, "p");
  await page.getByText("Nothing is waiting").waitFor();

  await page.getByRole("link", { name: "Calibration" }).click();
  assert.equal(await page.locator(".stat-value").first().innerText(), "67%");
  assert.match(await page.locator("tbody tr").first().innerText(), /Model judge\s+Secret reason\s+fail\s+Person: local\s+off by five/);
  await assertAccessible(page);
});

test("a file becomes a dataset, and a bad one says why not", async (t) => {
  const project = app.project();
  const page = await project.open(t, "/evals/datasets");
  await page.getByLabel("CSV or JSON Lines").setInputFiles({ name: "faq 1.csv", mimeType: "text/csv", buffer: Buffer.from(`Frage;Answer\n${HOSTILE};2\n`) });
  await page.getByLabel("Input column").fill("Frage");
  await page.getByRole("button", { name: "Import" }).click();
  await page.getByText("Version 1: 1 added").waitFor();
  await assertAccessible(page);
  await page.locator("tbody a.mono").click();
  await page.getByLabel("Expected answer").fill("two\nlines");
  await page.getByRole("button", { name: "Save" }).click();
  await page.getByText("Version 2: 0 added, 1 changed").waitFor();
  const [saved] = (await project.get("/api/v1/datasets/faq 1/cases")).items;
  assert.deepEqual([saved.input, saved.expected], [HOSTILE, "two\nlines"]);

  const refused = await project.open(t, "/evals/datasets");
  // The browser logs the 400 that is expected here.
  refused.removeAllListeners("console");
  await refused.getByLabel("CSV or JSON Lines").setInputFiles({ name: "bad.csv", mimeType: "text/csv", buffer: Buffer.from("input\na,b") });
  await refused.getByRole("button", { name: "Import" }).click();
  await refused.getByText("Line 2 has more cells").waitFor();
});

test("a rule and an alert are made in their forms", async (t) => {
  const project = app.project();
  const page = await project.open(t, "/evals/rule");
  await page.getByLabel("Name").fill("short");
  await page.getByLabel("Sample, in %").fill("7");
  await page.getByRole("button", { name: "Limits" }).click();
  await page.getByRole("button", { name: "Try", exact: true }).click();
  await page.getByText("Nothing complete matches").waitFor();
  await assertAccessible(page);
  await page.getByRole("button", { name: "Save" }).click();
  await page.getByRole("button", { name: "Pause" }).click();
  await page.getByText("Paused", { exact: true }).waitFor();
  const { rule } = await project.get("/api/v1/evals/rules/short");
  assert.deepEqual([rule.sample_rate, rule.enabled, rule.graders[0].max_steps], [0.07, false, 10]);

  await page.goto(project.url("/evals/alert"));
  await page.getByLabel("Name").fill("dear");
  await page.getByLabel("Watch").selectOption("session_cost");
  await page.getByLabel("Above").fill("2.5");
  await assertAccessible(page);
  await page.getByRole("button", { name: "Save" }).click();
  await page.getByText("Session cost above $2.50 within 15 min").waitFor();
});

test("a person scores a call on the replay, beside the judge's score", async (t) => {
  const project = await judgedProject();
  const page = await project.open(t, `/sessions/${traceId(2)}`);
  await page.getByRole("link", { name: "1 score" }).waitFor();
  await page.keyboard.press("5");
  await page.locator(".score", { hasText: "Secret reason" }).getByText("Model judge").waitFor();
  await page.getByRole("combobox", { name: "About" }).selectOption("call");
  await page.getByLabel("Note").fill(HOSTILE);
  await page.getByRole("button", { name: "Fail" }).click();
  await page.getByRole("link", { name: "2 scores, 1 failed" }).waitFor();
  assert.match(await page.locator(".score", { hasText: HOSTILE }).innerText(), /quality\s+fail\s+Person: local/);
  await assertAccessible(page);
  const { items } = await project.get("/api/v1/scores?source=human");
  assert.deepEqual(items.map(({ target }) => [target.kind, target.trace_id]), [["call", traceId(2)]]);

  await page.getByRole("link", { name: "Add to a dataset" }).click();
  assert.equal(await page.getByLabel("Input").inputValue(), "Question 2");
});
