// CARv1 framing. It knows nothing of what the blocks hold.

/** @import { Cid } from "./types.js" */
import { CID_BYTES, cidToBytes, cidToText, concat, toBytes } from "./bytes.js";
import { ResealError } from "./error.js";

// With two roots of one length, the DAG-CBOR header has a single form.
const LINK = [0xd8, 42, 0x58, CID_BYTES + 1, 0];
const BEFORE_HEAD = concat([[0xa2, 0x65], toBytes("roots"), [0x82], LINK]);
const VERSION_KEY = concat([[0x67], toBytes("version")]);
const CARV2_PRAGMA = concat([[0xa1], VERSION_KEY, [2]]);
const VARINT_BYTES_MAX = 7;

/**
 * @param {Uint8Array} head
 * @param {Uint8Array} manifest
 */
function header(head, manifest) {
  return concat([BEFORE_HEAD, head, LINK, manifest, VERSION_KEY, [1]]);
}

/**
 * @param {Uint8Array} left
 * @param {Uint8Array} right
 */
function equal(left, right) {
  return left.length === right.length && left.every((byte, at) => byte === right[at]);
}

/** @param {string} why */
export function damagedBundle(why) {
  return new ResealError("damaged", `the bundle is damaged: ${why}`);
}

/** @param {number} value */
function varint(value) {
  const bytes = [];
  for (; value >= 128; value = Math.floor(value / 128)) bytes.push((value % 128) + 128);
  return [...bytes, value];
}

/**
 * Splits a file at its length prefixes.
 * @param {Uint8Array} bytes
 * @returns {Generator<Uint8Array, undefined>}
 */
function* sections(bytes) {
  for (let at = 0; at < bytes.length;) {
    const start = at;
    let length = 0;
    do {
      if (at === bytes.length) throw damagedBundle(`it is cut short at byte ${start}`);
      if (at - start === VARINT_BYTES_MAX) throw damagedBundle(`the length at byte ${start} is too large`);
      length += (bytes[at] & 127) * 128 ** (at - start);
    } while (bytes[at++] >= 128);
    if (varint(length).length !== at - start) {
      throw damagedBundle(`the length at byte ${start} is not in its shortest form`);
    }
    if (length > bytes.length - at) throw damagedBundle(`it is cut short in the section at byte ${start}`);
    yield bytes.subarray(at, (at += length));
  }
}

/** @param {Uint8Array} bytes */
function readCid(bytes) {
  const [version, codec, hash, size] = bytes;
  if (bytes.length < CID_BYTES || version !== 1 || ![0x55, 0x71].includes(codec) || hash !== 0x1e || size !== 32) {
    throw damagedBundle("a section does not start with a BLAKE3 CIDv1 of a raw or DAG-CBOR block");
  }
  return cidToText(bytes.subarray(0, CID_BYTES));
}

/**
 * Reads a file's roots and blocks. The blocks are views of `bytes`, and are not yet checked.
 * @param {Uint8Array} bytes
 */
export function readCar(bytes) {
  if (!ArrayBuffer.isView(bytes)) {
    throw new TypeError("expected a bundle's bytes as a Uint8Array; if you have a path or a URL, read it first");
  }
  if (equal(bytes.subarray(0, 4), Uint8Array.of(0x28, 0xb5, 0x2f, 0xfd))) {
    throw new ResealError("damaged", "the bundle is compressed with Zstandard; decompress it first");
  }
  const rest = sections(bytes);
  const first = rest.next().value;
  if (!first) throw damagedBundle("it is empty");
  if (equal(first, CARV2_PRAGMA)) throw damagedBundle("it is CARv2, and a bundle is CARv1");
  const [head, manifest] = [BEFORE_HEAD.length, BEFORE_HEAD.length + CID_BYTES + LINK.length].map((at) =>
    first.subarray(at, at + CID_BYTES),
  );
  if (!equal(first, header(head, manifest))) throw damagedBundle("its header is not CARv1 with a head and a manifest");
  /** @type {Map<Cid, Uint8Array>} */
  const blocks = new Map();
  for (const section of rest) {
    const cid = readCid(section);
    if (blocks.has(cid)) throw damagedBundle(`it repeats block ${cid}`);
    blocks.set(cid, section.subarray(CID_BYTES));
  }
  return { head: readCid(head), manifest: readCid(manifest), blocks };
}

/**
 * @param {Cid} head
 * @param {Cid} manifest
 * @param {Iterable<[Cid, Uint8Array]>} blocks
 * @returns {Uint8Array}
 */
export function writeCar(head, manifest, blocks) {
  const first = header(cidToBytes(head), cidToBytes(manifest));
  /** @type {ArrayLike<number>[]} */
  const pieces = [varint(first.length), first];
  for (const [cid, bytes] of blocks) pieces.push(varint(CID_BYTES + bytes.length), cidToBytes(cid), bytes);
  return concat(pieces);
}
