// What the journal keeps of a model request that has no reply.

import assert from "node:assert/strict";
import { generateText, streamText } from "ai";
import { RUN, latch, storeTest } from "../durable/store.js";
import { withAgent } from "./agent.js";

const lastError = async ({ client }) => (await client.status(RUN)).last_error;

storeTest("a failed request leaves its error in the run's status", async (shop, t) => {
  const agent = await withAgent(shop, t, () => ({ status: 500 }));
  await assert.rejects(agent.durable(() => generateText(agent.settings({ maxRetries: 0 }))));
  assert.match(await lastError(shop), /the model is unavailable/);
});

storeTest("so does a stream that fails in its middle", async (shop, t) => {
  const agent = await withAgent(shop, t, () => ({ text: "Paying.", failsMidStream: true }));
  const failing = async () => {
    await streamText(agent.settings({ maxRetries: 0, onError() {} })).consumeStream();
    throw new Error("no answer");
  };
  await assert.rejects(agent.durable(failing), /no answer/);
  assert.match(await lastError(shop), /the model is unavailable/);
});

storeTest("a cancelled request leaves no error", async (shop, t) => {
  const controller = new AbortController();
  const agent = await withAgent(shop, t, () => {
    controller.abort(new Error("the user left"));
    return latch().opened;
  });
  const ask = () => generateText(agent.settings({ maxRetries: 0, abortSignal: controller.signal }));
  await assert.rejects(agent.durable(ask), /the user left/);
  assert.equal(await lastError(shop), null);
});

for (const [status, key, expected] of [
  [400, "a-key-in-the-environment", /^cannot use \[redacted\]$/],
  [401, "a-key-in-the-program", /HTTP status 401; its text is left out/],
]) {
  storeTest(`the journal does not keep a key that HTTP ${status} quotes`, async (shop, t) => {
    process.env.SHOP_API_KEY = "a-key-in-the-environment";
    t.after(() => delete process.env.SHOP_API_KEY);
    const agent = await withAgent(shop, t, () => ({ status, message: `cannot use ${key}` }));
    await assert.rejects(agent.durable(() => generateText(agent.settings({ maxRetries: 0 }))));
    assert.match(await lastError(shop), expected);
  });
}
