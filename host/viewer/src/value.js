// Lays out JSON text to be read. Its styles are in value.css.

/** @import { Member } from "./json-outline.js" */
import { element, folded } from "./dom.js";
import { counted, number } from "./format.js";
import { isJson, membersIn } from "./json-outline.js";
import { someRows } from "./rows.js";
import { longText, markedName } from "./text.js";

// Anything deeper is shown as JSON, since it would have no room, and each level reads its text once more.
const DEPTH_MAX = 8;
// Past this many rows, an object or a list starts folded. So a large value costs no more to draw than a small one.
const OPEN_ROWS_MAX = 200;
const KEY_CHARACTERS_MAX = 300;

/**
 * @typedef {object} Drawing
 * @property {RegExp} [pattern]
 * @property {number} rowCount How many rows have been drawn.
 * @property {boolean} [hasShownMatch]
 */

/**
 * A string needs its quotes if it could be taken for another value, such as a number, or if its ends cannot be seen.
 * @param {string} text
 */
function needsQuotes(text) {
  return text === "" || text !== text.trim() || text.startsWith('"') || isJson(text);
}

/**
 * @param {string} text
 * @param {RegExp} [pattern]
 */
function stringView(text, pattern) {
  // The bar beside several lines shows where they end, so that none can pose as a member.
  if (text.includes("\n")) return element("div.json-lines", longText("json-string", text, pattern));
  return longText("json-string", needsQuotes(text) ? `"${text}"` : text, pattern);
}

/**
 * @param {string} key
 * @param {RegExp} [pattern]
 */
function keyView(key, pattern) {
  if (key.length > KEY_CHARACTERS_MAX) return longText("", JSON.stringify(key), pattern);
  return element("bdi.text", markedName(key === "" || key !== key.trim() ? `"${key}"` : key, pattern));
}

/** @param {Member[]} members */
function repeatedKeys(members) {
  const seen = new Set();
  const repeated = new Set();
  for (const { key } of members) {
    if (key !== undefined && seen.has(key)) repeated.add(key);
    seen.add(key);
  }
  return repeated;
}

/**
 * @param {Member[]} members
 * @param {number} depth
 * @param {Drawing} drawing
 */
function membersView(members, depth, drawing) {
  const { pattern } = drawing;
  const repeated = repeatedKeys(members);
  const draw = (/** @type {number} */ at) => {
    const { key, json } = members[at];
    drawing.rowCount += 1;
    const name = key === undefined ? `${number(at + 1)}.` : keyView(key, pattern);
    const warning = repeated.has(key) && element("span.json-repeated", " (repeated key)");
    return element("div.json-member", element("div.json-key", name, warning), jsonView(json, depth + 1, drawing));
  };
  const found = pattern ? members.findIndex(({ key = "", json }) => pattern.test(key) || pattern.test(json)) : -1;
  // A row that is not drawn yet must not hide that it overrides one that is.
  const warning = repeated.size > 0 && element("p.json-repeated", "Programs differ in which repeated key they use.");
  return element("div.json-members", someRows([...members.keys()], draw, { including: found }), warning);
}

/**
 * @param {string} json
 * @param {number} depth
 * @param {Drawing} drawing
 * @returns {HTMLElement}
 */
function jsonView(json, depth, drawing) {
  const { pattern } = drawing;
  const hasFirstMatch = !drawing.hasShownMatch && pattern?.test(json);
  const members = depth < DEPTH_MAX && /^[[{]/.test(json) ? membersIn(json) : [];
  if (members.length === 0) {
    drawing.hasShownMatch ||= hasFirstMatch;
    return json.startsWith('"') ? stringView(JSON.parse(json), pattern) : longText("json-literal", json, pattern);
  }
  if (drawing.rowCount < OPEN_ROWS_MAX || hasFirstMatch) return membersView(members, depth, drawing);
  const summary = counted(members.length, json.startsWith("[") ? "item" : "key");
  return folded(summary, () => membersView(members, depth, { pattern, rowCount: 0 }));
}

/**
 * Shows JSON as its keys and values, with its exact text on request. Any other text is shown as it is.
 * @param {string} text
 * @param {RegExp} [pattern] What to mark. It has one group, around the whole match.
 */
export function valueView(text, pattern) {
  const hasLayout = /^\s*["[{]/.test(text) && !/^\s*(\{\s*\}|\[\s*\])\s*$/.test(text) && isJson(text);
  if (!hasLayout) return longText("code", text, pattern);

  const laidOut = jsonView(text.trim(), 0, { pattern, rowCount: 0 });
  const toggle = Object.assign(element("button.more.json-toggle", "Raw"), { type: "button", ariaPressed: "false" });
  const holder = element("div", laidOut);
  toggle.onclick = () => {
    const showsRaw = toggle.ariaPressed === "false";
    toggle.ariaPressed = String(showsRaw);
    holder.replaceChildren(showsRaw ? longText("code", text, pattern) : laidOut);
  };
  // A match that spans a key and its value exists only in the raw text.
  if (pattern?.test(text) && !laidOut.querySelector("mark")) toggle.click();
  return element("div.json", holder, toggle);
}
