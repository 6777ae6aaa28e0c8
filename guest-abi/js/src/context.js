// Splices the kernel's plan into messages and tools in OpenAI's form.

/** @import { Reader } from "./reader.js" */
/** @import { Attached, Context, Entry, Part, Payload, Plan } from "./types.js" */
import { toBase64, toText } from "./bytes.js";
import { ResealError } from "./error.js";

export const ERASED = "[erased]";
const ONLY_FILES = "[The result is in the files below.]";
const UNNAMED_PDF = "document.pdf";
const CONTINUATION_BYTES_MAX = 3;

/**
 * The text of bytes `start..end`, less any character that either end splits.
 * @param {Uint8Array} bytes
 * @param {number} start
 * @param {number} end
 */
function range(bytes, start, end) {
  const splits = (/** @type {number} */ at) => at > 0 && (bytes[at] & 0xc0) === 0x80;
  // A longer row of continuation bytes is no character, and is shown as the fault that it is.
  for (let dropped = 0; dropped < CONTINUATION_BYTES_MAX; dropped++) {
    if (splits(start)) start++;
    if (splits(end)) end--;
  }
  return toText(bytes.subarray(start, end));
}

/**
 * The text of a message, without its files.
 * @param {Reader} reader
 * @param {Part[]} parts
 */
export function splice(reader, parts) {
  const texts = parts.map((part) => {
    if ("literal" in part) return part.literal;
    if ("attachment" in part) return "";
    const content = reader.content(part.range.payload);
    return content ? range(content, part.range.start, part.range.end) : ERASED;
  });
  return texts.join("");
}

/** @param {string} text */
function textPart(text) {
  return { type: "text", text };
}

/**
 * @param {Reader} reader
 * @param {Attached} file
 */
function filePart(reader, { data, media_type: mediaType, name }) {
  const bytes = reader.content(data);
  if (!bytes) return textPart(ERASED);
  const url = `data:${mediaType};base64,${toBase64(bytes)}`;
  if (mediaType !== "application/pdf") return { type: "image_url", image_url: { url } };
  const nameBytes = name && reader.content(name);
  return { type: "file", file: { filename: nameBytes ? toText(nameBytes) : UNNAMED_PDF, file_data: url } };
}

/**
 * The files of a message, as parts of its content.
 * @param {Reader} reader
 * @param {Part[]} parts
 */
function filesOf(reader, parts) {
  return parts.flatMap((part) => ("attachment" in part ? [filePart(reader, part.attachment)] : []));
}

/**
 * @param {string} text
 * @param {object[]} files
 */
function userMessage(text, files) {
  if (files.length === 0) return { role: "user", content: text };
  return { role: "user", content: text === "" ? files : [textPart(text), ...files] };
}

/**
 * @param {unknown} value
 * @returns {value is Record<string, any>}
 */
