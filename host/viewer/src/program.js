// Reads the steps that only an outside loop has. In such a run a program owns the loop, and opens each call itself.

/** @import { CallId, Checkpoint, EventFields, Payload } from "reseal" */
/** @import { Story } from "./story.js" */
/** @import { Entry, Link, Passage, ShownCall } from "./types.js" */
import { eventOf } from "reseal/reader.js";
import { requestFold } from "./request.js";

/** @typedef {{name: Payload, arguments: Payload, inside?: CallId, depth: number}} KnownCall */

/**
 * The id of the call that the program opened at a step.
 * @param {number} step
 * @returns {CallId}
 */
export function callIdAt(step) {
  return `${step}.0`;
}

/**
 * The step that opened a call.
 * @param {CallId} id
 */
export function stepOf(id) {
  return Number(id.split(".")[0]);
}

/**
 * A call as it stands after a step, unless it is closed.
 * @param {Checkpoint} checkpoint
 * @param {CallId} id
 */
export function openCall({ program_calls: calls = [] }, id) {
  return calls.find(({ step }) => callIdAt(step) === id);
}

/** The calls and requests of an outside loop, and how they are nested. It is empty for any other run. */
export class Program {
  #story;
  /** @type {Map<CallId, KnownCall>} */
  #calls = new Map();
  /** @type {Map<CallId, CallId[]>} For each call that a reply asked for, the program's calls that carried it out. */
  #carriedOutBy = new Map();
  /** @type {Map<number, EventFields["program_reply"]>} By step. */
  #replies = new Map();
  /** @type {Map<CallId | undefined, number>} The step of the latest reply inside each call, and outside all. */
  #latestReplies = new Map();
  /** @type {Map<number, number>} For each reply, the step of the earlier one whose request it is compared with. */
  #predecessors = new Map();

  /** @param {Story} story */
  constructor(story) {
    this.#story = story;
    // A shortened chain may start with open calls, and lack the steps that opened them.
    for (const { step, name, arguments: given } of story.steps[0].checkpoint.program_calls ?? []) {
      this.#calls.set(callIdAt(step), { name, arguments: given, depth: 0 });
    }
    for (const { checkpoint } of story.steps) this.#index(checkpoint);
  }

  /** @param {Checkpoint} checkpoint */
  #index(checkpoint) {
    const { step } = checkpoint;
    const { program_call: call, program_reply: reply } = eventOf(checkpoint);
    if (call) {
      this.#calls.set(callIdAt(step), { ...call, depth: this.#depthInside(call.inside) });
    }
    if (call?.asked_by) {
      if (!this.#carriedOutBy.has(call.asked_by)) this.#carriedOutBy.set(call.asked_by, []);
      this.#carriedOutBy.get(call.asked_by)?.push(callIdAt(step));
    }
    if (reply) {
      const predecessor = reply.base ?? this.#latestReplies.get(reply.inside);
      if (predecessor !== undefined) this.#predecessors.set(step, predecessor);
      this.#replies.set(step, reply);
      this.#latestReplies.set(reply.inside, step);
    }
  }

  /** @param {CallId | undefined} outer */
  #depthInside(outer) {
    return outer === undefined ? 0 : (this.#calls.get(outer)?.depth ?? 0) + 1;
  }

  /**
   * A call as the program opened it, or nothing if the program opened no such call.
   * @param {CallId} id
   * @returns {Pick<ShownCall, "name" | "arguments" | "passages"> | undefined}
   */
  call(id) {
    const known = this.#calls.get(id);
    if (!known) return undefined;
    const name = this.#story.content(known.name);
    const given = this.#story.content(known.arguments);
    // Our words about a missing payload must not look like the program's own.
    /** @type {Passage[]} */
    const passages = [];
    if (name.absent) passages.push({ ...name, label: "Name" });
    if (given.absent) passages.push({ ...given, label: "Arguments" });
    return { name: name.absent ? "" : name.text, arguments: given.absent ? "" : given.text, passages };
  }

  /**
   * Adds what is particular to an outside loop to the entry of a step.
   * @param {Entry} entry
   * @param {Checkpoint} checkpoint
   * @param {CallId} [callId] The call that the step concerns.
   */
  complete(entry, checkpoint, callId) {
    const { program_call: call, program_reply: reply } = eventOf(checkpoint);
    const outer = reply ? reply.inside : callId && this.#calls.get(callId)?.inside;
    if (outer) {
      entry.depth = this.#depthInside(outer);
      const words = ["inside", this.call(outer)?.name, outer];
      entry.links.push({ step: stepOf(outer), label: words.filter(Boolean).join(" ") });
    }
    if (call) this.#completeCall(entry, checkpoint.step, call);
    if (reply) this.#completeReply(entry, checkpoint.step, reply);
  }

  /**
   * @param {Entry} entry
   * @param {number} step
   * @param {EventFields["program_call"]} call
   */
  #completeCall(entry, step, { asked_by: askedBy, replaces }) {
    if (askedBy) entry.links.push({ step: stepOf(askedBy), label: `asked for at step ${stepOf(askedBy)}` });
    if (replaces) entry.links.push({ step: stepOf(replaces), label: `repeats ${replaces}, which failed` });
    const [shown] = entry.calls;
    shown.sequels = this.#story.sequelsOf(callIdAt(step));
  }

  /**
   * @param {Entry} entry
   * @param {number} step
   * @param {EventFields["program_reply"]} reply
   */
  #completeReply(entry, step, reply) {
    const story = this.#story;
    if (reply.input) {
      entry.input = { ...story.content(reply.input), label: "Input", tone: "person" };
      entry.topics.push("messages");
    }
    const predecessor = this.#predecessors.get(step) ?? -1;
    const earlier = this.#replies.get(predecessor);
    entry.request = requestFold(story, reply, earlier && { step: predecessor, fields: earlier.fields ?? [] });
    entry.original = {
      summary: "Reply as the program received it",
      passages: [{ ...story.content(reply.original), code: true }],
    };
    for (const [index, asked] of entry.calls.entries()) {
      asked.sequels = (this.#carriedOutBy.get(`${step}.${index}`) ?? []).flatMap((id) => this.#historyOf(id));
    }
  }

  /**
   * @param {CallId} id
   * @returns {Link[]}
   */
  #historyOf(id) {
    return [{ step: stepOf(id), label: `Call ${id}` }, ...this.#story.sequelsOf(id)];
  }
}
