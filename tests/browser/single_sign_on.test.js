import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { startProvider } from "./identity_provider.js";
import { assertAccessible, assertFits, configured, launchBrowser, listen, startServer } from "./support.js";

let provider, server, browser;

const person = (name, groups, more = {}) => ({ email: `${name}@kite.example`, email_verified: true, groups, ...more });

before(async () => {
  const placeholder = await listen(() => {});
  await placeholder.stop();
  const url = `http://127.0.0.1:${placeholder.port}`;
  provider = await startProvider(`${url}/sign-in/callback`);
  provider.people = {
    root: person("root", ["ops"]),
    ana: person("Ana", ["shop-team"]),
    fin: person("fin", "money"),
    unverified: person("unverified", ["ops"], { email_verified: false }),
    silent: person("silent", ["ops"], { email_verified: undefined }),
    outsider: person("outsider", ["ops"], { email: "outsider@elsewhere.example" }),
    namesake: person("ana", ["ops"]),
  };
  const config = `
    [access]
    public_url = "${url}"
    passwords = false
    [access.oidc]
    name = "Kite ID"
    issuer = "${provider.url}"
    client_id = "ledger"
    client_secret = "a secret & more"
    allowed_domains = ["kite.example"]
    groups = [
      { name = "ops", role = "admin" },
      { name = "shop-team", role = "member", project = "shop" },
      { name = "money", role = "finance" },
    ]`;
  server = await startServer(configured(config), placeholder.port);
  browser = await launchBrowser();
});

after(async () => {
  await browser?.close();
  await server?.stop();
  await provider?.stop();
});

async function atProvider(t, path = "/settings") {
  const page = await (await browser.newContext()).newPage();
  t.after(() => page.context().close());
  await page.goto(server.url + path);
  await page.getByRole("link", { name: "Sign in with Kite ID" }).click();
  return page;
}

async function finish(page, login) {
  await page.getByLabel("Login").fill(login);
  await page.getByRole("button", { name: "Continue" }).click();
  await page.waitForURL((url) => url.origin === server.url);
  return page;
}

const signIn = async (t, login, path) => finish(await atProvider(t, path), login);
const status = async (page, path) => (await page.request.get(server.url + path)).status();

async function assertRefused(page, words) {
  assert.match(await page.locator("main").textContent(), words);
  assert.equal(await status(page, "/api/v1/projects"), 401);
}

test("groups give roles, and a person lands where they were going", async (t) => {
  const page = await signIn(t, "ana", "/traces?project=shop&q=model%3Agpt");
  assert.equal(page.url(), `${server.url}/traces?project=shop&q=model%3Agpt`);
  assert.equal(await status(page, "/api/v1/traces?project=clinic"), 403);
  await page.goto(server.url);
  assert.match(page.url(), /\/sessions\?project=shop/);
  await page.goto(`${server.url}/settings`);
  await page.getByText("ana@kite.example: member in shop.").waitFor();

  provider.people.ana.groups = [];
  await (await signIn(t, "ana", "/")).getByText("You have no role in any project yet").waitFor();
  assert.equal(await status(page, "/api/v1/traces?project=shop"), 403);
  await page.getByRole("button", { name: "Sign out" }).click();
  await page.getByRole("link", { name: "Sign in with Kite ID" }).waitFor();
  assert.equal(await page.getByLabel("Password").count(), 0);
  await assertAccessible(page);
});

test("finance lands on the costs, and is offered nothing else", async (t) => {
  const page = await signIn(t, "fin", "/");
  assert.equal(new URL(page.url()).pathname, "/finance");
  assert.deepEqual(await page.getByRole("navigation", { name: "Main" }).getByRole("link").allTextContents(), ["Finance", "Settings"]);
  for (const link of await page.locator("a[href^='/']").all()) {
    assert.equal(await status(page, await link.getAttribute("href")), 200, await link.textContent());
  }
});

test("a wrong state, nonce, audience, issuer, expiry or signature is refused", async (t) => {
  const other = await atProvider(t);
  await other.getByLabel("Login").waitFor();
  await other.context().clearCookies({ name: /^spanledger_/ });
  await other.goto(`${server.url}/sign-in/provider`);
  await other.goBack();
  await assertRefused(await finish(other, "root"), /not begun in this browser/);

  t.after(() => Object.assign(provider, { spoiled: null, signsWithUnknownKey: false }));
  for (const [spoiled, words] of [
    [{ nonce: "other" }, /nonce/],
    [{ aud: "other-app" }, /audience/],
    [{ iss: "https://other.example" }, /issuer/],
    [{ exp: Math.floor(Date.now() / 1000) - 60 }, /xpired/],
  ]) {
    provider.spoiled = spoiled;
    await assertRefused(await signIn(t, "root"), words);
  }
  provider.spoiled = {};
  await (await signIn(t, "root")).getByText("signed in as root@kite.example").waitFor();
  provider.signsWithUnknownKey = true;
  await assertRefused(await signIn(t, "root"), /ignature/);
});

test("an unverified address, another domain and another person's address are refused", async (t) => {
  await assertRefused(await signIn(t, "unverified"), /has not verified/);
  await assertRefused(await signIn(t, "silent"), /assume_verified_email/);
  const outsider = await signIn(t, "outsider");
  await assertRefused(outsider, /allowed_domains/);
  await outsider.reload();
  await assertRefused(outsider, /is used up/);
  await assertRefused(await signIn(t, "namesake"), /belongs to another person/);
  await assertRefused(await signIn(t, ""), /The person said no/);
});

test("after the provider rotates its keys, an admin signs in, gives a role and reads the audit log", async (t) => {
  provider.rotateKeys();
  const page = await signIn(t, "root");
  const form = page.locator("form", { hasText: "Give the role" });
  await form.getByLabel("Account name").fill("ana@kite.example");
  await form.getByLabel("In the project").fill("<b>clinic");
  await form.getByRole("button").click();
  await page.getByText("ana@kite.example: viewer in <b>clinic.").waitFor();
  await assertFits(page);
  await assertAccessible(page);
  await page.getByRole("button", { name: "Remove" }).click();
  await page.getByText("ana@kite.example: no role.").waitFor();

  await page.getByRole("link", { name: "Open the audit log" }).click();
  await page.getByRole("cell", { name: "ana@kite.example: from none to viewer" }).waitFor();
  await page.getByLabel("What").selectOption("sign_in_refused");
  await page.getByRole("button", { name: "Show" }).click();
  await page.waitForURL(/action=sign_in_refused/);
  assert.equal(await page.locator("tbody tr").count(), 4);
  await assertFits(page);
  await assertAccessible(page);
});

test("while the provider is down, the command line lets an admin in, and no password does", async (t) => {
  provider.isDown = true;
  const page = await atProvider(t);
  await page.getByText("cannot be reached").waitFor();
  const form = { name: "root@kite.example", password: "any password at all" };
  assert.match(await (await page.request.post(`${server.url}/sign-in`, { form })).text(), /Passwords are turned off/);
  await page.goto(await server.command("accounts", "sign-in-link", "root@kite.example"));
  await page.getByRole("button", { name: "Sign in with this link" }).click();
  await page.waitForURL(/\/sessions/);
  assert.equal(await status(page, "/api/v1/accounts"), 200);
});
