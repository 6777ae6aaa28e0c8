// Shows a list of any length, a part at a time.

import { element } from "./dom.js";
import { counted } from "./format.js";

/**
 * Draws the first of many rows, and the rest on request.
 * @template Row
 * @param {Row[]} rows
 * @param {(row: Row) => Element} draw
 * @param {{atOnce?: number, noun?: string}} [options]
 * @returns {Element[]}
 */
export function someRows(rows, draw, { atOnce = 50, noun = "row" } = {}) {
  const drawn = rows.slice(0, atOnce).map(draw);
  if (rows.length <= atOnce) return drawn;
  const more = element("button.more", `Show more (${counted(rows.length - atOnce, noun)} left)`);
  more.onclick = () => more.replaceWith(...someRows(rows.slice(atOnce), draw, { atOnce, noun }));
  return [...drawn, more];
}
