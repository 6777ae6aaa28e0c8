// Runs that outlast a window, or spread over children.

import * as cbor from "@ipld/dag-cbor";
import { SHOP, calling, reseal, structured } from "./shop.js";

const builtin = (name) => ({ name, place: "builtin" });

/** Drives every live child of `parent` with `work`, and seals its end. */
function tend(parent, work) {
  for (const [child, start] of parent.status().children) {
    const run = reseal.restore(start, parent.blocks);
    work(run);
    parent.feed({ child: { child, root: run.root } });
  }
}

function delegate(run, task, work) {
  run.reply(calling(["spawn", { task }], ["wait"]));
  tend(run, work);
}

/** A finished run, whose step 3 seals a child, whose step 3 seals a grandchild that counts `times` times. */
export function family(times = 1) {
  const run = reseal.start({
    tools: [...SHOP.tools, builtin("spawn"), builtin("wait")],
    personas: [{ name: "owner", title: "The owner", prompt: "You own the shop." }],
    persona: "owner",
    limits: { model_calls_per_episode: 100_000 },
  });
  run.input("Take stock.");
  delegate(run, "See to the bread.", (child) => {
    delegate(child, "Count the loaves.", (grandchild) => {
      for (let count = 0; count < times; count++) {
        grandchild.result(grandchild.reply(calling(["stock"])).calls[0].id, "12 loaves");
      }
      grandchild.reply({ content: "Twelve." });
    });
    child.reply({ content: "The bread is counted." });
  });
  run.reply({ content: "Stock is taken." });
  return run;
}

/** A run that waits for a summary at step 4, since its provider found the request too long. */
export function overflowed() {
  const run = reseal.start({ ...SHOP, context_tokens: 100_000 });
  run.input("Count.");
  run.reply(calling(["stock"]));
  run.result("2.0", "12 loaves");
  run.feed("overflow");
  return run;
}

/** The bundle of a parent that was handed, and sealed, a child's last checkpoint with a false count in it. */
export function forgedChild() {
  const run = reseal.start({ tools: [builtin("spawn"), builtin("wait")] });
  run.input("Take stock.");
  const [[child, start]] = run.reply(calling(["spawn", { task: "Count." }], ["wait"])).children;
  const { root } = reseal.restore(start, run.blocks).reply({ content: "Twelve." });
  const { cid, bytes } = structured({ ...cbor.decode(run.blocks.get(root)), replies: 7 });
  run.blocks.set(String(cid), bytes);
  run.feed({ child: { child, root: String(cid) } });
  return run.export();
}
