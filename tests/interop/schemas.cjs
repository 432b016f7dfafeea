// The official TypeScript client in front of a joined gateway, one of whose servers has bad schemas.
//
// Usage: schemas.cjs GATEWAY CONFIG_FILE. As `schemas.cjs --serve KIND...` it is that server.
const assert = require("node:assert/strict");
const { writeFileSync } = require("node:fs");
const process = require("node:process");
const { createInterface } = require("node:readline");

const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");

const type = "object";
/** Each makes the client refuse the whole list. */
const BAD = {
  no_schema: { inputSchema: undefined },
  null_schema: { inputSchema: null },
  no_type: { inputSchema: { properties: {} } },
  two_types: { inputSchema: { type: [type, "null"] } },
  required_text: { inputSchema: { type, required: "a" } },
  boolean_property: { inputSchema: { type, properties: { a: true } } },
  null_title: { title: null },
  null_hint: { annotations: { readOnlyHint: null } },
  icon_without_source: { icons: [{ theme: "dark" }] },
  unknown_task_support: { execution: { taskSupport: "always" } },
  array_output: { outputSchema: { type: "array" } },
  dangling_reference: { outputSchema: { type, properties: { a: { $ref: "#/gone" } } } },
  unknown_type: { outputSchema: { type, properties: { a: { type: "int" } } } },
  bad_pattern: { outputSchema: { type, patternProperties: { "(": { type } } } },
  left_out_string_input: { inputSchema: { type: "string" } },
  left_out_number_name: { name: 7 },
};
const [program, ...rest] = process.argv.slice(2);

/** @returns {Promise<void>} */
async function serve() {
  const tools = rest.map((name) => ({ name, inputSchema: { type }, ...BAD[name] }));
  for await (const line of createInterface({ input: process.stdin })) {
    const { id, method, params } = JSON.parse(line);
    const serverInfo = { name: "schemas", version: "1" };
    const result = {
      initialize: { protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo },
      "tools/list": { tools },
      "tools/call": { content: [{ type: "text", text: params?.name }] },
    }[method];
    if (id !== undefined) process.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", id, result: result ?? {} })}\n`);
  }
}

/**
 * @param {{command: string, args: string[]}} entry
 * @returns {Promise<import("@modelcontextprotocol/sdk/client/index.js").Client>}
 */
async function connect(entry) {
  const client = new Client({ name: "typescript", version: "1" });
  await client.connect(new StdioClientTransport({ ...entry, env: process.env }));
  return client;
}

/** @returns {Promise<void>} */
async function main() {
  const server = (/** @type {string[]} */ kinds) => ({
    command: process.execPath,
    args: [process.argv[1], "--serve", ...kinds],
    env: { NODE_PATH: process.env.NODE_PATH },
  });
  for (const kind of Object.keys(BAD)) {
    const direct = await connect(server([kind]));
    await assert.rejects(direct.listTools(), `${kind} is not bad`);
    await direct.close();
  }
  writeFileSync(rest[0], JSON.stringify({ mcpServers: { bad: server(Object.keys(BAD)), good: server(["sound"]) } }));
  const client = await connect({ command: program, args: ["serve", "--config", rest[0]] });
  const mended = Object.keys(BAD).filter((kind) => !kind.startsWith("left_out"));
  const names = (await client.listTools()).tools.map((tool) => tool.name);
  assert.deepEqual(names, [...mended.map((kind) => `bad__${kind}`), "good__sound"]);
  for (const name of names) {
    assert.equal((await client.callTool({ name })).content[0].text, name.split("__")[1]);
  }
  await client.close();
}

(program === "--serve" ? serve : main)();
