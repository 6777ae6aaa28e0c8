// Runs the example as its reader would: unchanged, in a process of its own.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { RUN, newStore, startNode, storeTest } from "../durable/store.js";
import { EXAMPLE, installExample, modelVariables, payments } from "./example.js";
import { startMockModel } from "./mock-model.js";

const ANSWER = "12 loaves; Paid 600 cents to baker.\n";

function shopkeeper({ results }) {
  const replies = [{ calls: [["stock"]] }, { calls: [["pay", { supplier: "baker", cents: 600 }]] }];
  return replies[results.length] ?? { text: results.join("; ") };
}

async function withExample(t, folder) {
  installExample(folder);
  const mock = await startMockModel(t, shopkeeper);
  const run = (file, env = modelVariables(mock)) => startNode(folder, [file], env).ended;
  return { mock, run };
}

test("the durable example differs from the plain one by at most three lines, apart from imports", () => {
  const { stdout } = spawnSync("diff", ["plain.js", "durable.js"], { cwd: EXAMPLE, encoding: "utf8" });
  for (const marker of ["<", ">"]) {
    const changed = stdout.split("\n").filter((line) => line.startsWith(marker) && !/^. import /.test(line));
    assert.ok(changed.length > 0 && changed.length <= 3, stdout);
  }
});

test("the plain example pays each time that it runs", async (t) => {
  const { folder } = newStore(t);
  const { run } = await withExample(t, folder);
  assert.equal((await run("plain.js")).stdout, ANSWER);
  assert.equal((await run("plain.js")).stdout, ANSWER);
  assert.deepEqual(payments(folder), ["baker 600", "baker 600"]);
});

storeTest("a call that is approved while the example is not running runs once", async (shop, t) => {
  const { mock, run } = await withExample(t, shop.folder);
  const { status, stderr } = await run("durable.js");
  assert.equal(status, 1);
  assert.match(stderr, /^Waiting: /m);
  assert.deepEqual(shop.openCalls(), ["pay: approval"]);

  shop.cli("approve", RUN);
  assert.deepEqual(payments(shop.folder), []);
  assert.equal((await run("durable.js")).stdout, ANSWER);
  assert.equal((await run("durable.js")).stdout, ANSWER);
  assert.deepEqual([payments(shop.folder), mock.requests.length], [["baker 600"], 3]);
  shop.assertVerifies();
});

storeTest("the example's bundle replays with no model, key, store or tool", async ({ folder, store, cli }, t) => {
  const { mock, run } = await withExample(t, folder);
  await run("durable.js");
  cli("approve", RUN);
  assert.equal((await run("durable.js")).stdout, ANSWER);
  cli("export", RUN, "-o", "order-17.car");
  mock.stop();
  rmSync(store, { recursive: true });
  rmSync(join(folder, "payments.txt"));

  const edit = (from, to) => {
    const file = join(folder, "durable.js");
    writeFileSync(file, readFileSync(file, "utf8").replace(from, to));
  };
  const replay = () => run("replay.js", { OPENAI_BASE_URL: mock.url });
  const source = 'import { replaying } from "reseal"; await replaying("order-17.car", () => import("./durable.js"));';
  writeFileSync(join(folder, "replay.js"), source);
  // If `stock` ran now, its new result would show in the answer or make the replay diverge.
  edit('"12 loaves"', '"13 loaves"');
  assert.deepEqual(await replay(), { status: 0, signal: null, stdout: ANSWER, stderr: "" });
  assert.deepEqual(payments(folder), []);
  assert.equal(cli("verify", "order-17.car").ok, true);

  edit("Pay the baker.", "Pay the miller.");
  assert.match((await replay()).stderr, /^Diverged: .*baker.*miller/ms);
});
