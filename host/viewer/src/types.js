// What the timeline shows of a step, as plain data. This module has no code.

/** @import { CallId, Cid } from "reseal" */
/** @import { ShownFile } from "./attachment.js" */
/** @import { Change } from "./json.js" */
/** @import { WrittenCall } from "./message.js" */

/** @typedef {"person" | "model" | "tool" | "good" | "warn" | "bad" | "plain"} Tone */
/** @typedef {"messages" | "calls" | "decisions" | "files" | "memory" | "trouble"} Topic */
/** @typedef {{text: string, absent?: boolean, payload?: Cid}} Content Where `absent`, the text is ours and says why. */
/**
 * Where `isValue`, JSON is laid out to be read. Where `code`, the text is shown as it is.
 * @typedef {Content & {label?: string, tone?: Tone, code?: boolean, isValue?: boolean, link?: Link, file?: ShownFile}} Passage
 */
/** @typedef {{step: number, label: string}} Link */
/** @typedef {{summary: string, passages: Passage[]}} Fold Passages that are shown on request. */
/** @typedef {WrittenCall & {id?: CallId, passages: Passage[], sequels: Link[]}} ShownCall */
/**
 * @typedef {object} Entry
 * @property {string} heading
 * @property {Tone} tone
 * @property {Topic[]} topics
 * @property {string} remark
 * @property {Passage[]} passages
 * @property {ShownCall[]} calls
 * @property {Passage[]} notes
 * @property {Change[]} changes
 * @property {number} depth How many of a program's calls the step is inside.
 * @property {Link[]} links The earlier steps that led to this one.
 * @property {string} [when] When the journal says that it was sealed, and how long it took.
 * @property {Passage[]} [decider] Who the journal says decided, and why.
 * @property {Passage[]} [incidents] What the journal says happened before the next step.
 * @property {Passage} [input] The user's text in a program's request.
 * @property {Fold} [request] What a program asked its model.
 * @property {Fold} [prompt] The system prompt of an observed request, where it is new.
 * @property {Fold} [rewritten] The earlier messages that an observed request had in other words.
 * @property {Fold} [original] The message in the program's own form.
 * @property {Passage[]} [definition] The texts of the definition that the step puts in force.
 */

export {};
