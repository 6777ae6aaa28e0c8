// Finds the steps that hold a text, or belong to a topic.

/** @import { Place } from "./address.js" */
/** @import { StepFiles } from "./step-files.js" */
/** @import { Story } from "./story.js" */
/** @import { Entry, Passage, ShownCall, Topic } from "./types.js" */
import { inSlices } from "reseal/slices.js";
import { causeOf } from "./format.js";

/** @typedef {{pattern?: RegExp, topic: Topic | ""}} Filter */

// Any shorter text is in many roots by chance.
const ROOT_MATCH_CHARACTERS_MIN = 12;

/**
 * @param {string} root
 * @param {RegExp} [pattern]
 */
export function matchesRoot(root, pattern) {
  return (pattern?.exec(root)?.[0].length ?? 0) >= ROOT_MATCH_CHARACTERS_MIN;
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

/**
 * @param {ShownCall} call
 * @param {RegExp} [pattern]
 */
export function callHasMatch(call, pattern) {
  return ofCall(call).some((text) => text && pattern?.test(text));
}

/** @param {ShownCall} call */
function ofCall(call) {
  return [call.id, call.providerId, call.name, call.arguments, ...call.passages.flatMap(ofPassage)];
}

/** @param {Entry} entry */
function textsOf(entry) {
  const { heading, remark, passages, calls, notes, changes, input, prompt, rewritten, request, original } = entry;
  const { when, decider = [], incidents = [], definition = [] } = entry;
  return [
    heading,
    remark,
    when,
    ...[...passages, ...notes, ...decider, ...incidents, ...definition].flatMap(ofPassage),
    ...(input ? ofPassage(input) : []),
    ...[prompt, rewritten, request, original].flatMap((fold) => fold?.passages ?? []).flatMap(ofPassage),
    ...calls.flatMap(ofCall),
    ...changes.flatMap(({ pointer, before, after }) => [pointer, before, after]),
  ];
}

/**
 * The changed files whose path, note or diff has a match.
 * @param {StepFiles | undefined} files
 * @param {RegExp} [pattern]
 */
export function* matchingFiles(files, pattern) {
  if (!files || !pattern) return [];
  const matches = [];
  for (const change of files.changes) {
    const { path, note = "", diff } = change;
    if (pattern.test(path) || pattern.test(note) || (diff && pattern.test(diff.hunks()))) matches.push(change);
    yield;
  }
  return matches;
}

/**
 * Whether a step passes the search. Its files are read only if the answer depends on them.
 * @param {Story} story
 * @param {number} at
 * @param {Filter} filter
 */
function* passes(story, at, { pattern, topic }) {
  const entry = story.entry(at);
  const onTopic = topic === "files" ? yield* story.files(at) : !topic || entry.topics.includes(topic);
  if (!onTopic) return false;
  if (!pattern || textsOf(entry).some((text) => text && pattern.test(text))) return true;
  if (matchesRoot(story.steps[at].root, pattern)) return true;
  const files = yield* story.files(at);
  return (yield* matchingFiles(files, pattern)).length > 0;
}

/**
 * The steps that match, in a chain and in its children. A child's come after the step that leads to it.
 * @param {Story} top
 * @param {Filter} filter
 * @param {AbortSignal} signal Ends the search early, with what it has found.
 * @returns {Promise<{places: Place[], problems: string[]}>} `problems` says which children could not be read.
 */
export function search(top, filter, signal) {
  function* scan() {
    const places = [];
    const problems = [];
    // A bundle may nest children deeper than the call stack would go.
    const pending = [{ story: top, at: 0 }];
    for (let place; !signal.aborted && (place = pending.pop());) {
      const { story, at } = place;
      if (yield* passes(story, at, filter)) places.push(place);
      if (at + 1 < story.steps.length) pending.push({ story, at: at + 1 });
      for (const { key, id } of story.childrenAt(at).reverse()) {
        try {
          pending.push({ story: /** @type {Story} */ (story.child(key)), at: 0 });
        } catch (error) {
          problems.push(`child ${id}, since ${causeOf(error)}`);
        }
      }
      yield;
    }
    return { places, problems };
  }
  return inSlices(scan());
}

/**
 * Reads each entry of a chain, which the chain then keeps.
 * @param {Story} story
 * @param {AbortSignal} signal
 */
export function readAhead(story, signal) {
  function* read() {
    for (let at = 0; at < story.steps.length && !signal.aborted; at++) {
      story.entry(at);
      yield;
    }
  }
  return inSlices(read());
}
