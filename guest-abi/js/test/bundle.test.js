import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { DAMAGE } from "./damage.js";
import { SHOP, awaitingApproval, calling, cidOf, edited, finished, reseal, tailFrom } from "./shop.js";

const run = finished();
const bundle = run.export();

test("a sound bundle verifies and replays", async () => {
  const replay = { root: run.root, steps: 5, first: 0, children: 0, unchecked: [], divergence: null };
  assert.deepEqual(await reseal.replay(bundle), replay);
  assert.deepEqual(await reseal.verify(bundle, { root: run.root }), {
    ...replay,
    ok: true,
    intact: true,
    replayed: true,
    expected: true,
    signed: null,
    approved: null,
    timestamped: null,
    journal: null,
    signers: [],
    approvals: [],
    undecided: [],
    unchecked_timestamps: 0,
    erased: [],
    problems: [],
    amendments: [],
    observed: 0,
  });
});

test("blocks are read in any order, and written in one", async () => {
  const reversed = edited(bundle, (car) => car.blocks.reverse());
  assert.notDeepEqual(reversed, bundle);
  assert.deepEqual((await reseal.open(reversed)).export(), bundle);
  assert.deepEqual(
    edited(bundle, () => {}),
    bundle,
  );
});

for (const [name, [damaged, problem]] of Object.entries(DAMAGE)) {
  test(`a bundle with ${name} is refused`, async () => {
    const { ok, intact, replayed, problems } = await reseal.verify(damaged, { allowErased: true });
    assert.deepEqual([ok, intact, replayed], [false, false, false]);
    assert.match(problems[0], problem);
    await assert.rejects(reseal.open(damaged), problem);
    await assert.rejects(reseal.replay(damaged), problem);
  });
}

test("no flipped byte goes unnoticed", async () => {
  for (let at = 0; at < bundle.length; at += 11) {
    const flipped = bundle.with(at, bundle[at] ^ 1);
    assert.equal((await reseal.verify(flipped)).ok, false, `byte ${at}`);
  }
});

test("a write released with no decision is intact, but does not replay", async () => {
  const forged = edited(awaitingApproval().export(), (car) => car.forge((it) => (it.turn.open[0].stage = "released")));
  const { ok, intact, replayed, divergence } = await reseal.verify(forged);
  assert.deepEqual([ok, intact, replayed], [false, true, false]);
  assert.deepEqual(divergence, { step: 2, field: "turn.open.0.stage", recorded: '"released"', replayed: '"approval"' });
  await assert.rejects(reseal.open(forged), { kind: "unverified" });
});

test("only the expected root shows that the last steps were cut off", async () => {
  const cut = awaitingApproval().export();
  const [unasked, asked] = [await reseal.verify(cut), await reseal.verify(cut, { root: run.root })];
  assert.deepEqual([unasked.ok, unasked.expected], [true, null]);
  assert.deepEqual([asked.ok, asked.replayed, asked.expected], [false, true, false]);
});

test("an erased result is reported, and accepted only when allowed", async () => {
  const erased = edited(bundle, (car) => car.erase("receipt"));
  const verdict = await reseal.verify(erased);
  assert.deepEqual([verdict.ok, verdict.intact, verdict.replayed, verdict.unchecked], [false, true, true, []]);
  assert.deepEqual(verdict.erased, [String(cidOf(0x55, Buffer.from("receipt 8841")))]);
  await assert.rejects(reseal.open(erased), /allowErased/);
  const opened = await reseal.open(erased, { allowErased: true });
  assert.match(opened.context().messages[3].content, /erased/);
  assert.deepEqual(opened.export(), erased);
});

test("a step that needs an erased reply is unchecked, and replay goes on", async () => {
  const erased = edited(bundle, (car) => ["id_pay", "is paid"].forEach(car.erase));
  const { ok, unchecked } = await reseal.verify(erased, { allowErased: true });
  assert.deepEqual([ok, unchecked], [true, [2, 5]]);
  const opened = await reseal.open(erased, { allowErased: true });
  assert.equal(opened.status().text, null);
  assert.equal(opened.input("Thanks.").state, "model");
  assert.ok(opened.context().messages.every(({ role }) => role !== "tool"));
});

