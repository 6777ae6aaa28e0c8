// Reads a chain as entries of a timeline. An entry is plain data, made when it is first shown or searched.

/** @import { Bundle, CallId, Checkpoint, Cid, Payload } from "reseal" */
/** @import { Place } from "./address.js" */
/** @import { Cut } from "./context.js" */
/** @import { Message } from "./message.js" */
/** @import { StepFiles } from "./step-files.js" */
/** @import { Content, Entry, Link, ShownCall } from "./types.js" */
/** @import { Step } from "reseal/reader.js" */
import { toText } from "reseal/bytes.js";
import { attachmentPassage } from "./attachment.js";
import { cutsOfTurn } from "./context.js";
import { definitionPassages } from "./definition.js";
import { describeEvent, describeNote, splitEvent } from "./events.js";
import { haltReason, notShown } from "./format.js";
import { openCallsAt } from "./head-state.js";
import { addJournal, journalIfWhole } from "./journal.js";
import { changes, parse } from "./json.js";
import { readMessage } from "./message.js";
import { Observation } from "./observed.js";
import { Program, callIdAt, stepOf } from "./program.js";
import { filesOfStep } from "./step-files.js";

/**
 * @typedef {object} ChildOrigin
 * @property {Place} parent
 * @property {string} key What names the child in the address.
 * @property {CallId} id
 * @property {Cid} root The last root of it that the bundle has.
 * @property {Cid} [journal]
 * @property {boolean} [isLive]
 */
/**
 * @typedef {object} FileReading The reading of one step's files, which may be under way.
 * @property {Generator<void, StepFiles | undefined>} work
 * @property {IteratorResult<void, StepFiles | undefined>} [last]
 */

const UNKNOWN_OUTCOME =
  "This call may have had its effect, but it has no result. It is not run again unless a person asks for that.";

/**
 * The call that a note answers, if any. In an outside loop that is the event's own call, and not one of a reply's.
 * @param {Checkpoint} checkpoint
 * @param {number} replyStep
 * @param {number} [index] The note's `call`.
 */
function callOfNote(checkpoint, replyStep, index) {
  if (index === undefined) return undefined;
  return checkpoint.phase === "program" ? describeEvent(checkpoint).call : `${replyStep}.${index}`;
}

/** One chain of a bundle, in the order in which it happened. */
export class Story {
  /** @type {Map<number, Entry>} */
  #entries = new Map();
  /** @type {Map<number, Payload>} Each reply, by its step. */
  #replies = new Map();
  /** @type {Map<number, Message>} */
  #messages = new Map();
  /** @type {Map<CallId, Link[]>} The later steps that concern each call. */
  #sequels = new Map();
  /** @type {Map<CallId, Payload>} Arguments that a person gave in place of the model's. */
  #edits = new Map();
  /** @type {number[]} At each place in the chain, the step of the reply whose calls its notes answer. */
  #replySteps = [];
  #journal;
  #program;
  #observation = new Observation(this);
  /** @type {Map<number, FileReading>} By place in the chain. */
  #fileReadings = new Map();

  /** @type {Map<number, Map<CallId, Cut>>} By the step of a reply. */
  #cuts = new Map();
  /** @type {Map<string, Story>} By the step at which each ended, or by its id if it has not. */
  #children = new Map();

  /**
   * @param {Bundle} bundle
   * @param {ChildOrigin} [origin] Given for a child.
   */
  constructor(bundle, origin) {
    this.#journal = journalIfWhole(bundle, origin ? origin.journal : bundle.manifest.journal);
    this.bundle = bundle;
    /** @type {Step[]} */
    this.steps = origin ? bundle.chain(origin.root) : bundle.steps;
    this.head = this.steps[this.steps.length - 1];
    /** @type {Place | undefined} For a child, the step of its parent that leads to it. */
    this.parent = origin?.parent;
    const outer = origin?.parent.story;
    /** @type {string} For a child, what comes before a step's number in the address, as in `12/`. */
    this.path = origin ? `${outer?.path}${origin.key}/` : "";
    /** @type {string} For a child, its id after those of its ancestors, as in `2.2/4.1`. */
    this.name = origin ? [outer?.name, origin.id].filter(Boolean).join("/") : "";
    /** Whether this is a child that has not ended. A bundle has only the start of such a child. */
    this.isLive = origin?.isLive ?? false;
    /** The program of an outside loop keeps its own state, and so has no memory here. */
    this.hasMemory = !this.steps.some(({ checkpoint }) => checkpoint.phase === "program");
    this.openCalls = openCallsAt(bundle, this.head.checkpoint);
    this.#program = new Program(this);
    for (const [at, { checkpoint }] of this.steps.entries()) this.#index(checkpoint, this.steps[at - 1]?.checkpoint);
    for (const { id, label } of this.openCalls) this.#addSequel(id, this.head.checkpoint.step, label);
  }

  /**
   * The place of a step in the chain, or -1.
   * @param {number} step
   */
  placeOf(step) {
    const at = step - this.steps[0].checkpoint.step;
    return at in this.steps ? at : -1;
  }

