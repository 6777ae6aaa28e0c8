// Writes the change to a text as the hunks of a unified diff, in the form that `reseal log` prints.

import { diffArrays } from "diff";

/** @typedef {{sign: string, line: string}} DiffLine The sign is `+`, `-` or a space. */

const CONTEXT_LINES = 3;
// After this long, the diff is finished roughly. It is then longer than it need be, and still right.
const TIMEOUT_MS = 200;

/**
 * The lines of a text, each with its ending, which is LF, CRLF or CR.
 * @param {string} text
 * @returns {string[]}
 */
export function linesOf(text) {
  return text.match(/[^\r\n]+(?:\r\n|\r|\n)?|\r\n|\r|\n/g) ?? [];
}

/**
 * @param {string} sign
 * @param {string[]} lines
 * @returns {DiffLine[]}
 */
function signed(sign, lines) {
  return lines.map((line) => ({ sign, line }));
}

/**
 * Replaces everything from the first line that differs to the last.
 * @param {string[]} before
 * @param {string[]} after
 */
function alignRoughly(before, after) {
  const shorter = Math.min(before.length, after.length);
  let prefix = 0;
  while (prefix < shorter && before[prefix] === after[prefix]) prefix++;
  let suffix = 0;
  while (prefix + suffix < shorter && before.at(-1 - suffix) === after.at(-1 - suffix)) suffix++;
  return [
    ...signed(" ", before.slice(0, prefix)),
    ...signed("-", before.slice(prefix, before.length - suffix)),
    ...signed("+", after.slice(prefix, after.length - suffix)),
    ...signed(" ", after.slice(after.length - suffix)),
  ];
}

/**
 * @param {string[]} before
 * @param {string[]} after
 */
function align(before, after) {
  const parts = diffArrays(before, after, { timeout: TIMEOUT_MS });
  if (!parts) return alignRoughly(before, after);
  return parts.flatMap(({ added, removed, value }) => signed(added ? "+" : removed ? "-" : " ", value));
}

/**
 * The stretches to show: each changed line with its context, joined where they touch.
 * @param {DiffLine[]} lines
 */
function hunkRanges(lines) {
  /** @type {{start: number, end: number}[]} */
  const ranges = [];
  for (const [at, { sign }] of lines.entries()) {
    if (sign === " ") continue;
    const start = Math.max(0, at - CONTEXT_LINES);
    const end = Math.min(lines.length, at + 1 + CONTEXT_LINES);
    const last = ranges.at(-1);
    if (last && start <= last.end) last.end = end;
    else ranges.push({ start, end });
  }
  return ranges;
}

/**
 * One side of a hunk's header. An empty range is named by the line before it.
 * @param {number} linesBefore
 * @param {number} count
 */
function headerRange(linesBefore, count) {
  if (count === 0) return `${linesBefore},0`;
  return count === 1 ? `${linesBefore + 1}` : `${linesBefore + 1},${count}`;
}

/** @param {DiffLine} diffLine */
function written({ sign, line }) {
  const hasEnding = line.endsWith("\n") || line.endsWith("\r");
  return hasEnding ? sign + line : `${sign}${line}\n\\ No newline at end of file\n`;
}

/**
 * @param {string} before
 * @param {string} after
 */
export function unifiedDiff(before, after) {
  const lines = align(linesOf(before), linesOf(after));
  let text = "";
  // These count the lines that the earlier hunks added and removed.
  let addedEarlier = 0;
  let removedEarlier = 0;
  for (const { start, end } of hunkRanges(lines)) {
    const hunk = lines.slice(start, end);
    const added = hunk.filter(({ sign }) => sign === "+").length;
    const removed = hunk.filter(({ sign }) => sign === "-").length;
    const from = headerRange(start - addedEarlier, hunk.length - added);
    const to = headerRange(start - removedEarlier, hunk.length - removed);
    text += `@@ -${from} +${to} @@\n${hunk.map(written).join("")}`;
    addedEarlier += added;
    removedEarlier += removed;
  }
  return text;
}