function isObject(value) {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/**
 * The object that JSON text holds, or null for anything else.
 * @param {string} text
 * @param {(text: string) => unknown} [parse]
 */
function parseObject(text, parse = JSON.parse) {
  try {
    const value = parse(text);
    return isObject(value) ? value : null;
  } catch {
    return null;
  }
}

/**
 * A message may have any shape, so what should be text counts as empty where it is not.
 * @param {unknown} value
 */
function textOf(value) {
  return typeof value === "string" ? value : "";
}

/**
 * @param {unknown} value
 * @returns {any[]}
 */
function listOf(value) {
  return Array.isArray(value) ? value : [];
}

/**
 * A message's content as text, with the text parts of a list joined.
 * @param {any} message
 */
function contentText({ content }) {
  return Array.isArray(content) ? content.map((part) => textOf(part?.text ?? part)).join("") : textOf(content);
}

/**
 * A stored message, or a marker where it was erased or is no JSON object.
 * @param {Reader} reader
 * @param {Payload} payload
 * @param {string} roleIfErased
 * @param {(text: string) => unknown} [parse]
 */
function readMessage(reader, payload, roleIfErased, parse) {
  const content = reader.content(payload);
  return (content && parseObject(toText(content), parse)) ?? { role: roleIfErased, content: ERASED };
}

/**
 * The reply as it is, unless it lacks a role or a call's id is missing or repeated.
 * @param {any} reply
 * @param {number} step
 */
function withIds(reply, step) {
  const seen = new Set();
  let isWhole = (reply.role ?? null) !== null;
  const calls = listOf(reply.tool_calls).map((call, index) => {
    const id = textOf(call?.id);
    if (id !== "" && !seen.has(id)) {
      seen.add(id);
      return call;
    }
    isWhole = false;
    return { ...(isObject(call) ? call : {}), id: `call_${step}_${index}` };
  });
  if (isWhole) return reply;
  const mended = { ...reply, role: "assistant" };
  return calls.length > 0 ? { ...mended, tool_calls: calls } : mended;
}

/**
 * @param {any} call
 * @param {string} content
 */
function resultOf(call, content) {
  return { role: "tool", tool_call_id: call.id, name: textOf(call.function?.name), content };
}

/**
 * Providers refuse a result whose call is not in the request.
 * @param {string} content
 * @param {object[]} [files]
 */
function orphan(content, files = []) {
  return userMessage(`The result of a call that is no longer on record:\n${content}`, files);
}

/**
 * A reply, then one result for each of its calls, and then the `results` that answer none of them.
 * @param {any} recorded
 * @param {any[]} results
 * @param {number} step
 */
function replyWithResults(recorded, results, step) {
  const reply = withIds(recorded, step);
  const answers = listOf(reply.tool_calls).map((call, index) => {
    const recordedId = textOf(recorded.tool_calls[index]?.id);
    const found = results.findIndex((result) => textOf(result.tool_call_id) === recordedId);
    if (found < 0) return resultOf(call, "No result was recorded for this call.");
    const [result] = results.splice(found, 1);
    const isRenamed = recordedId !== "" && recordedId !== call.id;
    return isRenamed ? resultOf(call, contentText(result)) : { ...result, tool_call_id: call.id };
  });
  return [reply, ...answers, ...results.map((result) => orphan(contentText(result)))];
}

const KNOWN_ROLES = ["system", "developer", "user", "assistant", "tool", "function"];

/**
 * Someone else's message, with a role and a content that a provider takes.
 * @param {any} message
 */
function portable(message) {
  const role = textOf(message.role);
  const content = message.content ?? "";
  if (role === "tool" && typeof content !== "string" && !Array.isArray(content)) {
    const text = Object.keys(content).length === 1 ? textOf(content.text) : "";
    return { role, tool_call_id: textOf(message.tool_call_id), content: text || JSON.stringify(content) };
  }
  if (KNOWN_ROLES.includes(role) || (!role && listOf(message.tool_calls).length > 0)) return message;
  return { role: "user", content: (role ? `[${role}] ` : "") + contentText(message) };
}

/**
 * Gives every call a result and every result a call, which someone else's conversation may lack.
 * @param {any[]} messages
 */
function paired(messages) {
  const mended = [];
  for (let at = 0; at < messages.length;) {
    const message = messages[at++];
    if (message.role === "tool") {
      mended.push(orphan(contentText(message)));
    } else if (listOf(message.tool_calls).length > 0) {
      const results = [];
      while (messages[at]?.role === "tool") results.push(messages[at++]);
      for (const next of replyWithResults(message, results, mended.length)) mended.push(next);
    } else {
      mended.push(message);
    }
  }
  return mended;
}

/**
 * Makes a conversation that began as someone else's into one that a provider takes.
 * @param {any[]} messages
 * @returns {any[]}
 */
export function sendable(messages) {
  return paired(messages.map(portable));
}

/**
 * One message for each of a plan's entries. A tool message can hold no files, so those of consecutive results
 * follow them in one more message.
 * @param {Reader} reader
 * @param {Entry[]} entries
 * @param {(text: string) => unknown} [parse] Reads stored messages, for a caller that must keep their digits.
 * @returns {any[]}
 */
export function toMessages(reader, entries, parse) {
  /** @type {any[]} Those of the latest reply. */
  let calls = [];
  /** @type {object[]} The content of that further message, so far. */
  let resultFiles = [];

  /** @param {Entry} entry */
  function toMessage(entry) {
    if ("system" in entry) return { role: "system", content: splice(reader, entry.system) };
    if ("user" in entry) return userMessage(splice(reader, entry.user), filesOf(reader, entry.user));
    if ("observed" in entry) return readMessage(reader, entry.observed, "user", parse);
    if ("assistant" in entry) {
      const { message, step } = entry.assistant;
      const reply = withIds(readMessage(reader, message, "assistant", parse), step);
      calls = listOf(reply.tool_calls);
      return reply;
    }
    if ("result" in entry) {
      const call = calls[Number(entry.result.call.split(".")[1])];
      const files = filesOf(reader, entry.result.content);
      const content = splice(reader, entry.result.content) || (files.length > 0 ? ONLY_FILES : "");
      if (!call) return orphan(content, files);
      if (files.length > 0) resultFiles.push(textPart(`Files in the result of call ${call.id}:`), ...files);
      return resultOf(call, content);
    }
    const [kind] = Object.keys(entry);
    throw new ResealError("newer", `the guest planned a message of the kind ${kind}; upgrade this package`);
  }

  const messages = [];
  for (const [at, entry] of entries.entries()) {
    messages.push(toMessage(entry));
    const hasMoreResults = "result" in (entries[at + 1] ?? {});
    if (resultFiles.length > 0 && !hasMoreResults) {
      messages.push({ role: "user", content: resultFiles });
      resultFiles = [];
    }
  }
  return messages;
}

/**
 * The tools of someone else's request.
 * @param {string} request Its JSON text.
 */
function toolsOfRequest(request) {
  return listOf(parseObject(request)?.tools);
}

/**
 * @param {Reader} reader
 * @param {Pick<Plan, "entries" | "tools">} plan
 * @param {string | null} request Set while the run only observes a conversation, which is then given as it was.
 * @returns {Context}
 */
export function toContext(reader, { entries, tools }, request) {
  const messages = toMessages(reader, entries);
  if (request !== null) return { messages, tools: toolsOfRequest(request) };
  return {
    messages: entries.some((entry) => "observed" in entry) ? sendable(messages) : messages,
    tools: tools
      .map((part) => splice(reader, [part]))
      .filter((text) => text !== ERASED)
      .map((text) => JSON.parse(text)),
  };
}
