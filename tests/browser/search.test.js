import assert from "node:assert/strict";
import { test } from "node:test";
import { chat, message } from "./spans.js";
import { useApp } from "./support.js";

const app = useApp();
const PIECES = [
  ...["refund", "Policy", "naïve", "東京タワー", "ÉCOLE", "x86_64", "3.14", "don't", "a&b", "<b>", "🙂"],
  ...["C:\\shop\\src\\config.py", 'run "make all"', "sum\\(\\)", "src/__init__.py", "2*3*4", "&amp;", "\\n"],
  ...["`reset()`", "**two words**", "*so*", "[the docs](https://example.com/a)", "<https://example.com>", "~~old~~"],
];
const GAPS = [" ", " ", " ", "  ", ", ", "\t", "\n", "\r\n", "\n\n", "\n- ", "\n\n3. ", "\n\n## ", "\n> ", "\u00a0"];

/** Mulberry32. Gives whole numbers below a limit. */
function seeded(seed) {
  return (limit) => {
    seed = (seed + 0x6d2b79f5) | 0;
    let mixed = Math.imul(seed ^ (seed >>> 15), 1 | seed);
    mixed = (mixed + Math.imul(mixed ^ (mixed >>> 7), 61 | mixed)) ^ mixed;
    return ((mixed ^ (mixed >>> 14)) >>> 0) % limit;
  };
}

const toolResult = (response) => ({ role: "tool", parts: [{ type: "tool_call_response", id: "c1", response }] });
const search = (project, session, phrase) => project.get(`/api/v1/sessions/${session}/search?find=${encodeURIComponent(phrase)}`);

