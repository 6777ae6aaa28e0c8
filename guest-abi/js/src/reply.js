// Turns what a provider gave into the fields of a `reply` event. The guest holds the rules.

/** @import { Session } from "./guest.js" */
/** @import { EventFields, ReplyDetails } from "./types.js" */
import { toBytes, toText } from "./bytes.js";
import { ResealError } from "./error.js";

const COUNTS = /** @type {const} */ ([
  "prompt_tokens",
  "completion_tokens",
  "total_tokens",
  "input_tokens",
  "output_tokens",
  "cache_creation_input_tokens",
  "cache_read_input_tokens",
  "prompt_cache_hit_tokens",
]);
const DETAILS = /** @type {const} */ (["prompt_tokens_details", "input_tokens_details"]);
const DETAIL_COUNTS = ["cached_tokens", "cache_write_tokens"];

/**
 * JSON with no space between its tokens. Text keeps its key order and its digits.
 * @param {string | object} value
 */
function minify(value) {
  if (typeof value !== "string") return JSON.stringify(value);
  try {
    JSON.parse(value);
  } catch (cause) {
    throw new ResealError("event", 'a reply is an assistant message, such as {"content": "Hello"}', { cause });
  }
  return value.replace(/("[^"\\]*(?:\\.[^"\\]*)*")|\s+/g, "$1");
}

/**
 * Copies an object and the named members. In an SDK's class those may be getters, which a spread passes over.
 * @param {Record<string, any>} object
 * @param {readonly string[]} names
 */
function withGetters(object, names) {
  return { ...object, ...Object.fromEntries(names.map((name) => [name, object[name]])) };
}

/** @param {ReplyDetails["usage"]} usage */
function usageText(usage) {
  if (!usage) return null;
  if (typeof usage !== "object" || Array.isArray(usage)) return JSON.stringify(usage);
  const plain = withGetters(usage, COUNTS);
  for (const name of DETAILS) {
    const details = usage[name];
    if (details) plain[name] = withGetters(details, DETAIL_COUNTS);
  }
  return JSON.stringify(plain, (_, value) => (typeof value === "bigint" ? String(value) : value));
}

/**
 * Reads a reply, or throws if it cannot be sealed.
 * @param {Session} stock A session of this package's guest, since a guest of release 1 lacks the op.
 * @param {string | object} message
 * @param {ReplyDetails} details
 * @returns {{content: Uint8Array} & Pick<EventFields["reply"], "finish" | "usage">}
 */
export function readReply(stock, message, { finish_reason: reason, usage }) {
  const content = toBytes(minify(message));
  // The guest reads the very bytes that are sealed, in which a lone surrogate has been replaced.
  const given = { message: toText(content), finish_reason: reason ?? null, usage: usageText(usage) };
  try {
    const read = stock.ask("read_reply", given);
    return { content, finish: read.finish, usage: read.usage ?? undefined };
  } catch (cause) {
    if (!(cause instanceof ResealError && cause.message.includes("unknown variant `read_reply`"))) throw cause;
    const why = "this guest cannot read replies, and the package's own guest.wasm could not be loaded";
    throw new ResealError("guest", `${why}; serve that file, or pass its bytes to load`, { cause });
  }
}
