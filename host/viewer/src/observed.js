// Adds what an observed message or an aside says to its entry.

/** @import { Aside, Checkpoint, Exchange, Payload } from "reseal" */
/** @import { PlacedMessage, TiedCall } from "./conversations.js" */
/** @import { ObservedResult } from "./observed-message.js" */
/** @import { Story } from "./story.js" */
/** @import { Content, Entry, Fold, Passage, ShownCall } from "./types.js" */
import { bodyOf, continuesThread } from "reseal/observed.js";
import { eventOf } from "reseal/reader.js";
import { placeMessages } from "./conversations.js";
import { counted, notShown, number } from "./format.js";
import { parse } from "./json.js";
import { readObservedMessage } from "./observed-message.js";
import { systemPrompt } from "./translation/envelope.js";

/** @typedef {{exchange: Exchange, cutouts?: Payload[]}} SealedExchange */

/** It is JSON, as the cutout was, so that the rest of the body can still be read. */
const ERASED_CUTOUT = '"[erased]"';

/**
 * @param {TiedCall} call
 * @returns {ShownCall}
 */
function shownCall({ id, name, arguments: given, answers }) {
  const sequels = answers.map(({ step, isError }) => ({ step, label: isError ? "Failed" : "Result" }));
  return { id, name, arguments: given, passages: [], sequels };
}

/**
 * @param {ObservedResult} result
 * @param {TiedCall} [call]
 * @returns {ShownCall}
 */
function shownResult({ callId, name, text, isError }, call) {
  return {
    id: call?.id || callId,
    name: call?.name ?? name ?? "Unknown call",
    arguments: call?.arguments ?? "",
    passages: [{ label: isError ? "Failed" : "Result", tone: isError ? "bad" : "plain", text, isValue: true }],
    sequels: call ? [{ step: call.step, label: "Called" }] : [],
  };
}

/** The observed steps of one chain. */
export class Observation {
  #story;
  /** @type {Map<number, PlacedMessage> | undefined} */
  #placed;
  /** @type {Map<number, string>} The system prompt in force at a step. */
  #prompts = new Map();
  /** @type {Map<string, string>} One copy of each prompt, since most requests repeat theirs. */
  #distinctPrompts = new Map();

  /** @param {Story} story */
  constructor(story) {
    this.#story = story;
  }