test("erased payloads are listed in the order of the bundle, as the CLI lists them", async () => {
  const inOrder = ["Pay the baker.", "id_pay", "receipt", "is paid"];
  const erased = edited(bundle, (car) => inOrder.forEach(car.erase));
  assert.deepEqual((await reseal.open(erased, { allowErased: true })).export(), erased);
});

test("a later release leaves no verdict, unless the head is not the expected one", async () => {
  const later = edited(bundle, (car) => car.forge((head) => (head.later = 1)));
  await assert.rejects(reseal.verify(later), { kind: "newer" });
  const { ok, expected } = await reseal.verify(later, { root: run.root });
  assert.deepEqual([ok, expected], [false, false]);
});

test("a bundle may start after step 0, and says so", async () => {
  assert.match((await reseal.verify(tailFrom(6))).problems[0], /inside the model's window/);
  const partial = tailFrom(5);
  const { ok, first, steps } = await reseal.verify(partial);
  assert.deepEqual([ok, first, steps], [true, 5, 8]);
  assert.equal((await reseal.open(partial)).input("Thanks.").step, 9);
  assert.match((await reseal.verify(edited(partial, (car) => (car.manifest.first = 0)))).problems[0], /missing/);
});

test("what a wasm tool gave is unchecked", async () => {
  const scratch = reseal.start({});
  const module = scratch.put(readFileSync(new URL("../../../examples/wasm-tool/calculator.wasm", import.meta.url)));
  const tools = [...SHOP.tools, { name: "calculate", effect: "read", place: { module } }];
  const sums = reseal.start({ tools }, scratch.blocks);
  sums.input("Add up.");
  sums.reply(calling(["calculate", { expression: "1+1" }], ["stock"], ["calculate", { expression: "2+2" }]));
  sums.result("2.0", "2");
  sums.result("2.1", "12");
  sums.feed({ exhausted: { call: "2.2" } });
  const { ok, unchecked } = await reseal.verify(sums.export());
  assert.deepEqual([ok, unchecked], [true, [3, 5]]);
});

test("a run with another guest's local tool is not said to replay", async () => {
  const custom = reseal.start({ tools: [{ name: "count_words", effect: "read", place: "local" }] });
  const forged = edited(custom.export(), (car) => {
    const start = car.blocks.at(-1);
    car.forge((head) => Object.assign(head, { step: 1, parent: start.cid, event: "cancel" }));
    car.blocks.push(start);
  });
  const { ok, intact, replayed, problems } = await reseal.verify(forged);
  assert.deepEqual([ok, intact, replayed], [false, true, false]);
  assert.match(problems[0], /count_words.*another guest/);
});

test("the guest travels in a bundle when asked", async () => {
  const read = reseal.read(finished().export({ withGuest: true }));
  assert.ok(readFileSync(new URL("../guest.wasm", import.meta.url)).equals(read.content(read.manifest.guest)));
  assert.equal([...read.blocks.keys()][1], read.manifest.guest[0]);
  assert.equal((await reseal.verify(read)).ok, true);
});

test("signatures are kept until the head moves", async () => {
  const opened = await reseal.open(edited(bundle, (car) => (car.manifest.signatures = ["armoured"])));
  assert.deepEqual(reseal.read(opened.export()).manifest, { first: 0, signatures: ["armoured"] });
  opened.input("Thanks.");
  assert.deepEqual(reseal.read(opened.export()).manifest, { first: 0 });
});

test("a bundle of a later release gets no verdict", async () => {
  const later = edited(bundle, (car) => car.forge((head) => (head.future = 1)));
  await assert.rejects(reseal.verify(later), { kind: "newer" });
});

test("a path in place of a bundle's bytes is explained", async () => {
  await assert.rejects(reseal.verify("run.car"), { name: "TypeError", message: /read it first/ });
});
