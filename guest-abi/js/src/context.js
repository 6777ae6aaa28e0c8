// Splices the kernel's plan into messages and tools in OpenAI's form.

/** @import { Reader } from "./reader.js" */
/** @import { Context, Entry, Part, Payload, Plan } from "./types.js" */
import { toText } from "./bytes.js";

const ERASED = "[erased]";

/**
 * The text of bytes `start..end`, less any character that either end splits.
 * @param {Uint8Array} bytes
 * @param {number} start
 * @param {number} end
 */
function range(bytes, start, end) {
  const splits = (/** @type {number} */ at) => at > 0 && (bytes[at] & 0xc0) === 0x80;
  while (start < end && splits(start)) start++;
  while (end > start && splits(end)) end--;
  return toText(bytes.subarray(start, end));
}

/**
 * @param {Reader} reader
 * @param {Part[]} parts
 */
export function splice(reader, parts) {
  const texts = parts.map((part) => {
    if ("literal" in part) return part.literal;
    const content = reader.content(part.range.payload);
    return content ? range(content, part.range.start, part.range.end) : ERASED;
  });
  return texts.join("");
}

/**
 * @param {Reader} reader
 * @param {Payload} payload
 */
function readMessage(reader, payload) {
  const content = reader.content(payload);
  return content && JSON.parse(toText(content));
}

/**
 * Gives each call of a reply an id that its result can name. Providers' own go missing and repeat.
 * @param {any[]} calls
 * @param {number} step
 */
function withIds(calls, step) {
  const seen = new Set();
  return calls.map((call, index) => {
    const keeps = typeof call?.id === "string" && call.id !== "" && !seen.has(call.id);
    const id = keeps ? call.id : `call_${step}_${index}`;
    seen.add(id);
    return { ...(typeof call === "object" ? call : {}), id };
  });
}

/**
 * @param {Reader} reader
 * @param {Pick<Plan, "entries" | "tools">} plan
 * @returns {Context}
 */
export function toContext(reader, { entries, tools }) {
  /** @type {any[] | undefined} The calls of the latest reply, unless it was erased. */
  let calls;
  /** @param {Entry} entry */
  const toMessage = (entry) => {
    if ("system" in entry) return { role: "system", content: splice(reader, entry.system) };
    if ("user" in entry) return { role: "user", content: splice(reader, entry.user) };
    if ("observed" in entry) return readMessage(reader, entry.observed) ?? { role: "user", content: ERASED };
    if ("assistant" in entry) {
      const message = readMessage(reader, entry.assistant.message) ?? { content: ERASED };
      calls = message.tool_calls && withIds(message.tool_calls, entry.assistant.step);
      return Object.assign({ role: "assistant" }, message, { role: "assistant" }, calls && { tool_calls: calls });
    }
    const content = splice(reader, entry.result.content);
    const call = calls?.[Number(entry.result.call.split(".")[1])];
    // Providers refuse a result whose call is not in the request.
    if (!call) return { role: "user", content };
    return { role: "tool", tool_call_id: call.id, name: call.function?.name ?? "", content };
  };
  return {
    messages: entries.map(toMessage),
    tools: tools
      .map((part) => splice(reader, [part]))
      .filter((text) => text !== ERASED)
      .map((text) => JSON.parse(text)),
  };
}
