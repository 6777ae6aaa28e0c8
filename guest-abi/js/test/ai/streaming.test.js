import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { stepCountIs, streamText, tool } from "ai";
import { wrap } from "reseal/ai";
import { z } from "zod";
import { RUN, latch, storeTest } from "../durable/store.js";
import { readmeExample } from "../readme.js";
import { PAY, calling, withAgent } from "./agent.js";

async function partsOf(result, onPart) {
  const parts = [];
  for await (const part of result.fullStream) {
    parts.push(part);
    onPart?.(part);
  }
  return parts;
}

/** What a reader of a stream sees, apart from how its text is divided. */
function outline(parts) {
  const text = parts.map((part) => (part.type === "text-delta" ? part.text : "")).join("");
  const others = parts.filter(({ type }) => !type.endsWith("-delta"));
  return {
    text,
    others: others.map(({ type, id, toolCallId, input, output }) => [type, id, toolCallId, input, output]),
  };
}

storeTest("text arrives before the reply ends, and a replay gives the same parts", async (shop, t) => {
  const sawText = latch();
  const first = { text: "I will pay now. ", calls: [PAY], midStream: () => sawText.opened };
  const agent = await withAgent(shop, t, ({ results }) => (results.length === 0 ? first : { text: "It is paid." }));
  const onPart = ({ type }) => type === "text-delta" && sawText.open();
  const { text } = await agent.completes(async () => outline(await partsOf(streamText(agent.settings()), onPart)));
  assert.equal(text, "I will pay now. It is paid.");
});

storeTest("a reply is sealed before the program hears of its call", async (shop, t) => {
  const agent = await withAgent(shop, t, calling(PAY));
  const sealedReplies = [];
  const onInputAvailable = () => sealedReplies.push(agent.sealedReplies());
  const tools = { pay: { ...agent.tools.pay, onInputAvailable } };
  await agent.durable(() => streamText(agent.settings({ tools })).text);
  assert.deepEqual(sealedReplies, [1]);
});

storeTest("a stream that fails runs no tool, and is asked for again", async (shop, t) => {
  const replies = [{ text: "Paying. ", calls: [PAY], failsMidStream: true }, { calls: [PAY] }, { text: "Paid." }];
  const agent = await withAgent(shop, t, () => replies.shift());
  const start = () => streamText(agent.settings({ maxRetries: 0, onError() {} }));
  const types = (await agent.durable(() => partsOf(start()))).map(({ type }) => type);
  assert.deepEqual([types.includes("error"), types.includes("tool-call")], [true, false]);
  assert.deepEqual([agent.ran, agent.sealedReplies()], [[], 0]);
  assert.equal(await agent.completes(() => start().text), "Paid.");
  assert.deepEqual(agent.ran, ["pay"]);
});

storeTest("an aborted stream seals nothing", async (shop, t) => {
  const agent = await withAgent(shop, t, () => ({ text: "Paying.", calls: [PAY], midStream: () => latch().opened }));
  const controller = new AbortController();
  const onPart = ({ type }) => type === "text-delta" && controller.abort();
  await agent.durable(() => partsOf(streamText(agent.settings({ abortSignal: controller.signal })), onPart));
  assert.deepEqual([agent.ran, agent.sealedReplies()], [[], 0]);
});

storeTest("a generator's values stream live, and a replay gives only the last", async (shop, t) => {
  const agent = await withAgent(shop, t, calling(["count"]));
  const sawProgress = latch();
  const count = tool({
    inputSchema: z.object({}),
    async *execute() {
      yield "counting";
      await sawProgress.opened;
      yield "12";
    },
  });
  const block = async () => {
    const onPart = ({ preliminary }) => preliminary && sawProgress.open();
    const parts = await partsOf(streamText(agent.settings({ tools: { count } })), onPart);
    return parts.filter(({ type }) => type === "tool-result").map(({ output }) => output);
  };
  assert.deepEqual(await agent.durable(block), ["counting", "12", "12"]);
  assert.deepEqual(await agent.replaying(block), ["12", "12"]);
});

storeTest("a stream may be read from outside a block that awaits its end, as by an HTTP server", async (shop, t) => {
  const agent = await withAgent(shop, t, calling(PAY));
  const [started, read] = [latch(), latch()];
  const finished = agent.durable(() => {
    started.open(streamText(agent.settings()).toTextStreamResponse());
    return read.opened;
  });
  assert.equal(await (await started.opened).text(), "Results: paid 500");
  read.open();
  await finished;
  assert.equal(await agent.replaying(() => streamText(agent.settings()).text), "Results: paid 500");
  assert.deepEqual([agent.ran, (await agent.client.status(RUN)).state], [["pay"], "finished"]);
});

storeTest("the README's handler streams to an HTTP client", async (shop, t) => {
  const agent = await withAgent(shop, t, calling(PAY));
  const given = {
    chatId: RUN,
    durable: (_, block) => agent.durable(block),
    streamText,
    stepCountIs,
    wrap,
    model: agent.openai("gpt-5-mini"),
    tools: agent.tools,
    messages: [{ role: "user", content: "Pay." }],
  };
  const AsyncFunction = (async () => {}).constructor;
  const handler = new AsyncFunction("response", ...Object.keys(given), readmeExample("pipeTextStreamToResponse"));
  let handled;
  const server = createServer((_, response) => (handled = handler(response, ...Object.values(given))));
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close());

  for (let visit = 0; visit < 2; visit++) {
    const response = await fetch(`http://127.0.0.1:${server.address().port}`);
    assert.equal(await response.text(), "Results: paid 500");
    await handled;
  }
  assert.deepEqual([agent.ran, agent.mock.requests.length], [["pay"], 2]);
});

storeTest("a stream that outlives its block fails, and runs no tool unrecorded", async (shop, t) => {
  const agent = await withAgent(shop, t, calling(PAY));
  const { result } = await agent.durable(() => ({ result: streamText(agent.settings({ onError() {} })) }));
  const { error } = (await partsOf(result)).find(({ type }) => type === "error");
  assert.match(error.message, /read every stream to its end/);
  assert.deepEqual(agent.ran, []);
});
