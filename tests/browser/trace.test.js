import assert from "node:assert/strict";
import { test } from "node:test";
import { chat, message, span, spanId, traceId } from "./spans.js";
import { assertAccessible, useApp } from "./support.js";

const app = useApp();

const inspecting = (page, id) => page.locator(`#inspector[data-selected="${spanId(id)}"]`).waitFor();

async function assertRows(page, names) {
  await page.waitForFunction((count) => document.querySelectorAll("#spans [data-step]").length === count, names.length);
  assert.deepEqual(await page.locator("#spans [data-select]").allInnerTexts(), names);
}

test("a trace is walked, folded, zoomed, filtered and searched", async (t) => {
  const project = app.project();
  await project.send([
    span(1, 1, { name: "request", durationMs: 9000, error: "it failed" }),
    span(1, 2, { name: "plan", parent: 1, durationMs: 2000 }),
    chat(1, 3, { parent: 2, input: 1000, output: 0, prompt: [message("user", "Where is my parcel?")] }),
    span(1, 5, { name: "database", parent: 1, error: "connection refused" }),
  ]);
  const page = await project.open(t, `/traces/${traceId(1)}`);
  assert.match(await page.locator(`[data-step="${spanId(1)}"]`).innerText(), /1,000\s+\$0\.0025/);
  await assertAccessible(page);

  await page.keyboard.press("j");
  await inspecting(page, 2);
  await page.keyboard.press("ArrowLeft");
  await assertRows(page, ["request", "plan", "database"]);
  await page.keyboard.press("ArrowRight");
  await assertRows(page, ["request", "plan", "chat", "database"]);
  await page.keyboard.press("z");
  await assertRows(page, ["plan", "chat"]);
  await page.keyboard.press("e");
  await inspecting(page, 5);
  assert.match(await page.locator("#inspector .callout").innerText(), /connection refused/);

  await page.getByText("Models and tools").click();
  await assertRows(page, ["request", "chat", "database"]);
  await page.locator("#find").fill("PARCEL");
  await page.keyboard.press("Enter");
  await assertRows(page, ["chat"]);
  await page.reload();
  await assertRows(page, ["chat"]);
  await inspecting(page, 5);
});

test("spans whose parents form a cycle or never came are all drawn", async (t) => {
  const project = app.project();
  const parents = { a: 2, b: 1, itself: 3, orphan: 99 };
  await project.send(Object.entries(parents).map(([name, parent], index) => span(1, index + 1, { name, parent })));
  const page = await project.open(t, `/traces/${traceId(1)}`);
  assert.deepEqual((await page.locator("#spans [data-select]").allInnerTexts()).sort(), Object.keys(parents));
  await page.getByText("Replay the session").click();
  await page.getByText("No model calls").waitFor();
});

test("a missing trace or page says so and keeps the project", async (t) => {
  const project = app.project();
  const page = await project.open(t, `/traces/${traceId(7)}`, { status: 404 });
  assert.match(await page.locator("#error-message").innerText(), new RegExp(`${project.name} has no trace ${traceId(7)}`));
  await assertAccessible(page);
  await page.goto(project.url("/no/such/page"));
  assert.equal(await page.getByText("Go to the sessions").getAttribute("href"), `/sessions?project=${project.name}`);
});

test("the shell lists projects and keys, and shows times in the viewer's zone", async (t) => {
  const project = app.project();
  await project.send([span(1, 1)]);
  const page = await project.open(t, `/traces/${traceId(1)}`, { timezoneId: "Asia/Tokyo" });
  assert.match(await page.locator(".identity time").innerText(), /^Mar 2, .*08:30:01$/);
  await page.locator("#project-picker summary").click();
  assert.match(await page.locator("#project-picker [aria-current]").innerText(), new RegExp(project.name));
  await page.keyboard.press("?");
  await page.getByRole("dialog").getByText("Zoom to the selected span").waitFor();
  await page.keyboard.press("Escape");
  await page.getByRole("dialog").waitFor({ state: "detached" });
  await page.keyboard.press("/");
  assert.equal(await page.evaluate(() => document.activeElement?.id), "search");
});
