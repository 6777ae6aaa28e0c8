// A program that was written against release 2 of the JavaScript package. It is never edited: see README.md.
//
// RESEAL_BIN is the path of the command.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ToolLoopAgent, generateText, jsonSchema, stepCountIs, tool } from "ai";
import { CallFailed, Client, Denied, Diverged, DriveError, Reseal, Stopped, Unstorable, Waiting } from "reseal";
import { durable, idempotencyKey, now, readAttachment, replaying, step } from "reseal";
import { wrap, wrapModel, wrapTools } from "reseal/ai";

const ORDER_ROOT = "bafyr4iepcyp5vcrh3dqnho47rii6va7uiqnpiymbl5f7i3vccxpiw7s4wq";
const TILL_ROOT = "bafyr4idbego4vcarznhr77gytt3z5xvd3wxpstecipfqaibgar3fuewpe4";

const GIF = new TextEncoder().encode("GIF89a shelf");
const OPTIONS = { ask: ["pay"], effects: { stock: "read" }, limits: { model_calls_per_episode: 5 } };
const effects = [];

const waitsFor = (state) => (error) =>
  error instanceof Waiting && error instanceof Stopped && error.status.state === state;

async function countLoaves() {
  effects.push("stock");
  return new Map([["rye", 12n]]);
}

async function payBaker({ cents }) {
  assert.equal(idempotencyKey().length, 32);
  effects.push(`pay ${cents}`);
  return `receipt for ${cents}`;
}

function order(name = "order-17", cents = 500) {
  return durable(name, OPTIONS, async () => {
    assert.deepEqual(await step("stock", countLoaves, { effect: "read" })(), new Map([["rye", 12n]]));
    return step("pay", payBaker)({ cents });
  });
}

async function waitForAPerson(client) {
  await assert.rejects(order(), waitsFor("approval"));
  await client.approve("order-17", { by: "Ada", comment: "Invoiced.", key: "ada" });
  assert.deepEqual([await order(), await order()], ["receipt for 500", "receipt for 500"]);
  assert.deepEqual(effects, ["stock", "pay 500"]);
  const { state, root, last_error } = await client.status("order-17");
  assert.deepEqual([state, root, last_error], ["finished", ORDER_ROOT, null]);

  await assert.rejects(order("order-18"), waitsFor("approval"));
  await client.deny("order-18", { reason: "Too much." });
  await assert.rejects(order("order-18"), Denied);
  assert.equal((await client.runs()).length, 2);
  await assert.rejects(client.status("order-19"), (error) => error instanceof DriveError && error.kind === "not_found");
}

async function replayAndAudit(client, reseal) {
  effects.length = 0;
  await client.export("order-17", "order-17.car", { audit: true });
  for (const ref of ["order-17", "order-17.car"]) assert.equal(await replaying(ref, order), "receipt for 500");
  const changed = replaying("order-17.car", () => order("order-17", 900));
  await assert.rejects(changed, (error) => error instanceof Diverged && error.field === "arguments.cents");
  assert.deepEqual(effects, []);

  const bytes = await readFile("order-17.car");
  const approvers = `ada@example.com ${await readFile("ada.pub", "utf8")}`;
  const { ok, approved, signed, approvals } = await reseal.verify(bytes, { root: ORDER_ROOT, approvers });
  assert.deepEqual([ok, approved, signed], [true, true, null]);
  const { by, comment } = reseal.read(bytes).journal().step(approvals[0].step);
  assert.deepEqual([by, comment], ["Ada", "Invoiced."]);
  assert.equal((await reseal.signatures(bytes)).decisions[0].status, "valid");
}

async function storeOnlyData() {
  const openDrawer = step("drawer", async () => new WeakMap(), { effect: "read" });
  const opened = durable("drawer", { store: "other" }, () => openDrawer());
  await assert.rejects(opened, (error) => error instanceof Unstorable && error.tool === "drawer");

  const stamp = () => durable("stamp", () => now());
  assert.deepEqual(await stamp(), await stamp());
}

