// A loopback server for OpenAI's Responses API. Like a real model, it gives new ids in every reply.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

const newId = (prefix) => `${prefix}_${randomUUID()}`;

/**
 * Starts a server that ends with the test.
 *
 * `decide(request)` gives each reply as `{text, calls, status, message, midStream, failsMidStream}`, all optional.
 * `calls` is a list of `[name, arguments]`, `status` and `message` are an HTTP error, and a stream awaits `midStream()`
 * before its last event.
 * `request` has the request's `body`, the text of its tool `results`, and the texts of its user `prompts`.
 */
export async function startMockModel(t, decide) {
  const requests = [];
  const server = createServer(async (incoming, response) => {
    // A client that is killed may send only part of its request.
    const body = await json(incoming).catch(() => undefined);
    if (!body) return;
    const request = { body, headers: incoming.headers, results: resultsIn(body), prompts: promptsIn(body) };
    requests.push(request);
    await answer(response, body, await decide(request));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const stop = () => {
    server.close();
    server.closeAllConnections();
  };
  t.after(stop);
  return { url: `http://127.0.0.1:${server.address().port}/v1`, requests, stop };
}

function resultsIn({ input }) {
  const outputs = input.filter(({ type }) => type === "function_call_output").map(({ output }) => output);
  return outputs.map((output) => (typeof output === "string" ? output : output.map(({ text }) => text).join("")));
}

function promptsIn({ input }) {
  return input.filter(({ role }) => role === "user").map(({ content }) => content[0].text);
}

async function answer(response, body, reply) {
  if (reply.status) {
    const { message = "the model is unavailable" } = reply;
    response.writeHead(reply.status, { "content-type": "application/json", "retry-after-ms": "1" });
    response.end(JSON.stringify({ error: { message, type: "server_error" } }));
    return;
  }
  const whole = {
    id: newId("resp"),
    created_at: Math.floor(Date.now() / 1000),
    model: body.model,
    output: outputItems(reply),
    usage: { input_tokens: 100, output_tokens: 10 },
  };
  const type = body.stream ? "text/event-stream" : "application/json";
  response.writeHead(200, { "content-type": type, "set-cookie": "session=SECRET-cookie" });
  if (!body.stream) {
    response.end(JSON.stringify(whole));
    return;
  }
  const send = (event) => response.write(`data: ${JSON.stringify(event)}\n\n`);
  send({ type: "response.created", response: whole });
  whole.output.flatMap(itemEvents).forEach(send);
  await reply.midStream?.();
  if (reply.failsMidStream) {
    const error = { code: "server_error", message: "the model is unavailable" };
    send({ type: "response.failed", sequence_number: 1, response: { error } });
  } else {
    send({ type: "response.completed", response: whole });
  }
  response.end();
}

function outputItems({ text, calls = [] }) {
  const content = [{ type: "output_text", text, annotations: [] }];
  const messages = text === undefined ? [] : [{ type: "message", role: "assistant", id: newId("msg"), content }];
  const functionCalls = calls.map(([name, input]) => ({
    type: "function_call",
    status: "completed",
    id: newId("fc"),
    call_id: newId("call"),
    name,
    arguments: JSON.stringify(input ?? {}),
  }));
  return [...messages, ...functionCalls];
}

function itemEvents(item, output_index) {
  const [type, text] =
    item.type === "message"
      ? ["response.output_text.delta", item.content[0].text]
      : ["response.function_call_arguments.delta", item.arguments];
  return [
    { type: "response.output_item.added", output_index, item },
    ...text.split(/(?<= )/).map((delta) => ({ type, item_id: item.id, output_index, delta })),
    { type: "response.output_item.done", output_index, item },
  ];
}
