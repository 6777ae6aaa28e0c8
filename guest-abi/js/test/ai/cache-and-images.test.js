import assert from "node:assert/strict";
import { test } from "node:test";
import { generatedReply, streamedReply } from "../../src/ai/reply.js";
import { agentTest, calling } from "./agent.js";

test("cached tokens are reported, unless there are none", () => {
  const outputTokens = { total: 2 };
  for (const [usage, cached] of [
    [
      { inputTokens: { total: 10, cacheRead: 6, cacheWrite: 3 }, outputTokens },
      { cache_read: 6, cache_write: 3 },
    ],
    [{ inputTokens: { total: 10, cacheRead: 0, cacheWrite: undefined }, outputTokens }, {}],
    [{ inputTokens: 10, outputTokens: 2, cachedInputTokens: 6 }, { cache_read: 6 }],
  ]) {
    const expected = { input: 10, output: 2, ...cached };
    assert.deepEqual(generatedReply({ content: [], usage }).usage, expected);
    assert.deepEqual(streamedReply([{ type: "finish", usage }]).usage, expected);
  }
});

agentTest("an image in a message or a result survives a restart and a replay", calling(["shoot"]), async (agent) => {
  const image = new Uint8Array(Buffer.from("\x89PNG\r\n\x1a\n\xff\0", "latin1"));
  const base64 = Buffer.from(image).toString("base64");
  const shoot = {
    ...agent.logged("shoot", () => image),
    toModelOutput: ({ output }) => ({
      type: "content",
      value: [{ type: "image-data", data: Buffer.from(output).toString("base64"), mediaType: "image/png" }],
    }),
  };
  const messages = [
    {
      role: "user",
      content: [
        { type: "text", text: "Look." },
        { type: "image", image },
      ],
    },
  ];
  const output = await agent.completes(async () => {
    const { steps } = await agent.run({ tools: { shoot }, prompt: undefined, messages });
    return steps[0].toolResults[0].output;
  });
  assert.deepEqual(output, image);
  assert.equal(JSON.stringify(agent.mock.requests[1].body).split(base64).length - 1, 2);
});
