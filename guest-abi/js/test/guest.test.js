import assert from "node:assert/strict";
import { test } from "node:test";
import loadWabt from "wabt";
import { Reseal } from "../src/index.js";
import { awaitingApproval, finished } from "./shop.js";

const wabt = await loadWabt();
const assemble = (text) => wabt.parseWat("guest.wat", `(module ${text})`).toBinary({}).buffer;

/** A guest that gives `response` to every request, but for the parts that are replaced. */
function guest({ first = "", abi = 1, buffer = 4096, response = "", call = `i64.const ${response.length}` }) {
  return assemble(`${first}
    (memory (export "memory") 1)
    (data (i32.const 0) ${JSON.stringify(response)})
    (func (export "reseal_abi") (result i32) i32.const ${abi})
    (func (export "reseal_buffer") (param i32) (result i32) i32.const ${buffer})
    (func $call (export "reseal_call") (param i32) (result i64) ${call})`);
}

const MISBEHAVING = {
  "is not wasm": [new Uint8Array(8), /not a WebAssembly module/],
  "imports something": [guest({ first: '(import "env" "clock" (func))' }), /imports env\.clock/],
  "exports nothing": [assemble(""), /does not export reseal_abi/],
  "speaks another version": [guest({ abi: 2 }), /ABI version 2/],
  "traps as it starts": [guest({ first: "(func $boom unreachable) (start $boom)" }), /trapped as it started/],
  traps: [guest({ call: "unreachable" }), /trapped: unreachable/],
  "overflows its stack": [guest({ call: "(call $call (local.get 0))" }), /trapped: .*stack/],
  "offers a wild buffer": [guest({ buffer: -8 }), /pointer outside its memory/],
  "answers at a wild address": [guest({ call: "i64.const 0xfffffff000000004" }), /pointer outside its memory/],
  "answers with a wild length": [guest({ call: "i64.const 65537" }), /pointer outside its memory/],
  "answers with nothing": [guest({}), /not JSON/],
  "answers with null": [guest({ response: "null" }), /does not answer define/],
  "answers another op": [guest({ response: '{"ok":"done"}' }), /does not answer define/],
  "keeps asking for no block": [guest({ response: '{"need":[]}' }), /does not answer define/],
  "garbles its blocks": [guest({ response: '{"ok":{"defined":{"blocks":7}}}' }), /blocks that cannot be read/],
};
for (const [name, [bytes, message]] of Object.entries(MISBEHAVING)) {
  test(`a guest that ${name} gives a clear error`, async () => {
    await assert.rejects(async () => (await Reseal.load(bytes)).start({}), { kind: "guest", message });
  });
}

test("a broken guest is an error, and not a verdict on the bundle", async () => {
  const broken = await Reseal.load(guest({ call: "unreachable" }));
  await assert.rejects(broken.verify(finished().export()), { kind: "guest" });
});

test("an engine that is given no memory does not blame the guest", async (t) => {
  t.mock.method(WebAssembly, "Instance", function () {
    throw new RangeError("WebAssembly.Instance(): Out of memory: Cannot allocate Wasm memory for new instance");
  });
  await assert.rejects(Reseal.load(), { kind: "engine", message: /ulimit -v/ });
});

test("after a trap the run goes on from its head, in a fresh instance", (t) => {
  const { Instance } = WebAssembly;
  const made = [];
  t.mock.method(WebAssembly, "Instance", function (module) {
    made.push({ ...new Instance(module).exports });
    return { exports: made.at(-1) };
  });
  const run = awaitingApproval();
  const before = [run.root, made.length];
  made.at(-1).reseal_call = () => {
    throw new WebAssembly.RuntimeError("unreachable");
  };
  assert.throws(() => run.approve("2.0"), { kind: "guest" });
  assert.deepEqual([run.status().root, made.length - 1], before);
  assert.equal(run.approve("2.0").calls[0].state, "ready");
});
