// Reads what `reseal view` appended to the page.

import { fromBase64 } from "reseal/bytes.js";

// A multiple of four, so that each piece of base64 can be decoded alone.
const PIECE_LETTERS = 1 << 20;

/**
 * Decodes one of the page's data elements. It throws if the browser cannot, and never returns only a part.
 *
 * The text is read in pieces. Chromium gives an empty `textContent`, and no error, for one that is too long for a string.
 * @param {string} name
 */
export function takeData(name) {
  const holder = document.getElementById(`data-${name}`);
  if (!holder) throw new Error(`the page is cut short before its ${name}`);
  // A parser may split a long text anywhere, and this joins it again.
  holder.normalize();
  const text = /** @type {Text | null} */ (holder.firstChild);
  if (!text) throw new Error(`the page has no data for its ${name}`);

  const bytes = new Uint8Array(Math.ceil(text.length / 4) * 3);
  let size = 0;
  for (let at = 0; at < text.length; at += PIECE_LETTERS) {
    const letters = text.substringData(at, PIECE_LETTERS);
    if (letters === "") throw new Error(`the browser gave only a part of the ${name}`);
    const piece = fromBase64(letters);
    bytes.set(piece, size);
    size += piece.length;
  }
  return bytes.subarray(0, size);
}
