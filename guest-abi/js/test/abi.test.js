// Holds docs/abi.md to the guest: a host that is written from that page alone must work.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { Bundle } from "../src/bundle.js";
import { Session } from "../src/guest.js";
import { PAGE, TYPES, decode, encode } from "./postcard.js";
import { finished } from "./shop.js";
import { Case, cases, module, read, refusal, roots } from "./vectors.js";

function exchange({ memory, reseal_buffer: reserve }, bytes, call) {
  const address = reserve(bytes.length);
  new Uint8Array(memory.buffer).set(bytes, address);
  const packed = call();
  return new Uint8Array(memory.buffer, Number(packed >> 32n), Number(packed & 0xffffffffn));
}

/** Sends each request to a second instance in postcard, and expects the response that JSON got. */
class Twin extends Session {
  static ops = new Set();
  #twin = new WebAssembly.Instance(module).exports;

  exchange(request) {
    const response = super.exchange(request);
    // What is not of the page's types has no postcard form.
    if (response.error?.kind === "request") return response;
    const bytes = exchange(this.#twin, encode("Request", request), () => this.#twin.reseal_call(0));
    assert.deepEqual(decode("Response", bytes), response, JSON.stringify(request.op));
    if (response.ok) Twin.ops.add(typeof request.op === "string" ? request.op : Object.keys(request.op)[0]);
    return response;
  }
}

test("every op, and every vector, gives the same responses in postcard as in JSON", () => {
  for (const [name, vector] of cases) assert.deepEqual(new Case(new Twin(module)).run(vector), roots[name], name);
  const [run, twin] = [finished(), new Twin(module)];
  const { definition } = run.status();
  twin.ask("hello");
  for (const { reply } of read("hosts/replies.json").cases) {
    const texts = { message: JSON.stringify(reply.message), usage: JSON.stringify(reply.usage) };
    refusal(() => twin.ask("read_reply", { ...reply, ...texts }));
  }
  twin.ask("bind", { definition, tools: twin.ask("spec", definition, run.blocks).tools }, run.blocks);
  twin.ask("put_manifest", new Bundle(twin, run.export({ withGuest: true })).manifest);
  for (const op of ["restore", "replay", "transcript"]) twin.ask(op, run.root, run.blocks);
  // The package does not use these two, so they are sent as they are.
  const blocks = [...run.blocks].map(([cid, bytes]) => ({ cid, bytes: Buffer.from(bytes).toString("base64") }));
  assert.deepEqual(twin.exchange({ op: { replay_all: [run.root] }, blocks }), { ok: { reproduced: 1 } });
  assert.equal(twin.exchange({ op: { inspect: [run.root, definition] }, blocks }).ok.inspected.length, 2);
  assert.deepEqual([...Twin.ops].sort(), TYPES.Op.variants.map(({ name }) => name).sort());
});

test("the page lists the variants and fields that the guest expects, in its order", () => {
  const feeding = (event) => ({ feed: { step: 0, event } });
  const probes = {
    Op: "odd",
    Event: feeding("odd"),
    Finish: feeding({ reply: { finish: "odd" } }),
    Role: feeding({ observed: { role: "odd" } }),
    Limit: feeding({ grant: { limit: "odd" } }),
    Usage: feeding({ reply: { usage: { odd: 1 } } }),
    Attached: feeding({ input: { attachments: [{ odd: 1 }] } }),
    MediaType: feeding({ input: { attachments: [{ media_type: "odd" }] } }),
    Price: { define: { price: { odd: 1 } } },
    Spec: { define: { odd: 1 } },
    Tool: { define: { tools: [{ odd: 1 }] } },
    Persona: { define: { personas: [{ odd: 1 }] } },
    Place: { define: { tools: [{ place: "odd" }] } },
    Manifest: { put_manifest: { odd: 1 } },
  };
  for (const [type, op] of Object.entries(probes)) {
    const { message } = new Session(module).exchange({ op }).error;
    const listed = (TYPES[type].variants ?? TYPES[type].fields).map(({ name }) => name);
    assert.deepEqual(message.match(/(?<=`)[\w/]+(?=`)/g).slice(1), listed, type);
  }
});

test("the page's examples work", async () => {
  const AsyncFunction = (async () => {}).constructor;
  const printed = [];
  const host = new AsyncFunction("wasm", "console", PAGE.match(/```js\n(.*?)```/s)[1]);
  await host(readFileSync(new URL("../guest.wasm", import.meta.url)), { log: (text) => printed.push(text) });
  assert.deepEqual(printed, ["Hi"]);

  const [request, response] = [...PAGE.matchAll(/`(\{"o.*?\})` is `([\da-f ]+)`/g)];
  for (const [type, [, json, hex]] of Object.entries({ Request: request, Response: response })) {
    assert.equal(Buffer.from(encode(type, JSON.parse(json))).toString("hex"), hex.replaceAll(" ", ""));
  }
});

test("the example wasm tool speaks the page's tool ABI", () => {
  const tool = new WebAssembly.Module(
    readFileSync(new URL("../../../examples/wasm-tool/calculator.wasm", import.meta.url)),
  );
  const calculate = (expression) => {
    const { exports } = new WebAssembly.Instance(tool);
    assert.equal(exports.reseal_abi(), 1);
    return Buffer.from(exchange(exports, Buffer.from(JSON.stringify({ expression })), exports.reseal_tool)).toString();
  };
  assert.deepEqual([calculate("6*7"), calculate("1/0")], ["\x0042", "\x01division by zero"]);
});
