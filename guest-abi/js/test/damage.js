import { edited, finished, structured } from "./shop.js";

const bundle = finished().export();
const joined = (...pieces) => Buffer.concat(pieces.map((piece) => Buffer.from(piece)));

/** Bundles that every reader must refuse, each with what this package says of it. */
export const DAMAGE = {
  "no bytes": [new Uint8Array(), /empty/],
  "a cut tail": [bundle.subarray(0, -1), /cut short/],
  "a trailing zero": [joined(bundle, [0]), /does not start with a BLAKE3 CID/],
  "a trailing half length": [joined(bundle, [0x80]), /cut short/],
  "a padded length": [joined([bundle[0] | 0x80, 0], bundle.subarray(1)), /shortest form/],
  "an endless length": [new Uint8Array(20).fill(0xff), /too large/],
  "a CARv2 pragma": [joined(Buffer.from("0aa16776657273696f6e02", "hex"), bundle), /CARv2/],
  "another header": [joined([1, 0xa0]), /header/],
  "a Zstandard frame": [joined([0x28, 0xb5, 0x2f, 0xfd, 0]), /decompress/],
  "a flipped byte": [edited(bundle, (car) => (car.holding("receipt").bytes[0] ^= 1)), /do not match its CID/],
  "a repeated block": [edited(bundle, (car) => car.blocks.push(car.blocks[0])), /repeats block/],
  "a stray block": [edited(bundle, (car) => car.blocks.push(structured({ stray: 1 }))), /nothing links/],
  "a dropped payload": [edited(bundle, (car) => car.drop(car.holding("receipt").cid)), /missing block/],
  "a dropped checkpoint": [edited(bundle, (car) => car.drop(car.holding("start").cid)), /missing block/],
  "a structured block claimed as erased": [edited(bundle, (car) => car.erase("rules")), /missing block/],
  "a false first step": [edited(bundle, (car) => (car.manifest.first = 2)), /starts at step 2/],
  "a skipped step": [edited(bundle, (car) => car.forge((head) => head.step++)), /parent of step 6/],
  "a false size": [edited(bundle, (car) => car.forge((head) => head.turn.reply[1]++)), /not the declared/],
};
