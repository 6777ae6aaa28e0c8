// Finds the steps that hold a text, or belong to a topic.

/** @import { Entry, Passage, Story, Topic } from "./story.js" */
import { inSlices } from "reseal/slices.js";

/**
 * A pattern for a text as it was typed, in either letter case.
 * @param {string} query
 */
export function patternFor(query) {
  return query ? new RegExp(`(${query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`, "iu") : undefined;
}

/** @param {Passage} passage */
function ofPassage({ label, text }) {
  return [label, text];
}

/**
 * @param {Passage} passage
 * @param {RegExp} [pattern]
 */
export function hasMatch(passage, pattern) {
  return ofPassage(passage).some((text) => text && pattern?.test(text));
}

/** @param {Entry} entry */
function textsOf({ heading, remark, passages, calls, notes, changes, input, request, original }) {
  return [
    heading,
    remark,
    ...[...passages, ...notes].flatMap(ofPassage),
    ...(input ? ofPassage(input) : []),
    ...[request, original].flatMap((fold) => fold?.passages ?? []).flatMap(ofPassage),
    ...calls.flatMap((call) => [call.id, call.name, call.arguments, ...call.passages.flatMap(ofPassage)]),
    ...changes.flatMap(({ pointer, before, after }) => [pointer, before, after]),
  ];
}

/**
 * The places in the chain that match.
 * @param {Story} story
 * @param {{pattern?: RegExp, topic: Topic | ""}} query
 * @param {AbortSignal} signal Ends the search early, with what it has found.
 */
export function search(story, { pattern, topic }, signal) {
  function* scan() {
    const found = [];
    for (let at = 0; at < story.steps.length && !signal.aborted; at++) {
      const entry = story.entry(at);
      const onTopic = !topic || entry.topics.includes(topic);
      if (onTopic && (!pattern || textsOf(entry).some((text) => text && pattern.test(text)))) found.push(at);
      yield;
    }
    return found;
  }
  return inSlices(scan());
}
