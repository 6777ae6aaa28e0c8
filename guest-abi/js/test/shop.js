// The agent that the tests share, and ways to take its bundles apart without our own reader.

import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { CarBufferReader } from "@ipld/car/buffer-reader";
import * as CarBufferWriter from "@ipld/car/buffer-writer";
import * as cbor from "@ipld/dag-cbor";
import { blake3 } from "@noble/hashes/blake3.js";
import { CID } from "multiformats/cid";
import * as Digest from "multiformats/hashes/digest";
import { Reseal } from "../src/index.js";

export const reseal = await Reseal.load();

export const SHOP = {
  name: "clerk",
  prompt: "You look after the shop's orders.",
  tools: [
    { name: "stock", description: "Count the loaves.", effect: "read", parameters: { type: "object" } },
    {
      name: "pay",
      description: "Pay a supplier.",
      parameters: { type: "object", properties: { cents: { type: "integer" } }, required: ["cents"] },
    },
  ],
};

/** A reply that makes calls, each `[name, arguments, id]`. */
export function calling(...calls) {
  const call = ([name, given = {}, id = `id_${name}`]) => ({
    id,
    type: "function",
    function: { name, arguments: typeof given === "string" ? given : JSON.stringify(given) },
  });
  return { role: "assistant", content: null, tool_calls: calls.map(call) };
}

/** A run whose call 2.0 waits for approval. */
export function awaitingApproval(spec = {}, blocks = new Map()) {
  const run = reseal.start({ ...SHOP, ...spec }, blocks);
  run.input("Pay the baker.");
  run.reply(calling(["pay", { cents: 500 }], ["memory_patch", { intents: { baker: "owed" } }]));
  return run;
}

/** A run that has finished at step 5. */
export function finished(spec) {
  const run = awaitingApproval(spec);
  run.approve("2.0");
  run.result("2.0", "receipt 8841");
  run.reply({ role: "assistant", content: "The baker is paid." });
  return run;
}

export function tempFolder(t) {
  const folder = mkdtempSync(join(tmpdir(), "reseal-js-"));
  t.after(() => rmSync(folder, { recursive: true }));
  return folder;
}

export function cidOf(codec, bytes) {
  return CID.createV1(codec, Digest.create(0x1e, blake3(bytes)));
}

export function structured(value) {
  const bytes = cbor.encode(value);
  return { cid: cidOf(cbor.code, bytes), bytes };
}

/** Takes a bundle apart, lets `change` edit the parts, and puts it together again. */
export function edited(bundle, change) {
  const reader = CarBufferReader.fromBytes(new Uint8Array(bundle));
  const [manifest, ...blocks] = reader.blocks();
  const car = {
    head: reader.getRoots()[0],
    manifest: cbor.decode(manifest.bytes),
    blocks,
    holding: (text) => car.blocks.find(({ bytes }) => Buffer.from(bytes).includes(text)),
    drop: (cid) => (car.blocks = car.blocks.filter((block) => !block.cid.equals(cid))),
    /** Leaves out the payload that holds a text, and says so in the manifest. */
    erase(text) {
      const { cid } = car.holding(text);
      car.drop(cid);
      (car.manifest.erased ??= []).push(cid);
    },
    /** Changes the head and hashes it anew, as a forger would. */
    forge(forgery) {
      const checkpoint = cbor.decode(reader.get(car.head).bytes);
      forgery(checkpoint);
      car.drop(car.head);
      car.blocks.push(structured(checkpoint));
      car.head = car.blocks.at(-1).cid;
    },
  };
  change(car);
  const all = [structured(car.manifest), ...car.blocks];
  const roots = [car.head, all[0].cid];
  const size = all.reduce((sum, it) => sum + CarBufferWriter.blockLength(it), CarBufferWriter.headerLength({ roots }));
  const writer = CarBufferWriter.createWriter(new ArrayBuffer(size), { roots });
  for (const block of all) writer.write(block);
  return writer.close();
}

/** The bundle, from step `first` on, of a run whose window starts at its summary: step 5 of 8. */
export function tailFrom(first) {
  const run = reseal.start({ ...SHOP, mode: "auto", context_tokens: 100_000 });
  run.input("Count the bread, then pay the baker.");
  run.reply(calling(["stock"]));
  run.result("2.0", "12 loaves");
  run.feed("overflow");
  run.reply({ content: "There are 12 loaves." });
  run.reply(calling(["pay", { cents: 500 }]));
  run.result("6.0", "receipt 8841");
  run.reply({ content: "Paid." });
  const tail = new Map(run.blocks);
  tail.delete(reseal.read(run.export()).steps[first - 1].root);
  return reseal.restore(run.root, tail).export();
}
