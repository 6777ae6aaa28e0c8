// A program that was written against release 1 of the JavaScript package. It is never edited: see README.md.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { Bundle, Reseal, ResealError, Run } from "reseal";

const PAID_ROOT = "bafyr4igkp6ra42rgsruaqce6mi6r2lensm4sb3jrmzuejdclkl3nmjhgfi";
const TROUBLE_ROOT = "bafyr4ibdaoyo5wx4lgylj36sryquaawfw7l7gpfeqjwx7oqnbycpun4ksa";
const PARENT_ROOT = "bafyr4idag46rqzgzux5gts6lfr2r2vcnstsyhto27novsatjg5znxgqm2u";

const STOCK = { name: "stock", description: "Count the loaves.", effect: "read" };
const PAY = {
  name: "pay",
  description: "Pay the baker.",
  effect: "write",
  parameters: { type: "object", required: ["cents"] },
};
const CLERK = {
  name: "clerk",
  prompt: "You look after the shop.",
  mode: "task",
  tools: [STOCK, PAY],
  limits: { model_calls_per_episode: 3 },
  check: true,
  context_tokens: 100_000,
};

function calling(name, text) {
  return { role: "assistant", tool_calls: [{ id: "a", type: "function", function: { name, arguments: text } }] };
}

function saying(content) {
  return { role: "assistant", content };
}

/** Matches an error of this kind. Its message is for people, and may change. */
function refusal(kind) {
  return (error) => error instanceof ResealError && error.kind === kind;
}

/** Compares only the keys of `expected`, since a later release may add others. */
function assertHas(actual, expected) {
  for (const [key, value] of Object.entries(expected)) {
    assert.deepEqual({ [key]: actual[key] }, { [key]: value });
  }
}

/** Takes one episode through a read, an approval, a crash during the write, and a halt. */
function payTheBaker(reseal) {
  // A caller may keep blocks in anything that has `get` and `set`.
  const kept = new Map();
  const blocks = { get: (cid) => kept.get(cid), set: (cid, bytes) => kept.set(cid, bytes) };
  const { definition, unchecked } = reseal.define(CLERK, blocks);
  assert.deepEqual(unchecked, []);
  let run = reseal.start(definition, blocks);
  assert.ok(run instanceof Run);
  assertHas(run.status(), { step: 0, state: "idle", definition });
  assert.equal(run.spec().name, "clerk");

  assert.equal(run.input("Pay the baker.").state, "model");
  const { messages, tools } = run.context();
  assertHas(messages.at(-1), { role: "user", content: "Pay the baker." });
  assert.ok(tools.some((tool) => tool.function.name === "pay"));

  run.reply(calling("memory_patch", '{"intents": {"goal": "pay"}}'));
  assert.deepEqual(run.memory(), { intents: { goal: "pay" } });
  assert.equal(run.memoryText(), '{"intents":{"goal":"pay"}}');

  const usage = { prompt_tokens: 100, completion_tokens: 20, total_tokens: 120 };
  const [read] = run.reply(calling("stock", "{}"), { finish_reason: "tool_calls", usage }).calls;
  assertHas(read, { id: "3.0", name: "stock", state: "ready", effect: "read" });
  assert.throws(() => run.feed("cancel", 2), refusal("stale"));
  run.result(read.id, new TextEncoder().encode("12 loaves"));

  assert.equal(run.reply(calling("pay", '{"cents": 500}')).state, "approval");
  assert.throws(() => run.approve("5.0", "{}"), refusal("arguments"));
  const [write] = run.approve("5.0", { cents: 450 }).calls;
  assertHas(write, { state: "ready", arguments: '{"cents":450}' });

  // After a crash nobody knows whether the write ran, so it is not offered again until a person says so.
  run = reseal.restore(run.root, run.blocks, { id: run.id });
  assert.equal(run.status().state, "unknown");
  const [retried] = run.resolve("5.0", "retry").calls;
  assertHas(retried, { state: "ready", key: write.key });

  const halted = run.result("5.0", "receipt 17");
  assert.equal(halted.state, "halted");
  assertHas(halted.halt.budget, { limit: "model_calls_per_episode", allowed: 3 });
  assert.equal(run.grant("model_calls_per_episode", 1).state, "model");

  assert.equal(run.reply(JSON.stringify(saying("Paid.")), { finish_reason: "stop" }).state, "check");
  const finished = run.feed({ check: { passed: true, output: run.put("It adds up.") } });
  assertHas(finished, { state: "finished", text: "Paid.", replies: 4 });
  assertHas(run, { step: 11, root: PAID_ROOT });
  return run;
}

