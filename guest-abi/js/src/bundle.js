// Bundles: which blocks one holds, and in what order they are written.

/** @import { Session } from "./guest.js" */
/** @import { Link, Step } from "./reader.js" */
/** @import { Journal } from "./audit/journal.js" */
/** @import { Call, CallId, Cid, JournalEntry, Manifest } from "./types.js" */
import { checkJournal } from "./audit/check.js";
import { readJournal } from "./audit/journal.js";
import { CID_BYTES, cidToBytes, isPayload, toHex } from "./bytes.js";
import { damagedBundle, readCar, writeCar } from "./car.js";
import { missingBlocks } from "./error.js";
import { decodeBlocks } from "./guest.js";
import { Reader, refuseStub } from "./reader.js";
import { atOnce } from "./slices.js";

const HASH_BYTES = 32;
const CALL_KEY_BYTES = 16;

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

  /** @param {JournalEntry} entry */
  addEntry({ cid, previous }) {
    this.add({ cid, size: null }, previous);
  }

  /** @param {Pick<Manifest, "guest">} manifest */
  addGuest({ guest }) {
    if (!guest) return;
    const [cid, size] = guest;
    // A claim of erasure does not excuse the guest.
    if (this.#reader.erased.has(cid)) throw missingBlocks([cid]);
    this.add({ cid, size });
  }
}

/** A bundle whose framing, manifest and checkpoints have been read. Only `verify` says that it is sound. */
export class Bundle extends Reader {
  #session;
  #manifest;
  /** @type {Map<Cid, Journal>} By their latest entries. */
  #journals = new Map();

  /**
   * @param {Session} session
   * @param {Uint8Array} bytes
   * @param {{withStubs?: boolean}} [options] Only verification can do with stubs among the `steps`.
   */
  constructor(session, bytes, { withStubs = false } = {}) {
    const car = readCar(bytes);
    /** @type {Manifest} */
    const manifest = session.ask("manifest", car.manifest, car.blocks, [car.manifest]);
    super(session, car.blocks, manifest.erased ?? []);
    this.#session = session;
    this.#manifest = car.manifest;
    /** The head. */
    this.root = car.head;
    /** What the bundle says about itself. */
    this.manifest = manifest;
    /** The text that the bundle's signatures and timestamps cover. */
    this.statement = manifest.journal ? `${car.head}\n${manifest.journal}\n` : `${car.head}\n`;
    /** Every block, as the file holds it. */
    this.blocks = car.blocks;
    /** The checkpoints, oldest first. */
    this.steps = withStubs ? this.chainWithStubs(car.head) : this.chain(car.head);

    const { step, parent } = this.steps[0].checkpoint;
    if (parent && (step > manifest.first || step === 0)) throw missingBlocks([parent]);
    // Where an end is a stub, `audit` refuses the bundle. It first looks for damage, which outweighs a later release.
    if (!this.steps[0].refusal) this.#checkFirst();
    if (!this.#head.refusal) this.#checkWindow();
  }

  get #head() {
    return this.steps[this.steps.length - 1];
  }

  #checkFirst() {
    const { first } = this.manifest;
    const { step } = this.steps[0].checkpoint;
    if (step !== first)
      throw damagedBundle(`its manifest says that it starts at step ${first}, but it starts at ${step}`);
  }

  #checkWindow() {
    const { step } = this.steps[0].checkpoint;
    if (step > (this.#head.checkpoint.window ?? 0)) {
      throw damagedBundle(`it starts at step ${step}, which is inside the model's window`);
    }
  }

  /**
   * The journal of an audit bundle, or null for a plain one. It throws if the journal cannot be read.
   * @param {Cid} [head] For a child's journal, the `child` of its parent's entry.
   * @returns {Journal | null}
   */
  journal(head = this.manifest.journal) {
    return head ? atOnce(this.readJournal(head)) : null;
  }

  /**
   * Reads a journal once, pausing after each entry.
   * @param {Cid} head
   * @returns {Generator<void, Journal>}
   * @internal
   */
  *readJournal(head) {
    const journal = this.#journals.get(head) ?? (yield* readJournal(this, head));
    this.#journals.set(head, journal);
    return journal;
  }

  /**
   * The calls that are open at a root.
   * @param {Cid} root
   * @returns {Pick<Call, "id" | "name" | "arguments">[]}
   * @internal
   */
  openCalls(root) {
    this.#session.ask("restore", root, this.blocks, [root]);
    return this.#session.ask("status", { run_id: "", without_answer: true }, this.blocks).calls;
  }

  /**
   * The key of a call in the run with this id. A child has that key as its own id.
   * @param {CallId} call
   * @param {string} runId
   * @internal
   */
  callKey(call, runId) {
    // The guest has no op that only hashes, but a payload's CID ends with the hash of its content.
    const [cid] = this.#session.put(`reseal 1 call key ${call} ${runId}`, new Map());
    const hash = cidToBytes(cid).subarray(CID_BYTES - HASH_BYTES);
    return toHex(hash.subarray(0, CALL_KEY_BYTES));
  }

  /**
   * Checks that the bundle holds exactly the blocks that its chain and its journal link, and that the two agree.
   * It pauses after each step and each entry.
   * @returns {Generator<void, Cid[]>} The erased payloads that they link.
   */
  *audit() {
    const walk = new Walk(this);
    walk.addGuest(this.manifest);
    for (const step of this.steps) {
      walk.addStep(step);
      yield;
    }
    const { journal } = this.manifest;
    if (journal) {
      for (const entry of (yield* this.readJournal(journal)).entries) {
        walk.addEntry(entry);
        yield;
      }
      yield* checkJournal(this, journal, this.steps);
    }
    refuseStub(this.steps[0]);
    for (const cid of this.blocks.keys()) {
      if (cid !== this.#manifest && !walk.blocks.has(cid)) throw damagedBundle(`nothing links block ${cid}`);
    }
    refuseStub(this.#head);
    return [...walk.erased];
  }
}

/**
 * Writes the chain that ends at `head`.
 * @param {Session} session
 * @param {Reader} reader
 * @param {Cid} head
 * @param {Pick<Manifest, "guest" | "signatures" | "journal" | "timestamps">} extras
 */
export function writeBundle(session, reader, head, extras) {
  const steps = reader.chain(head);
  const walk = new Walk(reader);
  walk.addGuest(extras);
  for (const step of steps) walk.addStep(step);
  if (extras.journal) {
    for (const entry of atOnce(readJournal(reader, extras.journal)).entries) walk.addEntry(entry);
  }
  const block = session.ask("put_manifest", {
    ...extras,
    first: steps[0].checkpoint.step,
    erased: [...walk.erased],
  });
  return writeCar(head, block.cid, [...decodeBlocks([block]), ...walk.blocks]);
}