async function loseAWrite(client) {
  const wire = step("wire", async () => {
    effects.push("wire");
    AbortSignal.abort().throwIfAborted();
  });
  const transfer = () => durable("transfer", () => wire());
  await assert.rejects(transfer());
  await assert.rejects(transfer(), waitsFor("unknown"));
  await client.resolve("transfer", { failed: "It bounced.", by: "Ada" });
  await assert.rejects(transfer(), CallFailed);
  assert.deepEqual(effects, ["wire"]);
}

/** A language model that pays, and then answers. */
const model = {
  specificationVersion: "v3",
  provider: "shop",
  modelId: "m",
  supportedUrls: {},
  async doGenerate({ prompt }) {
    effects.push("model");
    const hasPaid = prompt.some(({ role }) => role === "tool");
    const call = { type: "tool-call", toolCallId: "c1", toolName: "pay", input: '{"cents":500}' };
    return {
      content: [hasPaid ? { type: "text", text: "Paid." } : call],
      finishReason: { unified: hasPaid ? "stop" : "tool-calls" },
      usage: { inputTokens: { total: 10 }, outputTokens: { total: 5 } },
      warnings: [],
    };
  },
};

async function wrapAnAgent(client) {
  const tools = { pay: tool({ inputSchema: jsonSchema({ type: "object" }), execute: payBaker }) };
  const agents = {
    whole: (prompt) => new ToolLoopAgent(wrap({ model, tools })).generate({ prompt }),
    parts: (prompt) =>
      generateText({ model: wrapModel(model), tools: wrapTools(tools), prompt, stopWhen: stepCountIs(5) }),
  };
  for (const [run, agent] of Object.entries(agents)) {
    effects.length = 0;
    const ask = (prompt = "Pay the baker.") => durable(run, OPTIONS, async () => (await agent(prompt)).text);
    await assert.rejects(ask(), waitsFor("approval"));
    await client.approve(run);
    assert.deepEqual([await ask(), await ask(), await replaying(run, ask)], ["Paid.", "Paid.", "Paid."]);
    const changed = replaying(run, () => ask("Pay the miller."));
    await assert.rejects(changed, Diverged);
    assert.deepEqual(effects, ["model", "pay 500", "model"]);
    assert.equal((await client.status(run)).usage.input, 20);
  }
}

async function attachFilesInMemory(reseal) {
  const run = reseal.start({
    prompt: "You look after the shop.",
    tools: [{ name: "look", description: "Look at the shelf.", effect: "read" }],
    output_schema: { type: "object", required: ["total"] },
    price: { input: 2_000_000, output: 10_000_000, cache_read: 200_000 },
  });
  assert.throws(() => run.input("Count.", { attachments: [new Uint8Array(16)] }), { kind: "event" });
  await writeFile("shelf.gif", GIF);
  run.input("Count.", { attachments: [await readAttachment("shelf.gif")] });
  const call = { id: "a", type: "function", function: { name: "look", arguments: "{}" } };
  const usage = { prompt_tokens: 1000, completion_tokens: 10, prompt_tokens_details: { cached_tokens: 800 } };
  run.reply({ role: "assistant", tool_calls: [call] }, { usage });
  run.result("2.0", "Here.", { attachments: [GIF] });
  assert.ok(JSON.stringify(run.context().messages).includes("data:image/gif;base64,"));
  assert.equal(run.reply({ role: "assistant", content: "Twelve." }).state, "model");
  assert.equal(run.reply({ role: "assistant", content: '{"total":12}' }).state, "finished");
  assert.equal(run.root, TILL_ROOT);
}

// A user's own store or mode must not reach these runs.
delete process.env.RESEAL_STORE;
delete process.env.RESEAL_MODE;
const folder = await mkdtemp(join(tmpdir(), "release-2-"));
process.chdir(folder);
try {
  execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", "ada"]);
  const [client, reseal] = [new Client(), await Reseal.load()];
  await waitForAPerson(client);
  await replayAndAudit(client, reseal);
  await storeOnlyData();
  await loseAWrite(client);
  await wrapAnAgent(client);
  await attachFilesInMemory(reseal);
  console.log("The JavaScript program of release 2 passed.");
} finally {
  await rm(folder, { recursive: true });
}