  /**
   * The children that a step leads to: the one whose end it seals, or those that it spawned and are still running.
   * @param {number} at
   * @returns {ChildOrigin[]}
   */
  childrenAt(at) {
    const { step, event } = this.steps[at].checkpoint;
    const parent = { story: this, at };
    const [kind, { child: id, root }] = splitEvent(event);
    const live = (this.head.checkpoint.children ?? [])
      .filter((child) => this.#placeOfSpawn(child.id) === at)
      .map((child) => ({ parent, key: child.id, id: child.id, root: child.start, isLive: true }));
    if (kind !== "child") return live;
    return [{ parent, key: String(step), id, root, journal: this.#journal?.entryAbout(step)?.child }, ...live];
  }

  /**
   * A shortened chain may lack that step, and its first step then stands in.
   * @param {CallId} id
   */
  #placeOfSpawn(id) {
    return Math.max(0, this.placeOf(stepOf(id)));
  }

  /**
   * The chain of a child, if there is such a child. It throws if that chain is damaged.
   * @param {string} key The step at which it ended, or its id if it has not.
   */
  child(key) {
    const at = key.includes(".") ? this.#placeOfSpawn(key) : this.placeOf(Number(key));
    const origin = at < 0 ? undefined : this.childrenAt(at).find((it) => it.key === key);
    if (origin && !this.#children.has(key)) this.#children.set(key, new Story(this.bundle, origin));
    return this.#children.get(key);
  }

  /**
   * The later steps that concern a call.
   * @param {CallId} id
   */
  sequelsOf(id) {
    return this.#sequels.get(id) ?? [];
  }

  /**
   * @param {Checkpoint} checkpoint
   * @param {Checkpoint} [before]
   */
  #index(checkpoint, before) {
    const { step, event, turn, emitted = [] } = checkpoint;
    const [kind, fields] = splitEvent(event);
    if (turn) this.#replies.set(turn.step, turn.reply);
    if (kind === "reply") this.#replies.set(step, fields.message);
    if (kind === "approve" && fields.arguments) this.#edits.set(fields.call, fields.arguments);
    const replyStep = kind === "reply" ? step : (turn?.step ?? this.#replySteps.at(-1) ?? -1);
    this.#replySteps.push(replyStep);
    if (fields.call) this.#addSequel(fields.call, step, describeEvent(checkpoint).heading);
    for (const note of ["reply", "program_call"].includes(kind) ? [] : emitted) {
      const id = callOfNote(checkpoint, replyStep, note.call);
      if (id && id !== fields.call) this.#addSequel(id, step, describeNote(note.code).label);
    }
    if (["program_end", "cancel"].includes(kind)) {
      for (const call of before?.program_calls ?? []) this.#addSequel(callIdAt(call.step), step, "Left with no result");
    }
  }

  /**
   * @param {CallId} call
   * @param {number} step
   * @param {string} label
   */
  #addSequel(call, step, label) {
    if (!this.#sequels.has(call)) this.#sequels.set(call, []);
    this.#sequels.get(call)?.push({ step, label });
  }

  /**
   * @param {Payload} payload
   * @returns {Content}
   */
  content(payload) {
    try {
      const bytes = this.bundle.content(payload);
      return bytes ? { text: toText(bytes), payload: payload[0] } : { text: "Left out as erased", absent: true };
    } catch (error) {
      return notShown(error);
    }
  }

  /** @param {CallId} id */
  #callOfReply(id) {
    const [step, index] = id.split(".").map(Number);
    const reply = this.#replies.get(step);
    if (reply && !this.#messages.has(step)) this.#messages.set(step, readMessage(this.content(reply).text));
    return this.#messages.get(step)?.calls[index] ?? { name: "", arguments: "" };
  }

  /** @param {CallId} id */
  callName(id) {
    return this.#call(id).name;
  }

  /**
   * What the model is shown of a call's result, if that is not all of it.
   * @param {CallId} id
   */
  cutOf(id) {
    const replyStep = stepOf(id);
    if (!this.#replies.has(replyStep)) return undefined;
    if (!this.#cuts.has(replyStep)) this.#cuts.set(replyStep, cutsOfTurn(this, replyStep));
    return this.#cuts.get(replyStep)?.get(id);
  }

  /**
   * @param {CallId} id
   * @returns {ShownCall}
   */
  #call(id) {
    /** @type {ShownCall} */
    const shown = { id, passages: [], sequels: [], ...(this.#program.call(id) ?? this.#callOfReply(id)) };
    const edit = this.#edits.get(id);
    if (edit)
      shown.passages.push({ ...this.content(edit), label: "Edited by a person to", tone: "warn", isValue: true });
    return shown;
  }

  /**
   * @param {number} at A place in the chain, from 0.
   * @returns {Entry}
   */
  entry(at) {
    const entry = this.#entries.get(at) ?? this.#read(at);
    this.#entries.set(at, entry);
    return entry;
  }

  /**
   * What a step records of the working folder. That can take long to read, so it is not a part of the step's entry.
   * The timeline and the search may both ask at once, and they then share the work.
   * @param {number} at
   * @returns {Generator<void, StepFiles | undefined>}
   */
  *files(at) {
    const reading = this.#fileReadings.get(at) ?? {
      work: filesOfStep(this.bundle, this.steps[at].checkpoint, this.steps[at - 1]?.checkpoint),
    };
    this.#fileReadings.set(at, reading);
    while (!reading.last?.done) {
      reading.last = reading.work.next();
      yield;
    }
    return reading.last.value;
  }

  /** @param {number} at */
  #read(at) {
    const { checkpoint } = this.steps[at];
    const { step, event, halt, phase, emitted = [] } = checkpoint;
    const description = describeEvent(checkpoint);
    const { heading, tone, topics = [], remark = "", call, message, payloads = [], attachments = [] } = description;
    /** @type {Entry} */
    const entry = {
      heading,
      tone,
      topics: [...topics],
      remark,
      passages: [],
      calls: [],
      notes: [],
      changes: [],
      depth: 0,
      links: [],
    };
    if (message) this.#addMessage(entry, message, splitEvent(event)[0] === "reply" ? step : undefined);
    if (call) entry.calls.push(this.#call(call));
    for (const { payload, ...style } of payloads) {
      if (payload) (entry.calls[0] ?? entry).passages.push({ ...style, ...this.content(payload) });
    }
    for (const file of attachments) (entry.calls[0] ?? entry).passages.push(attachmentPassage(this.bundle, file));
    for (const { call: index, code, body } of emitted) {
      // Its body is the reply's text again, and the reply's calls never run.
      if (code === "summary") {
        Object.assign(entry, { heading: "Summary that starts a new window", calls: [] });
        continue;
      }
      const note = {
        ...describeNote(code),
        isValue: index !== undefined,
        ...(body ? this.content(body) : { text: "" }),
      };
      if (note.tone === "bad") entry.topics.push("trouble");
      const id = callOfNote(checkpoint, this.#replySteps[at], index);
      if (id && !entry.calls.some((shown) => shown.id === id)) entry.calls.push(this.#call(id));
      (entry.calls.find((shown) => id && shown.id === id)?.passages ?? entry.notes).push(note);
    }
    this.#program.complete(entry, checkpoint, call);
    this.#observation.complete(entry, checkpoint);
    if (halt && JSON.stringify(halt) !== JSON.stringify(this.steps[at - 1]?.checkpoint.halt)) {
      entry.notes.push({ label: "Halted", tone: "warn", text: haltReason(halt) });
      entry.topics.push("trouble");
    }
    this.#flagUnknownCalls(entry, step);
    if (at === 0 || splitEvent(event)[0] === "amend")
      entry.definition = definitionPassages(this.bundle, this.steps[at]);
    this.#addChanges(entry, at);
    if (this.#journal) addJournal(entry, this.#journal, step);
    if (entry.calls.length > 0) entry.topics.push("calls");
    if (heading === "Reply" && phase === "finished") entry.heading = "Final answer";
    return entry;
  }

  /**
   * @param {Entry} entry
   * @param {number} step
   */
  #flagUnknownCalls(entry, step) {
    for (const { id, wait } of this.openCalls) {
      const shown = wait === "unknown" && id.startsWith(`${step}.`) && entry.calls.find((call) => call.id === id);
      if (!shown) continue;
      shown.passages.push({ label: "Outcome unknown", tone: "warn", text: UNKNOWN_OUTCOME });
      entry.topics.push("trouble");
    }
  }

  /**
   * @param {Entry} entry
   * @param {Payload} payload
   * @param {number} [step] Given where the kernel has numbered the message's calls.
   */
  #addMessage(entry, payload, step) {
    const content = this.content(payload);
    if (content.absent) return void entry.passages.push(content);
    const message = readMessage(content.text);
    if (step !== undefined) this.#messages.set(step, message);
    entry.remark ||= message.name;
    if (message.thinking) entry.passages.push({ label: "Thinking", text: message.thinking });
    if (message.text) entry.passages.push({ text: message.text });
    if (message.text) entry.topics.push("messages");
    entry.calls = message.calls.map((written, index) => {
      const id = `${step}.${index}`;
      if (step === undefined) return { ...written, passages: [], sequels: [] };
      return { ...this.#call(id), sequels: this.sequelsOf(id) };
    });
  }

  /**
   * @param {Entry} entry
   * @param {number} at
   */
  #addChanges(entry, at) {
    const [before, after] = [this.steps[at - 1], this.steps[at]];
    // The first step of a shortened chain has nothing to be compared with.
    if (before?.checkpoint.memory === after.checkpoint.memory || (!before && after.checkpoint.parent)) return;
    entry.topics.push("memory");
    try {
      entry.changes = changes(before && parse(this.bundle.memory(before.root)), parse(this.bundle.memory(after.root)));
    } catch (error) {
      entry.notes.push({ label: "Memory changed", ...notShown(error) });
    }
  }
}
