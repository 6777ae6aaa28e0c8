// Reads what a model was shown. In an agent's own run that is the kernel's plan, with its payloads filled in.

/** @import { Bundle, CallId, Cid, Entry as PlanEntry, EventFields, Payload } from "reseal" */
/** @import { Step } from "reseal/reader.js" */
/** @import { Story } from "./story.js" */
import { sendable, splice, toMessages } from "reseal/context.js";
import { eventOf } from "reseal/reader.js";
import { splitEvent } from "./events.js";
import { isJson } from "./json-outline.js";
import { parse } from "./json.js";
import { systemPrompt, toolsOf } from "./translation/envelope.js";
import { translate } from "./translation/index.js";
import { tieResultsToCalls } from "./translation/pairing.js";

/**
 * @typedef {object} ModelContext
 * @property {string} source Where it comes from, and so how exact it is.
 * @property {any[]} messages In the form of Chat Completions.
 * @property {string[]} tools Each as JSON text.
 */
/** @typedef {{messages: Payload[], fields: Payload[]}} ProgramRequest Its parts are in the program's own form. */
/** @typedef {{payload: Cid, shownBytes: number, bytes: number, text: string}} Cut A result of which a part is shown. */

// An outside loop seals no request with more.
const PROGRAM_MESSAGES_MAX = 50_000;

const SOURCES = {
  plan: "From the kernel's plan, in the form of Chat Completions. The host translates that for its provider.",
  recorded: "From the recorded request, in the form of Chat Completions. Its other fields are under this reply.",
  observed: "No request was recorded here. This is the conversation so far, which the program may have sent in part.",
};

/**
 * What to call the request that a step answers, or nothing if it answers none.
 * @param {Step} step
 */
export function contextTitle({ checkpoint }) {
  const [kind, { role, source, exchange }] = splitEvent(checkpoint.event);
  if (kind === "reply" && source) return "What the model would have seen";
  if (kind === "overflow") return "The request that was too long";
  if (kind === "observed" && role === "assistant") return exchange ? "What the model saw" : "What came before";
  return ["reply", "oversize_reply", "program_reply"].includes(kind) ? "What the model saw" : undefined;
}

/**
 * @param {Bundle} bundle
 * @param {PlanEntry[]} entries
 */
function translatedMessages(bundle, entries) {
  const messages = toMessages(bundle, entries, parse);
  const isObserved = (/** @type {PlanEntry} */ entry) => "observed" in entry;
  // Someone else's messages come before any of the run's own, and there each entry is one message.
  const [start, end] = [entries.findIndex(isObserved), entries.findLastIndex(isObserved) + 1];
  if (start < 0) return messages;
  const translated = messages.slice(start, end).flatMap((message) => translate(message).messages);
  return [...messages.slice(0, start), ...tieResultsToCalls(translated), ...messages.slice(end)];
}

/**
 * @param {Bundle} bundle
 * @param {PlanEntry[]} entries
 * @param {string} request The request without its messages.
 */
function observedContext(bundle, entries, request) {
  const envelope = parse(request);
  const prompt = systemPrompt(envelope);
  const messages = translatedMessages(bundle, entries);
  // An import may have made its prompt the first message already.
  const lacksPrompt = prompt !== "" && !(messages[0]?.role === "system" && messages[0].content === prompt);
  return {
    messages: lacksPrompt ? [{ role: "system", content: prompt }, ...messages] : messages,
    tools: toolsOf(envelope).map((tool) => JSON.stringify(tool)),
  };
}

/**
 * What a model is shown if it is asked after a step, as `reseal show --context` gives it.
 * @param {Bundle} bundle
 * @param {Step} step
 * @returns {ModelContext}
 */
