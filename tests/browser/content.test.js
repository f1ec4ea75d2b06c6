/** Content that is hostile, or very large. */

import assert from "node:assert/strict";
import { test } from "node:test";
import { chat, message, span, spanId, traceId } from "./spans.js";
import { useApp } from "./support.js";

const app = useApp();

const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
const range = (length) => Array.from({ length }, (_, index) => index + 1);

test("markup in any traced value stays text", async (t) => {
  const project = app.project();
  const markup = `"'></title></textarea><b class="injected">x</b>`;
  const markdown = `\n  ${markup}\r\n\n<script>document.title = "ran"</script>\n\n[link](javascript:void(0)) ![image](/fetched.png)\n\n| a |\n|--:|\n| 1 |`;
  const tool = { "gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": markup, "gen_ai.tool.call.arguments": { [markup]: markup } };
  await project.send([
    chat(1, 1, { name: markup, session: markup, model: markup, prompt: [message("user", markdown)], reply: markdown, attributes: { "user.id": markup, [markup]: markup } }),
    span(1, 2, { name: markup, parent: 1, error: markup, attributes: tool }),
  ]);
  const session = `/sessions/${encodeURIComponent(markup)}`;
  const views = ["tab=changes", "tab=output&view=tools", "tab=attributes&view=findings", `span=${spanId(2)}`, `find=${encodeURIComponent(markup)}`, "whole=true&style=formatted"];
  const paths = [...views.map((view) => `${session}?${view}`), `/traces/${traceId(1)}`, `/compare?${new URLSearchParams({ a: markup, b: markup })}`];
  const page = await project.open(t, `${session}?whole=true`);
  assert.equal(await page.locator("#inspector .passage.exact").textContent(), markdown);
  for (const path of paths) {
    assert.equal((await page.goto(project.url(path)))?.status(), 200, path);
    assert.equal(await page.locator('.injected, main :is(script, img, [style]), a[href^="javascript"]').count(), 0, path);
    assert.ok((await page.locator("main").innerText()).includes(markup), path);
  }
});

test("an inline image shows, and one at an address is not fetched", async (t) => {
  const project = app.project();
  const parts = [
    { type: "blob", modality: "image", mime_type: "image/png", content: PIXEL },
    { type: "uri", modality: "image", uri: project.url("/fetched.png") },
  ];
  await project.send([chat(1, 1, { session: "s", prompt: [{ role: "user", parts }] })]);
  const page = await project.open(t, "/sessions/s");
  await page.waitForFunction(() => /** @type {HTMLImageElement} */ (document.querySelector("#transcript img")).naturalWidth === 1);
  assert.equal(await page.locator("main img").count(), 1);
  await page.getByText("Not fetched").waitFor();
});

test("a message of 5 MB loads on demand, with nothing lost", async (t) => {
  const project = app.project();
  const text = range(200_000).map((line) => `line ${line} of the 東京 log`).join("\n");
  await project.send([chat(1, 1, { session: "s", prompt: [message("user", text)] })]);
  const page = await project.open(t, "/sessions/s?whole=true");
  assert.ok((await page.content()).length < 100_000);
  await page.locator("#inspector").getByText(/Show 200.0 kB of the remaining 5\.\d MB/).click();
  await page.locator("#inspector .run").nth(1).waitFor();
  const shown = (await page.locator("#inspector .run").allTextContents()).join("");
  assert.ok(shown.length > 150_000 && text.startsWith(shown));
  const whole = await page.locator("#inspector").getByText("Open all as plain text").getAttribute("href");
  assert.ok((await (await fetch(project.url(whole ?? ""))).text()) === text);
});

test("a session of 1,000 calls opens, and every call can be reached", async (t) => {
  const project = app.project();
  const call = (id) => chat(Math.ceil(id / 10), id, { session: "s", prompt: [message("user", `Question ${id}`)], reply: `Answer ${id}` });
  await project.send(range(1000).map(call));
  const page = await project.open(t, "/sessions/s");
  assert.equal(await page.locator("#chart [data-select]").count(), 1000);
  assert.match(await page.locator("#transcript .pager").first().innerText(), /1–150 of 1,100 steps/);
  await page.keyboard.press("End");
  await page.locator('[data-step="call-1000"][aria-current]', { hasText: "Answer 1000" }).waitFor();
});

test("a trace of 25,000 spans and a chain 5,000 deep open at their last span", async (t) => {
  const project = app.project();
  await project.send(range(25_000).map((id) => span(1, id, { parent: id > 1 ? 1 : undefined })));
  await project.send(range(5_000).map((id) => span(2, id, { parent: id > 1 ? id - 1 : undefined })));
  const page = await project.open(t, `/traces/${traceId(1)}?span=${spanId(25_000)}`);
  assert.match(await page.locator(".pager").innerText(), /–25,000 of 25,000 spans/);
  await page.locator(`[data-step="${spanId(25_000)}"][aria-current]`).waitFor();
  await page.goto(project.url(`/traces/${traceId(2)}?span=${spanId(5_000)}`));
  assert.match(await page.locator("#spans [aria-current]").innerText(), /depth 4,999/);
});
