import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { chat, message } from "./spans.js";
import { assertAccessible, assertFits, useApp } from "./support.js";

const app = useApp();
const MARKUP = "<img src=x onerror=alert(1)>";

/** It costs $2.50 on gpt-4o. */
function call(trace, options = {}) {
  return chat(trace, 1, { startMs: Date.now() - 1000, input: 1_000_000, output: 0, ...options });
}

const press = (page, name) => page.getByRole("button", { name, exact: true }).click();
const follow = (page, name) => page.getByRole("link", { name, exact: true }).first().click();

async function assertSound(page) {
  await assertFits(page);
  await assertAccessible(page);
}

async function download(page) {
  const [file] = await Promise.all([page.waitForEvent("download"), follow(page, "Download CSV")]);
  return readFileSync(await file.path(), "utf8");
}

test("a view by three keys downloads, and is saved to a dashboard", async (t) => {
  const project = app.project();
  await project.send([call(1, { attributes: { customer: MARKUP } }), call(2, { attributes: { customer: "=2+2" } })]);
  const page = await project.open(t, "/finance", { refusals: [400] });
  await follow(page, "This month");
  await page.waitForURL(/from=/);
  await page.getByLabel("Time zone").fill("Asia/Kolkata");
  await press(page, "Show");
  await page.waitForURL(/from=[^&]*T18%3A30/);
  await page.goto(project.url("/finance"));
  await page.getByLabel("Group by").selectOption("attr.customer");
  await page.getByLabel(/^Then by/).selectOption("month");
  await page.getByLabel("And then by").selectOption("model");
  await page.getByLabel("Time zone").fill("Asia/Nowhere");
  await press(page, "Show");
  await page.getByText("Asia/Nowhere").first().waitFor();
  await page.getByLabel("Time zone").fill("Asia/Tokyo");
  await press(page, "Show");
  await page.getByRole("cell", { name: MARKUP }).waitFor();
  await assertSound(page);
  assert.match(await download(page), /"'=2\+2","[^"]*\+09:00","gpt-4o","2.5"/);

  await page.getByText("Save to a dashboard").click();
  await page.getByLabel(/^Dashboard/).fill("Money");
  await press(page, "Save");
  await page.waitForURL(/\/dashboards\/Money/);
  await page.getByRole("cell", { name: MARKUP }).waitFor();
});

test("the ranking leads to a what-if, to a session both ways and to an experiment", async (t) => {
  const project = app.project();
  const prompt = [message("system", "You help with parcels. ".repeat(400)), message("user", "Where is mine?")];
  await project.send([call(1, { session: "parcel", model: "gpt-5", input: 2010, prompt, reply: "On its way." })]);
  const page = await project.open(t, "/finance/what-if", { refusals: [400] });
  await assertSound(page);
  await follow(page, "Use gpt-5-mini");
  await page.getByText("within 0.1% of the real cost").waitFor();
  await page.locator(".stat", { hasText: "Saves" }).getByText("80%").waitFor();
  await assertSound(page);
  await follow(page, "parcel");
  await page.waitForURL(/\/sessions\/parcel.*view=what_if/);
  assert.equal(await page.getByLabel("Another model").inputValue(), "gpt-5-mini");
  await assertSound(page);
  await page.goBack();
  assert.match(await page.getByRole("link", { name: "Start an experiment" }).getAttribute("href"), /model_a=gpt-5&model_b=gpt-5-mini/);
  await page.getByLabel("Another model").fill(MARKUP);
  await press(page, "Simulate");
  await page.getByText("has no price").waitFor();
});

test("an unpriced model's notice leads to its price, which applies at once", async (t) => {
  const project = app.project();
  await project.send([call(1, { model: "home-made" })]);
  const page = await project.open(t, "/dashboards/overview", { refusals: [400] });
  await page.locator('a[href*="/finance/prices"]').first().click();
  assert.equal(await page.getByLabel("Model", { exact: true }).inputValue(), "home-made");
  await page.getByLabel("Input", { exact: true }).fill("7");
  await press(page, "Save");
  await page.getByRole("cell", { name: "home-made" }).waitFor();
  await assertSound(page);
  await project.settle();
  assert.equal((await project.get("/api/v1/usage")).totals.cost_usd, 7);
});

test("an invoice is uploaded twice and counts once, and a bad file names its fault", async (t) => {
  const project = app.project();
  await project.send([call(1, { startMs: Date.parse("2026-03-02T10:00:00Z") })]);
  const page = await project.open(t, "/finance/invoices", { refusals: [400] });
  const upload = async (text) => {
    await page.getByLabel("Usage or cost exports").setInputFiles({ name: "march.csv", mimeType: "text/csv", buffer: Buffer.from(text) });
    await press(page, "Upload");
  };
  await upload("day,dollars\nMonday,3");
  await page.getByText("There is no column").waitFor();
  for (let time = 0; time < 2; time++) {
    await Promise.all([page.waitForEvent("load"), upload("start_time,model,num_model_requests,input_tokens,output_tokens\n2026-03-02,gpt-4o,3,3000000,0")]);
  }
  await page.getByRole("row", { name: /^Requests that were never traced \+\$5\.00/ }).waitFor();
  await assertSound(page);
});

test("a budget shows its spend, and a mistake keeps the form", async (t) => {
  const project = app.project();
  await project.send([call(1)]);
  const page = await project.open(t, "/finance/budgets", { refusals: [400] });
  await follow(page, "New budget");
  await page.getByLabel("Name", { exact: true }).fill(MARKUP);
  await page.locator('[name="amount"]').fill("2");
  await page.getByLabel("Notify at, in %").fill("half");
  await page.getByRole("button", { name: /Save|Create/ }).click();
  await page.getByRole("alert").waitFor();
  await page.getByLabel("Notify at, in %").fill("50, 100");
  await page.getByRole("button", { name: /Save|Create/ }).click();
  await page.getByText("125%").first().waitFor();
  await assertSound(page);
});

test("the console runs each example, and shows a mistake", async (t) => {
  const project = app.project();
  await project.send([call(1, { prompt: [message("user", "Hello")], reply: MARKUP })]);
  const page = await project.open(t, "/finance/sql", { refusals: [400] });
  for (const example of ["Cost by day and model", "The tools that cost most", "The most expensive sessions", "The latest answers"]) {
    const [response] = await Promise.all([page.waitForResponse(/finance\/sql/), follow(page, example)]);
    assert.equal(response.status(), 200, example);
  }
  await page.getByRole("cell", { name: MARKUP }).waitFor();
  await assertSound(page);
  await page.getByLabel("One query").fill("SELECT * FROM spanledger.documents");
  await page.keyboard.press("Control+Enter");
  await page.getByText("This is not allowed").waitFor();
  await page.goBack();
  await page.waitForFunction(() => document.querySelector("textarea")?.value.includes("FROM messages"));
});
