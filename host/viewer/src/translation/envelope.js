// Reads a request's envelope: all but its messages. This follows host/wire/src/translation/envelope.rs.

import { parse } from "../json.js";
import { readContent, textOfParts } from "./parts.js";
import { firstOf, itemsOf } from "./values.js";

/**
 * The system prompt, in the forms that keep it apart from the messages. It is empty if there is none.
 * @param {any} envelope
 */
export function systemPrompt(envelope) {
  const prompt = firstOf(
    envelope,
    "system",
    "instructions",
    "systemInstruction",
    "system_instruction",
    "system_prompt",
  );
  return textOfParts(readContent(prompt?.parts ?? prompt));
}

/**
 * The tools as they were sent, with those of a group listed one by one.
 * @param {any} envelope
 */
export function toolsOf(envelope) {
  const listed = firstOf(envelope, "tools", "functions");
  // Training sets keep the list as a string.
  return itemsOf(typeof listed === "string" ? parse(listed) : listed).flatMap((tool) => {
    const group = firstOf(tool, "functionDeclarations", "function_declarations", "tools");
    return Array.isArray(group) ? group : [tool];
  });
}
