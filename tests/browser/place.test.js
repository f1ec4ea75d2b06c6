import assert from "node:assert/strict";
import { test } from "node:test";
import { chat, message, span, traceId } from "./spans.js";
import { useApp } from "./support.js";

const app = useApp();
const prompt = [message("system", "You help."), message("user", "Hello")];
const shows = (page, title) => page.locator("#inspector:not([aria-busy]) h2", { hasText: title }).first().waitFor();

test("the inspector's links keep what other panels have put into the URL, and its tabs stay in place", async (t) => {
  const project = app.project();
  const more = { "gen_ai.usage.cache_write.input_tokens": 20, "gen_ai.response.time_to_first_chunk": 0.1, "gen_ai.usage.cost": 0.5 };
  await project.send([chat(1, 1, { session: "s", prompt }), chat(1, 2, { session: "s", prompt, attributes: more })]);
  const page = await project.open(t, "/sessions/s");
  const tabsTop = async () => (await page.locator("#inspector .tabs").boundingBox()).y;
  const before = await tabsTop();
  await page.getByRole("link", { name: "Dollars" }).click();
  await page.getByRole("link", { name: "Tool calls" }).click();
  await page.getByRole("link", { name: /Whole prompt/ }).click();
  assert.ok((await page.locator("#inspector .run", { hasText: "You help." }).boundingBox()).y < 770);
  await page.keyboard.press("l");
  await page.keyboard.press("2");
  await page.waitForURL(/tab=changes/);
  await shows(page, "Call 2");
  const { unit, view, whole } = Object.fromEntries(new URL(page.url()).searchParams);
  assert.deepEqual([unit, view, whole, await tabsTop()], ["dollars", "tools", "true", before]);
});

test("the next call is fetched ahead, and again once the view has changed", async (t) => {
  const project = app.project();
  await project.send([1, 2, 3].map((id) => chat(1, id, { session: "s", prompt })));
  const page = await project.open(t, "/sessions/s");
  const second = (await project.get("/api/v1/sessions/s")).calls[1].call_id;
  const ahead = page.waitForResponse((response) => response.url().includes(second) && response.url().includes("tab=output"));
  await page.getByRole("link", { name: "Output", exact: true }).click();
  await (await ahead).finished();
  // From here on, no request is answered.
  await page.route("**/sessions/**", () => {});
  await page.keyboard.press("l");
  await shows(page, "Call 2");
  assert.equal(await page.locator("#inspector .tabs [aria-current]").textContent(), "Output");
});

test("a running session and its trace go on from where they ended", async (t) => {
  const project = app.project();
  const call = (id) => chat(1, id, { session: "live", parent: 9, startMs: Date.now() - 9000 + id * 1000 });
  await project.send([call(1)]);
  const [replay, trace] = [await project.open(t, "/sessions/live"), await project.open(t, `/traces/${traceId(1)}`)];
  await project.send([call(2)]);
  await trace.locator("#spans [data-step]").nth(1).waitFor();
  await replay.locator('#chart [data-select="call-2"]').waitFor();
  await replay.getByRole("button", { name: "Next call" }).click();
  await shows(replay, "Call 2");
});

test("k leads from the top of a trace's second page to the end of its first", async (t) => {
  const project = app.project();
  await project.send(Array.from({ length: 700 }, (_, index) => span(1, index + 1, { name: `step ${index + 1}.` })));
  const page = await project.open(t, `/traces/${traceId(1)}?page=2`);
  const first = Number(/\d+/.exec(await page.locator("#spans [data-select]").first().textContent())[0]);
  await shows(page, `step ${first}.`);
  await page.keyboard.press("k");
  await shows(page, `step ${first - 1}.`);
});

test("a list has dates and a previous page, and leads to a comparison that claims no unknown", async (t) => {
  const project = app.project();
  await project.send([1, 2, 3, 4, 5].map((trace) => chat(trace, trace, { session: `s${trace}`, prompt: trace === 5 ? prompt : undefined, input: 15 })));
  const page = await project.open(t, "/sessions?limit=2", { timezoneId: "America/Los_Angeles" });
  assert.match(await page.locator("td.when").first().innerText(), /Mar 1, 15:30$/);
  for (const [button, session] of [["Next page", "s3"], ["Next page", "s1"], ["Previous page", "s3"], ["Previous page", "s5"]]) {
    await page.getByRole("link", { name: button }).click();
    await page.locator(`[data-open][href^="/sessions/${session}"]`).waitFor();
  }
  await page.getByRole("link", { name: "Compare" }).click();
  await page.getByRole("link", { name: "Pick as A" }).first().click();
  await page.getByRole("link", { name: "Pick as B" }).first().click();
  assert.match(await page.getByRole("row", { name: /^System/ }).innerText(), /unknown\s+unknown$/);
  await page.getByText("one of the two prompts was not recorded").waitFor();
});

test("completing within a value replaces all of it", async (t) => {
  const project = app.project();
  await project.send([chat(1, 1, { model: "gpt-4o-mini" })]);
  const page = await project.open(t, "/sessions");
  const box = page.getByRole("combobox", { name: "Filter" });
  await box.fill("model:gpxyz has:error");
  await box.evaluate((input) => input.setSelectionRange(8, 8));
  await box.pressSequentially("t");
  await page.getByRole("option", { name: /gpt-4o-mini/ }).click();
  assert.equal(await box.inputValue(), "model:gpt-4o-mini has:error");
});

test("a tool with no span opens its result", async (t) => {
  const project = app.project();
  const request = { role: "assistant", parts: [{ type: "tool_call", id: "c1", name: "track", arguments: { id: 7 } }] };
  const result = { role: "tool", parts: [{ type: "tool_call_response", id: "c1", response: "Parcel 7 is in Oslo" }] };
  await project.send([
    chat(1, 1, { session: "s", prompt, attributes: { "gen_ai.output.messages": [request] } }),
    chat(1, 2, { session: "s", prompt: [...prompt, request, result] }),
  ]);
  const page = await project.open(t, "/sessions/s");
  await page.getByRole("link", { name: "track" }).click();
  await page.locator("#inspector .opened").getByText("Parcel 7 is in Oslo").waitFor();
});
