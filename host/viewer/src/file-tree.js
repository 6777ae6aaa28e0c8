// Reads the trie in which a run records its working folder. This follows host/src/file_tree/.
// A tree may be large, so the functions that walk one are generators, which pause after each block.

/** @import { Bundle, Checkpoint, Cid, Payload } from "reseal" */
import { isPayload } from "reseal/bytes.js";
import { CborLink } from "reseal/cbor.js";

/**
 * @typedef {object} Item What is at a path.
 * @property {"file" | "executable" | "link" | "folder" | "left_out"} kind
 * @property {Payload} [content] A file's bytes, or a link's target.
 * @property {string} [omission] Why it is left out, in words.
 */
/** @typedef {{path: Payload, item: Item}} TreeEntry */
/** @typedef {{entries?: TreeEntry[], branches?: Map<string, Cid>}} TreeNode It has one of the two. */

// Twice the most files that a snapshot may hold, because what is left out is named beyond that limit.
const ENTRIES_MAX = 2_000_000;
// No system takes a longer path.
const PATH_BYTES_MAX = 4096;
// The block that holds only the string "unrecorded". It takes the place of a tree where no snapshot was taken.
const UNRECORDED = "bafyr4igw4ce4z7nvukkeuifrqdhx5jvfp3gxx2vd7lrmub5peg2h3xhepq";

const OMISSIONS = new Map([
  ["file_bytes", "it is larger than file_bytes in [workspace]"],
  ["files", "it is past the number of files in [workspace]"],
  ["total_bytes", "it is past total_bytes in [workspace]"],
  ["unreadable", "it could not be read"],
  ["special", "it is a pipe, a socket or a device"],
  ["secret", "it holds the model's key"],
]);

/** @param {string} why */
function damaged(why) {
  return new Error(`the recorded files are not sound: ${why}`);
}

/**
 * The name and the value of an enum's variant, which is written as a map with one key.
 * @param {unknown} value
 * @returns {[name?: string, value?: any]}
 */
function variantOf(value) {
  return value instanceof Map && value.size === 1 ? [...value][0] : [];
}

/**
 * @param {unknown} value
 * @returns {Payload | undefined}
 */
function asPayload(value) {
  if (!Array.isArray(value) || value.length !== 3) return undefined;
  const [link, size, salt] = value;
  const hasSizes = Number.isSafeInteger(size) && Number.isSafeInteger(salt) && salt >= 0 && salt <= size;
  return link instanceof CborLink && isPayload(link.cid) && hasSizes ? [link.cid, size, salt] : undefined;
}

/**
 * @param {unknown} value
 * @returns {Item | undefined}
 */
function asItem(value) {
  if (value === "folder") return { kind: "folder" };
  const [kind, inner] = variantOf(value);
  if (kind === "left_out" && OMISSIONS.has(inner)) return { kind, omission: OMISSIONS.get(inner) };
  const content = asPayload(inner);
  return content && (kind === "file" || kind === "executable" || kind === "link") ? { kind, content } : undefined;
}

/**
 * @param {unknown} value
 * @returns {TreeEntry | undefined}
 */
function asEntry(value) {
  if (!(value instanceof Map) || value.size !== 2) return undefined;
  const path = asPayload(value.get("path"));
  const item = asItem(value.get("item"));
  return path && item && { path, item };
}

/**
 * @param {Bundle} bundle
 * @param {Cid} cid
 * @returns {TreeNode}
 */
function readNode(bundle, cid) {
  if (cid === UNRECORDED) throw damaged("a part of the tree is unrecorded");
  const [kind, inner] = variantOf(bundle.fields(cid));
  if (kind === "entries" && Array.isArray(inner)) {
    const entries = inner.map(asEntry);
    if (entries.every((entry) => entry !== undefined)) return { entries };
  }
  if (kind === "branches" && inner instanceof Map && [...inner.values()].every((link) => link instanceof CborLink)) {
    return { branches: new Map([...inner].map(([digit, link]) => [digit, link.cid])) };
  }
  throw new Error(`block ${cid} is not a part of a tree of files. It is damaged, or a later release wrote it`);
}

/**
 * The tree of a step's files, if they are recorded.
 * @param {Checkpoint} checkpoint
 */
export function treeOf({ workspace }) {
  return workspace === UNRECORDED ? undefined : workspace;
}

/**
 * Every entry under these nodes.
 *
 * A few blocks that each link the next many times would stand for any number of entries. No path occurs twice in a
 * sound tree, so no node does either.
 * @param {Bundle} bundle
 * @param {Cid[]} nodes
 * @returns {Generator<void, TreeEntry[]>}
 */
export function* entriesUnder(bundle, nodes) {
  const found = [];
  const seen = new Set();
  const pending = [...nodes];
  for (let cid; (cid = pending.pop());) {
    if (seen.has(cid)) throw damaged(`block ${cid} occurs twice`);
    seen.add(cid);
    const { entries = [], branches } = readNode(bundle, cid);
    for (const entry of entries) found.push(entry);
    for (const branch of branches?.values() ?? []) pending.push(branch);
    if (found.length > ENTRIES_MAX) throw damaged(`there are more than ${ENTRIES_MAX} entries`);
    yield;
  }
  return found;
}

/**
 * The nodes of each tree that hold all the entries in which the two differ. What the trees share is never read.
 * @param {Bundle} bundle
 * @param {Cid} fromTree
 * @param {Cid} toTree
 * @returns {Generator<void, [from: Cid[], to: Cid[]]>}
 */
export function* differingNodes(bundle, fromTree, toTree) {
  const fromNodes = [];
  const toNodes = [];
  const seen = new Set();
  /** @type {[before: Cid | undefined, after: Cid][]} */
  const pending = [[fromTree, toTree]];
  for (let pair; (pair = pending.pop());) {
    const [before, after] = pair;
    if (before === after) continue;
    // A node that repeats is not opened again. `entriesUnder` then refuses it.
    const branchesBefore = before && !seen.has(after) && readNode(bundle, before).branches;
    const branchesAfter = branchesBefore && readNode(bundle, after).branches;
    if (before) seen.add(after);
    if (branchesBefore && branchesAfter) {
      for (const [digit, branch] of branchesAfter) pending.push([branchesBefore.get(digit), branch]);
      for (const [digit, branch] of branchesBefore) if (!branchesAfter.has(digit)) fromNodes.push(branch);
    } else {
      if (before) fromNodes.push(before);
      toNodes.push(after);
    }
    yield;
  }
  return [fromNodes, toNodes];
}

/**
 * The size of a payload without its salt, or 0 if there is none.
 * @param {Payload} [payload]
 */
export function contentBytes(payload) {
  return payload ? payload[1] - payload[2] : 0;
}

/**
 * The bytes of an entry's path, or null if they were erased.
 * @param {Bundle} bundle
 * @param {TreeEntry} entry
 */
export function pathOf(bundle, { path }) {
  if (contentBytes(path) > PATH_BYTES_MAX) throw damaged(`a path has more than ${PATH_BYTES_MAX} bytes`);
  return bundle.content(path);
}