async function verifyABundle(reseal, bytes) {
  const verdict = await reseal.verify(bytes, { root: PAID_ROOT, allowErased: false, onProgress() {} });
  assertHas(verdict, { ok: true, intact: true, replayed: true, expected: true });
  assertHas(verdict, { root: PAID_ROOT, steps: 11, problems: [] });
  assertHas(await reseal.verify(bytes, { root: TROUBLE_ROOT }), { ok: false, expected: false });
  assertHas(await reseal.replay(bytes), { root: PAID_ROOT, steps: 11, divergence: null });

  const bundle = reseal.read(bytes);
  assert.ok(bundle instanceof Bundle);
  assert.equal(bundle.manifest.first, 0);
  assert.equal(bundle.steps.at(-1).root, PAID_ROOT);
  const input = bundle.content(bundle.steps[1].checkpoint.event.input.text);
  assert.equal(new TextDecoder().decode(input), "Pay the baker.");
  assert.equal(bundle.memory(PAID_ROOT), '{"intents":{"goal":"pay"}}');

  const edited = Buffer.from(bytes);
  edited.write("receipt 18", edited.indexOf("receipt 17"));
  assertHas(await reseal.verify(edited), { ok: false, intact: false });
  await assert.rejects(reseal.open(bytes, { root: TROUBLE_ROOT }), refusal("unverified"));
}

/** Continues a fork through a failing tool, a full context, a denial and a lost write. */
async function meetTrouble(reseal, bytes) {
  let run = await reseal.open(bytes);

  run.input("Count again.");
  for (let attempt = 0; attempt < 2; attempt += 1) {
    const [read] = run.reply(calling("stock", "{}")).calls;
    run.result(read.id, "The shelf is stuck.", { error: true });
  }
  assertHas(run.status(), { state: "halted", halt: "repeated_failure" });
  assert.equal(run.resume().state, "model");

  assert.equal(run.feed("overflow").wants_summary, true);
  assert.equal(run.reply(saying("The baker is paid, and the shelf is stuck.")).wants_summary, false);
  assert.equal(run.cancel().state, "idle");

  run.input("Pay twice more.");
  const [denied] = run.reply(calling("pay", '{"cents": 1}')).calls;
  assert.equal(run.deny(denied.id, "Too little.").state, "model");
  const [lost] = run.reply(calling("pay", '{"cents": 200}')).calls;
  run.approve(lost.id);
  run = reseal.restore(run.root, run.blocks, { id: run.id });
  assert.equal(run.resolve(lost.id, { result: "receipt 18" }).state, "model");
  assert.equal(run.cancel().root, TROUBLE_ROOT);
}

async function runAChild(reseal) {
  const parent = reseal.start({ prompt: "Hand work out.", tools: [{ name: "spawn", place: "builtin" }] });
  parent.input("Have the loaves counted.");
  const [[id, start]] = parent.reply(calling("spawn", '{"task": "Count the loaves."}')).children;

  const child = reseal.restore(start, parent.blocks);
  assert.equal(child.reply(saying("12 loaves.")).state, "finished");
  assertHas(parent.feed({ child: { child: id, root: child.root } }), { children: [], root: PARENT_ROOT });
  assertHas(await reseal.verify(parent.export({ withGuest: true })), { ok: true, children: 1 });
}

function meetRefusals(reseal) {
  assert.throws(() => reseal.define({ tools: [PAY, PAY] }), refusal("definition"));
  const run = reseal.start(CLERK);
  assert.throws(() => run.reply(saying("Nobody asked.")), refusal("out_of_turn"));
  assert.throws(() => reseal.restore(run.root, new Map()), { kind: "missing_block", missing: [run.root] });
  assert.equal(run.step, 0);
}

/** A program that ships the guest itself finds it by this name. */
async function loadTheGuestByName() {
  const guest = await readFile(new URL(import.meta.resolve("reseal/guest.wasm")));
  const reseal = await Reseal.load(guest);
  assert.ok(reseal.hello().rules >= 1);
}

const reseal = await Reseal.load();
const paid = payTheBaker(reseal).export();
await verifyABundle(reseal, paid);
await meetTrouble(reseal, paid);
await runAChild(reseal);
meetRefusals(reseal);
await loadTheGuestByName();
console.log("The JavaScript program of release 1 passed.");
