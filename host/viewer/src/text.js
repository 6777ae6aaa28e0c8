// Shows text of any length, a piece at a time, with what the search found marked.

import { append, element, unseen } from "./dom.js";
import { counted } from "./format.js";

const FIRST_CHARACTERS = 1500;
const MORE_CHARACTERS = 20_000;
const BEFORE_MATCH_CHARACTERS = 200;

/**
 * @param {string} text
 * @param {RegExp} [pattern] It has one group, around the whole match.
 */
export function marked(text, pattern) {
  return pattern ? text.split(pattern).map((piece, at) => (at % 2 ? element("mark", piece) : piece)) : [text];
}

/**
 * Like `marked`, for a name. Line breaks and tabs are spelt out, so that one name cannot pose as two.
 * @param {string} name
 * @param {RegExp} [pattern]
 */
export function markedName(name, pattern) {
  return name.split(/([\n\t])/).flatMap((piece, at) => (at % 2 ? [unseen(piece)] : marked(piece, pattern)));
}

/**
 * @param {string} selector
 * @param {string} text
 * @param {RegExp} [pattern]
 */
export function longText(selector, text, pattern) {
  // A cut between the halves of a surrogate pair would lose the character.
  const cut = (/** @type {number} */ at) => Math.max(0, Math.min(text.length, at - Number(isPairEnd(text, at))));
  const found = pattern ? text.search(pattern) : -1;
  let start = found > FIRST_CHARACTERS - BEFORE_MATCH_CHARACTERS ? cut(found - BEFORE_MATCH_CHARACTERS) : 0;
  let end = cut(start + FIRST_CHARACTERS);
  const piece = (/** @type {number} */ from, /** @type {number} */ to) =>
    element("span", marked(text.slice(from, to), pattern));
  const shown = element(`div.text.${selector}`, piece(start, end));
  if (start === 0 && end === text.length) return shown;

  // Inside a form, a button with no type would submit it.
  const button = () => Object.assign(element("button.more"), { type: "button" });
  const [earlier, later] = [button(), button()];
  const relabel = () => {
    Object.assign(earlier, { hidden: start === 0, textContent: `Show earlier (${counted(start, "character")})` });
    const left = text.length - end;
    Object.assign(later, { hidden: left === 0, textContent: `Show more (${counted(left, "character")} left)` });
  };
  earlier.onclick = () => {
    const from = cut(start - MORE_CHARACTERS);
    shown.prepend(piece(from, start));
    start = from;
    relabel();
  };
  later.onclick = () => {
    const to = cut(end + MORE_CHARACTERS);
    append(shown, piece(end, to));
    end = to;
    relabel();
  };
  relabel();
  return element("div", earlier, shown, later);
}

/**
 * @param {string} text
 * @param {number} at
 */
function isPairEnd(text, at) {
  return (text.codePointAt(at - 1) ?? 0) > 0xffff;
}
