// What a step records of the working folder, and who made the changes. This follows host/src/record/log/files.rs.

/** @import { Bundle, Checkpoint } from "reseal" */
/** @import { FileChange } from "./file-changes.js" */
import { splitEvent } from "./events.js";
import { changesBetween, summaryOf } from "./file-changes.js";
import { causeOf } from "./format.js";

/** @typedef {"person" | "call" | "check" | "children" | "call_or_person"} ChangedBy */
/**
 * @typedef {object} StepFiles
 * @property {ChangedBy} [by] The first snapshot has nothing to be compared with, and so nobody.
 * @property {number} [count] In the first snapshot, the number of files and links.
 * @property {FileChange[]} changes In the first snapshot, only what it leaves out.
 * @property {string} [problem] Why the files cannot be read.
 */

/** @type {Map<string, ChangedBy>} At any other event no call was under way, so the changes are a person's. */
const CHANGED_BY = new Map([
  ["result", "call"],
  ["oversize_result", "call"],
  ["check", "check"],
  ["child", "children"],
  ["resolve", "call_or_person"],
]);

/**
 * @param {Bundle} bundle
 * @param {Checkpoint} checkpoint
 * @param {Checkpoint} [parent]
 * @returns {Generator<void, StepFiles | undefined>} Nothing if the step changed no file.
 */
export function* filesOfStep(bundle, checkpoint, parent) {
  const [kind, { workspace: tree }] = splitEvent(checkpoint.event);
  if (!tree) return undefined;
  try {
    if (!parent?.workspace) return yield* summaryOf(bundle, tree);
    const changes = yield* changesBetween(bundle, parent.workspace, tree);
    return changes.length > 0 ? { by: CHANGED_BY.get(kind) ?? "person", changes } : undefined;
  } catch (error) {
    return { changes: [], problem: causeOf(error) };
  }
}
