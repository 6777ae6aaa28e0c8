// The journal: a second hash chain beside a run, which says when each step was sealed and who decided.

/** @import { Reader } from "../reader.js" */
/** @import { Cid, Incident, JournalEntry, JournalStep, Payload } from "../types.js" */
import { toText } from "../bytes.js";
import { ERASED } from "../context.js";
import { damagedEntry, readEntry } from "./entry.js";

const MICROSECONDS_PER_MILLISECOND = 1000;

/** @param {number} microseconds */
function rfc3339(microseconds) {
  return new Date(Math.floor(microseconds / MICROSECONDS_PER_MILLISECOND)).toISOString();
}

/**
 * Checks what an entry must satisfy whatever its chain is.
 * @param {JournalEntry} entry
 * @param {JournalEntry} [before]
 */
function checkPlace(entry, before) {
  if (entry.number !== (before ? before.number + 1 : 0)) throw damagedEntry(entry, "has the wrong number");
  const isIncident = entry.incident !== undefined;
  if (isIncident !== (entry.steps === 0) || entry.steps > entry.at + 1) {
    throw damagedEntry(entry, "has an impossible count of steps");
  }
  if (before && entry.at - entry.steps < before.at) throw damagedEntry(entry, "is out of order");
  if (!before && entry.run === undefined) throw damagedEntry(entry, "names no run");
}

/**
 * Reads the entries that lead to `head`, pausing after each.
 * @param {Reader} reader
 * @param {Cid} head
 * @returns {Generator<void, Journal>}
 */
export function* readJournal(reader, head) {
  /** @type {JournalEntry[]} */
  const entries = [];
  /** @type {Cid | undefined} */
  let cid = head;
  while (cid) {
    const entry = readEntry(reader, cid);
    const later = entries.at(-1);
    // This also ends the loop where a faulty guest lets a cycle through.
    if (later && later.number !== entry.number + 1) throw damagedEntry(later, "has the wrong number");
    entries.push(entry);
    cid = entry.previous;
    yield;
  }
  entries.reverse();
  for (const [number, entry] of entries.entries()) checkPlace(entry, entries[number - 1]);
  return new Journal(reader, entries);
}

/** The journal of one chain. Its times and names are the claims of the host that wrote it. */
export class Journal {
  #reader;
  /** @type {string[]} The run's id at each entry. */
  #runIds = [];

  /**
   * Use `journal` of `Bundle`.
   * @param {Reader} reader
   * @param {JournalEntry[]} entries
   */
  constructor(reader, entries) {
    this.#reader = reader;
    /** The entries as they are stored, oldest first. */
    this.entries = entries;
    for (const { run } of entries) this.#runIds.push(run ?? this.#runIds[this.#runIds.length - 1]);
  }

  /**
   * How many entries had been written once `step` was sealed. An incident comes after its step.
   * @param {number} step
   */
  #countUpTo(step) {
    let [low, high] = [0, this.entries.length];
    while (low < high) {
      const middle = Math.floor((low + high) / 2);
      const { at, steps } = this.entries[middle];
      if (at - steps < step) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  /**
   * The run's id in force at a step, or the latest id if no step is given. It is empty before the journal starts.
   * @param {number} [step]
   * @returns {string}
   * @internal
   */
  runId(step = Infinity) {
    return this.#runIds[this.#countUpTo(step) - 1] ?? "";
  }

  /**
   * The entry whose fields are about a step, which is one that sealed it as its last.
   * @param {number} step
   * @returns {JournalEntry | undefined}
   */
  entryAbout(step) {
    const entry = this.entries[this.#countUpTo(step) - 1];
    return entry?.at === step ? entry : undefined;
  }

  /**
   * What the journal says of a step, under the names that `reseal log --json` uses.
   * @param {number} step
   * @returns {JournalStep}
   */
  step(step) {
    const count = this.#countUpTo(step);
    const sealing = this.entries[count - 1];
    const { took, by, comment, signature, sandbox } = this.entryAbout(step) ?? {};
    const incidents = [];
    for (let number = count; this.entries[number]?.at === step; number++) {
      incidents.push(this.#incident(this.entries[number]));
    }
    return {
      time: sealing?.at >= step ? rfc3339(sealing.time) : null,
      started: took ? rfc3339(took[0]) : null,
      duration_ms: took && took[1] >= took[0] ? (took[1] - took[0]) / MICROSECONDS_PER_MILLISECOND : null,
      by: this.#text(by),
      comment: this.#text(comment),
      signature: this.#text(signature),
      sandbox: this.#text(sandbox),
      incidents,
    };
  }

  /**
   * @param {JournalEntry} entry
   * @returns {Incident}
   */
  #incident({ incident, time, run, by, comment }) {
    const { kind, text } = /** @type {NonNullable<JournalEntry["incident"]>} */ (incident);
    return {
      kind,
      time: rfc3339(time),
      text: this.#text(text) ?? run ?? "",
      by: this.#text(by),
      comment: this.#text(comment),
    };
  }

  /** @param {Payload} [payload] */
  #text(payload) {
    if (!payload) return null;
    const content = this.#reader.content(payload);
    return content ? toText(content) : ERASED;
  }
}
