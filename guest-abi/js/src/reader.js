/** @import { Session } from "./guest.js" */
/** @import { Blocks, Checkpoint, Cid, Payload, Spec } from "./types.js" */
import { isPayload } from "./bytes.js";
import { ResealError, missingBlocks } from "./error.js";

/** @typedef {{cid: Cid, size: number | null}} Link */
/** @typedef {{root: Cid, checkpoint: Checkpoint}} Step */

/** Reads blocks through the guest, which checks each against its CID. */
export class Reader {
  #session;
  #blocks;
  /** @type {Set<Cid>} */
  #checked = new Set();
  /** @type {Map<Cid, Required<Spec>>} */
  #specs = new Map();

  /**
   * @param {Session} session
   * @param {Blocks} blocks
   * @param {Iterable<Cid>} erased
   */
  constructor(session, blocks, erased) {
    this.#session = session;
    this.#blocks = blocks;
    /** Absent payloads that are said to be erased. */
    this.erased = new Set([...erased].filter((cid) => isPayload(cid) && !blocks.get(cid)));
  }

  /**
   * @param {string} op
   * @param {Cid} cid
   */
  #read(op, cid) {
    return this.#session.ask(op, cid, this.#blocks, [cid]);
  }

  /**
   * @param {Cid} root
   * @returns {Checkpoint}
   */
  checkpoint(root) {
    return this.#read("checkpoint", root);
  }

  /**
   * The memory object at a root, as canonical JSON.
   * @param {Cid} root
   * @returns {string}
   */
  memory(root) {
    return this.#read("memory", root);
  }

  /**
   * @param {Cid} definition
   * @returns {Required<Spec>}
   */
  spec(definition) {
    const spec = this.#specs.get(definition) ?? this.#read("spec", definition);
    this.#specs.set(definition, spec);
    return spec;
  }

  /**
   * @param {Cid} cid
   * @returns {Link[]}
   */
  links(cid) {
    return this.#read("links", cid);
  }

  /**
   * A block's bytes, or null where it was erased.
   * @param {Link} link
   * @returns {Uint8Array | null}
   */
  block({ cid, size }) {
    const bytes = this.#blocks.get(cid);
    if (!bytes && this.erased.has(cid)) return null;
    if (!bytes) throw missingBlocks([cid]);
    if (size !== null && size !== bytes.length) {
      throw new ResealError(
        "damaged",
        `block ${cid} is damaged: it has ${bytes.length} bytes, not the declared ${size}`,
      );
    }
    // A structured block is checked by whichever op reads it.
    if (isPayload(cid) && !this.#checked.has(cid)) {
      this.links(cid);
      this.#checked.add(cid);
    }
    return bytes;
  }

  /**
   * A payload's content without its salt, or null where it was erased.
   * @param {Payload} payload
   * @returns {Uint8Array | null}
   */
  content([cid, size, salt]) {
    return this.block({ cid, size })?.subarray(salt) ?? null;
  }

  /**
   * The chain that ends at `head`, oldest first, as far back as its checkpoints are held.
   * @param {Cid} head
   * @param {Cid} [since] An earlier root to stop short of.
   * @param {number} [first] The oldest step that is wanted.
   * @returns {Step[]}
   */
  chain(head, since, first = 0) {
    /** @type {Map<Cid, Step>} */
    const steps = new Map();
    /** @type {Cid | undefined} */
    let root = head;
    /** @type {number | undefined} */
    let later;
    do {
      const checkpoint = this.checkpoint(root);
      if (later !== undefined && later !== checkpoint.step + 1) {
        throw new ResealError("damaged", `block ${root} is step ${checkpoint.step}, and the parent of step ${later}`);
      }
      later = checkpoint.step;
      steps.set(root, { root, checkpoint });
      root = first > 0 && checkpoint.step <= first ? undefined : checkpoint.parent;
    } while (root && root !== since && !steps.has(root) && this.#blocks.get(root));
    return [...steps.values()].reverse();
  }
}
