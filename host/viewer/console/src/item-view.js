// Describes an item that waits for a person: the call, its arguments, and what led to it.

/** @import { Call, Item } from "./types.js" */
import { element, folded } from "../../src/dom.js";
import { words } from "../../src/format.js";
import { longText } from "../../src/text.js";
import { valueView } from "../../src/value.js";
import { runAddress } from "./addresses.js";
import { fileChangesView, link } from "./controls.js";
import { excerpt } from "./excerpt.js";
import { stateBadge } from "./states.js";
import { passage } from "./step-view.js";
import { timeView } from "./times.js";

const LEADING_STEPS = 8;

/** @param {Item} item */
export function titleOf({ call, halt }) {
  return call?.name ?? (halt ? words(halt.reason) : "An error stopped the run");
}

/**
 * @param {Item} item
 * @param {Call} call
 */
function unknownWriteView({ unrecorded_changes: changes }, { key, report, running }) {
  const onDisk = changes?.length ? fileChangesView(changes) : [element("p.quiet", "No recorded file has changed.")];
  return [
    element("p.callout.bad", "This write may or may not have taken effect. Find out which, and then record it here."),
    running &&
      element(
        "p.callout.warn",
        "Its command was still running. It cannot be retried, or recorded as failed, until that ends.",
      ),
    key && passage("Call key, which the tool may have passed on", element("code", key)),
    report && passage("What it reported", longText("code", report)),
    changes && passage("Changed on disk since the last snapshot", onDisk),
  ];
}

/**
 * @param {Item} item
 * @param {Element} position Says which step the item is at.
 * @param {boolean} showsRun False on the run's own page, which already says all that.
 */
export function itemView(item, position, showsRun) {
  const { run, parent, call, halt, description, input } = item;
  const title = element(call ? "h2.tool-name" : "h2", titleOf(item));
  const origin = element(
    "p.facts",
    showsRun && link(runAddress(run), run),
    showsRun && item.agent && element("bdi", item.agent),
    showsRun && parent && element("span", "child of ", link(runAddress(parent), parent)),
    position,
  );
  const leadingSteps = () => excerpt(run, Math.max(0, item.step + 1 - LEADING_STEPS), item.step);
  return [
    element("header", stateBadge(item.kind), timeView(item.updated)),
    element("div", title, description && longText("description", description), origin),
    halt && element("p.text", `The run halted because ${halt.text}.`),
    item.kind === "failed" && longText("code", item.last_error ?? "The server's log has the error."),
    call && element("div.arguments", valueView(call.arguments.trim() || "{}")),
    ...(call && item.kind === "unknown" ? unknownWriteView(item, call) : []),
    input && passage("The request", longText("quote", input)),
    showsRun && folded("The steps that led here", leadingSteps),
  ];
}
