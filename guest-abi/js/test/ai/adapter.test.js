import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { createMCPClient } from "@ai-sdk/mcp";
import { Experimental_StdioMCPTransport as StdioTransport } from "@ai-sdk/mcp/mcp-stdio";
import { Output, ToolLoopAgent, tool, wrapLanguageModel } from "ai";
import { Diverged, Unstorable, Waiting, idempotencyKey, now, step } from "reseal";
import { wrap, wrapModel, wrapTools } from "reseal/ai";
import { z } from "zod";
import { RUN, latch, newStore, rejection, storeTest, until } from "../durable/store.js";
import { PAY, agentTest, calling, withAgent } from "./agent.js";

const ASK = { ask: ["pay"] };

test("outside a block, a wrapped agent sends what a plain one does, and needs no binary", async (t) => {
  const agent = await withAgent(newStore(t), t, calling(PAY));
  const settings = { model: agent.openai("gpt-5-mini"), tools: agent.tools };
  for (const given of [settings, wrap(settings)]) {
    const { text } = await new ToolLoopAgent(given).generate({ prompt: "Pay." });
    assert.equal(text, "Results: paid 500");
  }
  assert.deepEqual(agent.mock.requests[2].body, agent.mock.requests[0].body);
  assert.deepEqual(agent.ran, ["pay", "pay"]);
});

