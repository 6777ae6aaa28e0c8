// The shop agent that the adapter's tests share.

import assert from "node:assert/strict";
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { wrap } from "reseal/ai";
import { z } from "zod";
import { storeTest } from "../durable/store.js";
import { startMockModel } from "./mock-model.js";

export const PAY = ["pay", { cents: 500 }];

/** A model that makes these calls at once, and then answers with their results. */
export function calling(...calls) {
  return ({ results }) => (results.length === 0 ? { calls } : { text: `Results: ${results.join(", ")}` });
}

/** The two ways to run an agent. Each gives the same fields, once the agent has finished. */
const RUNNERS = {
  generateText,
  async streamText(settings) {
    const errors = [];
    const result = streamText({ ...settings, onError: ({ error }) => errors.push(error) });
    await result.consumeStream({ onError: (error) => errors.push(error) });
    if (errors.length > 0) throw errors[0];
    const output = settings.output && (await result.output);
    return { text: await result.text, steps: await result.steps, output };
  },
};

/** Adds a mock model, tools that log their calls, and checks that use both, to a test's store. */
export async function withAgent(shop, t, decide, runner = generateText) {
  const mock = await startMockModel(t, decide);
  const openai = createOpenAI({ baseURL: mock.url, apiKey: "SECRET-key" });
  const ran = [];
  const logged = (name, execute, inputSchema = z.object({})) =>
    tool({
      inputSchema,
      execute(input, options) {
        ran.push(name);
        return execute(input, options);
      },
    });
  const tools = {
    stock: logged("stock", () => ({ loaves: 12 })),
    pay: logged("pay", ({ cents }) => `paid ${cents}`, z.object({ cents: z.number() })),
  };
  const settings = (overrides) => {
    const prompt = overrides?.messages ? undefined : "Pay the baker.";
    return wrap({ model: openai("gpt-5-mini"), tools, prompt, stopWhen: stepCountIs(9), ...overrides });
  };
  const run = (overrides) => runner(settings(overrides));

  return {
    ...shop,
    mock,
    openai,
    ran,
    logged,
    tools,
    settings,
    run,
    /** Runs the agent, and gives its answer. */
    answer: async (overrides) => (await run(overrides)).text,
    /** Runs a block to its end. A restart and a replay must then give the same value, with no model or tool. */
    async completes(block, options) {
      const value = await shop.durable(block, options);
      const activity = [mock.requests.length, [...ran]];
      assert.deepEqual(await shop.durable(block, options), value);
      assert.deepEqual(await shop.replaying(block), value);
      assert.deepEqual([mock.requests.length, ran], activity);
      shop.assertVerifies();
      return value;
    },
  };
}

/** Declares a test once for each way to run an agent. */
export function agentTest(name, decide, body) {
  for (const [runnerName, runner] of Object.entries(RUNNERS)) {
    storeTest(`${runnerName}: ${name}`, async (shop, t) => body(await withAgent(shop, t, decide, runner), t));
  }
}
