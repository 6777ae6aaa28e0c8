import assert from "node:assert/strict";
import { test } from "node:test";
import { fromBase64 } from "../src/bytes.js";
import { Session } from "../src/guest.js";
import { Case, cases, module, read, refusal, roots } from "./vectors.js";

test("every frozen root belongs to a case", () => {
  assert.notEqual(cases.length, 0);
  assert.deepEqual(cases.map(([name]) => name).sort(), Object.keys(roots).sort());
});

for (const [name, vector] of cases) {
  test(name, () => assert.deepEqual(new Case().run(vector), roots[name]));
}

for (const { name, cid, bytes, op, refused } of read("blocks.json")) {
  test(`blocks/${name}`, () => {
    const blocks = new Map([[cid, fromBase64(bytes)]]);
    assert.equal(
      refusal(() => new Session(module).ask(op, cid, blocks, [cid])),
      refused,
    );
  });
}
