// Lays out a call's arguments for editing, and puts them together again. Only the spaces between tokens change, so
// numbers keep their digits and keys keep their order in every browser.

import { closingQuote, isJson } from "../../src/json-outline.js";

const INDENT = "  ";
/** What a text field would hide, or would reorder. */
const UNSEEN = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu;

/**
 * @param {string} json Valid JSON.
 * @returns {string[]}
 */
function tokensOf(json) {
  const tokens = [];
  // A pattern for a whole string would overflow the stack on a long one.
  const start = /["{}[\],:]|[^\s"{}[\],:]+/g;
  for (let match; (match = start.exec(json));) {
    if (match[0] === '"') start.lastIndex = closingQuote(json, match.index) + 1;
    tokens.push(json.slice(match.index, start.lastIndex));
  }
  return tokens;
}

/** @param {string} character */
function escaped(character) {
  return character.replace(/[^]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/**
 * JSON with one member on each line, and with escapes for the characters that cannot be seen.
 * @param {string} text Anything but JSON is returned as it is.
 */
export function forEditing(text) {
  if (!isJson(text)) return text.trim() === "" ? "{}" : text;
  const opens = (/** @type {string | undefined} */ token) => token === "{" || token === "[";
  const closes = (/** @type {string} */ token) => token === "}" || token === "]";
  let depth = 0;
  const pieces = tokensOf(text).map((token, at, tokens) => {
    const previous = tokens[at - 1];
    depth += Number(opens(previous)) - Number(closes(token));
    const startsLine = previous === "," || opens(previous) !== closes(token);
    const space = startsLine ? `\n${INDENT.repeat(depth)}` : previous === ":" ? " " : "";
    return space + token.replace(UNSEEN, escaped);
  });
  return pieces.join("");
}

/**
 * JSON with no spaces between its tokens.
 * @param {string} text
 * @throws {SyntaxError} If the text is not JSON.
 */
export function compacted(text) {
  JSON.parse(text);
  return tokensOf(text).join("");
}
