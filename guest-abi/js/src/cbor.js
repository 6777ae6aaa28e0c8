// Reads DAG-CBOR, for the few fields that no op of the guest gives.

/** @import { Cid } from "./types.js" */
import { cidToText, toText } from "./bytes.js";

const [UNSIGNED, NEGATIVE, BYTES, TEXT, LIST, MAP, TAG] = [0, 1, 2, 3, 4, 5, 6];
const SIMPLE_VALUES = new Map([
  [20, false],
  [21, true],
]);
// An item's first byte holds a number below this. From here on, it says that 1, 2, 4 or 8 bytes hold the number.
const FIRST_LONG_FORM = 24;

/** A CID that was written as a link, and not as text. */
export class CborLink {
  /** @param {Cid} cid */
  constructor(cid) {
    this.cid = cid;
  }
}

/**
 * Decodes a block that the guest has accepted. That is strict DAG-CBOR of a bounded depth, so nothing is checked here.
 * @param {Uint8Array} block
 * @returns {unknown} Each map in it is a `Map`.
 */
export function decodeCbor(block) {
  let offset = 0;
  const take = (/** @type {number} */ length) => block.subarray(offset, (offset += length));

  /** @returns {any} */
  function value() {
    const [first] = take(1);
    const major = first >> 5;
    let number = first & 31;
    if (number >= FIRST_LONG_FORM) {
      number = take(1 << (number - FIRST_LONG_FORM)).reduce((sum, byte) => sum * 256 + byte, 0);
    }
    switch (major) {
      case UNSIGNED:
        return number;
      case NEGATIVE:
        return -1 - number;
      case BYTES:
        return take(number);
      case TEXT:
        return toText(take(number));
      case LIST:
        return Array.from({ length: number }, value);
      case MAP:
        return new Map(Array.from({ length: number }, () => [value(), value()]));
      case TAG:
        // The only tag is a link, whose bytes are a zero and then the CID.
        return new CborLink(cidToText(value().subarray(1)));
      default:
        return SIMPLE_VALUES.get(number) ?? null;
    }
  }
  return value();
}
