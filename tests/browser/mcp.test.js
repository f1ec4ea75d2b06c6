import assert from "node:assert/strict";
import { test } from "node:test";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { useApp } from "./support.js";

const app = useApp();

async function connect(t, project) {
  const client = new Client({ name: "test", version: "1" });
  await client.connect(new StreamableHTTPClientTransport(new URL(project.url("/mcp"))));
  t.after(() => client.close());
  return client;
}

test("the official MCP client finds a session, reads it and has it explained", async (t) => {
  const project = app.project();
  const expected = await project.sendRecording("js-vercel-ai7-anthropic");
  const client = await connect(t, project);
  const ask = async (name, parameters) => JSON.parse((await client.callTool({ name, arguments: parameters })).content[0].text);

  const { tools } = await client.listTools();
  assert.deepEqual(tools.map((tool) => tool.name).sort(), ["explain_session", "get_usage", "read_session", "search_traces", "what_if"]);
  assert.ok(tools.every((tool) => tool.annotations.readOnlyHint && tool.description));

  const [{ session_id }] = (await ask("search_traces", { q: "tool:run_tests", sort: "cost" })).items;
  assert.equal(session_id, expected.session_id);
  const { calls } = await ask("read_session", { session_id, first_call: 2 });
  assert.deepEqual(calls.map((call) => call.call), [2, 3, 4]);
  assert.deepEqual(calls[0].new_messages.map((message) => message.kind), ["tool_result", "tool_result", "text"]);

  const cost = expected.calls.reduce((sum, call) => sum + call.cost_usd, 0);
  const explained = await ask("explain_session", { session_id });
  const parts = explained.segments.reduce((sum, segment) => sum + segment.cost_usd, explained.output_cost_usd);
  assert.ok((await ask("what_if", { service_tier: "batch" })).saving_usd > 0);
  const { rows } = await ask("get_usage", { group_by: "model" });
  for (const found of [explained.totals.cost_usd, parts, rows[0].totals.cost_usd]) assert.ok(Math.abs(found - cost) < 1e-8);

  const misspelt = await client.callTool({ name: "search_traces", arguments: { filter: "tool:none" } }).catch((error) => ({ isError: true, content: [{ text: error.message }] }));
  assert.ok(misspelt.isError);
  assert.match(misspelt.content[0].text, /unknown field `filter`, expected one of `q`/);

  const elsewhere = await connect(t, app.project());
  assert.equal((await elsewhere.callTool({ name: "read_session", arguments: { session_id } })).isError, true);
});