export function contextAfter(bundle, { root, checkpoint }) {
  const { entries, pending, tools } = bundle.plan(root);
  const request = bundle.observedRequest(root, checkpoint.definition);
  if (request !== null) return { source: SOURCES.observed, ...observedContext(bundle, entries, request) };
  const messages = translatedMessages(bundle, entries);
  return {
    source: SOURCES.plan + (pending.length > 0 ? " The latest reply is left out while its calls are open." : ""),
    messages: entries.some((entry) => "observed" in entry) ? sendable(messages) : messages,
    // A tool that was erased is a marker, and no JSON.
    tools: tools.map((part) => splice(bundle, [part])).map((text) => (isJson(text) ? text : JSON.stringify(text))),
  };
}

/**
 * The step before an observed reply may belong to another conversation. So this starts from the reply's own plan.
 * @param {Bundle} bundle
 * @param {Step} step
 * @param {EventFields["observed"]} reply
 * @returns {ModelContext}
 */
function contextOfObservedReply(bundle, { root, checkpoint }, { exchange, provenance }) {
  const entries = bundle.plan(root).entries.slice(0, -1);
  for (const [position, message] of provenance?.rewritten ?? []) {
    if (position < entries.length) entries[position] = { observed: message };
  }
  const request = bundle.observedRequest(root, checkpoint.definition) ?? "{}";
  return { source: exchange ? SOURCES.recorded : SOURCES.observed, ...observedContext(bundle, entries, request) };
}

/**
 * What the model was shown for the reply at a place in the chain.
 * @param {Story} story
 * @param {number} at
 */
export function contextOfReply({ bundle, steps }, at) {
  const { observed } = eventOf(steps[at].checkpoint);
  if (observed) return contextOfObservedReply(bundle, steps[at], observed);
  if (at === 0) throw new Error("the steps before this one are not in the page");
  return contextAfter(bundle, steps[at - 1]);
}

/**
 * The whole of a program's request. The chain holds only what each request adds to an earlier one, its base.
 * @param {Story} story
 * @param {number} at
 * @returns {ProgramRequest}
 */
export function programRequest(story, at) {
  const replies = [];
  for (let place = at; ;) {
    const reply = place < 0 ? undefined : eventOf(story.steps[place].checkpoint).program_reply;
    if (!reply) throw new Error("it repeats a request that is not in the page");
    replies.push(reply);
    if (reply.base === undefined) break;
    const basePlace = story.placeOf(reply.base);
    place = basePlace < place ? basePlace : -1;
  }

  /** @type {Payload[]} */
  let messages = [];
  for (const reply of replies.toReversed()) {
    const base = messages;
    messages = [];
    for (const part of reply.messages ?? []) {
      if ("copy" in part && part.copy.from + part.copy.count > base.length) {
        throw new Error("it repeats messages that the earlier request lacks");
      }
      if ("one" in part) messages.push(part.one);
      else messages.push(...base.slice(part.copy.from, part.copy.from + part.copy.count));
      if (messages.length > PROGRAM_MESSAGES_MAX) throw new Error("it has more messages than a request may");
    }
  }
  return { messages, fields: replies[0].fields ?? [] };
}

/**
 * The results of a reply's calls that the kernel cuts.
 * @param {Story} story
 * @param {number} replyStep
 * @returns {Map<CallId, Cut>}
 */
export function cutsOfTurn(story, replyStep) {
  const { bundle, steps } = story;
  const start = story.placeOf(replyStep);
  let end = Math.max(start, 0);
  while (end < steps.length - 1 && steps[end].checkpoint.turn?.open?.length) end += 1;
  const { entries, pending } = bundle.plan(steps[end].root, steps[start - 1]?.root);

  const cuts = new Map();
  for (const entry of [...entries, ...pending]) {
    if (!("result" in entry)) continue;
    const { call, content } = entry.result;
    const ranges = content.flatMap((part) => ("range" in part ? [part.range] : []));
    for (const [payload, size, saltLength] of ranges.map((range) => range.payload)) {
      const own = ranges.filter((range) => range.payload[0] === payload);
      const shownBytes = own.reduce((sum, range) => sum + range.end - range.start, 0);
      const bytes = size - saltLength;
      if (shownBytes < bytes) cuts.set(call, { payload, shownBytes, bytes, text: splice(bundle, content) });
    }
  }
  return cuts;
}
