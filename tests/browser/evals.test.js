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
  assert.match(await page.locator(".card", { hasText: "Where they differ" }).locator("tbody tr").first().innerText(), /Model judge\s+Secret reason\s+fail\s+Person: local\s+off by five/);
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

test("the failures that are added are those on the screen, and adding a call again keeps its edits", async (t) => {
  const project = app.project();
  const day = (n) => Date.parse(`2026-03-0${n}T12:00:00Z`);
  const made = [["a", "v1", 1], ["a", "v2", 2], ["b", "v2", 2], ["b", "v2", 2], ["c", "v2", 2], ["a", "v1", 2], ["a", "v2", 3]];
  await project.send(made.map(([user, version, when], index) => {
    const attributes = { "user.id": user, "gen_ai.prompt.version": version };
    return chat(index + 1, 1, { prompt: [message("user", `Question ${index + 1}`)], reply: "No", startMs: day(when) + index, attributes });
  }));
  await project.post("/api/v1/scores/bulk", { items: made.map((_, index) => ({ name: "is right", trace_id: traceId(index + 1), value: index === 3 })) });
  const within = "q=user:a OR user:b&prompt_version=v2&from=2026-03-02T00:00:00Z&to=2026-03-03T00:00:00Z";
  const page = await project.open(t, `/evals/scores/is right?${within}`, { refusals: [400] });
  await page.getByText("Add failures to a dataset").click();
  await page.getByRole("button", { name: "Add", exact: true }).click();
  await page.getByText("The name of a dataset needs").waitFor();
  await page.getByLabel("Dataset, new or existing").fill("failures");
  await page.getByRole("button", { name: "Add", exact: true }).click();
  await page.getByText("Version 1: 2 added").waitFor();
  const cases = async () => (await project.get("/api/v1/datasets/failures/cases")).items.map(({ input, expected }) => [input, expected]);
  assert.deepEqual(await cases(), [["Question 3", null], ["Question 2", null]]);

  await page.locator("tbody a.mono").first().click();
  await page.getByLabel("Input").fill("Reworded");
  await page.getByLabel("Expected answer").fill("Yes");
  await page.getByRole("button", { name: "Save" }).click();
  await page.getByText("Version 2: 0 added, 1 changed").waitFor();
  await page.goto(project.url(`/sessions/${traceId(3)}`));
  await page.getByRole("link", { name: "Add to a dataset" }).click();
  await page.getByRole("button", { name: "Save" }).click();
  await page.getByText("Nothing changed.").waitFor();
  assert.deepEqual((await cases())[0], ["Reworded", "Yes"]);

  const graders = [{ type: "json_schema", schema: { enum: ["a", null] } }];
  await fetch(project.url("/api/v1/datasets/failures"), { method: "PUT", headers: { "content-type": "application/json" }, body: JSON.stringify({ graders }) });
  await page.getByRole("link", { name: "Version 1" }).click();
  page.once("dialog", (dialog) => dialog.accept());
  await page.getByRole("button", { name: "Go back to this version" }).click();
  await page.getByText("Version 3: 0 added, 1 changed").waitFor();
  assert.deepEqual((await cases())[0], ["Question 3", null]);
  await page.getByLabel("Description").fill("Kept");
  await page.getByRole("button", { name: "Save" }).click();
  await page.getByText("The settings are saved.").waitFor();
  assert.deepEqual((await project.get("/api/v1/datasets/failures")).dataset, { name: "failures", description: "Kept", graders });
});

test("people answer a scale and labels by keyboard, and each has its chart and statistic", async (t) => {
  const project = await judgedProject();
  const judged = (name, results) => results.map((result, index) => ({ name, trace_id: traceId(index + 1), source: "judge", ...result }));
  const stars = judged("stars", [1, 3, 5].map((value) => ({ value, scale: [1, 5] })));
  await project.post("/api/v1/scores/bulk", { items: [...stars, ...judged("tone", ["calm", "calm", "rude"].map((label) => ({ label })))] });
  const page = await project.open(t, "/evals/review?name=stars", { refusals: [400] });
  const answerAll = async (keys) => {
    for (let left = 3; left > 0; left--) await pressAndLoad(page, keys[(await page.locator(".from-user pre").innerText()).at(-1) - 1]);
    await page.getByRole("link", { name: "Calibration" }).click();
  };
  await assertAccessible(page);
  await answerAll("135");
  assert.match(await page.locator(".stats").innerText(), /Weighted kappa\s+1\.00/i);
  await page.goto(project.url("/evals/review?name=tone"));
  await answerAll("122");
  assert.match(await page.locator(".confusion").innerText(), /calm\s+1\s+1\s+rude\s+0\s+1/);
  await assertAccessible(page);

  await page.goto(project.url("/evals/scores/tone?source=judge"));
  assert.match(await page.locator(".card", { hasText: "Labels" }).innerText(), /calm\s+2\s+67%/);
  assert.equal(await page.locator(".score-chart circle").count(), 2);
  await assertAccessible(page);

  await page.goto(project.url(`/sessions/${traceId(1)}?tab=scores`));
  await page.getByLabel("Your score").fill("stars");
  await page.getByLabel("A number or a label").fill("6");
  await page.keyboard.press("Enter");
  await page.getByText("6 is not on the scale from 1 to 5.").waitFor();
  await page.getByLabel("A number or a label").fill("2");
  await page.keyboard.press("Enter");
  await page.locator(".score", { hasText: "Person" }).getByText("2 of 5").waitFor();
});

test("an alert's mistakes are told in the form's own terms", async (t) => {
  const project = await judgedProject();
  const page = await project.open(t, "/evals/alert", { refusals: [400] });
  await page.getByLabel("Name").fill("quality");
  await page.getByLabel("Watch").selectOption("score");
  await page.getByLabel("Score", { exact: true }).fill("rihgt");
  await page.getByLabel("Falls by").fill("150");
  await page.getByRole("button", { name: "Save" }).click();
  await page.getByText("“Falls by” must be above 0% and at most 100%").waitFor();
  await page.getByLabel("Falls by").fill("15");
  await page.getByRole("button", { name: "Save" }).click();
  assert.match(await page.locator("tbody tr").innerText(), /Check it.*No score is named rihgt.*The project has: right/s);
});

test("Back retraces each step, with the answer and the note that were given", async (t) => {
  const page = await (await judgedProject()).open(t, "/evals/review?name=right");
  const question = () => page.locator(".from-user pre").innerText();
  const seen = [];
  for (const key of "sfp") {
    seen.push(await question());
    await page.getByLabel("Note").fill(`${key} ${HOSTILE}`);
    await page.keyboard.press("Escape");
    await pressAndLoad(page, key);
  }
  for (const [note, answer] of [[`p ${HOSTILE}`, ["pass"]], [`f ${HOSTILE}`, ["fail"]], ["", []]]) {
    await pressAndLoad(page, "b");
    const shown = [await question(), await page.getByLabel("Note").inputValue(), await page.locator("form .badge").allInnerTexts()];
    assert.deepEqual(shown, [seen.pop(), note, answer]);
  }
});
