// Verifies and replays, in memory, the bundles of outside loops that `reseal drive` recorded.

import assert from "node:assert/strict";
import { test } from "node:test";
import { CID } from "multiformats/cid";
import { NO_CLI } from "./cli.js";
import { paidByProgram } from "./outside.js";
import { edited, reseal } from "./shop.js";

const withCli = { skip: NO_CLI };

test("a finished outside loop verifies and replays", withCli, async (t) => {
  const recording = paidByProgram(t);
  const bundle = recording.export();
  const { root } = recording.cli("verify", "exported.car");
  const { problems, steps, unchecked } = await reseal.verify(bundle, { root });
  assert.deepEqual({ problems, steps, unchecked }, { problems: [], steps: 7, unchecked: [] });
  assert.equal((await reseal.replay(bundle)).divergence, null);
  assert.deepEqual(Buffer.from((await reseal.open(bundle)).export()), bundle);
});

test("the status and the gates of an outside loop are read back", withCli, async (t) => {
  const recording = paidByProgram(t);
  const waiting = await reseal.open(recording.export(2));
  assert.deepEqual(waiting.spec().outside, { ask: ["pay"], effects: { stock: "read" } });
  assert.equal(waiting.status().state, "approval");
  const { state, calls } = waiting.approve("2.0");
  assert.equal(state, "program");
  assert.deepEqual(
    calls.map((call) => [call.name, call.arguments, call.state]),
    [["pay", '{"cents":500}', "queued"]],
  );
  assert.throws(() => waiting.context(), { kind: "out_of_turn", message: /no context/ });

  assert.equal((await reseal.open(recording.export(4))).status().state, "unknown");
  const finished = (await reseal.open(recording.export())).status();
  assert.deepEqual([finished.state, finished.text], ["finished", "All settled."]);
});

const ERASURES = [
  ["request", "12 Mill Lane", []],
  ["result", "receipt 8841", []],
  ["arguments", "cents", []],
  ["answer", "All settled.", [7]],
  ["tool's name", "pay", [2, 4]],
];

for (const [what, text, unchecked] of ERASURES) {
  test(`an outside loop without its ${what} verifies only if erasure is allowed`, withCli, async (t) => {
    const recording = paidByProgram(t);
    recording.erase(text);
    const bundle = recording.export();
    assert.equal((await reseal.verify(bundle)).ok, false);
    const verdict = await reseal.verify(bundle, { allowErased: true });
    assert.deepEqual([verdict.problems, verdict.unchecked], [[], unchecked]);
    assert.equal((await reseal.open(bundle, { allowErased: true })).status().state, "finished");
  });
}

async function assertDivergesAt(step, bundle) {
  const { ok, intact, divergence } = await reseal.verify(bundle);
  assert.deepEqual({ ok, intact, step: divergence?.step }, { ok: false, intact: true, step });
  assert.deepEqual((await reseal.replay(bundle)).divergence, divergence);
  await assert.rejects(reseal.open(bundle), { kind: "unverified" });
}

test("a gated call that is released as it opens fails verification", withCli, async (t) => {
  const release = (head) => {
    head.program_calls[0].stage = "released";
    head.spent.external = 1;
  };
  const forged = edited(paidByProgram(t).export(2), (car) => car.forge(release));
  await assertDivergesAt(2, forged);
});

test("a launch whose approval was cut out fails verification", withCli, async (t) => {
  const bundle = paidByProgram(t).export(4);
  const roots = reseal.read(bundle).steps.map(({ root }) => CID.parse(root));
  const forged = edited(bundle, (car) => {
    car.drop(roots[3]);
    car.forge((launch) => Object.assign(launch, { step: 3, parent: roots[2] }));
  });
  await assertDivergesAt(3, forged);
});
