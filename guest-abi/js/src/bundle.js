// Bundles: which blocks one holds, and in what order they are written.

/** @import { Session } from "./guest.js" */
/** @import { Link, Step } from "./reader.js" */
/** @import { Cid, Manifest } from "./types.js" */
import { cidToBytes, isPayload } from "./bytes.js";
import { damagedBundle, readCar, writeCar } from "./car.js";
import { missingBlocks } from "./error.js";
import { decodeBlocks } from "./guest.js";
import { Reader } from "./reader.js";

/** Checks and gathers the blocks of a chain, in the order that a bundle holds them. */
class Walk {
  /** @type {Map<Cid, Uint8Array>} */
  blocks = new Map();
  /** @type {Set<Cid>} */
  erased = new Set();
  #reader;

  /** @param {Reader} reader */
  constructor(reader) {
    this.#reader = reader;
  }

  /**
   * @param {Link} link
   * @param {Cid} [parent] The one link that is not followed.
   */
  add(link, parent) {
    // A child's chain hangs from one link, so the depth has no bound that the call stack would meet.
    /** @type {(Link & {bytes?: Uint8Array})[]} One with its bytes has had its links added. */
    const pending = [link];
    for (let next; (next = pending.pop());) {
      const { cid } = next;
      if (next.bytes) {
        this.blocks.set(cid, next.bytes);
        continue;
      }
      // This comes before the test for a repeat, since each link declares a size of its own.
      const bytes = this.#reader.block(next);
      if (!bytes) this.erased.add(cid);
      if (!bytes || this.blocks.has(cid)) continue;
      pending.push({ ...next, bytes });
      for (const inner of isPayload(cid) ? [] : this.#reader.links(cid).reverse()) {
        if (cid !== link.cid || inner.cid !== parent) pending.push(inner);
      }
    }
  }

  /** @param {Step} step */
  addStep({ root, checkpoint }) {
    this.add({ cid: root, size: null }, checkpoint.parent);
  }

  /** @param {Pick<Manifest, "guest">} manifest */
  addGuest({ guest }) {
    if (guest) this.add({ cid: guest[0], size: guest[1] });
  }
}

/** A bundle whose framing, manifest and checkpoints have been read. Only `verify` says that it is sound. */
export class Bundle extends Reader {
  #manifest;

  /**
   * @param {Session} session
   * @param {Uint8Array} bytes
   */
  constructor(session, bytes) {
    const car = readCar(bytes);
    /** @type {Manifest} */
    const manifest = session.ask("manifest", car.manifest, car.blocks, [car.manifest]);
    super(session, car.blocks, manifest.erased ?? []);
    this.#manifest = car.manifest;
    /** The head. */
    this.root = car.head;
    /** What the bundle says about itself. */
    this.manifest = manifest;
    /** Every block, as the file holds it. */
    this.blocks = car.blocks;
    /** The checkpoints, oldest first. */
    this.steps = this.chain(car.head);

    const { step, parent } = this.steps[0].checkpoint;
    if (parent && (step > manifest.first || step === 0)) throw missingBlocks([parent]);
    if (step !== manifest.first) {
      throw damagedBundle(`its manifest says that it starts at step ${manifest.first}, but it starts at ${step}`);
    }
    if (!parent && step > 0) throw damagedBundle(`step ${step} has no parent`);
    if (step > (this.steps.at(-1)?.checkpoint.window ?? 0)) {
      throw damagedBundle(`it starts at step ${step}, which is inside the model's window`);
    }
  }

  /**
   * Checks that the bundle holds exactly the blocks that its chain links, pausing after each step.
   * @returns {Generator<void, Cid[]>} The erased payloads that the chain links.
   */
  *audit() {
    const walk = new Walk(this);
    walk.addGuest(this.manifest);
    for (const step of this.steps) {
      walk.addStep(step);
      yield;
    }
    for (const cid of this.blocks.keys()) {
      if (cid !== this.#manifest && !walk.blocks.has(cid)) throw damagedBundle(`nothing links block ${cid}`);
    }
    return sortCids(walk.erased);
  }
}

/**
 * Sorts by the binary form, whose order is not that of the text.
 * @param {Iterable<Cid>} cids
 */
function sortCids(cids) {
  const keyed = Array.from(cids, (cid) => ({ cid, key: String.fromCharCode(...cidToBytes(cid)) }));
  return keyed.sort((left, right) => (left.key < right.key ? -1 : 1)).map(({ cid }) => cid);
}

/**
 * Writes the chain that ends at `head`.
 * @param {Session} session
 * @param {Reader} reader
 * @param {Cid} head
 * @param {Pick<Manifest, "guest" | "signatures">} extras
 */
export function writeBundle(session, reader, head, extras) {
  const steps = reader.chain(head);
  const walk = new Walk(reader);
  walk.addGuest(extras);
  for (const step of steps) walk.addStep(step);
  const block = session.ask("put_manifest", {
    ...extras,
    first: steps[0].checkpoint.step,
    erased: sortCids(walk.erased),
  });
  return writeCar(head, block.cid, [...decodeBlocks([block]), ...walk.blocks]);
}
