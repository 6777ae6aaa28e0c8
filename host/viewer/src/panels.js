// The parts around the timeline: the state of a chain, and the panels of its usage, memory and agent.

/** @import { Child } from "./dom.js" */
/** @import { Story } from "./story.js" */
import { agentView, memoryView } from "./agent.js";
import { byId, element, fill, stepLink } from "./dom.js";
import { haltReason, number } from "./format.js";
import { stateOf } from "./head-state.js";
import { stepOf } from "./program.js";
import { someRows } from "./rows.js";
import { budgetsView, totalsView } from "./usage.js";

const OPEN_ROWS = { atOnce: 8 };
const NAME_CHARACTERS_MAX = 100;
const WAITS = {
  unknown: "has no result, and may have had its effect.",
  approval: "waits for a person's approval, and has not run.",
  children: "waits for the children to end.",
  running: "has no result yet.",
  queued: "has not started yet.",
};

/** @param {Story} story */
function stateLine({ head: { checkpoint }, openCalls }) {
  return `${stateOf(checkpoint, openCalls)} at step ${number(checkpoint.step)}`;
}

/**
 * One line for each thing that is unfinished at the head.
 * @param {Story} story
 */
function openItems(story) {
  const { halt, children = [] } = story.head.checkpoint;
  const calls = story.openCalls.map(({ id, wait }) => () => {
    const link = stepLink(story.path + stepOf(id), `Call ${id}`);
    const name = element("bdi.tool-name", story.callName(id).slice(0, NAME_CHARACTERS_MAX));
    const needsPerson = wait === "unknown" || wait === "approval";
    return element(`li.${needsPerson ? "warn" : "plain"}`, link, " to ", name, ` ${WAITS[wait]}`);
  });
  const live = children.map(({ id, unknown }) => () => {
    const state = unknown ? "may have been run by the run that this one copies" : "is still running";
    const link = stepLink(`${story.path}${id}/1`, `Child ${id}`);
    return element(`li.${unknown ? "warn" : "plain"}`, link, ` ${state}. This page has only its start.`);
  });
  const halted = halt ? [() => element("li.warn", `${haltReason(halt)}.`)] : [];
  return someRows([...halted, ...calls, ...live], (draw) => draw(), OPEN_ROWS);
}

/**
 * Fills the header, which is always about the run itself.
 * @param {Story} story
 */
export function showHeader(story) {
  fill(byId("facts"), element("strong", stateLine(story)), " · ", element("code", story.head.root));
  fill(byId("open"), openItems(story));
}

/**
 * @param {string} id
 * @param {string} heading
 * @param {Child[]} content
 */
function fillPanel(id, heading, ...content) {
  fill(byId(id), element("h2", heading), content);
}

/** @param {Story} story */
function childSuffix({ name }) {
  return name ? ` of child ${name}` : "";
}

/**
 * @param {Story} story
 * @param {number} [at] A place in the chain: the head's, unless given.
 */
export function showMemory(story, at = story.steps.length - 1) {
  const { root, checkpoint } = story.steps[at];
  const isHead = at === story.steps.length - 1;
  const heading = `Memory${childSuffix(story)} at ${isHead ? "the head" : `step ${number(checkpoint.step)}`}`;
  const toHead = !isHead && element("p.quiet", stepLink(story.path + story.head.checkpoint.step, "Go to the head"));
  fillPanel("memory", heading, memoryView(story.bundle, root), toHead);
}

/**
 * Makes the panels those of a chain, which may be a child's.
 * @param {Story} story
 */
export function showPanels(story) {
  const { bundle, head, parent } = story;
  const hasBudgets = head.checkpoint.phase !== "observed";
  fillPanel(
    "usage",
    `Usage${childSuffix(story)}`,
    hasBudgets && element("p.label", "Latest episode"),
    hasBudgets && budgetsView(bundle, head.checkpoint),
    element("p.label", "Whole run"),
    totalsView(story.steps),
  );
  showMemory(story);
  byId("memory").hidden = byId("to-memory").hidden = !story.hasMemory;
  fillPanel("agent", `Agent${childSuffix(story)}`, agentView(bundle, head));

  byId("child").hidden = !parent;
  if (!parent) return;
  const state = story.isLive ? "It is still running, and this page has only its start." : stateLine(story);
  const items = element("ul.open", story.isLive ? [] : openItems(story));
  fillPanel("child", `Child ${story.name}`, element("p.quiet", state), items);
}
