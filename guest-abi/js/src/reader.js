/** @import { Session } from "./guest.js" */
/** @import { Blocks, Checkpoint, Cid, EventFields, Payload, Plan, StampedSpec } from "./types.js" */
import { isPayload } from "./bytes.js";
import { CborLink, decodeCbor } from "./cbor.js";
import { ResealError, missingBlocks, needsErased } from "./error.js";
import { bodyOf, continuesThread } from "./observed.js";

/** @typedef {{cid: Cid, size: number | null}} Link */
/**
 * @typedef {object} Step
 * @property {Cid} root
 * @property {Checkpoint} checkpoint
 * @property {ResealError} [refusal] Set only in a stub, whose checkpoint has no fields but `step` and `parent`.
 */

/**
 * Throws the error that was put off when a stub took the place of a checkpoint.
 * @param {Step} step
 */
export function refuseStub({ refusal }) {
  if (refusal) throw refusal;
}

/**
 * A checkpoint's event, as an object in which each kind can be looked up.
 * @param {Checkpoint} checkpoint
 * @returns {Partial<EventFields>}
 */
export function eventOf({ event }) {
  return typeof event === "object" ? event : {};
}

/** Reads blocks through the guest, which checks each against its CID. */
export class Reader {
  #session;
  #blocks;
  /** @type {Set<Cid>} */
  #checked = new Set();
  /** @type {Map<Cid, StampedSpec>} */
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
   * The kernel's plan of what the model is shown after a root.
   * @param {Cid} root
   * @param {Cid} [since] An earlier root whose plan had nothing pending. The plan may then only extend that one.
   * @returns {Plan}
   */
  plan(root, since) {
    // The guest would ask for one checkpoint at a time, and start over after each.
    const { window, definition } = this.checkpoint(root);
    const backTo = (/** @type {Cid | undefined} */ end) => this.chain(root, end, window).map((step) => step.root);
    const ahead = [definition, ...(since === root ? [root] : backTo(since))];
    const reserve = since === undefined ? undefined : () => backTo(undefined);
    return this.#session.ask("context", { root, since: since ?? null }, this.#blocks, ahead, reserve);
  }

  /**
   * @param {Cid} definition
   * @returns {StampedSpec}
   */
  spec(definition) {
    const spec = this.#specs.get(definition) ?? this.#read("spec", definition);
    this.#specs.set(definition, spec);
    return spec;
  }

  /**
   * A definition, or null if a part of it was erased.
   * @param {Cid} definition
   * @internal
   */
  specUnlessErased(definition) {
    try {
      return this.spec(definition);
    } catch (error) {
      if (!needsErased(error, this.erased)) throw error;
      return null;
    }
  }

  /**
   * The object that held someone else's messages, as JSON text. For an agent's own run, null.
   * A proxied conversation has one for each request, and the latest of the latest conversation counts.
   * @param {Cid} head
   * @param {Cid} definition The one in force at `head`.
   * @returns {string | null}
   * @internal
   */
  observedRequest(head, definition) {
    const stamped = this.specUnlessErased(definition)?.observed ?? null;
    if (stamped === null) return null;
    /** @type {Cid | undefined} */
    let root = head;
    let wantedStep = Infinity;
    while (root && wantedStep > 0 && this.#blocks.get(root)) {
      const checkpoint = this.checkpoint(root);
      root = checkpoint.parent;
      const { observed } = eventOf(checkpoint);
      if (!observed || checkpoint.step > wantedStep) continue;
      const { exchange, provenance: { api, follows, cutouts } = {} } = observed;
      wantedStep = follows ?? checkpoint.step;
      if (!exchange) continue;
      const request = bodyOf(this, { exchange, cutouts }, "request");
      if (request === null || !continuesThread(api, request)) return request ?? stamped;
    }
    return stamped;
  }

  /**
   * The fields of a structured block, whatever its type.
   * @param {Cid} cid
   * @returns {Map<string, any>}
   * @internal
   */
  fields(cid) {
    // This has the guest check the block's hash and its encoding.
    this.links(cid);
    const value = isPayload(cid) ? null : decodeCbor(/** @type {Uint8Array} */ (this.#blocks.get(cid)));
    if (!(value instanceof Map)) throw new ResealError("damaged", `block ${cid} is damaged: it is not a map`);
    return value;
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
    return this.#chain(head, since, first, (root) => ({ root, checkpoint: this.checkpoint(root) }));
  }

  /**
   * The whole chain that ends at `head`, with a stub for each checkpoint that does not fit its type.
   * A chain can be intact with such a checkpoint in its middle. It is the replay that fails there.
   * @param {Cid} head
   * @returns {Step[]}
   * @internal
   */
  chainWithStubs(head) {
    return this.#chain(head, undefined, 0, (root) => this.#stepOrStub(root));
  }

  /**
   * @param {Cid} root
   * @returns {Step}
   */
  #stepOrStub(root) {
    try {
      return { root, checkpoint: this.checkpoint(root) };
    } catch (refusal) {
      if (!(refusal instanceof ResealError) || !["damaged", "newer"].includes(refusal.kind)) throw refusal;
      const fields = this.fields(root);
      const step = fields.get("step");
      const parent = fields.get("parent") ?? undefined;
      const hasStep = typeof step === "number" && step >= 0;
      if (!hasStep || (parent !== undefined && !(parent instanceof CborLink))) {
        throw new ResealError("damaged", `block ${root} is damaged: it is not a checkpoint`);
      }
      return { root, checkpoint: /** @type {Checkpoint} */ ({ step, parent: parent?.cid }), refusal };
    }
  }

  /**
   * @param {Cid} head
   * @param {Cid | undefined} since
   * @param {number} first
   * @param {(root: Cid) => Step} read
   */
  #chain(head, since, first, read) {
    /** @type {Map<Cid, Step>} */
    const steps = new Map();
    /** @type {Cid | undefined} */
    let root = head;
    /** @type {number | undefined} */
    let later;
    do {
      const step = read(root);
      const { checkpoint } = step;
      if (later !== undefined && later !== checkpoint.step + 1) {
        throw new ResealError("damaged", `block ${root} is step ${checkpoint.step}, and the parent of step ${later}`);
      }
      later = checkpoint.step;
      steps.set(root, step);
      root = first > 0 && checkpoint.step <= first ? undefined : checkpoint.parent;
    } while (root && root !== since && !steps.has(root) && this.#blocks.get(root));
    return [...steps.values()].reverse();
  }
}
