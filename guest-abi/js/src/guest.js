// The wasm boundary. Nothing that a guest returns is used before it is checked to be in bounds.

/** @import { Blocks, Cid, Payload } from "./types.js" */
import { concat, fromBase64, toBase64, toBytes, toText } from "./bytes.js";
import { ResealError, missingBlocks } from "./error.js";

const ABI_VERSION = 1;
const JSON_FORMAT = 1;
// In base64, a larger block would come near the longest string that V8 holds.
const BLOCK_BYTES_MAX = 256 << 20;

/** The name of the answer to each op, where the two differ. */
const ANSWERS = new Map([
  ["put", "payload"],
  ["define", "defined"],
  ["bind", "done"],
  ["start", "sealed"],
  ["restore", "done"],
  ["feed", "sealed"],
  ["transcript", "context"],
  ["replay", "replayed"],
  ["put_manifest", "block"],
  ["read_reply", "reply"],
]);

/**
 * @typedef {object} Exports
 * @property {WebAssembly.Memory} memory
 * @property {() => number} reseal_abi
 * @property {(length: number) => number} reseal_buffer
 * @property {(format: number) => bigint} reseal_call
 */

/**
 * @param {string} what
 * @param {unknown} [cause]
 */
function fault(what, cause) {
  if (cause instanceof ResealError) return cause;
  return new ResealError("guest", `the guest ${what}${cause instanceof Error ? `: ${cause.message}` : ""}`, { cause });
}

/** @param {Uint8Array} bytes */
function encodeBlock(bytes) {
  if (bytes.length > BLOCK_BYTES_MAX) {
    const size = `a block has ${bytes.length} bytes, and this package takes at most ${BLOCK_BYTES_MAX}`;
    throw new ResealError("over_limit", `${size}; use the reseal command for this run`);
  }
  return toBase64(bytes);
}

/**
 * Compiles a guest, and checks that it is one.
 * @param {Uint8Array} bytes
 */
export async function compile(bytes) {
  const module = await WebAssembly.compile(/** @type {BufferSource} */ (bytes)).catch((cause) => {
    throw fault("is not a WebAssembly module that this engine runs", cause);
  });
  const [wanted] = WebAssembly.Module.imports(module);
  if (wanted) throw fault(`imports ${wanted.module}.${wanted.name}, and a guest may import nothing`);
  instantiate(module);
  return module;
}

/** @param {WebAssembly.Module} module */
function instantiate(module) {
  try {
    const exports = /** @type {Exports} */ (new WebAssembly.Instance(module).exports);
    // The version comes first, since another one may have other exports.
    if (typeof exports.reseal_abi !== "function") throw fault("does not export reseal_abi");
    const version = exports.reseal_abi();
    if (version !== ABI_VERSION) throw fault(`speaks ABI version ${version}, and this package speaks ${ABI_VERSION}`);
    if (!(exports.memory instanceof WebAssembly.Memory)) throw fault("does not export its memory");
    for (const name of /** @type {const} */ (["reseal_buffer", "reseal_call"])) {
      if (typeof exports[name] !== "function") throw fault(`does not export ${name}`);
    }
    return exports;
  } catch (cause) {
    // A trap is a RuntimeError. This is the engine's own failure to reserve the guest's memory.
    if (cause instanceof RangeError && /memory/i.test(cause.message)) {
      const why = `the system gave the WebAssembly engine no memory (${cause.message})`;
      throw new ResealError("engine", `${why}; raise the limit that \`ulimit -v\` shows`, { cause });
    }
    throw fault("trapped as it started", cause);
  }
}

/**
 * @param {WebAssembly.Memory} memory
 * @param {number} address
 * @param {number} length
 */
function region({ buffer }, address, length) {
  if (address + length > buffer.byteLength) {
    throw fault(`gave a pointer outside its memory (${length} bytes at ${address})`);
  }
  return new Uint8Array(buffer, address, length);
}

