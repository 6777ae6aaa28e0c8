// Draws one entry of the timeline.

/** @import { Change } from "./json.js" */
/** @import { Story } from "./story.js" */
/** @import { Fold, Passage, ShownCall } from "./types.js" */
import { agentView, memoryView } from "./agent.js";
import { fileView } from "./attachment.js";
import { contextFold, nextContextFold } from "./context-view.js";
import { append, element, folded, stepLink } from "./dom.js";
import { splitEvent } from "./events.js";
import { filesView } from "./files.js";
import { causeOf, counted, number } from "./format.js";
import { someRows } from "./rows.js";
import { callHasMatch, hasMatch, matchesRoot } from "./search.js";
import { longText, marked } from "./text.js";
import { budgetsView } from "./usage.js";
import { valueView } from "./value.js";

const LABEL_CHARACTERS = 300;
// Deeper steps are indented no further, so that their text keeps its room.
const INDENTS_MAX = 4;

/**
 * @param {string} text
 * @param {RegExp} [pattern]
 */
function label(text, pattern) {
  return marked(text.length > LABEL_CHARACTERS ? `${text.slice(0, LABEL_CHARACTERS)}…` : text, pattern);
}

/**
 * @param {Passage} passage
 * @param {RegExp} [pattern]
 */
function passageView({ label: name, tone = "plain", text, code, isValue, absent, link, file }, pattern) {
  const textView = () =>
    isValue && !absent ? valueView(text, pattern) : longText(absent ? "absent" : code ? "code" : "", text, pattern);
  return element(
    `div.passage.${tone}`,
    name && element("p.label", label(name, pattern)),
    text && textView(),
    file && fileView(file),
    link && element("p.quiet", stepLink(link.step, link.label)),
  );
}

/**
 * @param {Fold} fold
 * @param {string} className
 * @param {RegExp} [pattern] A fold that has a match is drawn open.
 */
function foldView({ summary, passages }, className, pattern) {
  const including = passages.findIndex((passage) => hasMatch(passage, pattern));
  const rows = () => someRows(passages, (passage) => passageView(passage, pattern), { including });
  return folded(summary, rows, { className: `fold.${className}`, isOpen: including >= 0 });
}

/**
 * Says so if the model is shown only a part of a result that this step has.
 * @param {Story} story
 * @param {ShownCall} call
 */
function cutView(story, { id, passages }) {
  if (!id || !passages.some(({ payload }) => payload)) return undefined;
  let cut;
  try {
    cut = story.cutOf(id);
  } catch (error) {
    return element("p.quiet", `The page cannot tell how much of this the model is shown: ${causeOf(error)}`);
  }
  if (!cut || !passages.some(({ payload }) => payload === cut.payload)) return undefined;
  const summary = `The model is shown only ${number(cut.shownBytes)} of these ${counted(cut.bytes, "byte")}`;
  return folded(summary, () => longText("code", cut.text), { className: "cut" });
}

/**
 * @param {Story} story
 * @param {ShownCall} call
 * @param {RegExp} [pattern]
 */
function callView(story, call, pattern) {
  const { id, providerId, name, arguments: given, passages, sequels } = call;
  const tool = element("bdi.tool-name", label(name, pattern));
  const ids = [id, providerId].map((it) => it && element("bdi.call-id.quiet", label(it, pattern)));
  const links = sequels.map(({ step, label: what }) => stepLink(story.path + step, `${what} · step ${step}`));
  return element(
    "div.call",
    element("div.call-head", tool, ids, element("span.sequels", links)),
    given && element("div.arguments", valueView(given, pattern)),
    passages.map((passage) => passageView(passage, pattern)),
    cutView(story, call),
  );
}

/**
 * @param {Change} change
 * @param {RegExp} [pattern]
 */
function changeView({ pointer, before, after }, pattern) {
  return element(
    "div.change",
    element("bdi.pointer", label(pointer, pattern)),
    before !== undefined && element("del", longText("code", before, pattern)),
    after !== undefined && element("ins", longText("code", after, pattern)),
  );
}

