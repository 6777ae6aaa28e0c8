// What the journal of an audit bundle adds to a step: its time, who decided, and the incidents that followed it.

/** @import { Bundle, Cid, Incident, Journal, JournalStep } from "reseal" */
/** @import { Entry, Passage, Tone } from "./types.js" */
import { notShown, number } from "./format.js";

const MILLISECONDS_PER_SECOND = 1000;

/** @type {Record<Incident["kind"], {label: string, tone: Tone}>} */
const INCIDENTS = {
  failure: { label: "Then the run stopped with an error", tone: "bad" },
  retry: { label: "Then the run was tried again, after an error", tone: "warn" },
  erasure: { label: "Then these payloads were erased", tone: "warn" },
  copy: { label: "Then the run was copied, and got this id", tone: "plain" },
};

/**
 * A journal, or null if there is none or it is damaged. Verification reports the damage.
 * @param {Bundle} bundle
 * @param {Cid} [head]
 */
export function journalIfWhole(bundle, head) {
  try {
    return head ? bundle.journal(head) : null;
  } catch {
    return null;
  }
}

/** @param {string} rfc3339 */
function shownTime(rfc3339) {
  return rfc3339.replace("T", " ").replace("Z", " UTC");
}

/** @param {number} milliseconds */
function shownDuration(milliseconds) {
  const rounded = Math.round(milliseconds);
  if (rounded === 0) return "under 1 ms";
  return rounded < MILLISECONDS_PER_SECOND ? `${rounded} ms` : `${number(rounded / MILLISECONDS_PER_SECOND)} s`;
}

/**
 * @param {string} label
 * @param {Pick<JournalStep, "by" | "comment">} decision
 * @returns {Passage[]}
 */
function whoAndWhy(label, { by, comment }) {
  /** @type {Passage[]} */
  const passages = [];
  if (by !== null) passages.push({ label, tone: "person", text: by });
  if (comment !== null) passages.push({ label: "Comment", tone: "person", text: comment });
  return passages;
}

/**
 * @param {Incident} incident
 * @returns {Passage[]}
 */
function incidentPassages(incident) {
  const { label, tone } = INCIDENTS[incident.kind];
  const what = { label: `${label} · ${shownTime(incident.time)}`, tone, text: incident.text, code: true };
  return [what, ...whoAndWhy(incident.kind === "erasure" ? "Erased by" : "Asked for by", incident)];
}

/**
 * @param {Entry} entry
 * @param {Journal} journal
 * @param {number} step
 */
export function addJournal(entry, journal, step) {
  let journalStep;
  try {
    journalStep = journal.step(step);
  } catch (error) {
    entry.notes.push({ label: "Journal", ...notShown(error) });
    return;
  }
  const { time, duration_ms: duration, sandbox, incidents } = journalStep;
  if (time) entry.when = shownTime(time) + (duration === null ? "" : ` · took ${shownDuration(duration)}`);
  entry.decider = whoAndWhy("Decided by", journalStep);
  if (sandbox !== null) entry.notes.push({ label: "Sandbox", text: sandbox });
  entry.incidents = incidents.flatMap(incidentPassages);
  if (incidents.some(({ kind }) => kind === "failure" || kind === "retry")) entry.topics.push("trouble");
}