test("any stretch of any text, as the page shows it, is found in the session and in the lists", async (t) => {
  const random = seeded(Number(process.env.SEED ?? 16));
  const text = (length) => Array.from({ length }, () => PIECES[random(PIECES.length)] + GAPS[random(GAPS.length)]).join("");
  const data = () => ({ path: text(3), rows: [{ id: random(1000), note: text(4) }, text(2)], ok: true });
  const asAscii = (json) => json.replaceAll(/[^ -~]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
  const prompt = [message("system", text(20)), message("user", text(20)), message("assistant", text(40)), message("assistant", text(40))];
  prompt.push(toolResult(JSON.stringify(data())), toolResult(asAscii(JSON.stringify(data()))), toolResult(text(20)));
  const project = app.project();
  await project.send([chat(1, 1, { session: "mixed", prompt, input: 900 })]);

  for (const style of ["exact", "formatted"]) {
    const page = await project.open(t, `/sessions/mixed?whole=true&style=${style}`);
    const shown = await page.locator("#inspector .part > .passage").allInnerTexts();
    assert.equal(shown.length, prompt.length);
    for (const whole of shown) {
      const letters = [...whole];
      for (let round = 0; round < 8; round++) {
        const start = random(letters.length - 8);
        const phrase = letters.slice(start, start + 8 + random(50)).join("");
        if (phrase.trim()) assert.equal((await search(project, "mixed", phrase)).answer, "yes", JSON.stringify(phrase));
      }
      // The lists find whole words, and take a star for a wildcard.
      const words = whole.trim().split(/(?<=\s)(?=\S)/);
      for (let round = 0; round < 3; round++) {
        const start = random(words.length);
        const phrase = words.slice(start, start + 1 + random(5)).join("");
        const quoted = `"${phrase.replaceAll(/["\\]/g, "\\$&")}"`;
        const { items } = await project.get(`/api/v1/sessions?q=${encodeURIComponent(quoted)}`);
        assert.equal(items.length, 1, JSON.stringify(phrase));
      }
    }
  }
});

test("the answer is no only where every prompt can be read", async (t) => {
  const project = app.project();
  const prompt = [message("user", "Where is my parcel?")];
  const chained = { "gen_ai.request.previous_response.id": "r1" };
  await project.send([
    chat(1, 1, { session: "whole", prompt, input: 12 }),
    chat(2, 1, { session: "blind" }),
    chat(3, 1, { session: "kept", prompt, input: 12, reply: "In Oslo", attributes: { "gen_ai.response.id": "r1" } }),
    chat(3, 2, { session: "kept", prompt: [message("user", "Thanks")], input: 24, attributes: chained }),
  ]);
  const verdict = async (session, phrase) => (await project.open(t, `/sessions/${session}?find=${phrase}`)).locator(".verdict").innerText();
  assert.match(await verdict("whole", "refund"), /^No, the model never saw it/);
  assert.match(await verdict("blind", "refund"), /^Can't tell.*Call 1: The prompt was not recorded/s);
  assert.match(await verdict("kept", "parcel"), /^Yes, in 2 of 2 calls.*Kept by the provider for\s+call 2\s+Dropped at\s+never/s);
});

test("it can't tell where a prompt was billed for more, was redacted, or went into a request that failed", async () => {
  const project = app.project();
  const said = (text) => [message("user", text)];
  const key = `sk-ant-api03-${"AbCdEfGhIj0123456789".repeat(5).slice(0, 93)}AA`;
  const lookup = { role: "assistant", parts: [{ type: "tool_call", id: "c1", name: "lookup_order", arguments: {} }] };
  const noUsage = { "gen_ai.usage.input_tokens": undefined, "gen_ai.usage.output_tokens": undefined };
  await project.send([
    chat(1, 1, { session: "billed", prompt: said("Hello"), input: 3000 }),
    chat(2, 1, { session: "secret", prompt: said(`My key is ${key}`), input: 70 }),
    chat(3, 1, { session: "failed", prompt: said("Hello"), input: 8 }),
    chat(4, 2, { session: "failed", prompt: said("The zebra code"), error: "Request timed out", attributes: noUsage }),
    chat(5, 1, { session: "tool", prompt: [...said("Hello"), lookup, toolResult("Found")], input: 30 }),
  ]);
  for (const [session, phrase, reason] of [["billed", "lion", /billed more/], ["secret", key, /redacted/], ["failed", "zebra", /failed/]]) {
    const { answer, doubts } = await search(project, session, phrase);
    assert.equal(answer, "unknown", session);
    assert.match(doubts[0].reason, reason);
  }
  assert.equal((await search(project, "tool", "lookup_order")).answer, "yes");
});

test("a row that a phrase found opens its text, with the phrase marked", async (t) => {
  const project = app.project();
  const question = message("user", "Read the log");
  const log = toolResult(`${"a line of the log\n".repeat(900)}disk quota\nexceeded`);
  await project.send([chat(1, 1, { session: "log", prompt: [question] }), chat(1, 2, { session: "log", prompt: [question, log] })]);
  for (const list of ["/sessions", "/traces"]) {
    const page = await project.open(t, `${list}?q="quota exceeded" OR "a longer phrase that is nowhere"`);
    await page.locator("[data-open]").click();
    const mark = page.locator("#inspector .opened mark");
    assert.equal(await mark.textContent(), "quota\nexceeded");
    assert.ok((await mark.boundingBox()).y < 800);
  }
});

test("what a user wrote is shown as it is, and a reply has a switch", async (t) => {
  const project = app.project();
  const words = "**Edit** src/__init__.py\n\n[1]: https://example.com";
  await project.send([chat(1, 1, { session: "literal", prompt: [message("user", words)], reply: words })]);
  const page = await project.open(t, "/sessions/literal");
  assert.equal(await page.locator(".message.user .passage").textContent(), words);
  const reply = page.locator(".call-body .passage");
  assert.equal((await reply.innerText()).trim(), words.replaceAll("*", ""));
  await page.locator("#transcript").getByRole("link", { name: "As sent" }).click();
  await page.locator(".call-body .exact").waitFor();
  await page.reload();
  assert.equal(await reply.textContent(), words);
});
