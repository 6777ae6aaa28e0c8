// Says where a chain stands at its head, and what it waits for.

/** @import { Bundle, CallId, Checkpoint, Effect } from "reseal" */
import { words } from "./format.js";
import { callIdAt } from "./program.js";

/** @typedef {"unknown" | "approval" | "children" | "running" | "queued"} Wait */
/** @typedef {{id: CallId, wait: Wait, label: string}} OpenCall */

const PHASES = new Map([
  ["idle", "Idle"],
  ["model", "Waits for the model"],
  ["tools", "Waits for a tool's result"],
  ["check", "Waits for its check"],
  ["summary", "Waits for a summary"],
  ["children", "Waits for its children"],
  ["finished", "Finished"],
  ["observed", "Observed"],
  ["program", "Waits for its program"],
]);

/** @type {Record<Wait, string>} */
const LABELS = {
  unknown: "Outcome unknown",
  approval: "Waits for approval",
  children: "Waits for children",
  running: "Started, with no result yet",
  queued: "Queued",
};

/**
 * Only a person can say what became of a write that has started, because its host may no longer be running.
 * @param {{stage: string, effect?: Effect}} call
 * @returns {Wait}
 */
function waitOf({ stage, effect = "write" }) {
  if (stage === "unknown" || (stage === "released" && effect === "write")) return "unknown";
  if (stage === "approval") return "approval";
  if (stage === "waiting") return "children";
  return stage === "released" ? "running" : "queued";
}

/**
 * @param {Bundle} bundle
 * @param {Checkpoint} checkpoint
 */
function toolsIfReadable(bundle, { definition }) {
  try {
    return bundle.spec(definition).tools;
  } catch {
    // Each call then counts as a write, which is the cautious reading. Verification reports any damage.
    return [];
  }
}

/**
 * The calls that have no result at a checkpoint.
 * @param {Bundle} bundle
 * @param {Checkpoint} checkpoint
 * @returns {OpenCall[]}
 */
export function openCallsAt(bundle, checkpoint) {
  const { turn, program_calls: programCalls = [] } = checkpoint;
  const ofTurn = (turn?.open ?? []).map(({ index, stage, tool = -1 }) => {
    const wait = waitOf({ stage, effect: toolsIfReadable(bundle, checkpoint)[tool]?.effect });
    return { id: `${turn?.step}.${index}`, wait, label: LABELS[wait] };
  });
  const ofProgram = programCalls.map((call) => {
    const wait = waitOf(call);
    return {
      id: callIdAt(call.step),
      wait,
      label: wait === "queued" ? "Waits for the program to start it" : LABELS[wait],
    };
  });
  return [...ofTurn, ...ofProgram];
}

/**
 * The state in a few words. What needs a person most comes first.
 * @param {Checkpoint} checkpoint
 * @param {OpenCall[]} openCalls
 */
export function stateOf({ halt, phase, children = [] }, openCalls) {
  const waits = new Set(openCalls.map(({ wait }) => wait));
  if (halt) return "Halted";
  if (waits.has("unknown")) return "Has a call whose outcome is unknown";
  if (children.some(({ unknown }) => unknown)) return "Has a child whose outcome is unknown";
  if (waits.has("approval")) return "Waits for approval";
  if (waits.has("children") && !waits.has("running")) return "Waits for its children";
  return PHASES.get(phase) ?? words(phase);
}
