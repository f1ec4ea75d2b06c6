import assert from "node:assert/strict";
import { test } from "node:test";
import { assertAccessible, useApp } from "./support.js";

const app = useApp();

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
