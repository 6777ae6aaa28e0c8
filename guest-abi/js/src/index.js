/** @import { Blocks, Cid, Replay, Signatures, Spec, Tool, Verdict, VerifyOptions } from "./types.js" */
import { listSignatures } from "./audit/verdicts.js";
import { Bundle } from "./bundle.js";
import { ResealError } from "./error.js";
import { Session, compile, decodeBlocks } from "./guest.js";
import { Run } from "./run.js";
import { replayBundle, verifyBundle } from "./verify.js";

export * from "./types.js";
export { Bundle, ResealError, Run };

async function stockGuest() {
  const url = new URL("../guest.wasm", import.meta.url);
  if (url.protocol === "file:") return (await import("node:fs/promises")).readFile(url);
  const response = await fetch(url);
  if (!response.ok) throw new ResealError("guest", `${url} gave ${response.status}; pass the guest's bytes to load`);
  return new Uint8Array(await response.arrayBuffer());
}

/** @param {string | object | undefined} value */
function jsonText(value) {
  return typeof value === "object" ? JSON.stringify(value) : value;
}

/** A compiled guest, from which runs are made and bundles are checked. */
export class Reseal {
  #module;
  #guest;
  /** For ops that need no agent. */
  #shared;
  /** For reading replies. */
  #stock;

  /**
   * Use `Reseal.load`.
   * @param {WebAssembly.Module} module
   * @param {Uint8Array} guest
   * @param {WebAssembly.Module} [stock] This package's guest, where `module` is another.
   */
  constructor(module, guest, stock) {
    this.#module = module;
    this.#guest = guest;
    this.#shared = new Session(module);
    this.#stock = stock ? new Session(stock) : this.#shared;
  }

  /**
   * Compiles the guest of this package, or another.
   * @param {Uint8Array} [guest]
   */
  static async load(guest) {
    const bytes = guest ?? (await stockGuest());
    const module = await compile(bytes);
    if (!guest) return new Reseal(module, bytes);
    // Replies go to this package's guest, since one of release 1 cannot read them.
    // A page that passes the bytes may be unable to fetch that, and then its own guest has to do.
    const stock = await stockGuest()
      .then(compile)
      .catch(() => undefined);
    return new Reseal(module, bytes, stock);
  }

  /**
   * The newest rules version that the guest knows, and the tools compiled into it.
   * @returns {{rules: number, tools: Tool[]}}
   */
  hello() {
    return this.#shared.ask("hello");
  }

  /**
   * Stamps an agent into `blocks`.
   * @param {Spec} spec
   * @param {Blocks} [blocks]
   * @returns {{definition: Cid, unchecked: string[]}} `unchecked` names schema keywords that will not be checked.
   */
  define(spec, blocks = new Map()) {
    const tools = spec.tools?.map((tool) => ({ ...tool, parameters: jsonText(tool.parameters) }));
    const texts = { model: jsonText(spec.model), output_schema: jsonText(spec.output_schema ?? undefined) };
    const defined = this.#shared.ask("define", { ...spec, ...texts, tools });
    for (const [cid, bytes] of decodeBlocks(defined.blocks)) blocks.set(cid, bytes);
    return { definition: defined.definition, unchecked: defined.unchecked };
  }

  /**
   * Starts a run at step 0.
   * @param {Spec | Cid} agent A spec, or a definition that `blocks` holds.
   * @param {Blocks} [blocks]
   */
  start(agent, blocks = new Map()) {
    const definition = typeof agent === "string" ? agent : this.define(agent, blocks).definition;
    const session = new Session(this.#module);
    const sealed = session.ask("start", definition, blocks);
    for (const [cid, bytes] of decodeBlocks(sealed.blocks)) blocks.set(cid, bytes);
    return new Run(session, this.#guest, { root: sealed.root, blocks }, this.#stock);
  }

  /**
   * Goes on from a root. With the run's `id` this is the same run, after a restart. Without it this is
   * a fork, which first adopts any call that the original may run.
   * @param {Cid} root
   * @param {Blocks} blocks
   * @param {{id?: string, erased?: Cid[]}} [options] `erased` names payloads that `blocks` no longer holds.
   */
  restore(root, blocks, { id, erased } = {}) {
    const from = { root, blocks, id, manifest: { erased } };
    const run = new Run(new Session(this.#module), this.#guest, from, this.#stock);
    return id === undefined ? adopted(run) : run;
  }

  /**
   * Reads a bundle's chain, to look at it. `bytes` must not change while the result is in use.
   * @param {Uint8Array} bytes
   */
  read(bytes) {
    return new Bundle(this.#shared, bytes);
  }

  /**
   * Gives the verdicts on a bundle. A bad one is a verdict, not an exception. One of a later release throws `newer`.
   * @param {Uint8Array | Bundle} bundle
   * @param {VerifyOptions} [options]
   * @returns {Promise<Verdict>}
   */
  verify(bundle, options = {}) {
    return verifyBundle(new Session(this.#module), bundle, options);
  }

  /**
   * Says which key made each signature of a bundle, whoever owns it. Only `verify` says that the bundle is sound.
   * @param {Uint8Array | Bundle} bundle
   * @returns {Promise<Signatures>}
   */
  async signatures(bundle) {
    return listSignatures(bundle instanceof Bundle ? bundle : this.read(bundle));
  }

  /**
   * Runs every event of a bundle again. It throws if the bundle is damaged.
   * @param {Uint8Array | Bundle} bundle
   * @returns {Promise<Replay>}
   */
  async replay(bundle) {
    return replayBundle(new Session(this.#module), bundle instanceof Bundle ? bundle : this.read(bundle));
  }

  /**
   * Verifies a bundle, and goes on from its head as a new run.
   * @param {Uint8Array} bytes
   * @param {VerifyOptions} [options]
   */
  async open(bytes, options) {
    // A copy, so that what was verified cannot change under the run.
    const bundle = this.read(new Uint8Array(bytes));
    const { ok, problems } = await this.verify(bundle, options);
    if (!ok) throw new ResealError("unverified", `the bundle does not verify: ${problems.join("; ")}`);
    const { root, blocks, manifest } = bundle;
    return adopted(new Run(new Session(this.#module), this.#guest, { root, blocks, manifest }, this.#stock));
  }
}

/** @param {Run} run */
function adopted(run) {
  if (run.status().needs_adoption) run.feed("adopt");
  return run;
}
