// Compares two trees of files. It must agree with host/src/file_tree/changes.rs, down to the words of its notes.

/** @import { Bundle, Cid, Payload } from "reseal" */
/** @import { Item } from "./file-tree.js" */
import { cidToBytes, toBytes, toText } from "reseal/bytes.js";
import { ERASED } from "reseal/context.js";
import { contentBytes, differingNodes, entriesUnder, pathOf } from "./file-tree.js";
import { unifiedDiff } from "./unified-diff.js";

/**
 * @typedef {object} FileChange
 * @property {string} path That of a folder ends in a slash.
 * @property {"added" | "changed" | "removed" | "left_out"} change
 * @property {LazyDiff} [diff] Set for a text that has changed.
 * @property {string} [note] What a diff does not show, or why there is none.
 */
/** @typedef {{comparedBytes: number, hunks: () => string}} LazyDiff The hunks are made when they are first wanted. */

// One comparison reads at most this much of its files' text, as `reseal log` does.
const COMPARED_BYTES_MAX = 32 << 20;
const KIND_NAMES = {
  file: "a file",
  left_out: "a file",
  executable: "executable",
  link: "a symbolic link",
  folder: "a folder",
};
const strictDecoder = new TextDecoder("utf-8", { fatal: true });

/** @param {Uint8Array} bytes */
function isText(bytes) {
  try {
    return !strictDecoder.decode(bytes).includes("\0");
  } catch {
    return false;
  }
}

/** @param {Uint8Array | null} path */
function shownPath(path) {
  return path ? toText(path) : ERASED;
}

/**
 * A string that sorts as these bytes do.
 * @param {Uint8Array} bytes
 */
function sortKey(bytes) {
  return String.fromCharCode(...bytes);
}

/**
 * @template Value
 * @param {Iterable<[string, Value]>} pairs
 */
function valuesInKeyOrder(pairs) {
  return [...pairs].sort(([left], [right]) => Number(left > right) - Number(left < right)).map(([, value]) => value);
}

/**
 * @param {Payload} [left]
 * @param {Payload} [right]
 */
function isSamePayload(left, right) {
  return left?.join() === right?.join();
}

/**
 * @param {Item} [left]
 * @param {Item} [right]
 */
function isSameItem(left, right) {
  const isSameKind = left?.kind === right?.kind && left?.omission === right?.omission;
  return isSameKind && isSamePayload(left?.content, right?.content);
}

/**
 * Says what a path has become, where that is not what a reader would assume.
 * @param {Item} [before]
 * @param {Item} [after]
 */
function noteOnKind(before, after) {
  if (!after || (after.kind === "folder" && !before)) return undefined;
  const name = KIND_NAMES[after.kind];
  return name === KIND_NAMES[before?.kind ?? "file"] ? undefined : `it is ${name}`;
}

/** Compares the paths of one step, which share a limit on the bytes that are read. */
class Comparison {
  #bundle;
  #bytesLeft = COMPARED_BYTES_MAX;

  /** @param {Bundle} bundle */
  constructor(bundle) {
    this.#bundle = bundle;
  }

  /**
   * @param {string} path
   * @param {Item} [before]
   * @param {Item} [after]
   * @returns {FileChange | undefined} Nothing if the two differ only in their salts.
   */
  change(path, before, after) {
    if (after?.kind === "left_out") return { path, change: "left_out", note: after.omission };
    const isNew = !before || before.kind === "left_out";
    const change = !after ? "removed" : isNew ? "added" : "changed";
    const { diff, whyNoDiff } = this.#compareContents(before?.content, after?.content);
    const notes = [before?.kind === "left_out" && "it was left out before", noteOnKind(before, after), whyNoDiff];
    const note = notes.filter(Boolean).join(", and ") || undefined;
    if (change === "changed" && !diff && !note) return undefined;
    return { path: (after ?? before)?.kind === "folder" ? `${path}/` : path, change, diff, note };
  }

  /**
   * @param {Payload} [before]
   * @param {Payload} [after]
   * @returns {{diff?: LazyDiff, whyNoDiff?: string}} Neither if the contents are equal.
   */
  #compareContents(before, after) {
    if (isSamePayload(before, after)) return {};
    const sizes = `${contentBytes(before)} → ${contentBytes(after)} bytes`;
    const comparedBytes = contentBytes(before) + contentBytes(after);
    if (comparedBytes > this.#bytesLeft) return { whyNoDiff: `there is too much text to compare (${sizes})` };
    this.#bytesLeft -= comparedBytes;

    const [from, to] = [before, after].map((payload) => (payload ? this.#bundle.content(payload) : new Uint8Array()));
    if (!from || !to) return { whyNoDiff: "a version of it was erased" };
    if (from.length === to.length && from.every((byte, at) => byte === to[at])) return {};
    if (!isText(from) || !isText(to)) return { whyNoDiff: `it is not UTF-8 text (${sizes})` };
    /** @type {string | undefined} */
    let hunks;
    return { diff: { comparedBytes, hunks: () => (hunks ??= unifiedDiff(toText(from), toText(to))) } };
  }
}

/**
 * The changes from one tree to another, in the order of their paths.
 * @param {Bundle} bundle
 * @param {Cid} fromTree
 * @param {Cid} toTree
 * @returns {Generator<void, FileChange[]>}
 */
export function* changesBetween(bundle, fromTree, toTree) {
  /** @type {Map<string, {path: string, items: [before?: Item, after?: Item]}>} */
  const byPath = new Map();
  const sides = yield* differingNodes(bundle, fromTree, toTree);
  for (const [side, nodes] of sides.entries()) {
    for (const entry of yield* entriesUnder(bundle, nodes)) {
      const path = pathOf(bundle, entry);
      // Erased paths come first, and are told apart by their CIDs.
      const key = path ? `1${sortKey(path)}` : `0${sortKey(cidToBytes(entry.path[0]))}`;
      const versions = byPath.get(key) ?? { path: shownPath(path), items: [] };
      versions.items[side] = entry.item;
      byPath.set(key, versions);
      yield;
    }
  }
  const comparison = new Comparison(bundle);
  const changes = [];
  for (const { path, items } of valuesInKeyOrder(byPath)) {
    const change = !isSameItem(...items) && comparison.change(path, ...items);
    if (change) changes.push(change);
    yield;
  }
  return changes;
}

/**
 * The number of files and links in a tree, and all that it leaves out.
 * @param {Bundle} bundle
 * @param {Cid} tree
 * @returns {Generator<void, {count: number, changes: FileChange[]}>}
 */
export function* summaryOf(bundle, tree) {
  let count = 0;
  /** @type {[string, FileChange][]} */
  const leftOut = [];
  for (const entry of yield* entriesUnder(bundle, [tree])) {
    if (entry.item.content) count += 1;
    if (entry.item.kind !== "left_out") continue;
    const path = shownPath(pathOf(bundle, entry));
    leftOut.push([sortKey(toBytes(path)), { path, change: "left_out", note: entry.item.omission }]);
    yield;
  }
  return { count, changes: valuesInKeyOrder(leftOut) };
}
