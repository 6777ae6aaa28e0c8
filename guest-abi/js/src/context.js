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
 * A stored message, or null where it was erased or is no JSON object.
 * @param {Reader} reader
 * @param {Payload} payload
 */
function readMessage(reader, payload) {
  const content = reader.content(payload);
  try {
    const message = content && JSON.parse(toText(content));
    return typeof message === "object" && !Array.isArray(message) ? message : null;
  } catch {
    return null;
  }
}

/**
 * Gives each call of a reply an id that its result can name. Providers' own go missing and repeat.
 * @param {any} reply
 * @param {number} step
 */
function withIds(reply, step) {
  const mended = { role: "assistant", ...reply };
  if (!Array.isArray(reply.tool_calls)) return mended;
  const seen = new Set();
  mended.tool_calls = reply.tool_calls.map((/** @type {any} */ call, /** @type {number} */ index) => {
    const keeps = typeof call?.id === "string" && call.id !== "" && !seen.has(call.id);
    const id = keeps ? call.id : `call_${step}_${index}`;
    seen.add(id);
    return { ...(typeof call === "object" ? call : {}), id };
  });
  return mended;
}

/**
 * @param {any} call
 * @param {unknown} content
 */
function resultOf(call, content) {
  if (call) return { role: "tool", tool_call_id: call.id, name: call.function?.name ?? "", content };
  // Providers refuse a result whose call is not in the request.
  const text = Array.isArray(content) ? content.map((part) => part?.text ?? "").join("") : (content ?? "");
  return { role: "user", content: `The result of a call that is no longer on record:\n${text}` };
}

/**
 * Gives every call a result and every result a call, which someone else's conversation may lack.
 * @param {any[]} messages
 */
function paired(messages) {
  const mended = [];
  for (let at = 0; at < messages.length;) {
    const message = messages[at++];
    if (message.role === "tool" || !Array.isArray(message.tool_calls)) {
      mended.push(message.role === "tool" ? resultOf(undefined, message.content) : message);
      continue;
    }
    const results = [];
    while (messages[at]?.role === "tool") results.push(messages[at++]);
    const reply = withIds(message, mended.length);
    mended.push(reply);
    for (const [index, call] of reply.tool_calls.entries()) {
      const recorded = message.tool_calls[index]?.id ?? "";
      const found = results.findIndex((result) => (result.tool_call_id ?? "") === recorded);
      const [result] = found < 0 ? [{ content: "No result was recorded for this call." }] : results.splice(found, 1);
      mended.push(result.tool_call_id === call.id ? result : resultOf(call, result.content));
    }
    for (const { content } of results) mended.push(resultOf(undefined, content));
  }
  return mended;
}

/**
 * @param {Reader} reader
 * @param {Pick<Plan, "entries" | "tools">} plan
 * @param {string | null} observed Set while the run only observes a conversation, which is then given as it was.
 * @returns {Context}
 */
export function toContext(reader, { entries, tools }, observed) {
  /** @type {any} The latest reply. */
  let reply;
  /** @param {Entry} entry */
  const toMessage = (entry) => {
    if ("system" in entry) return { role: "system", content: splice(reader, entry.system) };
    if ("user" in entry) return { role: "user", content: splice(reader, entry.user) };
    if ("observed" in entry) return readMessage(reader, entry.observed) ?? { role: "user", content: ERASED };
    if ("assistant" in entry) {
      const { message, step } = entry.assistant;
      return (reply = withIds(readMessage(reader, message) ?? { content: ERASED }, step));
    }
    const { call, content } = entry.result;
    return resultOf(reply?.tool_calls?.[Number(call.split(".")[1])], splice(reader, content));
  };
  const messages = entries.map(toMessage);
  if (observed !== null) return { messages, tools: JSON.parse(observed).tools ?? [] };
  return {
    messages: entries.some((entry) => "observed" in entry) ? paired(messages) : messages,
    tools: tools
      .map((part) => splice(reader, [part]))
      .filter((text) => text !== ERASED)
      .map((text) => JSON.parse(text)),
  };
}