/**
 * @param {Story} story
 * @param {number} at
 */
function stateView(story, at) {
  const { root, checkpoint } = story.steps[at];
  const fields = Object.entries(checkpoint).map(([name, value]) => `${name}: ${JSON.stringify(value)}`);
  return [
    story.hasMemory &&
      element("div.memory", element("p.label", "Memory after this step"), memoryView(story.bundle, root)),
    budgetsView(story.bundle, checkpoint),
    story.hasMemory && nextContextFold(story, at),
    folded("Checkpoint", () => longText("code", [`root: ${root}`, ...fields].join("\n"))),
  ];
}

/**
 * @param {Story} story
 * @param {number} at
 */
function childLinks(story, at) {
  return story.childrenAt(at).map(({ key, id, isLive }) => {
    const words = isLive ? `Child ${id} is still running: show its start` : "Show the child's steps";
    return element("p.quiet", stepLink(`${story.path}${key}/0`, words));
  });
}

/**
 * @param {Story} story
 * @param {number} at
 * @param {{pattern?: RegExp, doubt?: Passage, signature?: Passage, isInChild?: boolean}} view `doubt` is what
 *   verification holds against this step, and `signature` is what it found of the decision's signature. `isInChild` is
 *   set for a child's step that a search lists among those of an ancestor.
 */
export function entryView(story, at, { pattern, doubt, signature, isInChild }) {
  const entry = story.entry(at);
  const { heading, tone, remark, passages, calls, notes, changes, depth, input, prompt, rewritten, request, original } =
    entry;
  const { root, checkpoint } = story.steps[at];
  const { step, event } = checkpoint;
  const place = story.path + step;
  const definitionMatches = (entry.definition ?? []).filter((passage) => hasMatch(passage, pattern));
  const draw = (/** @type {Passage} */ passage) => passageView(passage, pattern);
  const links = entry.links.map((link) => element("bdi.origin.quiet", stepLink(story.path + link.step, link.label)));
  const body = element(
    `article.depth-${Math.min(depth + Number(isInChild), INDENTS_MAX)}`,
    element(
      "div.entry-head",
      element("h3", marked(heading, pattern)),
      element("bdi.quiet", label(remark, pattern)),
      isInChild && element("span.in-child.quiet", `in child ${story.name}`),
      links,
      entry.when && element("span.when.quiet", marked(entry.when, pattern)),
    ),
    doubt && element("div.doubt", draw(doubt)),
    matchesRoot(root, pattern) && draw({ label: "Root", text: root, code: true }),
    definitionMatches.length > 0 && element("div.definition", someRows(definitionMatches, draw)),
    input && element("div.input", draw(input)),
    prompt && foldView(prompt, "prompt", pattern),
    rewritten && foldView(rewritten, "rewritten", pattern),
    request && foldView(request, "request", pattern),
    passages.map(draw),
    someRows(calls, (call) => callView(story, call, pattern), {
      including: calls.findIndex((call) => callHasMatch(call, pattern)),
    }),
    original && foldView(original, "original", pattern),
    notes.map(draw),
    (entry.decider ?? []).map((passage) => element("div.decider", draw(passage))),
    signature && element("div.signature", draw(signature)),
  );
  if (changes.length > 0) {
    const rows = someRows(changes, (change) => changeView(change, pattern));
    append(body, element("div.changes", element("p.label", "Memory"), rows));
  }
  const [kind, { workspace }] = splitEvent(event);
  append(
    body,
    workspace && filesView(story, at, pattern),
    childLinks(story, at),
    contextFold(story, at),
    ["start", "amend"].includes(kind) && folded("Definition", () => agentView(story.bundle, story.steps[at])),
    someRows(entry.incidents ?? [], (passage) => element("div.incident", draw(passage))),
    folded("State", () => stateView(story, at), { className: "state" }),
  );
  const view = element(`li.entry.${tone}`, stepLink(place, isInChild ? place : String(step)), body);
  return Object.assign(view, { id: `step-${place}`, tabIndex: -1 });
}
