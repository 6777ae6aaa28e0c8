// Holds docs/format.md to the released bundles: its types account for every structured block in them.

import assert from "node:assert/strict";
import { readFileSync, readdirSync } from "node:fs";
import { test } from "node:test";
import { Bundle } from "../src/bundle.js";
import { Session } from "../src/guest.js";
import { rewrite } from "./postcard.js";
import { reseal } from "./shop.js";
import { module } from "./vectors.js";

const folder = new URL("../../../vectors/format-1/bundles/", import.meta.url);

for (const name of readdirSync(folder).filter((file) => file.endsWith(".car"))) {
  test(`${name} verifies, and has only blocks of the page's types`, async () => {
    const bytes = readFileSync(new URL(name, folder));
    assert.deepEqual((await reseal.verify(bytes, { allowErased: true })).problems, []);
    const { blocks, root } = new Bundle(new Session(module), bytes);
    const check = (type, cid) => {
      if (!blocks.has(cid)) return;
      const { value, bytes: again } = rewrite(type, blocks.get(cid));
      assert.deepEqual(Buffer.from(again), Buffer.from(blocks.get(cid)), cid);
      if (type !== "Checkpoint") return;
      const { parent, event, children = [], definition, memory, tasks } = value;
      for (const link of [parent, event.child?.root, ...children.map(({ start }) => start)]) check(type, link);
      for (const [inner, link] of Object.entries({ Definition: definition, Memory: memory, Tasks: tasks }))
        check(inner, link);
    };
    assert.ok(blocks.has(root));
    check("Checkpoint", root);
  });
}