test("what cannot be wrapped is refused", () => {
  assert.throws(() => wrap(new ToolLoopAgent({ model: "any" })), /new ToolLoopAgent\(wrap\(/);
  assert.throws(() => wrapModel({}), /takes a language model/);
  assert.throws(() => wrapTools(Promise.resolve({})), /await it first/);
});

agentTest("parallel calls run once, and their steps replay equal", calling(["stock"], PAY), async (agent) => {
  const steps = await agent.completes(async () => {
    const { steps } = await agent.run({ system: "Be brief." });
    const summaries = steps.map(({ text, toolCalls, usage, finishReason, response: { id, timestamp } }) => {
      return { text, toolCalls, usage, finishReason, id, timestamp };
    });
    // A stored reply has no properties that are undefined.
    return JSON.parse(JSON.stringify(summaries));
  });
  assert.equal(steps[1].text, 'Results: {"loaves":12}, paid 500');
  assert.deepEqual(agent.ran.toSorted(), ["pay", "stock"]);
  assert.equal((await agent.client.status(RUN)).text, steps[1].text);
});

agentTest("a gated call waits while another write finishes", calling(["ship"], PAY), async (agent) => {
  const isGated = async () => (await agent.client.status(RUN)).calls.some(({ state }) => state === "approval");
  const ship = agent.logged("ship", () => until(isGated).then(() => "shipped"));
  const block = () => agent.answer({ tools: { ...agent.tools, ship } });
  await rejection(agent.durable(block, ASK), Waiting);
  assert.deepEqual([agent.openCalls(), agent.mock.requests.length], [["pay: approval"], 1]);
  await agent.client.approve(RUN);
  assert.equal(await agent.completes(block, ASK), "Results: shipped, paid 500");
  assert.deepEqual(agent.ran, ["ship", "pay"]);
});

agentTest("two gated calls are decided separately", calling(PAY, ["pay", { cents: 7 }]), async (agent) => {
  const { status } = await rejection(agent.durable(agent.answer, ASK), Waiting);
  const idOf = (cents) => status.calls.find((call) => JSON.parse(call.arguments).cents === cents).id;
  await agent.client.approve(RUN, { call: idOf(7), arguments: { cents: 8 } });
  await rejection(agent.durable(agent.answer, ASK), Waiting);
  assert.deepEqual([agent.ran, agent.openCalls()], [["pay"], ["pay: approval"]]);
  await agent.client.deny(RUN, { call: idOf(500), reason: "too much" });
  assert.match(await agent.completes(agent.answer, ASK), /^Results: .*too much.*, paid 8$/s);
  assert.deepEqual(agent.ran, ["pay"]);
});

agentTest("Waiting is thrown even if the agent stops after the gated call", calling(PAY), async (agent) => {
  const block = () => agent.answer({ stopWhen: () => true });
  await rejection(agent.durable(block, ASK), Waiting);
  assert.deepEqual(agent.ran, []);
});

agentTest("edited arguments must fit the tool's schema", calling(PAY), async (agent) => {
  await rejection(agent.durable(agent.answer, ASK), Waiting);
  await agent.client.approve(RUN, { arguments: { cents: "many" } });
  assert.match(await agent.completes(agent.answer, ASK), /edited arguments do not fit its schema/);
  assert.deepEqual(agent.ran, []);
});

agentTest("the model sees the same exception after a restart", calling(["a"], ["b"], ["c"]), async (agent) => {
  const tools = {
    a: agent.logged("a", () => Promise.reject(new TypeError("declined"))),
    b: agent.logged("b", () => z.number().parse("x")),
    c: agent.logged("c", () => Promise.reject({ reason: "closed" })),
  };
  assert.match(await agent.completes(() => agent.answer({ tools })), /declined.*expected number.*closed/s);
});

agentTest("calls that the SDK rejects do not block the run", calling(["pay", {}], ["absent"]), async (agent) => {
  assert.match(await agent.completes(agent.answer), /Invalid input.*unavailable tool/s);
  assert.deepEqual(agent.ran, []);
});

agentTest("an unstorable result stops the agent, and a person can supply it", calling(["pay"]), async (agent) => {
  class Receipt {}
  const toModelOutput = ({ output }) => ({ type: "text", value: output.describe() });
  const pay = { ...agent.logged("pay", () => new Receipt()), toModelOutput };
  const block = () => agent.answer({ tools: { pay } });
  assert.match((await rejection(agent.durable(block), Unstorable)).message, /"pay".*Receipt/);
  await rejection(agent.durable(block), Waiting);
  assert.equal(agent.mock.requests.length, 1);
  await agent.client.resolve(RUN, { result: "receipt 17" });
  assert.equal(await agent.completes(block), "Results: receipt 17");
  assert.deepEqual(agent.ran, ["pay"]);
});

agentTest("a write that is aborted becomes unknown", calling(["pay"]), async (agent) => {
  const controller = new AbortController();
  const pay = agent.logged("pay", (_, { abortSignal }) => {
    controller.abort(new Error("the user left"));
    abortSignal.throwIfAborted();
  });
  await assert.rejects(agent.durable(() => agent.answer({ tools: { pay }, abortSignal: controller.signal })));
  assert.deepEqual(agent.openCalls(), ["pay: unknown"]);
});

agentTest("a tool that yields values is sealed with its last", calling(["a"], ["b"]), async (agent) => {
  async function* execute() {
    agent.ran.push("generator");
    yield "working";
    yield idempotencyKey();
  }
  const tools = { a: tool({ inputSchema: z.object({}), execute }), b: agent.logged("b", execute) };
  assert.match(await agent.completes(() => agent.answer({ tools })), /^Results: [0-9a-f]{16,}, [0-9a-f]{16,}$/);
});

agentTest(
  "structured output is parsed from the recorded reply",
  () => ({ text: '{"loaves": 12}' }),
  async (agent) => {
    const output = Output.object({ schema: z.object({ loaves: z.number() }) });
    assert.deepEqual(await agent.completes(async () => (await agent.run({ output })).output), { loaves: 12 });
  },
);

agentTest(
  "a hand-off to another model and other tools is recorded",
  ({ results }) => [{ calls: [["stock"]] }, { calls: [PAY] }, { text: "Paid." }][results.length],
  async (agent) => {
    const cashier = { model: agent.openai("gpt-5"), activeTools: ["pay"], system: "You are the cashier." };
    const prepareStep = ({ stepNumber }) => (stepNumber === 0 ? undefined : cashier);
    assert.equal(await agent.completes(() => agent.answer({ prepareStep })), "Paid.");
    const models = agent.mock.requests.map(({ body }) => `${body.model} ${body.tools.length}`);
    assert.deepEqual(models, ["gpt-5-mini 2", "gpt-5 1", "gpt-5 1"]);
  },
);

storeTest("the model and tools that prepareCall picks are recorded, as is a model's id", async (shop, t) => {
  const agent = await withAgent(shop, t, calling(PAY));
  globalThis.AI_SDK_DEFAULT_PROVIDER = agent.openai;
  t.after(() => delete globalThis.AI_SDK_DEFAULT_PROVIDER);
  const prepareCall = (settings) => ({ ...settings, model: "gpt-5", tools: agent.tools });
  const loop = new ToolLoopAgent(wrap({ model: "gpt-5-mini", prepareCall }));
  assert.equal(await agent.completes(async () => (await loop.generate({ prompt: "Pay." })).text), "Results: paid 500");
  assert.equal(agent.mock.requests[0].body.model, "gpt-5");
});

agentTest("wrapping twice, or using a step as a tool, records each thing once", calling(PAY), async (agent) => {
  const middleware = { specificationVersion: "v3" };
  const model = wrapLanguageModel({ model: wrapModel(agent.openai("gpt-5")), middleware });
  const tools = wrapTools({ pay: { ...agent.tools.pay, execute: step("pay", agent.tools.pay.execute) } });
  const block = () => agent.answer({ model, tools });
  await rejection(agent.durable(block, ASK), Waiting);
  await agent.client.approve(RUN);
  assert.equal(await agent.completes(block, ASK), "Results: paid 500");
});

agentTest("a tool that calls a step of its own name is one call", calling(PAY), async (agent) => {
  const pay = step("pay", (cents) => `paid ${cents}`);
  const tools = { pay: agent.logged("pay", ({ cents }) => pay(cents), agent.tools.pay.inputSchema) };
  const block = () => agent.answer({ tools });
  await rejection(agent.durable(block, ASK), Waiting);
  await agent.client.approve(RUN);
  assert.equal(await agent.completes(block, ASK), "Results: paid 500");
});

agentTest("a gate on a step holds when its tool has another name", calling(["settle", { cents: 5 }]), async (agent) => {
  const tools = { settle: { ...agent.tools.pay, execute: step("pay", agent.tools.pay.execute) } };
  const block = () => agent.answer({ tools });
  await rejection(agent.durable(block, ASK), Waiting);
  assert.deepEqual(agent.ran, []);
  await agent.client.approve(RUN);
  assert.equal(await agent.durable(block, ASK), "Results: paid 5");
  assert.equal(await agent.replaying(() => agent.durable(block, ASK)), "Results: paid 5");
  assert.equal(await agent.replaying(block), "Results: paid 5");
});

agentTest(
  "an agent that is a tool continues after its own call is approved",
  (request) => calling(request.prompts[0] === "Settle up." ? PAY : ["cashier"])(request),
  async (agent) => {
    const cashier = tool({ inputSchema: z.object({}), execute: () => agent.answer({ prompt: "Settle up." }) });
    const block = () => agent.answer({ tools: { cashier } });
    const options = { ...ASK, effects: { cashier: "idempotent" } };
    await rejection(agent.durable(block, options), Waiting);
    await agent.client.approve(RUN);
    assert.equal(await agent.completes(block, options), "Results: Results: paid 500");
    assert.deepEqual([agent.ran, agent.mock.requests.length], [["pay"], 4]);
  },
);

agentTest("the tools of an MCP server are gated, and run once", calling(PAY), async (agent, t) => {
  const ledger = join(agent.folder, "payments.txt");
  const args = [fileURLToPath(new URL("mcp-server.js", import.meta.url)), ledger];
  const transport = new StdioTransport({ command: process.execPath, args, env: { HOME: agent.folder } });
  const server = await createMCPClient({ transport });
  t.after(() => server.close());
  const block = async () => agent.answer({ tools: await server.tools() });
  await rejection(agent.durable(block, ASK), Waiting);
  await agent.client.approve(RUN);
  assert.equal(await agent.completes(block, ASK), "Results: paid 500");
  assert.equal(readFileSync(ledger, "utf8"), "500\n");
});

/** A model that pays once in each turn. */
const payingEachTurn = ({ prompts, results }) =>
  results.length < prompts.length ? { calls: [PAY] } : { text: `Payment ${results.length} is made.` };

/** Runs one turn, and gives the longer history. */
function turn(agent, history, content) {
  const messages = [...history, { role: "user", content }];
  return historyAfter(agent, { messages, system: `This is message ${messages.length}.` });
}

/** Runs the agent, and gives the longer history after a trip through JSON, as a chat server would keep it. */
async function historyAfter(agent, settings) {
  const { messages } = settings;
  const { steps } = await agent.run(settings);
  // In version 6 each step has all of the messages so far, and in version 7 it has only its own.
  const added = new Set(steps.flatMap(({ response }) => response.messages).map((message) => JSON.stringify(message)));
  return [...messages, ...[...added].map((text) => JSON.parse(text))];
}

agentTest("a second turn can be in the same block", payingEachTurn, async (agent) => {
  const history = await agent.completes(async () => turn(agent, await turn(agent, [], "Pay."), "Pay again."));
  assert.equal(history.at(-1).content[0].text, "Payment 2 is made.");
  assert.deepEqual(agent.ran, ["pay", "pay"]);
});

agentTest("a second turn can be in a later block of the same run", payingEachTurn, async (agent) => {
  const first = await agent.durable(() => turn(agent, [], "Pay."));
  const secondTurn = () => turn(agent, first, "Pay again.");
  await rejection(agent.durable(secondTurn, ASK), Waiting);
  await agent.client.approve(RUN);
  const second = await agent.durable(secondTurn, ASK);
  assert.deepEqual(await agent.durable(secondTurn, ASK), second);
  assert.deepEqual(await agent.replaying(async () => turn(agent, await turn(agent, [], "Pay."), "Pay again.")), second);
  assert.deepEqual([agent.ran, agent.mock.requests.length], [["pay", "pay"], 4]);
});

agentTest(
  "a second turn can follow a history that the provider keeps",
  ({ prompts }) => ({ text: `You said: ${prompts}` }),
  async (agent) => {
    const { steps } = await agent.durable(() => agent.run({ prompt: "Hello." }));
    const following = (previousResponseId) => () =>
      agent.answer({ prompt: "Again.", providerOptions: { openai: { previousResponseId } } });
    await rejection(agent.durable(following("resp_of_another_run")), Diverged);
    assert.equal(await agent.durable(following(steps[0].response.id)), "You said: Again.");
    assert.equal(await agent.durable(following(steps[0].response.id)), "You said: Again.");
    assert.equal(agent.mock.requests.length, 2);
  },
);

for (const approved of [true, false]) {
  const decision = approved ? "approval" : "denial";
  agentTest(`the SDK's own ${decision} continues the run in a later block`, calling(["stock"], PAY), async (agent) => {
    const tools = { ...agent.tools, pay: { ...agent.tools.pay, needsApproval: true } };
    const firstTurn = () => historyAfter(agent, { tools, messages: [{ role: "user", content: "Pay." }] });
    const history = await agent.durable(firstTurn);
    const { approvalId } = history[1].content.find(({ type }) => type === "tool-approval-request");
    const response = { role: "tool", content: [{ type: "tool-approval-response", approvalId, approved }] };
    const secondTurn = () => agent.answer({ tools, messages: [...history, response] });

    const answer = await agent.durable(secondTurn);
    assert.match(answer, approved ? /paid 500/ : /denied/);
    assert.equal(await agent.durable(secondTurn), answer);
    assert.equal(await agent.replaying(() => firstTurn().then(secondTurn)), answer);
    assert.deepEqual([agent.ran, agent.mock.requests.length], [approved ? ["stock", "pay"] : ["stock"], 2]);
    agent.assertVerifies();
  });
}

agentTest("a changed prompt, setting or tool diverges", calling(PAY), async (agent) => {
  await agent.durable(agent.answer);
  const pay = { ...agent.tools.pay, description: "Pay anyone." };
  for (const [overrides, field] of [
    [{ prompt: "Pay the miller." }, /^messages/],
    [{ system: "Be brief." }, /instructions/],
    [{ model: agent.openai("gpt-5") }, /model/],
    [{ tools: { ...agent.tools, pay } }, /tools.*description/],
  ]) {
    assert.match(
      (
        await rejection(
          agent.replaying(() => agent.answer(overrides)),
          Diverged,
        )
      ).field,
      field,
    );
  }
  const block = () => agent.answer({ prompt: "Pay the miller." });
  assert.match((await rejection(agent.durable(block), Diverged)).diff, /baker.*miller/s);
  assert.equal(agent.mock.requests.length, 2);
});

agentTest("a call whose arguments changed diverges", calling(PAY), async (agent) => {
  await agent.durable(agent.answer);
  const inputSchema = z.object({ cents: z.number().transform((cents) => cents * 2) });
  const tools = { ...agent.tools, pay: { ...agent.tools.pay, inputSchema } };
  const block = () => agent.answer({ tools });
  assert.equal((await rejection(agent.replaying(block), Diverged)).field, "arguments.cents");
});

agentTest("a date in the prompt is kept by now(), or skipped by ignore", calling(PAY), async (agent) => {
  const on = (day) => async () => agent.answer({ system: `It is ${day}, ${(await now()).toISOString()}.` });
  const options = { ...ASK, ignore: ["Monday|Tuesday"] };
  await rejection(agent.durable(on("Monday"), options), Waiting);
  await agent.client.approve(RUN);
  assert.equal(await agent.durable(on("Tuesday"), options), "Results: paid 500");
  await rejection(agent.replaying(on("Tuesday")), Diverged);
  assert.equal(await agent.replaying(() => agent.durable(on("Tuesday"), options)), "Results: paid 500");
  assert.equal(agent.mock.requests.length, 2);
});

agentTest("usage counts towards a cost budget", payingEachTurn, async (agent) => {
  // Each reply has 100 input tokens and 10 output tokens, and so costs 2.
  const options = { price: { input: 10_000, output: 100_000 }, limits: { cost_per_episode: 1.5 } };
  const { status } = await rejection(agent.durable(agent.answer, options), Waiting);
  assert.deepEqual([status.state, status.reason, agent.mock.requests.length], ["halted", "cost_per_episode", 1]);
  await agent.client.grant(RUN, "cost_per_episode", 10);
  assert.equal(await agent.completes(agent.answer, options), "Payment 1 is made.");
});

agentTest("no header or key is stored", calling(PAY), async (agent) => {
  const withSecret = (secret) => () => {
    const credentials = { authorization: secret, headers: { "x-key": secret } };
    const remote = agent.openai.tools.mcp({ serverLabel: "bank", serverUrl: agent.mock.url, ...credentials });
    const providerOptions = { gateway: { byok: { openai: [{ apiKey: secret }] } } };
    return agent.answer({ headers: { "x-key": secret }, providerOptions, tools: { ...agent.tools, remote } });
  };
  await agent.durable(withSecret("SECRET-1"));
  assert.equal(agent.mock.requests[0].headers["x-key"], "SECRET-1");
  const stored = await agent.storedText();
  assert.match(stored, /Pay the baker/);
  assert.doesNotMatch(stored, /SECRET/);
  assert.equal(await agent.replaying(withSecret("SECRET-2")), "Results: paid 500");
});

agentTest("an attached file is part of the request", calling(PAY), async (agent) => {
  const attaching = (data) => () => {
    const file = { type: "file", mediaType: "application/pdf", data: Buffer.from(data) };
    return agent.answer({ messages: [{ role: "user", content: [{ type: "text", text: "Pay this." }, file] }] });
  };
  await agent.completes(attaching("invoice 1"));
  await rejection(agent.replaying(attaching("invoice 2")), Diverged);
});

storeTest("a provider's error seals nothing, so the SDK's retry and a restart both ask again", async (shop, t) => {
  const replies = [{ calls: [PAY] }, { status: 400 }, { status: 500 }, { text: "Paid." }];
  const agent = await withAgent(shop, t, () => replies.shift());
  await assert.rejects(agent.durable(agent.answer), { name: "AI_APICallError" });
  assert.equal(await agent.completes(agent.answer), "Paid.");
  assert.deepEqual([agent.ran, replies], [["pay"], []]);
});

storeTest("two agents can run at once in one block", async (shop, t) => {
  const bothAsked = latch();
  const agent = await withAgent(shop, t, async (request) => {
    if (agent.mock.requests.length === 2) bothAsked.open();
    await bothAsked.opened;
    return calling(["pay", { cents: Number(request.prompts[0]) }])(request);
  });
  const block = () => Promise.all(["1", "2"].map((prompt) => agent.answer({ prompt })));
  assert.deepEqual(await agent.completes(block), ["Results: paid 1", "Results: paid 2"]);
});

agentTest(
  "a read that aborts itself gives the model the same error after a restart",
  calling(["stock"]),
  async (agent) => {
    const stock = agent.logged("stock", () => AbortSignal.abort().throwIfAborted());
    const answer = await agent.completes(() => agent.answer({ tools: { stock } }), { effects: { stock: "read" } });
    assert.match(answer, /aborted/);
  },
);

agentTest("an idempotent tool that aborts itself runs again with the same key", calling(["pay"]), async (agent) => {
  const keys = [];
  const pay = agent.logged("pay", () => {
    if (keys.push(idempotencyKey()) === 1) AbortSignal.abort().throwIfAborted();
    return "paid";
  });
  const order = () => agent.answer({ tools: { pay } });
  const options = { effects: { pay: "idempotent" } };
  await assert.rejects(agent.durable(order, options), { name: "AbortError" });
  assert.equal(await agent.completes(order, options), "Results: paid");
  assert.deepEqual(keys, [keys[0], keys[0]]);
});
