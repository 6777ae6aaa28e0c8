// Describes a program's request by what it adds to an earlier one. Shown whole, requests would grow with the run.

/** @import { EventFields, Payload } from "reseal" */
/** @import { Story } from "./story.js" */
/** @import { Fold, Passage } from "./types.js" */
import { counted, number } from "./format.js";

/** @typedef {{step: number, fields: Payload[]}} EarlierRequest */

/**
 * Names consecutive messages, counting from 1.
 * @param {number} from
 * @param {number} count
 */
function rangeLabel(from, count) {
  return count === 1 ? `Message ${number(from + 1)}` : `Messages ${number(from + 1)} to ${number(from + count)}`;
}

/**
 * @param {Story} story
 * @param {EventFields["program_reply"]} reply
 */
function readMessages(story, { messages = [], base }) {
  /** @type {Passage[]} */
  const passages = [];
  let total = 0;
  let added = 0;
  for (const part of messages) {
    if ("one" in part) {
      passages.push({ ...story.content(part.one), label: rangeLabel(total, 1), code: true });
      added += 1;
      total += 1;
    } else {
      const { from, count } = part.copy;
      const source = `${rangeLabel(from, count).toLowerCase()} at step ${base}`;
      const link = { step: base ?? 0, label: `Same as ${source}` };
      passages.push({ label: rangeLabel(total, count), text: "", link });
      total += count;
    }
  }
  return { passages, total, added };
}

/**
 * The fields that a request has gained and lost. A field that changes is one of each.
 * @param {Story} story
 * @param {Payload[]} fields
 * @param {EarlierRequest} [earlier]
 */
function readFields(story, fields, earlier) {
  /** @type {(these: Payload[], those: Payload[]) => Payload[]} */
  const without = (these, those) => {
    const cids = new Set(those.map(([cid]) => cid));
    return these.filter(([cid]) => !cids.has(cid));
  };
  /** @type {(label: string) => (field: Payload) => Passage} */
  const labelled = (label) => (field) => ({ ...story.content(field), label, code: true });
  if (!earlier) return { passages: fields.map(labelled("Field")), hasChanged: false };

  const gained = without(fields, earlier.fields);
  const lost = without(earlier.fields, fields);
  const passages = [...lost.map(labelled("Field no longer sent")), ...gained.map(labelled("New field"))];
  const keptCount = fields.length - gained.length;
  if (keptCount > 0) {
    const link = { step: earlier.step, label: `Same as at step ${earlier.step}` };
    passages.push({ label: counted(keptCount, "unchanged field"), text: "", link });
  }
  return { passages, hasChanged: gained.length + lost.length > 0 };
}

/**
 * @param {Story} story
 * @param {EventFields["program_reply"]} reply
 * @param {EarlierRequest} [earlier] The request whose fields this one's are compared with.
 * @returns {Fold}
 */
export function requestFold(story, reply, earlier) {
  const messages = readMessages(story, reply);
  const fields = readFields(story, reply.fields ?? [], earlier);
  const passages = [...messages.passages, ...fields.passages];
  const absentCount = passages.filter(({ absent }) => absent).length;
  const facts = [
    counted(messages.total, "message"),
    messages.added < messages.total && `${number(messages.added)} new`,
    fields.hasChanged && "changed fields",
    absentCount > 0 && `${counted(absentCount, "part")} not shown`,
  ];
  return { summary: `Request: ${facts.filter(Boolean).join(", ")}`, passages };
}
