// Hands runs to the CLI and takes them back, and reads bundles with nothing but IPLD's own libraries.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { CarBufferReader } from "@ipld/car/buffer-reader";
import * as cbor from "@ipld/dag-cbor";
import { CID } from "multiformats/cid";
import { NO_CLI, cliIn } from "./cli.js";
import { DAMAGE } from "./damage.js";
import { family, forgedChild } from "./family.js";
import { awaitingApproval, calling, cidOf, edited, finished, reseal, tempFolder } from "./shop.js";

const AGENT = `
name = "clerk"
prompt = "You look after the shop's orders."

[model]
provider = "script"
script = "replies.jsonl"

[[tools]]
name = "pay"
description = "Pay a supplier."
command = ["printf", "receipt 8841"]
parameters = { type = "object", properties = { cents = { type = "integer" } }, required = ["cents"] }
`;
const REPLIES = [
  calling(["pay", { cents: 500 }], ["memory_patch", { intents: { baker: "owed" } }]),
  { role: "assistant", content: "The baker is paid." },
];

/** A folder in which the CLI's run `asked` waits for approval of call 2.0. */
function shop(t) {
  const folder = tempFolder(t);
  const cli = cliIn(folder);
  const write = (name, bytes) => writeFileSync(join(folder, name), bytes);
  write("agent.toml", AGENT);
  write("replies.jsonl", REPLIES.map((reply) => `${JSON.stringify(reply)}\n`).join(""));
  cli.exiting(3)("run", "agent.toml", "Pay the baker.", "--name", "asked");
  const exported = (run, ...flags) => {
    cli("export", run, "-o", "out.car", ...flags);
    return new Uint8Array(readFileSync(join(folder, "out.car")));
  };
  return { cli, write, exported };
}

function linksOf(value) {
  if (CID.asCID(value)) return [value];
  return value !== null && typeof value === "object" ? Object.values(value).flatMap(linksOf) : [];
}

/** Checks every hash and encoding, and the order of the blocks, and returns the steps of the chain. */
function readIndependently(bundle) {
  const car = CarBufferReader.fromBytes(bundle);
  const [head, manifest] = car.getRoots();
  assert.deepEqual([car.version, car.getRoots().length], [1, 2]);
  assert.deepEqual(car.blocks()[0].cid, manifest);
  assert.deepEqual(car.blocks().at(-1).cid, head);
  const earlier = new Set();
  for (const { cid, bytes } of car.blocks()) {
    assert.equal(String(cidOf(cid.code, bytes)), String(cid));
    if (cid.code === cbor.code) {
      const value = cbor.decode(bytes);
      assert.deepEqual(Buffer.from(cbor.encode(value)), Buffer.from(bytes));
      for (const link of linksOf(value)) assert.ok(earlier.has(String(link)), `${cid} comes before ${link}`);
    }
    earlier.add(String(cid));
  }
  const chain = (root) => {
    const { step, parent } = cbor.decode(car.get(root).bytes);
    return [...(parent ? chain(parent) : []), step];
  };
  return chain(head);
}

test("IPLD's libraries read this package's bundle", () => {
  assert.deepEqual(readIndependently(finished().export()), [0, 1, 2, 3, 4, 5]);
});

test("IPLD's libraries read the CLI's bundle", { skip: NO_CLI }, (t) => {
  const { cli, exported } = shop(t);
  cli("approve", "asked");
  assert.deepEqual(readIndependently(exported("asked")), [0, 1, 2, 3, 4, 5]);
});

test("a run from the CLI goes on here, to the same root, context and bytes", { skip: NO_CLI }, async (t) => {
  const { cli, exported } = shop(t);
  const run = await reseal.open(exported("asked"), { root: cli("status", "asked").root });
  run.approve("2.0");
  run.result("2.0", "receipt 8841");
  assert.equal(run.reply(REPLIES[1]).root, cli("approve", "asked").root);
  assert.deepEqual(run.context(), cli("show", "asked", "--context"));
  assert.deepEqual(run.memory(), cli("show", "asked", "--memory"));
  assert.deepEqual(run.export(), exported("asked"));
  assert.deepEqual(run.export({ withGuest: true }), exported("asked", "--with-guest"));
});

test("a run from here is verified and finished by the CLI", { skip: NO_CLI }, async (t) => {
  const { cli, write, exported } = shop(t);
  const run = reseal.start((await reseal.open(exported("asked"))).spec());
  run.input("Pay the miller.");
  run.reply(calling(["pay", { cents: 70 }]));
  write("sealed.car", run.export());
  assert.equal(cli("verify", "sealed.car", "--root", run.root).expected, true);
  const [imported] = cli("import", "sealed.car");
  assert.deepEqual([imported.root, imported.state], [run.root, "approval"]);
  const { root, text } = cli("approve", imported.run, "--agent", "agent.toml");
  assert.equal(text, "The baker is paid.");
  assert.equal((await reseal.verify(exported(imported.run), { root })).ok, true);
});

test("the CLI gives the same verdicts on damaged, forged and erased bundles", { skip: NO_CLI }, async (t) => {
  const { cli, write } = shop(t);
  const bundles = {
    ...Object.fromEntries(Object.entries(DAMAGE).map(([name, [bundle]]) => [name, bundle])),
    forged: edited(awaitingApproval().export(), (car) => car.forge((it) => (it.turn.open[0].stage = "released"))),
    "forged child": forgedChild(),
    erased: edited(finished().export(), (car) => car.erase("id_pay")),
  };
  const compared = ({ ok, intact, replayed, erased, unchecked }) => ({ ok, intact, replayed, erased, unchecked });
  for (const [name, bundle] of Object.entries(bundles)) {
    write("bad.car", bundle);
    assert.deepEqual(compared(cli.exiting(5)("verify", "bad.car")), compared(await reseal.verify(bundle)), name);
  }
});

test("an imported conversation has the CLI's context, as it was and once it goes on", { skip: NO_CLI }, async (t) => {
  const { cli, write, exported } = shop(t);
  const messages = [
    { role: "tool", tool_call_id: "early", content: "before any call" },
    calling(["pay", {}, "twice"], ["pay", {}, "twice"], ["pay", {}, "unanswered"]),
    ...["twice", "twice", "stray"].map((id, at) => ({ role: "tool", tool_call_id: id, content: `result ${at}` })),
    { role: "user", content: "And now?" },
  ];
  write("chat.jsonl", JSON.stringify({ messages, tools: [{ type: "function", function: { name: "pay" } }] }));
  const [{ run }] = cli("import", "chat.jsonl");
  cli("fork", run, "onward", "--agent", "agent.toml");
  for (const name of [run, "onward"]) {
    assert.deepEqual((await reseal.open(exported(name))).context(), cli("show", name, "--context"));
  }
});

test("the CLI verifies a family from here, and writes it back byte for byte", { skip: NO_CLI }, (t) => {
  const { cli, write, exported } = shop(t);
  const bundle = family().export();
  write("family.car", bundle);
  assert.equal(cli("verify", "family.car").children, 2);
  assert.deepEqual(exported(cli("import", "family.car")[0].run), bundle);
});