  /**
   * @param {Entry} entry
   * @param {Checkpoint} checkpoint
   */
  complete(entry, checkpoint) {
    const { observed, aside } = eventOf(checkpoint);
    if (aside) this.#addAside(entry, aside);
    if (!observed) return;
    this.#placed ??= placeMessages(this.#story);
    const placed = /** @type {PlacedMessage} */ (this.#placed.get(checkpoint.step));
    const { exchange, provenance: { follows, original, cutouts, rewritten } = {} } = observed;
    this.#addMessage(entry, placed);
    if (follows === 0) entry.remark = [entry.remark, "in a new conversation"].filter(Boolean).join(" · ");
    if (follows) entry.links.push({ step: follows, label: `follows step ${follows}` });
    if (original) {
      entry.original = { summary: "As imported", passages: [{ ...this.#story.content(original), code: true }] };
    }
    if (rewritten) entry.rewritten = this.#rewrittenFold(rewritten);
    if (exchange) {
      entry.prompt = this.#promptFold(placed);
      entry.request = this.#exchangeFold({ exchange, cutouts }, "Request and response, without the messages");
    }
  }

  /**
   * @param {Entry} entry
   * @param {PlacedMessage} placed
   */
  #addMessage(entry, { event, calls, answered }) {
    const content = this.#story.content(event.message);
    if (content.absent) {
      entry.passages.push(content);
      if (event.role === "tool") entry.topics.push("calls");
      return;
    }
    const { name, role, text, thinking, results, isTranslated, fault } = readObservedMessage(content.text);
    entry.remark = [event.role === "other" && role && `role: ${role}`, name].filter(Boolean).join(" · ");
    if (thinking) entry.passages.push({ label: "Thinking", text: thinking });
    // A person's text comes after the results that it was sent with.
    if (text) (results.length > 0 && calls.length === 0 ? entry.notes : entry.passages).push({ text });
    if (text) entry.topics.push("messages");
    entry.calls = [...calls.map(shownCall), ...results.map((result, at) => shownResult(result, answered[at]))];
    if (results.some(({ isError }) => isError)) entry.topics.push("trouble");
    if (fault) entry.notes.push({ label: "Not fully understood", tone: "warn", text: `This message ${fault}.` });
    if (isTranslated || fault) entry.original = { summary: "As recorded", passages: [{ ...content, code: true }] };
  }

  /**
   * @param {Entry} entry
   * @param {Aside} aside
   */
  #addAside(entry, aside) {
    entry.passages.push({ label: "Route", code: true, ...this.#story.content(aside.route) });
    entry.request = this.#exchangeFold(aside, "Request and response");
    if (entry.topics.includes("trouble") && aside.status !== 0) {
      entry.passages.push({ label: "Response", tone: "bad", code: true, ...this.#body(aside, "response") });
    }
  }

  /**
   * @param {[position: number, message: Payload][]} rewritten
   * @returns {Fold}
   */
  #rewrittenFold(rewritten) {
    const passages = rewritten.map(([position, message]) => {
      const label = `Message ${number(position + 1)} of the conversation`;
      const content = this.#story.content(message);
      const { text, thinking, calls, results } = readObservedMessage(content.text);
      const written = calls.map((call) => `${call.name} ${call.arguments}`);
      const lines = [thinking, ...results.map((result) => result.text), text, ...written].filter(Boolean);
      return { ...content, label, text: lines.join("\n") || content.text };
    });
    return { summary: `The request had ${counted(passages.length, "earlier message")} in other words`, passages };
  }

  /**
   * @param {SealedExchange} sealed
   * @param {"request" | "response"} side
   * @returns {Content}
   */
  #body(sealed, side) {
    try {
      const text = bodyOf(this.#story.bundle, sealed, side, ERASED_CUTOUT);
      return text === null ? { text: "Left out as erased", absent: true } : { text };
    } catch (error) {
      return notShown(error);
    }
  }

  /**
   * The bodies are joined at each use. If they were kept, each request would hold its own copy of the tools.
   * @param {SealedExchange} sealed
   * @param {string} summary
   * @returns {Fold}
   */
  #exchangeFold(sealed, summary) {
    /** @type {() => Passage[]} */
    const read = () => [
      { label: "Request", code: true, ...this.#body(sealed, "request") },
      { label: "Response", code: true, ...this.#body(sealed, "response") },
    ];
    return {
      summary,
      get passages() {
        return read();
      },
    };
  }

  /**
   * The system prompt of a reply's request, if it differs from the one before it in the conversation.
   * @param {PlacedMessage} reply
   * @returns {Fold | undefined}
   */
  #promptFold(reply) {
    const before = this.#promptAt(reply.previous);
    const prompt = this.#promptAt(reply);
    if (prompt === before) return undefined;
    const passage = prompt ? { text: prompt } : { text: "This request has none.", absent: true };
    return { summary: before ? "System prompt, changed" : "System prompt", passages: [passage] };
  }

  /** @param {PlacedMessage} [message] */
  #promptAt(message) {
    const visited = [];
    let prompt;
    for (let at = message; at && prompt === undefined; at = at.previous) {
      visited.push(at.step);
      prompt = this.#prompts.get(at.step) ?? this.#readPrompt(at);
    }
    for (const step of visited) this.#prompts.set(step, prompt ?? "");
    return prompt ?? "";
  }

  /**
   * Nothing if the message has no request that could state a prompt.
   * @param {PlacedMessage} message
   */
  #readPrompt({ event: { exchange, provenance: { api, cutouts } = {} } }) {
    const request = exchange && this.#body({ exchange, cutouts }, "request");
    if (!request || request.absent || continuesThread(api, request.text)) return undefined;
    const prompt = systemPrompt(parse(request.text));
    if (!this.#distinctPrompts.has(prompt)) this.#distinctPrompts.set(prompt, prompt);
    return this.#distinctPrompts.get(prompt);
  }
}
