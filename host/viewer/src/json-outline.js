// Splits JSON text into its members, a level at a time. Unlike parsing, that keeps repeated keys, their order and digits.

/** @typedef {{key?: string, json: string}} Member An item of a list has no key. */

/** @param {string} text */
export function isJson(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/**
 * The place of the quote that closes a string.
 * @param {string} json
 * @param {number} opening
 */
export function closingQuote(json, opening) {
  let at = opening + 1;
  while (json[at] !== '"') at += json[at] === "\\" ? 2 : 1;
  return at;
}

/**
 * @param {string} json A valid object or list, with no space around it.
 * @returns {Member[]}
 */
export function membersIn(json) {
  /** @type {Member[]} */
  const members = [];
  let depth = 0;
  let start = 1;
  let key;
  for (let at = 1; at < json.length; at++) {
    const character = json[at];
    if (character === '"') {
      at = closingQuote(json, at);
    } else if (depth === 0 && character === ":") {
      key = JSON.parse(json.slice(start, at));
      start = at + 1;
    } else if (depth === 0 && (character === "," || at === json.length - 1)) {
      const value = json.slice(start, at).trim();
      if (value) members.push({ key, json: value });
      start = at + 1;
    } else if (character === "{" || character === "[") {
      depth += 1;
    } else if (character === "}" || character === "]") {
      depth -= 1;
    }
  }
  return members;
}
