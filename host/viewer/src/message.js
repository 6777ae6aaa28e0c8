// Reads a message in OpenAI's form, for display. A model or another program wrote it, so any part may be odd.

import { isObject, parse } from "./json.js";
import { itemsOf, textOf } from "./translation/values.js";

/** @typedef {{name: string, arguments: string, providerId?: string}} WrittenCall */
/** @typedef {{text: string, thinking: string, calls: WrittenCall[], name: string}} Message */

/** @param {any} part */
function partText(part) {
  if (!isObject(part)) return textOf(part);
  return typeof part.text === "string" ? part.text : `[${textOf(part.type) || "part"}]`;
}

/**
 * @param {string} json
 * @returns {Message}
 */
export function readMessage(json) {
  const message = parse(json);
  if (!isObject(message)) return { text: json, thinking: "", calls: [], name: "" };
  const { content, tool_calls: calls } = message;
  return {
    text: Array.isArray(content) ? content.map(partText).join("") : textOf(content ?? message.refusal),
    thinking: textOf(message.reasoning_content ?? message.reasoning),
    calls: itemsOf(calls).map((call) => ({
      name: textOf(call?.function?.name),
      arguments: textOf(call?.function?.arguments) || "{}",
      providerId: textOf(call?.id),
    })),
    name: textOf(message.name),
  };
}
