import assert from "node:assert/strict";
import { test } from "node:test";
import { family, forgedChild, overflowed } from "./family.js";
import { edited, reseal } from "./shop.js";

test("a bundle holds the whole family, however long a child's chain is", async () => {
  const run = family(1500);
  const { ok, steps, children } = await reseal.verify(run.export(), { root: run.root });
  assert.deepEqual([ok, steps, children], [true, 4, 2]);
});

test("a forgery inside a child is found, though its parent's own steps follow", async () => {
  const { intact, replayed, divergence } = await reseal.verify(forgedChild());
  assert.deepEqual([intact, replayed, divergence.step, divergence.field], [true, false, 3, "child.2.replies"]);
});

test("a grandchild's missing block is damage, and its erased reply leaves a step unchecked", async () => {
  const bundle = family().export();
  const dropped = edited(bundle, (car) => car.drop(car.holding("12 loaves").cid));
  assert.equal((await reseal.verify(dropped)).intact, false);
  const erased = edited(bundle, (car) => car.erase("id_stock"));
  const { ok, unchecked } = await reseal.verify(erased, { allowErased: true });
  assert.deepEqual([ok, unchecked], [true, [3]]);
});

test("a summary replaces the window, and nothing before it is read again", () => {
  const run = overflowed();
  assert.equal(run.status().wants_summary, true);
  assert.match(run.context().messages.at(-1).content, /summary/);
  const before = reseal.read(run.export()).steps;
  run.reply({ content: "I counted twelve." });
  const get = run.blocks.get.bind(run.blocks);
  const old = new Set(before.slice(0, -1).map(({ root }) => root));
  run.blocks.get = (cid) => (old.has(cid) ? assert.fail(`read ${cid}`) : get(cid));
  const shown = JSON.stringify(run.context().messages);
  assert.match(shown, /I counted twelve/);
  assert.doesNotMatch(shown, /12 loaves/);
  assert.deepEqual(reseal.restore(run.root, run.blocks).context(), run.context());
});
