import assert from "node:assert/strict";
import { test } from "node:test";
import { chat, message, traceId } from "./spans.js";
import { assertAccessible, useApp } from "./support.js";

const app = useApp();

test("after an erasure, its dataset cases are listed, and each is erased or kept", async (t) => {
  const project = app.project();
  const asks = (trace) => chat(trace, 1, { prompt: [message("user", `Question ${trace}`)], reply: "Yes", attributes: { "user.id": "ada" } });
  await project.send([asks(1), asks(2)]);
  await project.post("/api/v1/datasets/failures/cases", { cases: [1, 2].map((trace) => ({ input: `Question ${trace}`, trace_id: traceId(trace) })) });
  const page = await project.open(t, "/settings");
  page.on("dialog", (dialog) => dialog.accept());
  await page.getByLabel("Id", { exact: true }).fill("ada");
  await page.getByRole("button", { name: "Erase", exact: true }).click();
  await page.getByText("2 dataset cases were made from traces").waitFor();
  await assertAccessible(page);
  await page.getByRole("button", { name: "Erase it" }).first().click();
  await page.getByText("Erased 1 case.").waitFor();
  await page.getByRole("button", { name: "Keep them all" }).click();
  await page.getByText("Kept 1 case.").waitFor();
  assert.equal(await page.getByText("Cases from erased traces").count(), 0);
  assert.equal((await project.get("/api/v1/datasets/failures/cases")).items.length, 1);
});

test("a newcomer makes the first admin and a key, signs out, and signs in again", async (t) => {
  const project = app.project();
  const page = await project.open(t, "/settings");
  const signIn = async (button) => {
    await page.getByLabel("Name", { exact: true }).fill("admin");
    await page.getByLabel("Password", { exact: true }).fill("correct horse battery");
    await page.getByRole("button", { name: button }).click();
  };
  await signIn("Make the first admin");
  await page.getByLabel("Key name").fill("<b>agent</b>");
  await page.getByLabel("Scope").selectOption("read");
  await page.getByRole("button", { name: "Make a key" }).click();
  const headers = { authorization: `Bearer ${await page.locator("#new-key").textContent()}` };
  const status = async () => (await fetch(project.url("/api/v1/traces"), { headers })).status;
  assert.equal(await status(), 200);
  assert.equal(await page.getByRole("cell", { name: "<b>agent</b>" }).count(), 1);
  await assertAccessible(page);

  page.once("dialog", (dialog) => dialog.accept());
  await page.getByRole("button", { name: "Revoke" }).click();
  await page.getByText("is revoked").waitFor();
  assert.equal(await status(), 401);

  await page.getByRole("button", { name: "Sign out" }).click();
  await page.getByRole("heading", { name: "Sign in" }).waitFor();
  await page.goto(project.url("/settings"));
  await assertAccessible(page);
  await signIn("Sign in");
  await page.getByText("You are signed in as admin").waitFor();
});