/**
 * Decodes the blocks of an answer.
 * @param {{cid: Cid, bytes: string}[]} blocks
 * @returns {Map<Cid, Uint8Array>}
 */
export function decodeBlocks(blocks) {
  try {
    return new Map(blocks.map(({ cid, bytes }) => [cid, fromBase64(bytes)]));
  } catch (cause) {
    throw fault("gave blocks that cannot be read", cause);
  }
}

/** One instance of a guest, which holds at most one agent. After a fault, the next op gets a fresh one. */
export class Session {
  #module;
  /** @type {Exports | undefined} */
  #exports;

  /** @param {WebAssembly.Module} module */
  constructor(module) {
    this.#module = module;
  }

  /** Whether an instance stands. Without one there is no agent either. */
  get live() {
    return this.#exports !== undefined;
  }

  /** Drops the instance, and its agent with it. */
  reset() {
    this.#exports = undefined;
  }

  /**
   * Runs an op, supplying the blocks that the guest asks for, and returns what its answer holds.
   * @param {string} op
   * @param {unknown} [fields]
   * @param {Pick<Blocks, "get">} [blocks]
   * @param {Cid[]} [ahead] Blocks to send unasked, which saves round trips.
   * @param {() => Cid[]} [reserve] More of them, to send only if those were not enough.
   * @returns {any}
   */
  ask(op, fields, blocks = new Map(), ahead = [], reserve) {
    const sent = new Set();
    for (let wanted = ahead; ;) {
      const found = wanted.map((cid) => ({ cid, bytes: blocks.get(cid) }));
      const absent = found.filter(({ bytes }) => !bytes).map(({ cid }) => cid);
      if (absent.length > 0) throw missingBlocks(absent);
      for (const cid of wanted) sent.add(cid);
      const response = this.exchange({
        op: fields === undefined ? op : { [op]: fields },
        blocks: found.map(({ cid, bytes }) => ({ cid, bytes: bytes && encodeBlock(bytes) })),
      });
      if (response?.error) throw new ResealError(String(response.error.kind), String(response.error.message));
      const name = ANSWERS.get(op) ?? op;
      if (name === "done" && response?.ok === name) return undefined;
      if (response?.ok?.[name] !== undefined) return response.ok[name];
      wanted = response?.need;
      // Each round must ask for something new, or it would never end.
      if (!Array.isArray(wanted) || wanted.every((cid) => sent.has(cid))) {
        this.reset();
        throw fault(`gave a response that does not answer ${op}`);
      }
      // Listing the reserve may run other ops, which make the guest drop what it was sent.
      if (reserve) [wanted, reserve] = [[...new Set([...sent, ...wanted, ...reserve()])], undefined];
    }
  }

  /**
   * Sends one request, and returns its response.
   * @param {unknown} request
   * @returns {any}
   */
  exchange(request) {
    const bytes = toBytes(JSON.stringify(request));
    const exports = (this.#exports ??= instantiate(this.#module));
    try {
      const address = exports.reseal_buffer(bytes.length) >>> 0;
      region(exports.memory, address, bytes.length).set(bytes);
      const answer = BigInt.asUintN(64, exports.reseal_call(JSON_FORMAT));
      return JSON.parse(toText(region(exports.memory, Number(answer >> 32n), Number(answer & 0xffffffffn))));
    } catch (cause) {
      this.reset();
      throw fault(cause instanceof SyntaxError ? "gave a response that is not JSON" : "trapped", cause);
    }
  }

  /**
   * Makes a payload, and adds its block to `blocks`.
   * @param {string | Uint8Array} content
   * @param {Blocks} blocks
   * @param {Uint8Array} [salt]
   * @returns {Payload}
   */
  put(content, blocks, salt) {
    const bytes = toBytes(content);
    const payload = this.ask("put", { content: encodeBlock(bytes), salt: salt ? toBase64(salt) : null });
    blocks.set(payload[0], concat([salt ?? [], bytes]));
    return payload;
  }
}
